//! GSSAPI. Kerberos is set up through the environment, so each test runs in a process of its own.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use actix_zookeeper::{
    Acl, Client, Config, ErrorKind, Perms, SessionState,
    config::{GssapiConfig, SaslConfig},
    messages::{Create, Detach},
};
use actix_zookeeper_testkit::{Kdc, Proxy, Server, Tls, Verdict, opcode};
use tempfile::TempDir;

use crate::{common::*, *};

const DIRECTORY: &str = "KERBEROS_TEST_DIRECTORY";
const ALICE: &str = "sasl:alice@ZK.TEST";

struct Realm {
    kdc: Kdc,
    server: Server,
    proxy: Proxy,
    directory: PathBuf,
}

impl Realm {
    fn start(directory: PathBuf) -> Self {
        let kdc = Kdc::start().unwrap();
        fs::copy(kdc.config_file(), directory.join("krb5.conf")).unwrap();
        fs::copy(kdc.add_principal("alice").unwrap(), directory.join("keytab")).unwrap();
        let builder = Server::builder().kerberos(&kdc).unwrap().enforce_sasl();
        let server = builder.tls(Tls::new(&AUTHORITY).unwrap()).start().unwrap();
        Self { proxy: Proxy::start(server.address()).unwrap(), kdc, server, directory }
    }

    fn keytab(&self) -> PathBuf {
        self.directory.join("keytab")
    }

    fn cache(&self) -> PathBuf {
        self.directory.join("cache")
    }

    /// What a person does before starting a program.
    fn kinit(&self, name: &str, keytab: &Path) {
        replace(&self.cache(), fs::read(self.kdc.kinit(name, keytab).unwrap()).unwrap());
    }

    /// How many ticket-granting tickets the KDC has issued.
    fn logins(&self) -> usize {
        self.kdc.log().lines().filter(|line| line.contains("AS_REQ") && line.contains("ISSUE")).count()
    }

    fn config(&self, change: impl FnOnce(&mut GssapiConfig)) -> Config {
        let mut gssapi = GssapiConfig::default();
        change(&mut gssapi);
        with_sasl(&format!("localhost:{}", self.proxy.address().port()), SaslConfig::Gssapi(gssapi))
    }

    fn config_with_keytab(&self) -> Config {
        self.config(|gssapi| {
            (gssapi.principal, gssapi.keytab_file) = (Some("alice".into()), Some(self.keytab()))
        })
    }
}

macro_rules! realm_tests {
    ($($name:ident),* $(,)?) => {
        mod isolated {
            $(#[tokio::test]
            async fn $name() {
                match std::env::var_os(super::DIRECTORY) {
                    Some(directory) => super::$name(super::Realm::start(directory.into())).await,
                    None => super::run_in_child(concat!("kerberos::isolated::", stringify!($name))),
                }
            })*
        }
    };
}

fn run_in_child(test: &str) {
    let (output, _) = child(test);
    assert!(output.contains("ok. 1 passed"), "{output}");
}

/// Runs `test` in a process of its own. Gives its output, and the directory with its ticket cache.
fn child(test: &str) -> (String, TempDir) {
    let directory = TempDir::new().unwrap();
    let files = [
        ("KRB5_CONFIG", "krb5.conf"),
        ("KRB5CCNAME", "cache"),
        ("KRB5_CLIENT_KTNAME", "client.keytab"),
        (DIRECTORY, ""),
    ];
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", test]).envs(files.map(|(name, file)| (name, directory.path().join(file))));
    (String::from_utf8(child.output().unwrap().stdout).unwrap(), directory)
}

realm_tests!(the_ticket_cache, a_keytab, rotation_and_outages);

