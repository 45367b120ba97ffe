//! Config files, and the files that they name.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::Path,
    process::Command,
};

use actix_zookeeper::{Client, Config, ConfigError};
use actix_zookeeper_testkit::{Authority, Server};
use tempfile::TempDir;

use crate::{MIB, common::config, judge, try_sizes};

const PASSWORD: &str = "[sasl]\nmechanism = 'digest-md5'\nusername = 'a'\npassword_file = 'named'";
const CREDENTIAL: &str = "[[auth]]\nscheme = 'digest'\ncredential_file = 'named'";
const AUTHORITIES: &str = "[tls]\nca_file = 'named'";
#[cfg(feature = "gssapi")]
const KEYTAB: &str = "[sasl]\nmechanism = 'gssapi'\nprincipal = 'a'\nkeytab_file = 'named'";

fn load(file: impl AsRef<Path>) -> Result<Config, ConfigError> {
    Config::from_sources(Some(file.as_ref()), [("", ""); 0])
}

/// A config file in a directory of its own.
fn written(name: &str, text: &str) -> (String, TempDir) {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join(name);
    fs::write(&file, text).unwrap();
    (file.to_str().unwrap().to_owned(), directory)
}

/// A config file that names a file of `size` bytes: `start`, then zeros that take no room on the disk.
fn naming(settings: &str, start: &[u8], size: usize) -> (String, TempDir) {
    let (file, directory) = written("zk.toml", settings);
    let named = directory.path().join("named");
    fs::write(&named, start).unwrap();
    File::options().write(true).open(named).unwrap().set_len(size as u64).unwrap();
    (file, directory)
}

/// The first of `sizes` loads, and the second is refused for `cause`.
fn try_loading(sizes: [usize; 2], cause: &str, prepare: impl Fn(usize) -> (String, TempDir)) {
    try_sizes(
        &sizes,
        async |size| prepare(size),
        async |size, file| {
            judge(size == sizes[0], load(file), cause);
        },
    );
}

/// The one list that may be long, in a file of nearly `size` bytes.
fn try_long_list(name: &str, [start, end]: [&str; 2]) {
    const ENTRY: &str = "\"ip:10.0.0.1:r\",";
    try_loading([MIB, 64 * MIB], "larger than the limit of 1 MiB", |size| {
        written(name, &format!("{start}{}\"auth::r\"{end}", ENTRY.repeat(size / ENTRY.len() - 2)))
    });
}

#[test]
fn toml_size() {
    try_long_list("zk.toml", ["default_acl = [", "]"]);
}

#[test]
fn yaml_size() {
    try_long_list("zk.yaml", ["default_acl: [", "]"]);
}

#[test]
fn json_size() {
    try_long_list("zk.json", ["{\"default_acl\": [", "]}"]);
}

/// No setting lies deep, so a file within the limit gets as far as the check of its values.
fn try_nesting(name: &str, sizes: [usize; 2], cause: &str, text: impl Fn(usize) -> String) {
    try_sizes(
        &sizes,
        async |size| written(name, &text(size)),
        async |size, file| {
            let error = load(file).unwrap_err();
            let expected = if size == sizes[0] { "`servers`: must be text" } else { cause };
            assert!(error.to_string().contains(expected), "{error}");
        },
    );
}

fn lists(levels: usize, inner: &str) -> String {
    format!("{}{inner}{}", "[".repeat(levels), "]".repeat(levels))
}

#[test]
fn nesting_of_toml() {
    try_nesting("zk.toml", [31, 500_000], "recurs", |levels| format!("servers = {}", lists(levels, "")));
}

#[test]
fn nesting_of_dotted_keys_in_tables() {
    try_nesting("zk.toml", [5, 79], "nested more than 32 levels", |count| {
        let table = format!("{{{}a = ", "a.".repeat(count));
        format!("servers = {}1{}", table.repeat(count), "}".repeat(count))
    });
}

#[test]
fn nesting_of_yaml_blocks() {
    try_nesting("zk.yaml", [31, 500_000], "nested too deeply", |levels| {
        format!("servers:\n{}a", "- ".repeat(levels))
    });
}

#[test]
fn nesting_of_json() {
    try_nesting("zk.json", [31, 500_000], "recursion limit", |levels| {
        format!("{{\"servers\": {}}}", lists(levels, ""))
    });
}

/// A list in which each item holds `copies` aliases of the one before.
fn aliases(items: usize, copies: usize) -> String {
    let item = |n| format!("- &a{} [{}]\n", n + 1, vec![format!("*a{n}"); copies].join(", "));
    format!("servers:\n- &a0 a\n{}", (0..items).map(item).collect::<String>())
}

#[test]
fn nesting_through_yaml_aliases() {
    try_nesting("zk.yaml", [29, 30_000], "nested too deeply", |items| aliases(items, 1));
}

#[test]
fn copies_through_yaml_aliases() {
    try_nesting("zk.yaml", [8, 25], "aliases that stand for too much", |items| aliases(items, 3));
}

#[test]
fn long_text_through_yaml_aliases() {
    try_nesting("zk.yaml", [2, 40_000], "aliases that stand for too much", |copies| {
        format!("servers:\n- &a [{}]\n{}", "a".repeat(MIB / 2), "- *a\n".repeat(copies))
    });
}

#[test]
fn secret_size() {
    try_loading([MIB, 4096 * MIB], "larger than the limit of 1 MiB", |size| naming(PASSWORD, b"a", size));
}

#[cfg(feature = "gssapi")]
#[test]
fn keytab_size() {
    try_loading([16 * MIB, 4096 * MIB], "larger than the limit of 16 MiB", |size| {
        naming(KEYTAB, &[5, 2], size)
    });
}

#[test]
#[ignore = "slow, and tests/tls tries the refusal"]
fn tls_file_size() {
    try_loading([256 * MIB, 4096 * MIB], "larger than the limit of 256 MiB", |size| {
        naming(AUTHORITIES, &fs::read(Authority::new().unwrap().ca_file()).unwrap(), size)
    });
}

#[test]
fn a_credential_must_fit_a_request() {
    let prepare = async |size| {
        naming(&format!("servers = '{}'\n{CREDENTIAL}", Server::shared().connect_string()), b"a:", size)
    };
    try_sizes(&[MIB - 27, MIB - 26], prepare, async |size, file| {
        if let Some(loaded) = judge(size == MIB - 27, load(file), "limits.request_size") {
            let mut config = config(&loaded.servers.to_string());
            config.auth = loaded.auth;
            assert!(Client::connect(config).await.unwrap().exists("/").await.unwrap().is_some());
        }
    });
}

#[test]
fn devices_and_pipes_are_no_files() {
    try_sizes(
        &[0],
        async |_| written("zk.toml", ""),
        async |_, file| {
            let (file, named) = (Path::new(file), Path::new(file).with_file_name("named"));
            let make_device = |path: &Path| symlink("/dev/zero", path).unwrap();
            let make_pipe =
                |path: &Path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
            for make in [make_device, make_pipe] {
                make(&named);
                for settings in [
                    PASSWORD,
                    CREDENTIAL,
                    AUTHORITIES,
                    #[cfg(feature = "gssapi")]
                    KEYTAB,
                ] {
                    fs::write(file, settings).unwrap();
                    judge(false, load(file), "named");
                    judge(false, load(file), "not a regular file");
                }
                fs::rename(&named, file).unwrap();
                judge(false, load(file), "not a regular file");
                fs::remove_file(file).unwrap();
            }
        },
    );
}
