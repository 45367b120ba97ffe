//! The snippets that read the environment or the working directory, each in a process of its own.

use std::{env, fs, process::Command};

use actix_zookeeper_testkit::Server;
use snippet::snippet;
use tempfile::TempDir;

use crate::{common::new_root, printed::printed};

/// Runs `snippet` in a copy of the test named `test`, which finds a server in `ZK__SERVERS` and two config files.
fn in_own_process(test: &str, snippet: impl FnOnce()) {
    const IS_COPY: &str = "SNIPPET_PROCESS";
    if env::var_os(IS_COPY).is_some() {
        return snippet();
    }
    let servers = Server::shared().connect_string() + &actix::System::new().block_on(new_root());
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("zookeeper.toml"), "session_timeout = \"20s\"").unwrap();
    fs::write(directory.path().join("app.toml"), "port = 80\n[zookeeper]\nsession_timeout = \"7s\"").unwrap();
    let mut copy = Command::new(env::current_exe().unwrap());
    copy.args(["--exact", test]).current_dir(&directory).env(IS_COPY, "1").env("ZK__SERVERS", servers);
    let output = String::from_utf8(copy.output().unwrap().stdout).unwrap();
    assert!(output.contains("ok. 1 passed"), "{output}");
}

#[test]
fn the_first_program() {
    snippet!("README.md", 1);
    in_own_process("programs::the_first_program", || {
        main().unwrap();
        assert_eq!(printed()[0], r#"/job-0000000000 holds b"payload" at version 0"#);
        assert!(printed()[1].starts_with("fencing token "));
    });
}

#[test]
fn a_section_of_an_applications_config() {
    fn load() -> Result<(), Box<dyn std::error::Error>> {
        snippet!("docs/configuration.md", 2);
        Ok(())
    }
    in_own_process("programs::a_section_of_an_applications_config", || {
        load().unwrap();
        let shown: serde_json::Value = serde_json::from_str(&printed()[0]).unwrap();
        assert_eq!(shown["session_timeout"], "7s");
        assert_eq!(shown["servers"], env::var("ZK__SERVERS").unwrap());
    });
}

#[test]
fn changing_a_loaded_config() {
    fn load() -> Result<actix_zookeeper::Config, actix_zookeeper::ConfigError> {
        snippet!("docs/configuration.md", 1);
        Ok(config)
    }
    in_own_process("programs::changing_a_loaded_config", || {
        let config = load().unwrap();
        assert_eq!((config.session_timeout.as_secs(), config.request_timeout.as_secs()), (20, 5));
    });
}
