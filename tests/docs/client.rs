//! The snippets about the client itself.

use actix_zookeeper_testkit::{Authority, ClientAuth, Server, Tls};
use snippet::snippet;
use tokio::{join, sync::mpsc};

use crate::{
    common::{self, sandbox, soon},
    printed::{printed, prints},
};

#[tokio::test]
async fn three_ways_to_call() {
    snippet!("docs/operations.md", 1);
    let zk = sandbox().await;
    example(&zk).await.unwrap();
    assert_eq!(zk.get("/job-0000000000").await.unwrap().0, "payload");
}

#[tokio::test]
async fn a_failed_multi() {
    snippet!("docs/operations.md", 2);
    let zk = sandbox().await;
    zk.create("/settings", "old").await.unwrap();
    zk.create("/epoch", "").await.unwrap();
    example(&zk).await;
    assert_eq!(printed(), [r#"operation Some(1) found another version at Some("/epoch")"#]);
    assert_eq!(zk.get("/settings").await.unwrap().0, "old");
}

#[tokio::test]
async fn many_calls_at_once() {
    let zk = sandbox().await;
    let paths = |name| (0..100).map(move |number| format!("/{name}-{number}"));
    {
        snippet!("docs/operations.md", 3);
        assert_eq!(fill_and_measure(&zk, &paths("a").collect::<Vec<_>>()).await.unwrap(), 500);
    }
    snippet!("docs/operations.md", 4);
    let mut config = zk.config().clone();
    config.limits.calls_waiting = 4;
    let cramped = Client::connect(config).await.unwrap();
    load(&cramped, paths("b").map(|path| (path, vec![1]))).await.unwrap();
    assert_eq!(zk.children("/").await.unwrap().len(), 200);
}

#[tokio::test]
async fn following_a_node() {
    snippet!("docs/watches.md", 1);
    let zk = sandbox().await;
    zk.create("/settings", "old").await.unwrap();
    let change = async {
        prints(r#"b"old""#).await;
        zk.set("/settings", "new").await.unwrap();
        prints(r#"b"new""#).await;
        zk.close().await.unwrap();
    };
    join!(soon(follow(&zk)), change).0.unwrap();
}

#[test]
fn events_for_an_actor() {
    snippet!("docs/watches.md", 2);
    struct Listener(mpsc::UnboundedSender<WatchEvent>);
    impl actix::Actor for Listener {
        type Context = actix::Context<Self>;
    }
    impl actix::Handler<WatchEvent> for Listener {
        type Result = ();
        fn handle(&mut self, event: WatchEvent, _: &mut Self::Context) {
            self.0.send(event).unwrap();
        }
    }

    actix::System::new().block_on(async {
        let zk = sandbox().await;
        let (sender, mut heard) = mpsc::unbounded_channel();
        let _delivery = forward(&zk, actix::Actor::start(Listener(sender)).recipient()).await.unwrap();
        zk.create("/services", "").await.unwrap();
        assert!(
            matches!(soon(heard.recv()).await, Some(WatchEvent::Node(event)) if event.path == "/services")
        );
    });
}

#[tokio::test]
async fn session_states() {
    snippet!("docs/sessions.md", 1);
    let zk = sandbox().await;
    let close = async {
        prints("connected at Some(").await;
        zk.close().await.unwrap();
    };
    join!(soon(report(&zk)), close).0.unwrap();
    prints("closed").await;
}

#[tokio::test]
async fn handing_a_session_over() {
    snippet!("docs/sessions.md", 2);
    let zk = sandbox().await;
    zk.send(actix_zookeeper::messages::Create::new("/mine", "").ephemeral()).await.unwrap();
    let config = zk.config().clone();
    let successor = hand_over(zk, config).await.unwrap();
    assert_eq!(successor.send(actix_zookeeper::messages::GetEphemerals::new("/")).await.unwrap(), ["/mine"]);
}

#[tokio::test]
async fn counters() {
    snippet!("docs/observability.md", 1);
    report(&sandbox().await).await.unwrap();
    assert_eq!(printed(), ["0 calls wait, 0% of reads are merged"]);
}

#[tokio::test]
async fn credentials_and_acls() {
    let zk = sandbox().await;
    {
        snippet!("docs/authentication.md", 1);
        become_app(&zk).await.unwrap();
        assert!(printed()[0].contains(r#""app""#));
    }
    snippet!("docs/authentication.md", 2);
    publish(&zk).await.unwrap();
    let (acl, _) = zk.send(actix_zookeeper::messages::GetAcl::new("/settings")).await.unwrap();
    assert_eq!(acl, [Acl::digest("app", "password", Perms::ALL), Acl::ip("10.0.0.0/8", Perms::READ)]);
}

#[tokio::test]
async fn own_rustls_settings() {
    use actix_zookeeper::transports::rustls::{
        RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, pem::PemObject},
    };
    snippet!("docs/security.md", 1);

    let authority = Authority::new().unwrap();
    let tls = Tls::new(&authority).unwrap().client_auth(ClientAuth::None);
    let server = Server::builder().tls(tls).start().unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority.ca_file()).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let rustls = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);

    let zk = connect(common::config(&server.tls_connect_string()), rustls.with_no_client_auth()).await;
    assert_eq!(zk.unwrap().children("/").await.unwrap(), ["zookeeper"]);
}
