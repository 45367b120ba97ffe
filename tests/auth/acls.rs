use actix_zookeeper::{
    Acl, Client, ErrorKind, Outcome, Perms,
    config::AuthConfig,
    messages::{AddAuth, Create, GetAcl, Multi, SetAcl},
};
use actix_zookeeper_testkit::Server;

use crate::{common::*, *};

async fn guarded(zk: &Client, acl: &Acl) -> String {
    zk.send(Create::new("/acl-", "").sequential().acl([acl.clone()])).await.unwrap()
}

async fn may_read(zk: &Client, path: &str) -> bool {
    zk.get(path).await.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::NoAuth)).is_ok()
}

#[tokio::test]
async fn each_scheme_lets_in_whom_it_names() {
    let plain = OFFERING.connect_string();
    let (anonymous, digest, guesser) = (connect(&plain).await, connect(&plain).await, connect(&plain).await);
    digest.send(AddAuth::digest("zoë", "pä:ss")).await.unwrap();
    guesser.send(AddAuth::digest("zoë", "guess")).await.unwrap();
    let sasl = Client::connect(as_bob(&plain)).await.unwrap();
    let x509 = Client::connect(over_tls(config(&OFFERING.tls_connect_string()))).await.unwrap();

    for (acl, admitted) in [
        (Acl::open(), [true; 5]),
        (Acl::world(Perms::WRITE), [false; 5]),
        (Acl::ip("127.0.0.0/8", Perms::READ), [true; 5]),
        (Acl::ip(std::net::Ipv4Addr::new(192, 0, 2, 1), Perms::READ), [false; 5]),
        (Acl::digest("zoë", "pä:ss", Perms::READ), [false, false, true, false, false]),
        (Acl::auth(Perms::READ), [false, false, true, false, false]),
        (Acl::sasl("bob", Perms::READ), [false, false, false, true, false]),
        (Acl::x509("CN=client", Perms::READ), [false, false, false, false, true]),
    ] {
        let path = guarded(&digest, &acl).await;
        for (zk, admitted) in [&anonymous, &guesser, &digest, &sasl, &x509].into_iter().zip(admitted) {
            assert_eq!(may_read(zk, &path).await, admitted, "{acl} for {:?}", identities(zk).await);
        }
    }
}

#[tokio::test]
async fn each_permission_allows_its_own_operation() {
    let zk = sandbox().await;
    for perm in Perms::ALL.iter() {
        let path = guarded(&zk, &Acl::open()).await;
        zk.create(format!("{path}/old"), "").await.unwrap();
        zk.send(SetAcl::new(&path, [Acl::world(perm)])).await.unwrap();
        let outcomes = [
            (Perms::READ, zk.get(&path).await.is_ok()),
            (Perms::WRITE, zk.set(&path, "").await.is_ok()),
            (Perms::CREATE, zk.create(format!("{path}/new"), "").await.is_ok()),
            (Perms::DELETE, zk.delete(format!("{path}/old")).await.is_ok()),
            (Perms::ADMIN, zk.send(SetAcl::new(&path, [Acl::open()])).await.is_ok()),
        ];
        assert!(
            outcomes.iter().all(|(needed, allowed)| *allowed == (*needed == perm)),
            "{perm}: {outcomes:?}"
        );
    }
}

#[tokio::test]
async fn an_acl_comes_back_as_it_was_set_and_a_wrong_one_is_refused() {
    let zk = sandbox().await;
    let acl = [Acl::world(Perms::from_bits_retain(0x5f)), Acl::digest("bob", "1", Perms::READ)];
    zk.send(Create::new("/node", "").acl(acl.clone())).await.unwrap();
    assert_eq!(zk.send(GetAcl::new("/node")).await.unwrap().0, acl);
    for wrong in [vec![], vec![Acl::auth(Perms::ALL)], vec![Acl::new("nonsense", "x", Perms::ALL)]] {
        assert_eq!(zk.send(SetAcl::new("/node", wrong)).await.unwrap_err().kind(), ErrorKind::InvalidAcl);
    }
}

#[tokio::test]
async fn the_default_acl_goes_to_nodes_that_name_none() {
    let mut config = config(&(Server::shared().connect_string() + &new_root().await));
    config.auth.push(AuthConfig::digest("owner", "1"));
    config.default_acl = vec![Acl::auth(Perms::ALL)];
    let zk = Client::connect(config).await.unwrap();
    zk.create("/handle", "").await.unwrap();
    zk.addr().send(Create::new("/address", "")).await.unwrap().unwrap();
    zk.send(Create::new("/stat", "").ephemeral().with_stat()).await.unwrap();
    zk.send(Multi::new().and(Create::new("/multi", ""))).await.unwrap();
    zk.send(Create::new("/named", "").acl([Acl::open()])).await.unwrap();
    zk.with_default_acl([Acl::open()]).create("/narrowed", "").await.unwrap();

    let stranger = neighbour(&zk).await;
    for path in ["/handle", "/address", "/stat", "/multi"] {
        assert_eq!(zk.send(GetAcl::new(path)).await.unwrap().0, [Acl::digest("owner", "1", Perms::ALL)]);
        assert!(!may_read(&stranger, path).await);
    }
    assert!(may_read(&stranger, "/named").await && may_read(&stranger, "/narrowed").await);
}

#[tokio::test]
async fn an_id_that_matches_nobody_is_never_sent() {
    let zk = sandbox().await;
    zk.create("/node", "").await.unwrap();
    let acl = [Acl::world(Perms::READ), Acl::new("digest", "ann:hunter2", Perms::ALL)];
    for error in [
        zk.send(SetAcl::new("/node", acl.clone())).await.unwrap_err(),
        zk.send(Create::new("/new", "").acl(acl.clone())).await.unwrap_err(),
        zk.send(Multi::new().and(Create::new("/new", "").acl(acl.clone()))).await.unwrap_err(),
        zk.with_default_acl(acl).create("/new", "").await.unwrap_err(),
    ] {
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::InvalidAcl, Outcome::NotSent));
        assert!(error.to_string().contains("matches nobody") && !error.to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn what_a_server_holds_can_be_copied_but_a_masked_hash_cannot() {
    let zk = sandbox().await;
    let copy = async |path: &str| {
        let (acl, _) = zk.send(GetAcl::new(path)).await.unwrap();
        zk.send(Create::new(format!("{path}-copy"), "").acl(acl)).await
    };
    let old = [Acl::open(), Acl::parse_stored("digest:ann:hunter2:r").unwrap()];
    zk.send(Create::new("/old", "").acl(old.clone())).await.unwrap();
    assert_eq!(zk.send(GetAcl::new(copy("/old").await.unwrap())).await.unwrap().0, old);

    let guarded = [Acl::world(Perms::READ), Acl::digest("ann", "1", Perms::ALL)];
    zk.send(Create::new("/masked", "").acl(guarded)).await.unwrap();
    assert!(copy("/masked").await.unwrap_err().to_string().contains("ADMIN"));
}
