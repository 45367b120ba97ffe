use actix_zookeeper::{
    Client, Config, ErrorKind, SessionState,
    config::{SaslConfig, Secret},
    messages::Create,
};
use actix_zookeeper_testkit::{Proxy, Server, Verdict, opcode};
use tempfile::TempDir;

use crate::{common::*, *};

#[tokio::test]
async fn any_name_and_password_logs_in() {
    let users = [
        ("zoë", "pässwörd"),
        ("日本", "パスワード"),
        ("narrow-ñ", "wide-€"),
        (r#"quote"comma,slash\"#, r#"a"b:c,d\"#),
    ];
    let builder =
        users.iter().fold(Server::builder(), |builder, (user, password)| builder.sasl_user(*user, *password));
    let server = builder.start().unwrap();
    for (user, password) in users {
        let config = with_sasl(&server.connect_string(), SaslConfig::digest_md5(user, password));
        let zk = Client::connect(config).await.unwrap_or_else(|error| panic!("{user}: {error}"));
        assert!(zk.status().authenticated);
        assert_eq!(identities(&zk).await, [format!("sasl:{user}")]);
    }
}

#[tokio::test]
async fn a_config_file_alone_gives_sasl_over_mutual_tls() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("zookeeper.toml");
    replace(&directory.path().join("password"), format!("\u{feff}{PASSWORD}\r\n"));
    let (ca, cert, key) = (AUTHORITY.ca_file(), CERTIFICATE.cert_file(), CERTIFICATE.key_file());
    let text = format!(
        "servers = {:?}\nconnect_timeout = '1m'\n[tls]\nca_file = {ca:?}\ncert_file = {cert:?}\nkey_file = {key:?}\n\
         [sasl]\nmechanism = 'digest-md5'\nusername = 'bob'\npassword_file = 'password'",
        OFFERING.tls_connect_string(),
    );
    replace(&file, text);
    let zk = Client::connect(Config::from_sources(Some(&file), [("", ""); 0]).unwrap()).await.unwrap();
    assert_eq!(identities(&zk).await, ["sasl:bob", "x509:CN=client"]);
}

#[tokio::test]
async fn a_wrong_password_or_user_fails_the_connect_after_one_try() {
    for (server, tls) in
        [(OFFERING.address(), false), (OFFERING.tls_address(), true), (ENFORCING.address(), false)]
    {
        for (user, password) in [("bob", "wrong"), ("nobody", "wrong")] {
            let proxy = Proxy::start(server).unwrap();
            let config = with_sasl(&proxy.connect_string(), SaslConfig::digest_md5(user, password));
            let error = refusal(if tls { over_tls(config) } else { config }, ErrorKind::AuthFailed).await;
            assert!(error.to_string().contains("[sasl]"), "{error}");
            assert_eq!(proxy.accepted_connections(), 1);
        }
    }
}

#[tokio::test]
async fn being_let_in_unauthenticated_is_a_failure() {
    let error = refusal(as_bob(&Server::shared().connect_string()), ErrorKind::AuthFailed).await;
    assert!(error.to_string().contains("no SASL set up"), "{error}");

    let lenient = Server::builder().sasl_user("bob", "another").allow_sasl_failed_clients().start().unwrap();
    let error = refusal(as_bob(&lenient.connect_string()), ErrorKind::AuthFailed).await;
    assert!(error.to_string().contains("allowSaslFailedClients"), "{error}");
}

#[tokio::test]
async fn a_server_with_a_wrong_proof_gets_no_request() {
    let proxy = Proxy::start(OFFERING.address()).unwrap();
    let recording = proxy.record();
    proxy.intercept(|frame| match frame.bytes.split_last() {
        Some((last, rest)) if frame.contains("rspauth=") => {
            Verdict::Replace([rest, if *last == b'0' { b"1" } else { b"0" }].concat())
        }
        _ => Verdict::Pass,
    });
    let zk = Client::builder(as_bob(&proxy.connect_string())).start().await.unwrap();
    let error = zk.get("/").await.unwrap_err();
    assert!(error.kind() == ErrorKind::AuthFailed && error.to_string().contains("prove"), "{error}");
    assert_eq!(recording.opcodes(), [opcode::SASL; 2]);
}

