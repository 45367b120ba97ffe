//! Whatever the faults and the input, the model keeps ZooKeeper's promises, and a seed replays exactly.

use std::collections::BTreeMap;

use actix_zookeeper_testkit::model::{Machine, Model, Received, Role, Settings};
use fastrand::Rng;

use crate::support::{millis, seconds};

fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as i32).to_be_bytes()[..], body].concat()
}

/// Writes under random faults, and returns the nodes that were committed, each with its zxid.
fn run(seed: u64) -> BTreeMap<String, i64> {
    let mut random = Rng::with_seed(seed);
    let members = [3, 3, 4, 5][random.usize(..4)];
    let mut model = Model::new(Settings::default().members(members).tick(millis(200)).record(true));
    let mut committed = BTreeMap::new();
    for step in 0..120 {
        let (a, b) = (random.usize(..members), random.usize(..members));
        match random.u8(..24) {
            0 | 1 => model.stall(Machine::Member(a), Machine::Member(b)),
            2 | 3 => model.heal(),
            4 | 5 => model.set_delay(Machine::Member(a), Machine::Member(b), millis(random.u64(..500))),
            6 => model.pause(a),
            7..=9 => model.resume(a),
            10 | 11 => model.restart(a),
            12 => drop(model.depose_leader()),
            13..=17 => drop(model.create(&format!("/node-{step}"), "")),
            _ => model.advance_to(model.now() + millis(random.u64(..400))),
        }
        for (path, node) in (0..members).flat_map(|member| model.tree_of(member).nodes()) {
            committed.entry(path.clone()).or_insert(node.czxid);
        }
        assert_eq!(model.tree().nodes().len(), committed.len(), "seed {seed} has lost a committed node");
    }
    model.heal();
    for member in 0..members {
        model.resume(member);
        model.set_distance(Machine::Member(member), millis(0));
    }
    model.advance_to(model.now() + seconds(5));
    model.create("/last", "").unwrap();
    let leader = model.leader().unwrap();
    for member in (0..members).filter(|member| *member != leader) {
        assert_eq!(model.role(member), Role::Follower(leader), "seed {seed}");
        assert_eq!(model.tree_of(member).nodes(), model.tree_of(leader).nodes(), "seed {seed}");
    }
    assert!(
        committed.iter().all(|(path, zxid)| model.tree().node(path).unwrap().czxid == *zxid),
        "seed {seed}"
    );
    assert_eq!(model.history().len(), 2 * (model.tree().nodes().len() - 4), "seed {seed}");
    committed
}

#[test]
fn no_committed_write_is_lost_and_the_members_agree_in_the_end() {
    let committed: usize = (0..200).map(|seed| run(seed).len() - 4).sum();
    assert!(committed > 500, "only {committed} writes were committed");
    assert_eq!(run(7), run(7));
}

#[test]
fn a_follower_that_rejoins_still_has_what_it_acknowledged() {
    let mut model = Model::new(Settings::default().members(5));
    let from_leader = |member| (Machine::Member(4), Machine::Member(member));
    (1..4).map(from_leader).for_each(|(from, to)| model.stall(from, to));
    model.create("/node", "").unwrap();
    model.set_delay(Machine::Member(4), Machine::Member(0), seconds(5));
    model.restart(0);
    model.advance_to(seconds(1));
    model.unstall(Machine::Member(4), Machine::Member(1));
    assert!(model.tree().node("/node").is_some());

    [1, 4].into_iter().for_each(|member| model.stop(member));
    model.advance_to(seconds(2));
    [0, 2, 3].into_iter().for_each(|member| model.restart(member));
    model.advance_to(seconds(3));
    assert!(model.tree_of(model.leader().unwrap()).node("/node").is_some());
}

#[test]
fn nonsense_is_answered_or_hung_up_on() {
    let mut random = Rng::with_seed(2181);
    let mut model = Model::new(Settings::default());
    let words: [&[u8]; 7] =
        [&[0; 4], &[255; 4], &[127; 4], &[0, 0, 0, 1], b"\0\0\0\x02/a", b"\0\0\0\x01/", &[0]];
    for _ in 0..3000 {
        let connection = model.connect(Machine::Client(0), 0).unwrap();
        model.send(connection, &frame(&[0; 44]));
        assert!(matches!(model.receive(connection, 100), Received::Bytes(_)));
        let opcode = if random.bool() { random.i32(-1..23) } else { random.i32(99..108) };
        let mut request = [1_i32.to_be_bytes(), opcode.to_be_bytes()].concat();
        (0..random.usize(..8)).for_each(|_| request.extend(words[random.usize(..words.len())]));
        model.send(connection, &frame(&request));
        assert_ne!(model.receive(connection, 100), Received::Nothing, "{request:?}");
        model.disconnect(connection);
    }
    let connection = model.connect(Machine::Client(0), 0).unwrap();
    model.send(connection, &[0x16, 3, 1, 2, 0]);
    assert_eq!(model.receive(connection, 100), Received::Closed);
    assert!(["SASL", "reconfig", "TLS"].iter().all(|feature| model.refusals().contains(feature)));
}
