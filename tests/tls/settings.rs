//! The `[tls]` table itself, and what is logged.

use std::{fs::File, sync::Arc};

use actix_zookeeper::{
    Client,
    config::{ArbiterChoice, Secret},
    transports::{Identity, Password, Roots, Tls, TlsOptions},
};

use crate::support::*;

#[test]
fn contradictions_are_refused() {
    let site = Site::new();
    for (tls, key, reason) in [
        ("ca_file = 'a'\ntrust_store_file = 'b'", "tls.trust_store_file", "not both"),
        ("cert_file = 'a'\nkey_store_file = 'b'", "tls.key_store_file", "not both"),
        ("cert_file = 'a'\nkey_password = 'b'\nkey_password_file = 'c'", "tls", "not both"),
        ("key_file = 'a'", "tls.key_file", "needs `cert_file`"),
        ("key_password = 'a'", "tls.key_password", "needs `cert_file`"),
        ("key_alias = 'a'", "tls.key_alias", "needs `key_store_file`"),
        ("key_store_password = 'a'", "tls.key_store_password", "needs `key_store_file`"),
        ("trust_store_password = 'a'", "tls.trust_store_password", "needs `trust_store_file`"),
        ("cert_file = 'a'\nkey_password_file = 'absent'", "tls.key_password_file", "cannot read"),
        ("min_version = '1.1'", "tls.min_version", r#""1.2" or "1.3""#),
        ("min_version = 1.3", "tls.min_version", "in quotes"),
        ("server_name = 'zk:2281'", "tls.server_name", "not a host name"),
        ("crl_file = 'a'", "tls.crl_file", "unknown key"),
    ] {
        site.assert_refused(tls, key, reason);
    }
}

#[test]
fn no_password_or_key_is_shown() {
    let site = Site::new();
    let key = site.read("client.key");
    let config = site.config("zk.invalid", &format!("{MUTUAL}key_password = 'sesame'"));
    site.write("client.key", key.replace('\n', "*"));
    let error = site.load("zk.invalid", MUTUAL).unwrap_err();
    let shown = format!("{config:?} {error} {error:?}");
    let secret = &key.lines().nth(1).unwrap()[40..];
    let as_numbers = format!("{:?}", secret.as_bytes()).replace(['[', ']'], "");
    assert!(["sesame", secret, &as_numbers].iter().all(|secret| !shown.contains(secret)), "{shown}");
}

#[test]
fn a_bad_renewal_is_logged_once_and_unchanged_files_are_not_parsed_again() {
    let site = Site::new();
    let mut options = TlsOptions::default();
    options.roots = Roots::CaFile(site.path("ca.pem"));
    options.identity = Some(Identity::Files {
        cert_file: site.path("client.pem"),
        key_file: Some(site.path("client.key")),
        key_password: Some(Password::new("sesame")),
    });
    let tls = Tls::new(options);
    let renewed = AUTHORITY.client("renewed").unwrap();

    // Global, because tracing may lose a scoped subscriber's events to threads that have none.
    let log = Arc::new(File::create(site.path("log")).unwrap());
    tracing_subscriber::fmt().with_writer(log).init();
    // Other tests may have reached a call site while the subscriber was being set.
    tracing::callsite::rebuild_interest_cache();
    let load_thrice = || (0..3).for_each(|_| tls.load().unwrap());
    load_thrice();
    site.write("client.pem", renewed.cert_pem());
    load_thrice();
    site.write("client.key", renewed.key_pem());
    load_thrice();

    site.write("ca.pem", site.read("ca.pem") + renewed.key_pem());
    load_thrice();

    let log = site.read("log");
    let unused = format!("{:?} has a block \"PRIVATE KEY\" that it does not use", site.path("ca.pem"));
    assert_eq!(log.matches(&unused).count(), 1, "{log}");
    let ours: Vec<_> =
        log.lines().filter(|line| line.contains(site.path("client.pem").to_str().unwrap())).collect();
    assert_eq!(ours.len(), 2, "{ours:?}");
    assert!(ours[0].contains("WARN") && ours[0].contains("does not match the certificate"), "{ours:?}");
    assert!(ours[1].contains("using a renewed TLS file"), "{ours:?}");
    assert!(!format!("{log}{tls:?}").contains("sesame"));
}

#[cfg(target_os = "linux")]
#[test]
fn connecting_reads_no_file_on_the_callers_thread() {
    const SIZE: usize = 1 << 20;
    let read_by_this_thread = || -> usize {
        let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
    };
    for arbiter in [ArbiterChoice::Own, ArbiterChoice::Caller] {
        let site = Site::new();
        let mut config = site.config("zk.invalid", MUTUAL);
        config.arbiter = arbiter;
        site.write("password", vec![0xff; SIZE]);
        config.tls.as_mut().unwrap().key_password = Some(Secret::file(site.path("password")));
        let before = read_by_this_thread();
        let outcome = actix::System::new().block_on(Client::connect(config));
        assert!(outcome.unwrap_err().to_string().contains("is not UTF-8"));
        assert!(read_by_this_thread() - before < SIZE, "{arbiter:?}");
    }
}
