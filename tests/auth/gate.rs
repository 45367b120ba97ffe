//! Nothing passes before authentication has ended, on any link.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use actix_zookeeper::{
    Acl, Client, ErrorKind, EventKind, Perms, SessionEvent, SessionState, WatchEvent,
    config::{AuthConfig, SaslConfig},
    messages::{AddAuth, Create, GetData},
    sasl::{Exchange, Mechanism, SaslError, Step},
    transports::{Endpoint, async_trait},
};
use actix_zookeeper_testkit::{
    Proxy, Recording, Server, Verdict,
    opcode::{AUTH, GET_DATA, SASL, SET_WATCHES},
};

use crate::{common::*, *};

fn requests_on(link: usize, recording: &Recording) -> Vec<i32> {
    recording.frames().iter().filter(|frame| frame.link == link).filter_map(|frame| frame.opcode).collect()
}

#[tokio::test]
async fn calls_made_at_once_wait_for_sasl_and_then_run_in_order() {
    let proxy = Proxy::start(ENFORCING.address()).unwrap();
    let recording = proxy.record();
    let proof = proxy.once(|frame| frame.contains("rspauth="), Verdict::Hold);
    let zk = Client::builder(as_bob(&proxy.connect_string())).start().await.unwrap();
    let create = || zk.send(Create::new("/early-", "").sequential().acl([Acl::auth(Perms::ALL)]));
    let calls: Vec<_> = (0..100).map(|_| create()).collect();
    until(async || proof.has_sprung()).await;
    zk.counters().await.unwrap();
    assert_eq!(recording.opcodes(), [SASL; 2]);

    proxy.release();
    let paths = futures_util::future::try_join_all(calls).await.unwrap();
    assert!(paths.is_sorted());
    let frames = recording.frames();
    let proved = frames.iter().position(|frame| frame.contains("rspauth=")).unwrap();
    assert!(frames[..proved].iter().all(|frame| frame.opcode.is_none_or(|opcode| opcode == SASL)));
}

#[tokio::test]
async fn a_new_link_gets_every_identity_before_watches_and_waiting_calls() {
    let proxy = Proxy::start(ENFORCING.address()).unwrap();
    let recording = proxy.record();
    let mut config = as_bob(&proxy.connect_string());
    config.auth.push(AuthConfig::digest("filed", "1"));
    config.merge_reads = false;
    let zk = Client::connect(config).await.unwrap();
    zk.send(AddAuth::digest("added", "2")).await.unwrap();
    let readers = [
        Acl::sasl("bob", Perms::READ),
        Acl::digest("filed", "1", Perms::READ),
        Acl::digest("added", "2", Perms::READ),
    ];
    let mut paths = Vec::new();
    for reader in readers {
        let create = Create::new("/guarded-", "old").sequential().acl([reader, Acl::world(Perms::WRITE)]);
        paths.push(zk.send(create).await.unwrap());
    }
    let (_, mut watch) = zk.send(GetData::new(&paths[2]).watch()).await.unwrap();

    proxy.refuse();
    let mut events = cut(&zk, &proxy).await;
    let reads: Vec<_> = paths.iter().map(|path| zk.get(path)).collect();
    let other = Client::connect(as_bob(&ENFORCING.connect_string())).await.unwrap();
    other.set(&paths[2], "new").await.unwrap();
    proxy.accept().unwrap();

    let values = futures_util::future::try_join_all(reads).await.unwrap();
    assert_eq!(values.iter().map(|(data, _)| &data[..]).collect::<Vec<_>>(), [b"old", b"old", b"new"]);
    assert!(
        matches!(next(&mut watch).await, WatchEvent::Node(event) if event.kind == EventKind::DataChanged)
    );
    let mut requests = requests_on(proxy.accepted_connections() - 1, &recording);
    assert_eq!(requests.drain(..4).as_slice(), [SASL, SASL, AUTH, AUTH]);
    requests.retain(|opcode| [SET_WATCHES, GET_DATA].contains(opcode));
    assert_eq!(requests, [SET_WATCHES, GET_DATA, GET_DATA, GET_DATA]);

    while next(&mut events).await != SessionEvent::Authenticated {}
    assert!(matches!(next(&mut events).await, SessionEvent::State(status) if status.authenticated));
}

#[tokio::test]
async fn a_new_session_gets_every_identity_too() {
    let zk = Client::connect(as_bob(&OFFERING.connect_string())).await.unwrap();
    zk.send(AddAuth::digest("added", "2")).await.unwrap();
    let mut events = zk.events().await.unwrap();
    expire(&zk, &OFFERING).await;
    reach(&mut events, SessionState::Expired).await;
    assert_eq!(reach(&mut events, SessionState::Connected).await.generation, 1);
    assert_eq!(identities(&zk).await, ["digest:added", "sasl:bob"]);
}

/// Fails to start twice, and then gives `verdict` on the server's first answer.
struct Scripted {
    starts: AtomicUsize,
    verdict: Result<Step, SaslError>,
}

struct OneRound(Result<Step, SaslError>);

#[async_trait]
impl Mechanism for Scripted {
    async fn start(&self, _: &Endpoint) -> Result<(Box<dyn Exchange>, Vec<u8>), SaslError> {
        match self.starts.fetch_add(1, Ordering::Relaxed) {
            0 | 1 => Err(SaslError::Unavailable("the vault is sealed".into())),
            _ => Ok((Box::new(OneRound(self.verdict.clone())), b"our own token".to_vec())),
        }
    }
}

#[async_trait]
impl Exchange for OneRound {
    async fn step(&mut self, _: Option<&[u8]>) -> Result<Step, SaslError> {
        self.0.clone()
    }
}

#[tokio::test]
async fn a_users_mechanism_is_retried_when_unavailable_and_final_when_it_refuses() {
    for verdict in [Ok(Step::Done), Err(SaslError::Refused("not our server".into()))] {
        let proxy = Proxy::start(Server::shared().address()).unwrap();
        let recording = proxy.record();
        let mechanism = Arc::new(Scripted { starts: AtomicUsize::new(0), verdict: verdict.clone() });
        let config = with_sasl(&proxy.connect_string(), SaslConfig::Custom(mechanism.clone()));
        match verdict {
            Ok(_) => assert!(Client::connect(config).await.unwrap().status().authenticated),
            Err(why) => {
                assert_eq!(refusal(config, ErrorKind::AuthFailed).await.detail(), Some(&*why.to_string()))
            }
        }
        assert_eq!(mechanism.starts.load(Ordering::Relaxed), 3);
        assert_eq!((requests_on(0, &recording), requests_on(1, &recording)), (vec![], vec![]));
        assert!(
            recording
                .frames()
                .iter()
                .any(|frame| frame.opcode == Some(SASL) && frame.contains("our own token"))
        );
    }
}
