use std::time::Duration;

use actix_zookeeper::{
    Config,
    config::{AuthConfig, Origin, SaslConfig, TlsConfig},
};

use crate::{Directory, assert_refused, load};

const SASL: &str = "[sasl]\nmechanism = 'digest-md5'\nusername = 'app'\n";

#[test]
fn the_message_has_file_key_and_cause() {
    let directory = Directory::new();
    let error = directory.load("zk.toml", "session_timeout = 30000", &[]).unwrap_err();
    let file = directory.0.path().join("zk.toml");
    let cause = r#"must be a number with its unit, such as "500ms" or "10s""#;
    assert_eq!(error.to_string(), format!("{}: `session_timeout`: {cause}", file.display()));
    assert_eq!(error.origin(), Some(&Origin::File(file)));
}

#[test]
fn wrong_keys_and_values_are_named() {
    for (text, key, cause) in [
        ("[tsl]", "tsl", "unknown key"),
        ("[TLS]", "TLS", "unknown key"),
        ("[tls]\ncafile = 'ca.pem'", "tls.cafile", "`ca_file`"),
        ("[limits]\nca_file = 'ca.pem'", "limits.ca_file", "unknown key"),
        ("[[auth]]\nscheme = 'digest'\npassword = 'x'", "auth[0].password", "unknown key"),
        ("request_timeout = '30'", "request_timeout", "unit"),
        ("request_timeout = 1.5", "request_timeout", "unit"),
        ("request_timeout = 'never'", "request_timeout", "must be a duration"),
        ("connect_timeout = 'soon'", "connect_timeout", "or \"never\""),
        ("session_timeout = '0s'", "session_timeout", "between 1 ms and 24 days"),
        ("connect_timeout = '1 year'", "connect_timeout", "between 1 ms and 24 days"),
        ("merge_reads = 'maybe'", "merge_reads", "true or false"),
        ("on_expiry = 'retry'", "on_expiry", r#""new-session" or "stop""#),
        ("default_acl = []", "default_acl", "at least one"),
        ("default_acl = 'world:anyone'", "default_acl", "scheme:id:permissions"),
        ("[limits]\nreply_size = -1", "limits.reply_size", "whole number"),
        ("[limits]\nreply_size = 1.5", "limits.reply_size", "whole number"),
        ("[limits]\nreply_size = '4 MiB'", "limits.reply_size", "no unit"),
        ("[limits]\ncalls_waiting = 0", "limits.calls_waiting", "above zero"),
        ("[limits]\nrequest_size = 2147483648", "limits.request_size", "at most 2147483647"),
        ("tls = false", "tls", "left out"),
        ("[tls]\nca_file = 'missing.pem'", "tls.ca_file", "missing.pem"),
        ("[sasl]", "sasl", "needs `mechanism`"),
        ("[sasl]\nmechanism = 'plain'", "sasl.mechanism", r#""digest-md5" or "gssapi""#),
        ("[sasl]\nusername = \"a\\tb\"", "sasl.username", "control characters"),
        (SASL, "sasl", "`password` or `password_file`"),
        (&format!("{SASL}password = 'a'\npassword_file = 'b'"), "sasl", "not both"),
        (&format!("{SASL}password = 'a'\nkeytab_file = 'b'"), "sasl", "`keytab_file` does not go with"),
        (&format!("{SASL}password_file = 'missing'"), "sasl.password_file", "missing"),
        ("[[auth]]\ncredential = 'a:b'", "auth[0]", "`scheme`"),
        ("[[auth]]\nscheme = 'digest'", "auth[0]", "needs `credential`"),
        ("[[auth]]\nscheme = 'digest'\ncredential_file = 'missing'", "auth[0].credential_file", "missing"),
    ] {
        assert_refused(load("zk.toml", text), key, cause);
    }
}

#[test]
fn a_null_never_turns_security_off() {
    for (text, key) in
        [("tls:", "tls"), ("sasl:", "sasl"), ("auth:", "auth"), ("tls:\n  ca_file:", "tls.ca_file")]
    {
        assert_refused(load("zk.yaml", text), key, "must be");
    }
    assert_refused(load("zk.json", r#"{"tls": null}"#), "tls", "left out");
}

#[test]
fn kerberos_settings_are_checked() {
    let with = |keys| load("zk.toml", format!("[sasl]\nmechanism = 'gssapi'\n{keys}"));
    assert_refused(with("password = 'x'"), "sasl", "`password` does not go with");
    if cfg!(feature = "gssapi") {
        assert_refused(with("keytab_file = 'zk.toml'"), "sasl.keytab_file", "needs `principal`");
        assert_refused(with("principal = 'a'\nkeytab_file = 'zk.toml'"), "sasl.keytab_file", "not a keytab");
        assert_refused(with("principal = 'a'\nkeytab_file = 'missing'"), "sasl.keytab_file", "missing");
    } else {
        assert_refused(with(""), "sasl.mechanism", "`gssapi` feature");
    }
}

#[test]
fn unreadable_files_say_why() {
    assert_refused(Config::load("missing.toml"), "", "cannot be read");
    assert_refused(load("zoo.ini", "tickTime=2000"), "", ".toml, .yaml, .yml or .json");
    assert_refused(load("zk.toml", b"\xff\xfea\0"), "", "save it as UTF-8");
    assert_refused(load("zk.yaml", "\u{feff}\r\n"), "", "is empty");
    assert_refused(load("zk.toml", "\nservers =\u{a0}'zk1'"), "", "line 2 holds a no-break space");
    assert_refused(load("zk.toml", vec![b'#'; 2 << 20]), "", "1 MiB");
    assert_refused(load("zk.toml", "\n\nservers = zk1"), "", "line 3");
    assert_refused(load("zk.yaml", "\n\nservers: a: b"), "", "line 3");
    assert_refused(load("zk.json", "{\n\n,}"), "", "line 3");
    assert_refused(load("zk.yaml", "tls: {}\ntls: {}"), "", "same key twice, at line 2");
    assert_refused(load("zk.yaml", "servers: a\n---\ntls: {}"), "", "more than one");
    assert_refused(load("zk.json", "[]"), "", "must be a table");
    for (content, cause) in [(&b"\r\n"[..], "is empty"), (b"\xff\xfea\0", "save it as UTF-8")] {
        let directory = Directory::new();
        directory.write("secret", content);
        assert_refused(
            directory.load("zk.toml", format!("{SASL}password_file = 'secret'"), &[]),
            "sasl.password_file",
            cause,
        );
    }
}

#[test]
fn settings_made_in_code_are_checked_too() {
    let changed = |change: fn(&mut Config)| {
        let mut config = Config::default();
        change(&mut config);
        config.validate().map(|()| config)
    };
    assert_refused(changed(|config| config.request_timeout = Duration::MAX), "request_timeout", "24 days");
    let missing_authority = |config: &mut Config| {
        config.tls.get_or_insert_with(TlsConfig::default).ca_file = Some("missing.pem".into());
    };
    assert_refused(changed(missing_authority), "tls.ca_file", "missing.pem");
    assert_refused(changed(|config| config.servers.hosts.clear()), "servers", "no server");
    assert_refused(changed(|config| config.servers.chroot = Some("app".into())), "servers", "start with '/'");
    assert_refused(
        changed(|config| config.sasl = Some(SaslConfig::digest_md5("", "x"))),
        "sasl.username",
        "empty",
    );
    assert_refused(
        changed(|config| config.auth.push(AuthConfig::new("", "x"))),
        "auth[0].scheme",
        "one word",
    );
}

#[test]
fn no_error_quotes_a_secret() {
    const YAML: &str = "sasl:\n  mechanism: digest-md5\n  username: app\n  ";
    for (name, text) in [
        ("zk.toml", format!("{SASL}password = 31337")),
        ("zk.toml", format!("{SASL}password = x31337")),
        ("zk.toml", format!("{SASL}password = \"x31337")),
        ("zk.toml", format!("{SASL}password = \"x31337\\q\"")),
        ("zk.toml", format!("{SASL}password = 3133731337313373133731337")),
        ("zk.toml", format!("{SASL}password = 'x31337'\npassword = 'x31337'")),
        ("zk.toml", format!("{SASL}password = ['x31337']")),
        ("zk.toml", format!("{SASL}pasword = 'x31337'")),
        ("zk.toml", "sasl = 'app:x31337'".into()),
        ("zk.toml", "auth = 'digest:app:x31337'".into()),
        ("zk.toml", "auth = ['digest:app:x31337']".into()),
        ("zk.toml", "[[auth]]\nscheme = 'digest'\ncredential = 'x31337'".into()),
        ("zk.toml", "[[auth]]\nscheme = 'digest app:x31337'\ncredential = 'a'".into()),
        ("zk.toml", "servers = 'app:x31337@zk1:2181'".into()),
        ("zk.toml", "default_acl = 'digest:app:x31337:cdrwa'".into()),
        ("zk.toml", "default_acl = 'digest:app:x31337'".into()),
        ("zk.yaml", format!("{YAML}password: 031337")),
        ("zk.yaml", format!("{YAML}password: 31337e5")),
        ("zk.yaml", format!("{YAML}password: @x31337")),
        ("zk.yaml", format!("{YAML}password: *x31337")),
        ("zk.yaml", format!("{YAML}password: !x31337")),
        ("zk.yaml", format!("{YAML}password: {{{{x31337}}}}")),
        ("zk.yaml", format!("{YAML}password: {{x31337}}")),
        ("zk.yaml", format!("{YAML}password:x31337")),
        ("zk.yaml", "sasl: {password:x31337}".into()),
        ("zk.yaml", "sasl:\n  mechanism: digest-md5\n    password:x31337".into()),
        ("zk.yaml", "x31337".into()),
        ("zk.json", r#""x31337""#.into()),
        ("zk.json", r#"{"sasl": {"password": x31337}}"#.into()),
        ("zk.json", r#"{"sasl": {"password": 31337}}"#.into()),
    ] {
        let error = load(name, &text).expect_err(&text);
        assert!(!format!("{:?} {}", error.key(), error.cause()).contains("31337"), "{error}");
    }
}
