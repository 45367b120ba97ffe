use actix_zookeeper_testkit::{Authority, Ensemble, Mode, Server, Tls, expire_session, opcode};

use crate::raw::{EPHEMERAL, PERSISTENT, Session, buffer, connect, eventually, int};

#[test]
fn an_ensemble_replicates_fails_over_and_reconfigures() {
    let ensemble = Ensemble::start(3).unwrap();
    assert_eq!(ensemble.connect_string().split(',').count(), 3);
    let (old_leader, followers) = (ensemble.leader().unwrap(), ensemble.followers().unwrap());
    assert_eq!(followers.iter().map(|member| member.mode()).collect::<Vec<_>>(), [Some(Mode::Follower); 2]);

    let mut session = Session::open(followers[0].address());
    session.create("/kept", PERSISTENT);
    session.create("/mine", EPHEMERAL);
    expire_session(followers[1].address(), session.id, &session.password).unwrap();
    session.assert_closed();

    old_leader.kill();
    assert_ne!(ensemble.leader().unwrap().address(), old_leader.address());
    old_leader.restart().unwrap();
    ensemble.wait_for_quorum().unwrap();
    let mut session = Session::open(old_leader.address());
    assert!(session.exists("/kept") && !session.exists("/mine"));

    let mut admin = Session::open(ensemble.leader().unwrap().address());
    admin.call(opcode::AUTH, &[&int(0)[..], &buffer("digest"), &buffer(Server::SUPER_USER)].concat());
    let id = old_leader.member_id().unwrap();
    let (null, any_version) = (int(-1), (-1_i64).to_be_bytes());
    let reply =
        admin.call(opcode::RECONFIG, &[&null[..], &buffer(id.to_string()), &null, &any_version].concat());
    assert_eq!(reply.error, 0);
    let config = String::from_utf8_lossy(&reply.body);
    for (line, member_id) in ensemble.config_lines().iter().zip(1..) {
        assert_eq!(config.contains(line), member_id != id, "{config}");
    }
}

#[test]
fn a_member_without_a_quorum_can_serve_reads() {
    let tls = Tls::new(&Authority::new().unwrap()).unwrap();
    let ensemble = Ensemble::builder(2).read_only_mode().tls(tls).start().unwrap();
    let [survivor, other] = ensemble.members() else { panic!("expected two members") };
    connect(other.tls_address());
    other.kill();
    survivor.wait_for_mode(Mode::ReadOnly).unwrap();
    eventually(|| survivor.four_letter_word("isro").is_ok_and(|answer| answer == "ro"));
    assert!(Session::open(survivor.address()).exists("/zookeeper"));
}
