use actix_zookeeper::{
    Acl, Config, Perms,
    config::{AuthConfig, SaslConfig, TlsConfig},
};
use serde_json::json;

use crate::{
    assert_refused,
    files::{TOML, with_files},
    load,
};

#[test]
fn a_config_whose_secrets_are_files_reads_back_the_same() {
    let directory = with_files();
    for config in [Config::default(), directory.load("zk.toml", TOML, &[]).unwrap()] {
        let again = load("zk.json", serde_json::to_string(&config).unwrap()).unwrap();
        assert_eq!(format!("{again:?}"), format!("{config:?}"));
    }
}

#[test]
fn every_key_of_a_table_is_written() {
    let tls = json!({
        "ca_file": "a", "trust_store_file": "b", "trust_store_password_file": "c", "cert_file": "d",
        "key_file": "e", "key_password_file": "f", "key_store_file": "g", "key_store_password_file": "h",
        "key_alias": "i", "crl_files": ["j"], "server_name": "k", "min_version": "1.3",
        "cipher_suites": ["l"], "hostname_verification": "off",
    });
    let sasl = json!({"mechanism": "gssapi", "principal": "a", "keytab_file": "b", "service_principal": "c"});
    let config: Config = serde_json::from_value(json!({"tls": tls, "sasl": sasl})).unwrap();
    let written = serde_json::to_value(config).unwrap();
    assert_eq!((&written["tls"], &written["sasl"]), (&tls, &sasl));

    let jaas = json!({"jaas_file": "a", "jaas_section": "b", "service_principal": "c"});
    let config: Config = serde_json::from_value(json!({"sasl": jaas})).unwrap();
    assert_eq!(serde_json::to_value(config).unwrap()["sasl"], jaas);
}

#[test]
fn no_secret_is_written_and_nothing_stands_in_for_one() {
    let acl = Acl::digest("app", "s3cret", Perms::ALL);
    let mut tls = TlsConfig::default();
    tls.key_password = Some("s3cret".into());
    (tls.key_store_password, tls.trust_store_password) = (tls.key_password.clone(), tls.key_password.clone());
    let written = |change: &dyn Fn(&mut Config)| {
        let mut config = Config::default();
        change(&mut config);
        let text = serde_json::to_string(&config).unwrap();
        assert!(!text.contains("s3cret") && !text.contains(&acl.id), "{text}");
        load("zk.json", text)
    };
    drop(written(&|config| config.tls = Some(tls.clone())));
    let sasl = written(&|config| config.sasl = Some(SaslConfig::digest_md5("app", "s3cret")));
    assert_refused(sasl, "sasl", "needs `password`");
    let auth = written(&|config| config.auth.push(AuthConfig::digest("app", "s3cret")));
    assert_refused(auth, "auth[0]", "needs `credential`");
    assert_refused(
        written(&|config| config.default_acl = vec![acl.clone()]),
        "default_acl",
        "matches nobody",
    );
}