#[tokio::test]
async fn a_keytabs_tickets_end_with_the_process_even_if_it_is_killed() {
    let Some(directory) = env::var_os(DIRECTORY) else {
        let (output, directory) =
            child("kerberos::a_keytabs_tickets_end_with_the_process_even_if_it_is_killed");
        assert!(directory.path().join("had-tickets").exists() && !output.contains("test result"), "{output}");
        return until(async || !directory.path().join("cache").exists()).await;
    };
    let realm = Realm::start(directory.into());

    // Tickets that someone got for the same principal are used, and are not the client's to replace.
    realm.kinit("alice", &realm.keytab());
    let logins = realm.logins();
    Client::connect(realm.config_with_keytab()).await.unwrap().close().await.unwrap();
    assert_eq!(realm.logins(), logins);

    fs::remove_file(realm.cache()).unwrap();
    let zk = Client::connect(realm.config_with_keytab()).await.unwrap();
    assert_eq!(identities(&zk).await, [ALICE]);
    fs::copy(realm.cache(), realm.directory.join("had-tickets")).unwrap();
    drop(realm);
    Command::new("sh").args(["-c", "kill -KILL $PPID"]).status().unwrap();
}

async fn the_ticket_cache(realm: Realm) {
    // With no ticket the client waits for one.
    let zk = Client::builder(realm.config(|_| {})).start().await.unwrap();
    held_up_by(&zk, "could not get a Kerberos ticket").await;
    realm.kinit("alice", &realm.keytab());
    assert_eq!(identities(&zk).await, [ALICE]);
    zk.send(Create::new("/hers", "").acl([Acl::sasl("alice@ZK.TEST", Perms::READ)])).await.unwrap();
    reach(&mut cut(&zk, &realm.proxy).await, SessionState::Connected).await;
    zk.get("/hers").await.unwrap();
    zk.close().await.unwrap();

    let for_service =
        |principal: &str| realm.config(|gssapi| gssapi.service_principal = Some(principal.into()));
    let mut by_address = for_service("zookeeper/localhost");
    by_address.servers = realm.server.connect_string().parse().unwrap();
    for config in [by_address, for_service("zookeeper/_HOST@ZK.TEST")] {
        assert_eq!(identities(&Client::connect(config).await.unwrap()).await, [ALICE]);
    }

    // The KDC knows this service, so it is the server that says no.
    realm.kdc.add_principal("other/localhost").unwrap();
    refusal(for_service("other/_HOST"), ErrorKind::AuthFailed).await;
    refusal(as_bob(&realm.server.connect_string()), ErrorKind::AuthFailed).await;
    for (config, cause) in [
        (for_service("unknown/_HOST"), "unknown/localhost"),
        (realm.config(|gssapi| gssapi.principal = Some("someone".into())), "someone"),
    ] {
        let zk = Client::builder(config).start().await.unwrap();
        held_up_by(&zk, cause).await;
        drop(zk.send(Detach).await);
    }

    // The library fills an empty cache from the keytab that the environment names.
    fs::remove_file(realm.cache()).unwrap();
    fs::copy(realm.keytab(), realm.directory.join("client.keytab")).unwrap();
    assert_eq!(identities(&Client::connect(realm.config(|_| {})).await.unwrap()).await, [ALICE]);

    // A server without SASL, and one whose proof or offer of layers is not the service's.
    realm.proxy.set_target(Server::shared().address());
    refusal(realm.config(|_| {}), ErrorKind::AuthFailed).await;
    realm.proxy.set_target(realm.server.address());
    for spoilt in [1, 2] {
        let mut answers = 0;
        realm.proxy.intercept(move |frame| {
            answers += usize::from(frame.reply_to == Some(opcode::SASL));
            match frame.bytes.split_last() {
                Some((last, rest)) if frame.reply_to == Some(opcode::SASL) && answers == spoilt => {
                    Verdict::Replace([rest, &[!last]].concat())
                }
                _ => Verdict::Pass,
            }
        });
        let error = refusal(realm.config(|_| {}), ErrorKind::AuthFailed).await;
        assert!(error.to_string().contains("prove"), "{error}");
    }
}

