//! The commands of the manual, run as they are written.

#[path = "../../../tests/docs/snippet/blocks.rs"]
mod blocks;

use std::{fs, os::unix::fs::PermissionsExt};

use actix_zookeeper_testkit::Server;

use self::blocks::blocks;
use crate::running::{Place, Running};

const README: &str = include_str!("../../../README.md");
const MANUAL: &str = include_str!("../../../docs/zkctl.md");
const MOVING_TREES: &str = include_str!("../../../docs/moving-trees.md");

/// Runs `lines` in bash. Returns the place that they work on, and the one that `new.toml` names.
fn run(lines: &[&str]) -> (Place, Place) {
    let (place, other) = (Place::new(), Place::new());
    for (file, servers) in [("old.toml", &place.servers), ("new.toml", &other.servers)] {
        place.write(file, format!("servers = {servers:?}"));
    }
    place.write("backup.sh", "#!/bin/sh\necho $ZK_FENCING_TOKEN >token\n");
    fs::set_permissions(place.directory.path().join("backup.sh"), fs::Permissions::from_mode(0o700)).unwrap();

    let lines = lines.join("\n").replace("zk1,zk2,zk3", &place.servers);
    let mut bash = place.program("bash");
    bash.args(["-eo", "pipefail", "-c", &format!("PATH=${{ZKCTL%/*}}:$PATH\n{lines}")]);
    // Only a file that --config names overrides the variable.
    let ended = Running::start(bash.env_remove("ZK__SERVERS").env("ZKCTL_CONFIG", "old.toml")).finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    (place, other)
}

#[test]
fn the_shell_blocks_work_one_after_another() {
    let readme = blocks(README, "sh").flat_map(str::lines).filter(|line| line.starts_with("zkctl "));
    let manual = blocks(MANUAL, "sh").flat_map(str::lines).filter(|line| !line.starts_with("cargo "));
    let (place, _) = run(&readme.chain(manual).collect::<Vec<_>>());
    assert_eq!(place.read("url.txt"), "postgres://db");
    assert!(place.read("token").trim().parse::<i64>().unwrap() > 0);
    assert_eq!(place.ok("get /app/v2/url"), "postgres://db2");
}

#[test]
fn trees_are_moved_as_shown() {
    let lines = ["zkctl create -p /app/db/url postgres://db"].into_iter().chain(blocks(MOVING_TREES, "sh"));
    let (place, other) = run(&lines.collect::<Vec<_>>());
    assert_eq!(place.script("get /restored-db/url\nget /app-copy/db/url"), "postgres://db\npostgres://db");
    assert_eq!(other.script("get /teams/app/db/url\nget /app/db/url"), "postgres://db\npostgres://db3");
}

#[test]
fn the_export_that_is_shown_can_be_imported() {
    let server = Server::builder().sasl_user("app", "secret").start().unwrap();
    let place = Place::at(server.connect_string());
    let ended = place.feed("import /app", blocks(MOVING_TREES, "json").next().unwrap().trim_start());
    assert_eq!(ended.status, 0, "{}", ended.errors);
    assert_eq!(place.ok("ls /app"), "key\nurl\n");
    assert_eq!(place.ok("get /app/url"), "postgres://db");
}
