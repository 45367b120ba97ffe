//! No secret reaches `Debug` output, logs or errors.

use std::{fmt::Write, fs, sync::Mutex};

use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms, SessionState,
    config::{AuthConfig, SaslConfig, Secret},
    messages::{AddAuth, Create, SaveSession},
};
use actix_zookeeper_testkit::Proxy;
use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::TempDir;

use crate::{common::*, *};

/// The ways in which a careless format string would show these bytes.
fn spellings(secret: &[u8]) -> [String; 4] {
    [
        String::from_utf8_lossy(secret).into(),
        format!("{secret:?}").trim_matches(['[', ']']).into(),
        secret.iter().map(|byte| format!("{byte:02x}")).collect(),
        BASE64_STANDARD.encode(secret),
    ]
}

#[tokio::test]
async fn no_secret_is_ever_shown() {
    let directory = TempDir::new().unwrap();
    let (log, credential) = (directory.path().join("log"), directory.path().join("credential"));
    // For the whole process, as the actors have threads of their own.
    let writer = Mutex::new(fs::File::create(&log).unwrap());
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(writer).init();
    // Other tests may have reached a call site while the subscriber was being set.
    tracing::callsite::rebuild_interest_cache();
    let mut shown = String::new();

    replace(&credential, "filed:filed-s3cret");
    let proxy = Proxy::start(OFFERING.tls_address()).unwrap();
    let mut settings = over_tls(as_bob(&proxy.connect_string()));
    settings.auth = vec![
        AuthConfig::digest("inline", "inline-s3cret"),
        AuthConfig::new("digest", Secret::file(&credential)),
    ];
    let acl = Acl::digest("inline", "inline-s3cret", Perms::ALL);
    settings.default_acl = vec![acl.clone()];
    let zk = Client::connect(settings.clone()).await.unwrap();
    let (added, unknown) =
        (AddAuth::digest("added", "added-s3cret"), AddAuth::new("nonsense", "unknown-s3cret"));
    let create = Create::new("/secrecy", "").acl([acl.clone()]);
    write!(shown, "{added:?} {unknown:?} {create:?}").unwrap();
    zk.send(added).await.unwrap();
    zk.send(create).await.unwrap();
    let mut errors = vec![zk.send(unknown).await.unwrap_err()];
    let session = zk.send(SaveSession).await.unwrap();

    replace(&credential, "truncated-s3cret");
    let mut events = cut(&zk, &proxy).await;
    errors.push(held_up_by(&zk, "user:password").await);
    replace(&credential, "filed:filed-s3cret");
    let status = reach(&mut events, SessionState::Connected).await;
    write!(shown, "{zk:?} {:?} {session:?} {status:?} {events:?} {:?}", zk.config(), zk.counters().await)
        .unwrap();
    zk.close().await.unwrap();

    let mut wrong = [settings.clone(), settings.clone(), settings];
    wrong[0].sasl = Some(SaslConfig::digest_md5("bob", "wrong-s3cret"));
    wrong[1].auth.push(AuthConfig::new("nonsense", "unknown-s3cret"));
    let tls = wrong[2].tls.as_mut().unwrap();
    tls.key_store_file = tls.key_file.take();
    (tls.cert_file, tls.key_store_password) = (None, Some("store-s3cret".into()));
    for (config, kind) in
        wrong.into_iter().zip([ErrorKind::AuthFailed, ErrorKind::AuthFailed, ErrorKind::InvalidConfig])
    {
        write!(shown, "{config:?}").unwrap();
        errors.push(refusal(config, kind).await);
    }

    errors.iter().for_each(|error| write!(shown, "{error} {error:?}").unwrap());
    let log = fs::read_to_string(log).unwrap();
    assert!(
        log.contains("refused the SASL login") && log.contains("user:password"),
        "nothing was logged:\n{log}"
    );
    shown.push_str(&log);
    let (key, hash) = (CERTIFICATE.key_pem().lines().nth(2).unwrap(), acl.id.split_once(':').unwrap().1);
    for secret in [b"s3cret", key.as_bytes(), hash.as_bytes(), session.expose_password()] {
        for spelling in spellings(secret) {
            assert!(!shown.contains(&spelling), "{spelling} is in:\n{shown}");
        }
    }
}