#[tokio::test]
async fn a_server_that_demands_sasl_says_so_to_a_client_without_it() {
    for merge_reads in [true, false] {
        let mut config = config(&ENFORCING.connect_string());
        config.merge_reads = merge_reads;
        assert!(refusal(config, ErrorKind::AuthRequired).await.to_string().contains("[sasl]"));
    }
}

#[tokio::test]
async fn a_link_cut_during_the_exchange_is_tried_again() {
    for token in ["algorithm=", "response=", "rspauth="] {
        let proxy = Proxy::start(ENFORCING.address()).unwrap();
        let trap = proxy.once(move |frame| frame.contains(token), Verdict::CutBefore);
        let zk = Client::connect(as_bob(&proxy.connect_string())).await.unwrap();
        assert!(trap.has_sprung());
        assert_eq!(identities(&zk).await, ["sasl:bob"]);
    }
}

#[tokio::test]
async fn a_rotated_password_is_used_and_a_half_written_file_is_waited_out() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("password");
    let server = Server::builder().sasl_user("app", "first").enforce_sasl().start().unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    replace(&file, "first\n");
    let config = with_sasl(&proxy.connect_string(), SaslConfig::digest_md5("app", Secret::file(&file)));
    let zk = Client::connect(config).await.unwrap();
    zk.send(Create::new("/held", "").ephemeral()).await.unwrap();

    let jaas = server.directory().join("jaas.conf");
    replace(&jaas, std::fs::read_to_string(&jaas).unwrap().replace("first", "second"));
    replace(&file, "");
    proxy.refuse();
    let mut events = cut(&zk, &proxy).await;
    server.restart().unwrap();
    proxy.accept().unwrap();
    held_up_by(&zk, "is empty").await;
    std::fs::remove_file(&file).unwrap();
    held_up_by(&zk, "cannot read").await;

    replace(&file, "second\n");
    assert_eq!(reach(&mut events, SessionState::Connected).await.generation, 0);
    assert!(zk.exists("/held").await.unwrap().is_some());
}

#[tokio::test]
async fn a_client_that_can_no_longer_log_in_lets_go_of_its_nodes() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("password");
    replace(&file, PASSWORD);
    let proxy = Proxy::start(ENFORCING.address()).unwrap();
    let login =
        |password: Secret| with_sasl(&proxy.connect_string(), SaslConfig::digest_md5("bob", password));
    let mut config = login(Secret::file(&file));
    config.session_timeout = std::time::Duration::from_secs(3);
    let zk = Client::connect(config).await.unwrap();
    let held = zk.send(Create::new("/held-", "").ephemeral().sequential()).await.unwrap();

    std::fs::remove_file(&file).unwrap();
    reach(&mut cut(&zk, &proxy).await, SessionState::Expired).await;
    let other = Client::connect(login(PASSWORD.into())).await.unwrap();
    crate::common::until(async || other.exists(&held).await.unwrap().is_none()).await;

    replace(&file, PASSWORD);
    assert_eq!(soon(zk.connected()).await.unwrap().generation, 1);
}

#[tokio::test]
async fn a_client_that_has_logged_in_before_outlasts_a_refusal() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("password");
    replace(&file, PASSWORD);
    let proxy = Proxy::start(ENFORCING.address()).unwrap();
    let config = with_sasl(&proxy.connect_string(), SaslConfig::digest_md5("bob", Secret::file(&file)));
    let zk = Client::connect(config).await.unwrap();
    let held = zk.send(Create::new("/held-", "").ephemeral().sequential()).await.unwrap();

    // The file has its new password before the server does.
    replace(&file, "not yet known");
    let mut events = cut(&zk, &proxy).await;
    let cause = held_up_by(&zk, "refused the SASL login").await;
    assert_eq!(cause.kind(), ErrorKind::ConnectionLoss);
    let attempts = proxy.accepted_connections();
    until(async || proxy.accepted_connections() > attempts + 1).await;
    let waiting = zk.exists(&held);

    replace(&file, PASSWORD);
    assert_eq!(reach(&mut events, SessionState::Connected).await.generation, 0);
    assert!(waiting.await.unwrap().is_some());
    assert_eq!(identities(&zk).await, ["sasl:bob"]);
}
