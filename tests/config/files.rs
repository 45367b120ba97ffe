use std::time::Duration;

use actix_zookeeper::{
    Acl, Config, Perms,
    config::{ArbiterChoice, Loader, OnExpiry},
};
use actix_zookeeper_testkit::Authority;

use crate::{Directory, assert_refused, load, reveal, sasl_password};

pub const TOML: &str = r#"
servers = ["a", "b:2/app"]
session_timeout = "1m 30s"
connect_timeout = "never"
request_timeout = "1.5s"
allow_read_only = true
on_expiry = "stop"
merge_reads = false
follow_reconfig = true
arbiter = "caller"
default_acl = ["auth::cdrwa", "x509:CN=a,O=b:r"]
[limits]
calls_in_flight = 5
[tls]
ca_file = "ca.pem"
[sasl]
mechanism = "DIGEST-MD5"
username = "app"
password_file = "secret"
[[auth]]
scheme = "digest"
credential_file = "secret"
"#;

const YAML: &str = r#"
servers: a,b:2/app
session_timeout: 90 seconds
connect_timeout: never
request_timeout: 1500ms
allow_read_only: yes
on_expiry: stop
merge_reads: false
follow_reconfig: true
arbiter: caller
default_acl: auth::cdrwa,x509:CN=a,O=b:r
limits: {calls_in_flight: 5}
tls:
  ca_file: ca.pem
sasl:
  mechanism: digest_md5
  username: app
  password_file: secret
auth:
  - scheme: digest
    credential_file: secret
"#;

const JSON: &str = r#"{
  "servers": ["a", "b:2", "/app"], "session_timeout": "90s", "connect_timeout": "never", "request_timeout": "1s 500ms",
  "allow_read_only": true, "on_expiry": "stop", "merge_reads": false, "follow_reconfig": true, "arbiter": "caller",
  "default_acl": ["auth::cdrwa", "x509:CN=a,O=b:r"], "limits": {"calls_in_flight": 5.0}, "tls": {"ca_file": "ca.pem"},
  "sasl": {"mechanism": "digest-md5", "username": " app ", "password_file": "secret"},
  "auth": [{"scheme": "digest", "credential_file": "secret"}]
}"#;

pub fn with_files() -> Directory {
    let directory = Directory::new();
    directory.write("secret", "app:password\n");
    directory.write("ca.pem", std::fs::read(Authority::new().unwrap().ca_file()).unwrap());
    directory
}

#[test]
fn every_setting_is_read_and_paths_start_from_the_file() {
    let directory = with_files();
    let config = directory.load("zk.toml", TOML, &[]).unwrap();
    assert_eq!(config.servers.to_string(), "a:2181,b:2/app");
    assert_eq!((config.session_timeout, config.connect_timeout), (Duration::from_secs(90), None));
    assert_eq!(config.request_timeout, Duration::from_millis(1500));
    assert_eq!((config.allow_read_only, config.merge_reads, config.follow_reconfig), (true, false, true));
    assert_eq!((config.on_expiry, config.arbiter), (OnExpiry::Stop, ArbiterChoice::Caller));
    assert_eq!(config.default_acl, [Acl::auth(Perms::ALL), Acl::x509("CN=a,O=b", Perms::READ)]);
    assert_eq!((config.limits.calls_in_flight, config.limits.watch_buffer), (5, 65_536));
    let secret = directory.0.path().join("secret");
    assert_eq!([sasl_password(&config), reveal(&config.auth[0].credential)], [secret.to_str().unwrap(); 2]);
    assert_eq!(config.tls.unwrap().ca_file.unwrap(), directory.0.path().join("ca.pem"));
}

#[test]
fn the_formats_agree_also_as_windows_saves_them() {
    let directory = with_files();
    let expected = format!("{:?}", directory.load("zk.toml", TOML, &[]).unwrap());
    for (name, text) in [("zk.TOML", TOML), ("zk.yaml", YAML), ("zk.yml", YAML), ("zk.json", JSON)] {
        for text in [text, &format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(format!("{:?}", directory.load(name, text, &[]).unwrap()), expected, "{name}");
        }
    }
}

