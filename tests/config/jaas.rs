//! JAAS files, and the keys that name them.

use actix_zookeeper::{
    Config, ConfigError,
    config::{JaasConfig, SaslConfig},
};

use crate::{Directory, assert_refused};

const DIGEST: &str = "org.apache.zookeeper.server.auth.DigestLoginModule required";
const KERBEROS: &str = "com.sun.security.auth.module.Krb5LoginModule required";

fn with_properties(properties: &str, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let directory = Directory::new();
    let section = |name| format!("{name} {{ {DIGEST} username=app password=\"hunter2\"; }};\n");
    let file = directory.write("jaas.conf", section("Client") + &section("Other"));
    let named = |text: &str| text.replace("FILE", file.to_str().unwrap());
    let values: Vec<_> = variables.iter().map(|(_, value)| named(value)).collect();
    let variables: Vec<_> =
        variables.iter().zip(&values).map(|((name, _), value)| (*name, &**value)).collect();
    directory.load("client.properties", named(properties), &variables)
}

fn jaas(config: Result<Config, ConfigError>) -> JaasConfig {
    match config.unwrap().sasl {
        Some(SaslConfig::Jaas(jaas)) => jaas,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_properties_choose_the_file_the_section_and_the_servers_principal() {
    for value in ["FILE", "=FILE", "file:FILE", "file://FILE"] {
        let found = jaas(with_properties(&format!("java.security.auth.login.config={value}"), &[]));
        assert!(found.file.is_absolute() && found.file.ends_with("jaas.conf") && found.section.is_none());
    }
    for (line, principal) in [
        ("zookeeper.sasl.client.username=zookeeper", None),
        ("zookeeper.sasl.enabled=false", None),
        ("zookeeper.sasl.client.username=zk", Some("zk/_HOST")),
        ("zookeeper.sasl.client.canonicalize.hostname=false", Some("zookeeper/_HOST")),
        ("zookeeper.server.realm=B", Some("zookeeper/_HOST@B")),
        ("zookeeper.server.realm=B\nzookeeper.server.principal=zk/all@A", Some("zk/all@A")),
    ] {
        let found = jaas(with_properties(&format!("java.security.auth.login.config=FILE\n{line}"), &[]));
        assert_eq!(found.service_principal.as_deref(), principal, "{line}");
    }
    let found =
        jaas(with_properties("zookeeper.sasl.clientconfig=Other", &[("ZK__SASL__JAAS_FILE", "FILE")]));
    assert_eq!(found.section.as_deref(), Some("Other"));
    let off = with_properties("java.security.auth.login.config=FILE\nzookeeper.sasl.client=false", &[]);
    assert!(off.unwrap().sasl.is_none());
}

#[test]
fn a_login_is_never_skipped() {
    for line in
        ["zookeeper.sasl.client=true", "zookeeper.sasl.enabled=true", "zookeeper.sasl.clientconfig=Other"]
    {
        assert_refused(with_properties(line, &[]), line.split_once('=').unwrap().0, "no JAAS file");
    }
    let file = "java.security.auth.login.config";
    for (line, key, cause) in [
        ("zookeeper.sasl.clientconfig=Typo", file, r#"is missing; the file has ["Client", "Other"]"#),
        ("zookeeper.sasl.client=ture", "zookeeper.sasl.client", "true or false"),
        ("zookeeper.fips-mode=true", "zookeeper.fips-mode", "forbids DIGEST-MD5"),
        ("java.security.krb5.conf=/elsewhere/krb5.conf", "java.security.krb5.conf", "KRB5_CONFIG"),
        ("java.security.auth.login.config=FILE.gone", file, "cannot read"),
    ] {
        assert_refused(with_properties(&format!("{file}=FILE\n{line}"), &[]), key, cause);
    }
}

#[test]
fn fips_mode_forbids_digest_md5_wherever_the_login_is_named() {
    let own =
        [("ZK__SASL__MECHANISM", "digest-md5"), ("ZK__SASL__USERNAME", "a"), ("ZK__SASL__PASSWORD", "b")];
    for variables in [&[("ZK__SASL__JAAS_FILE", "FILE")][..], &own] {
        let result = with_properties("zookeeper.fips-mode=true", variables);
        assert_refused(result, "zookeeper.fips-mode", "forbids DIGEST-MD5");
    }
}

#[test]
fn a_fault_in_the_file_is_named_and_no_password_is_shown() {
    let directory = Directory::new();
    let client = |body: &str| format!("Client {{\n{body}\n}};");
    for (text, cause) in [
        (client(&format!("{DIGEST} username=app password=\"hunter2\"")), "line 3: expected an option or `;`"),
        (client(&format!("{DIGEST} username=app password=\"hunter2;")), "line 2: a quote is not closed"),
        (client(&format!("{DIGEST} username=app password=“hunter2”;")), "straight quotes"),
        (client(&format!("{DIGEST} username=app password=my hunter2;")), "line 2: expected `=`"),
        (client(&format!("{DIGEST} username=app password=a/hunter2\n;")), "line 2: expected a value"),
        (client(&format!("{DIGEST} username=app password=\"${{hunter2}}\";")), "property in `password`"),
        (client(&format!("{DIGEST} user_app=\"hunter2\";")), "needs `username`"),
        (client(&format!("{DIGEST}; {KERBEROS};")), "exactly one login module"),
        (client("com.example.Vault required;"), "com.example.Vault"),
        (client("com.example.Vault needed;"), "expected required"),
        (client("").repeat(2), "the name of an earlier one"),
        (client(&format!("{KERBEROS} keyTab=\"a\" principal=a;")), "needs `useKeyTab=true`"),
        (client(&format!("{KERBEROS} useKeyTab=yes;")), "true or false in `useKeyTab`"),
        (client(&format!("{KERBEROS} useKeyTab=true keyTab=\"a\";")), "needs a `principal`"),
        (client(&format!("{KERBEROS} useTicketCache=true ticketCache=\"/elsewhere\";")), "KRB5CCNAME"),
        (client("# a comment"), "not with `#`"),
        (String::new(), "is missing"),
    ] {
        directory.write("jaas.conf", &text);
        let result = directory.load("zk.toml", "sasl.jaas_file = 'jaas.conf'", &[]);
        assert!(!format!("{result:?}").contains("hunter2"), "{result:?}");
        assert_refused(result, "sasl.jaas_file", cause);
    }
    for (keys, cause) in [
        ("jaas_file = 'jaas.conf'\nusername = 'app'", "`username` does not go with `jaas_file`"),
        ("jaas_file = 'jaas.conf'\nmechanism = 'gssapi'", "`mechanism` does not go with `jaas_file`"),
        ("jaas_section = 'Other'", "needs `jaas_file`"),
    ] {
        assert_refused(directory.load("zk.toml", format!("[sasl]\n{keys}"), &[]), "sasl", cause);
    }
}