async fn a_keytab(realm: Realm) {
    // Someone else's tickets are neither used nor replaced.
    realm.kinit("operator", &realm.kdc.add_principal("operator").unwrap());
    let theirs = fs::read(realm.cache()).unwrap();
    let error = refusal(realm.config_with_keytab(), ErrorKind::AuthFailed).await.to_string();
    assert!(error.contains("operator@ZK.TEST") && error.contains("KRB5CCNAME"), "{error}");
    assert_eq!(fs::read(realm.cache()).unwrap(), theirs);
    fs::remove_file(realm.cache()).unwrap();

    let file = realm.directory.join("zookeeper.yaml");
    let sasl = "sasl: {mechanism: gssapi, principal: alice@ZK.TEST, keytab_file: keytab}";
    replace(
        &file,
        format!("servers: localhost:{}\nconnect_timeout: 1m\n{sasl}", realm.server.tls_address().port()),
    );
    let config = over_tls(Config::from_sources(Some(&file), [("", ""); 0]).unwrap());
    for zk in
        futures_util::future::try_join_all((0..4).map(|_| Client::connect(config.clone()))).await.unwrap()
    {
        assert_eq!(identities(&zk).await, [ALICE, "x509:CN=client"]);
    }

    // Java's files say the same, with a keytab and then with the tickets that it left.
    let (properties, jaas) = (realm.directory.join("client.properties"), realm.directory.join("jaas.conf"));
    replace(
        &properties,
        format!(
            "zookeeper.connect={}\nzookeeper.connection.timeout.ms=60000\n\
             zookeeper.server.principal=zookeeper/localhost\njava.security.auth.login.config={}\n\
             java.security.krb5.conf={}",
            realm.server.connect_string(),
            jaas.display(),
            realm.directory.join("krb5.conf").display(),
        ),
    );
    fs::remove_file(realm.cache()).unwrap();
    for options in [
        format!(r#"useKeyTab=true storeKey=true keyTab={:?} principal="alice@ZK.TEST""#, realm.keytab()),
        "useTicketCache=true".to_owned(),
        format!("useTicketCache=true ticketCache={:?}", realm.cache()),
    ] {
        replace(
            &jaas,
            format!("Client {{ com.sun.security.auth.module.Krb5LoginModule required {options}; }};"),
        );
        let config = Config::from_sources(Some(&properties), [("", ""); 0]).unwrap();
        assert_eq!(identities(&Client::connect(config).await.unwrap()).await, [ALICE], "{options}");
    }

    // Tickets that have run out are replaced.
    realm.kdc.admin(&["modprinc", "-maxlife", "3s", "alice"]).unwrap();
    fs::remove_file(realm.cache()).unwrap();
    let zk = Client::connect(realm.config_with_keytab()).await.unwrap();
    realm.kdc.admin(&["modprinc", "-maxlife", "1h", "alice"]).unwrap();
    let logins = realm.logins();
    until(async || {
        tokio::time::sleep(Duration::from_millis(250)).await;
        reach(&mut cut(&zk, &realm.proxy).await, SessionState::Connected).await;
        realm.logins() > logins
    })
    .await;
}

async fn rotation_and_outages(realm: Realm) {
    let zk = Client::connect(realm.config_with_keytab()).await.unwrap();
    zk.send(Create::new("/held", "").ephemeral()).await.unwrap();

    // While its tickets serve, the client does not need the KDC.
    realm.kdc.stop();
    reach(&mut cut(&zk, &realm.proxy).await, SessionState::Connected).await;

    fs::remove_file(realm.cache()).unwrap();
    drop(cut(&zk, &realm.proxy).await);
    let read = zk.get("/held");
    let cause = held_up_by(&zk, "could not get a Kerberos ticket").await;
    assert_eq!(cause.kind(), ErrorKind::ConnectionLoss);
    realm.kdc.restart().unwrap();
    read.await.unwrap();

    // The keys change, and the new keytab comes late and is half written at first.
    let renewed = fs::read(realm.kdc.rotate_keys("alice").unwrap()).unwrap();
    fs::remove_file(realm.cache()).unwrap();
    let mut events = cut(&zk, &realm.proxy).await;
    held_up_by(&zk, "could not get a Kerberos ticket as alice").await;
    replace(&realm.keytab(), "");
    held_up_by(&zk, "not a keytab").await;
    replace(&realm.keytab(), renewed);
    reach(&mut events, SessionState::Connected).await;

    // A changed keytab is used at once, though the old tickets would still serve.
    let logins = realm.logins();
    replace(&realm.keytab(), fs::read(realm.kdc.rotate_keys("alice").unwrap()).unwrap());
    assert_eq!(reach(&mut cut(&zk, &realm.proxy).await, SessionState::Connected).await.generation, 0);
    until(async || realm.logins() > logins).await;
    zk.get("/held").await.unwrap();
}
