use std::{env, process::Command, time::Duration};

use actix_zookeeper::{
    Acl, Config, ConfigError, Perms,
    config::{Loader, Origin},
};
use actix_zookeeper_testkit::Authority;

use crate::{Directory, assert_refused, reveal, sasl_password};

const SASL: &str = "[sasl]\nmechanism = 'digest-md5'\nusername = 'app'\n";

fn from(variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    Config::from_sources(None, variables.iter().copied())
}

#[test]
fn variables_override_the_file_and_leave_the_rest() {
    let file = "servers = ['a', 'b']\nsession_timeout = '20s'\n[limits]\nreply_size = 7\nwatch_buffer = 8";
    let variables = [
        ("ZK__SERVERS", "ignored"),
        ("ZK__SERVERS", "c:1,d:2/app"),
        ("ZK__MERGE_READS", "False"),
        ("ZK__CONNECT_TIMEOUT", "never"),
        ("ZK__LIMITS__REPLY_SIZE", "4_096"),
        ("ZK__DEFAULT_ACL", "auth::cdrwa,world:anyone:r"),
        ("ZK_PORT", "tcp://10.0.0.1:2181"),
    ];
    let config = Directory::new().load("zk.toml", file, &variables).unwrap();
    assert_eq!(config.servers.to_string(), "c:1,d:2/app");
    assert_eq!((config.session_timeout, config.connect_timeout), (Duration::from_secs(20), None));
    assert_eq!((config.merge_reads, config.limits.reply_size, config.limits.watch_buffer), (false, 4096, 8));
    assert_eq!(config.default_acl, [Acl::auth(Perms::ALL), Acl::world(Perms::READ)]);
}