#[derive(serde::Deserialize)]
struct Application {
    zookeeper: Config,
}

fn embedded(text: &str, format: config::FileFormat) -> Result<Config, config::ConfigError> {
    let settings = config::Config::builder().add_source(config::File::from_str(text, format)).build()?;
    settings.try_deserialize().map(|application: Application| application.zookeeper)
}

#[test]
fn it_can_be_a_field_of_an_applications_config() {
    let directory = with_files();
    let expected = format!("{:?}", directory.load("zk.toml", TOML, &[]).unwrap());
    let text = format!(r#"{{"zookeeper": {JSON}}}"#);
    let direct = serde_json::from_str::<Application>(&text).unwrap().zookeeper;
    for mut config in [direct, embedded(&text, config::FileFormat::Json).unwrap()] {
        config.resolve_paths(directory.0.path());
        assert_eq!(format!("{config:?}"), expected);
    }
    assert!(embedded("[zookeeper.tsl]", config::FileFormat::Toml).unwrap_err().to_string().contains("tsl"));
}

#[test]
fn an_empty_tls_table_is_never_off() {
    assert!(embedded("[zookeeper.tls]", config::FileFormat::Toml).unwrap().tls.is_some());
    assert!(embedded("zookeeper:\n  tls:\n", config::FileFormat::Yaml).is_err());
    for (name, text) in [
        ("zk.toml", "[tls]"),
        ("zk.toml", "tls = true"),
        ("zk.yaml", "tls: {}"),
        ("zk.json", r#"{"tls": {}}"#),
    ] {
        // A machine without system roots cannot load it, which is not "off" either.
        match load(name, text) {
            Ok(config) => assert!(config.tls.is_some(), "{text}"),
            Err(error) => assert!(error.cause().contains("system"), "{error}"),
        }
    }
}

#[test]
fn a_section_gets_the_same_variables_paths_and_checks_as_a_file() {
    let directory = with_files();
    let section = |name: &str, text: &str, key: &str| {
        let loader = Loader::new().file(directory.write(name, text)).section(key);
        loader.variables([("ZK__SERVERS", "zk1/app")]).load()
    };
    for (name, text) in [
        ("app.toml", "listen = 80\n[stores.zk.tls]\nca_file = 'ca.pem'"),
        ("app.json", r#"{"listen": [null], "stores": {"zk": {"tls": {"ca_file": "ca.pem"}}}}"#),
        ("app.yaml", "404: [~]\nbase: &tls {ca_file: ca.pem}\nstores:\n  zk:\n    tls: *tls"),
    ] {
        let config = section(name, text, "stores.zk").unwrap();
        assert_eq!(config.servers.to_string(), "zk1:2181/app");
        assert_eq!(config.tls.unwrap().ca_file.unwrap(), directory.0.path().join("ca.pem"));
        assert_refused(section(name, &text.replace("ca.pem", "gone"), "stores.zk"), "tls.ca_file", "gone");
        assert_refused(section(name, &text.replace("tls", "tsl"), "stores.zk"), "tsl", "unknown key");
        assert_refused(section(name, text, "zk"), "", "has no table `zk`");
    }
    let file = directory.write("app.toml", "[zookeeper]\nsession_timeout = '7s'");
    assert_eq!(Config::load_section(file, "zookeeper").unwrap().session_timeout, Duration::from_secs(7));
}

#[test]
fn a_yaml_password_is_kept_as_written_or_refused() {
    let with = |password| {
        load("zk.yaml", format!("sasl:\n  mechanism: digest-md5\n  username: a\n  password: {password}"))
    };
    for password in ["no", "on", "y", "a#b", "12:30"] {
        assert_eq!(sasl_password(&with(password).unwrap()), password);
    }
    for password in ["0123", "1_000", "0x1F", "1e3", "1.50", ".inf", "True", "~", "1234567890123456789012345"]
    {
        if let Ok(config) = with(password) {
            assert_eq!(sasl_password(&config), password);
        }
    }
}