#[test]
fn the_process_environment_is_read() {
    if env::var_os("ZK__SERVERS").is_some_and(|servers| servers == "from-the-parent") {
        let loaded = Config::load(Directory::new().write("zk.toml", "servers = 'a'")).unwrap();
        for config in [loaded, Config::from_env().unwrap()] {
            assert_eq!(config.servers.to_string(), "from-the-parent:2181");
        }
        return;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let output =
        child.arg("the_process_environment_is_read").env("ZK__SERVERS", "from-the-parent").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
}

#[test]
fn a_password_stays_exactly_as_written() {
    for password in ["0123", "true", "1e3", "null", " a, b ", "[x]"] {
        let config = Directory::new().load("zk.toml", SASL, &[("ZK__SASL__PASSWORD", password)]).unwrap();
        assert_eq!(sasl_password(&config), password);
    }
}

#[test]
fn a_secret_replaces_the_files_other_form_of_it() {
    let directory = Directory::new();
    let config =
        directory.load("zk.toml", format!("{SASL}password_file = 'gone'"), &[("ZK__SASL__PASSWORD", "new")]);
    assert_eq!(sasl_password(&config.unwrap()), "new");

    let from_working_directory = [("ZK__SASL__PASSWORD_FILE", "Cargo.toml")];
    let config =
        directory.load("zk.toml", format!("{SASL}password = 'old'"), &from_working_directory).unwrap();
    assert_eq!(sasl_password(&config), env::current_dir().unwrap().join("Cargo.toml").to_str().unwrap());

    let both = [("ZK__SASL__PASSWORD", "new"), from_working_directory[0]];
    assert_refused(directory.load("zk.toml", SASL, &both), "sasl", "not both");
}

#[test]
fn list_entries_are_numbered() {
    let variables = [
        ("ZK__AUTH__1__SCHEME", "digest"),
        ("ZK__AUTH__1__CREDENTIAL", "b:2"),
        ("ZK__AUTH__0__CREDENTIAL", "a:new"),
    ];
    let config = Directory::new()
        .load("zk.toml", "[[auth]]\nscheme = 'digest'\ncredential = 'a:1'", &variables)
        .unwrap();
    assert_eq!(config.auth.iter().map(|auth| reveal(&auth.credential)).collect::<Vec<_>>(), ["a:new", "b:2"]);
    assert_eq!(from(&[variables[2], ("ZK__AUTH__0__SCHEME", "digest")]).unwrap().auth.len(), 1);
    assert_refused(from(&variables[..2]), "auth", "from 0, with no gaps");
}

#[test]
fn turning_tls_on_keeps_the_files_authorities() {
    let directory = Directory::new();
    let authority = Authority::new().unwrap();
    let file = format!("[tls]\nca_file = {:?}", authority.ca_file());
    let config = directory.load("zk.toml", &file, &[("ZK__TLS", "true")]).unwrap();
    assert_eq!(config.tls.unwrap().ca_file.unwrap(), authority.ca_file());
    for off in ["", "false", "ture"] {
        assert_refused(directory.load("zk.toml", &file, &[("ZK__TLS", off)]), "tls", "left out to be off");
    }
}

#[test]
fn an_error_names_the_variable_and_not_the_file() {
    for (name, value, cause) in [
        ("ZK__SESSION_TIMEOUT", "30000", "unit"),
        ("ZK__SERVERS", "", "no server"),
        ("ZK__LIMITS__REPLY_SIZE", "0", "above zero"),
        ("ZK__TSL__CA_FILE", "ca.pem", "unknown key"),
        ("ZK__AUTH__99999999999__SCHEME", "digest", "unknown key"),
        ("ZK__AUTH[99999999999]", "digest", "unknown key"),
        ("ZK__AUTH__1__SCHEME", "digest", "no gaps"),
        ("ZK__TLS_CA_FILE", "ca.pem", "unknown key"),
        ("ZK__TLS__CA_FILE", "missing.pem", "missing.pem"),
        ("ZK_TLS__CA_FILE", "ca.pem", "two underscores"),
        ("ZK__SASL__PASSWORD", "", "must not be empty"),
    ] {
        let error =
            Directory::new().load("zk.toml", format!("{SASL}password = 'x'"), &[(name, value)]).unwrap_err();
        assert_eq!(error.origin(), Some(&Origin::Variable(name.into())), "{error}");
        assert!(error.to_string().contains(name) && error.cause().contains(cause), "{error}");
    }
}

#[test]
fn each_layer_overrides_the_ones_before_it() {
    let keys = ["connect_timeout", "request_timeout", "session_timeout"];
    let directory = Directory::new();
    let loader = keys.iter().fold(Loader::new(), |loader, key| loader.default_value(key, "1s"));
    let config = loader
        .file(directory.write("zk.toml", "request_timeout = '2s'\nsession_timeout = '2s'\nservers = 'a'"))
        .variables([("ZK__SESSION_TIMEOUT", "3s"), ("ZK__SERVERS__1", "b")])
        .set("servers", "c")
        .load()
        .unwrap();
    let timeouts = [config.connect_timeout.unwrap(), config.request_timeout, config.session_timeout];
    assert_eq!(timeouts, [1, 2, 3].map(Duration::from_secs));
    assert_eq!(config.servers.to_string(), "c:2181");
}

#[test]
fn no_variable_redirects_a_file_with_pinned_servers() {
    let directory = Directory::new();
    let load = |text: &str, name| {
        let loader = Loader::new().file(directory.write("zk.toml", format!("{text}\n{SASL}"))).pin_servers();
        loader.variables([(name, "production/app"), ("ZK__SASL__PASSWORD", "given")]).load().unwrap()
    };
    for name in ["ZK__SERVERS", "zk__servers", "ZK__SERVERS__0", "ZK__SERVERS__1"] {
        let config = load("servers = ['staging']", name);
        assert_eq!((config.servers.to_string().as_str(), sasl_password(&config)), ("staging:2181", "given"));
    }
    assert_eq!(load("", "ZK__SERVERS").servers.to_string(), "production:2181/app");
}
