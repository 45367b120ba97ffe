//! Replies with random damage: nothing may panic or hang, and the client must recover.

use std::time::Duration;

use fastrand::Rng;

use super::world::World;
use crate::{
    Config,
    messages::{GetData, SetData},
    wire::{ConnectResponse, Malformed, Reader},
};

#[test]
fn damaged_replies_end_every_call_and_the_client_recovers() {
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let mut config = Config::default();
        config.limits.reply_size = if random.bool() { 100 } else { 1000 };
        let mut world = World::connected(config);
        let mut reads: Vec<_> =
            ["/a", "/missing", "/b"].map(|path| world.actors.call(GetData::new(path))).into();
        let mut watched = world.actors.call(GetData::new("/a").watch());
        let mut write = world.actors.call(SetData::new("/a", "a value that is longer than the rest"));
        reads.extend(["/a", "/b"].map(|path| world.actors.call(GetData::new(path))));
        world.audible = false;
        world.settle();

        let mut output = world.intercept();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..output.len());
            match random.u8(..4) {
                0 => drop(output.remove(at)),
                1 => output[at] = random.u8(..),
                _ => output[at] = [0, 0x7f, 0xff][random.usize(..3)],
            }
        }
        let link = world.actors.links;
        for piece in output.chunks(random.usize(1..200)) {
            if world.actors.links == link {
                world.inject(piece);
            }
        }
        world.audible = true;
        // A damaged zxid can be ahead of the server, which then hangs up until the session has expired.
        world.reachable = false;
        world.pass(Duration::from_secs(60));
        world.reachable = true;

        assert!(reads.iter_mut().all(|read| read.try_recv().is_ok()), "seed {seed}");
        assert!(watched.try_recv().is_ok() && write.try_recv().is_ok(), "seed {seed}");
        world.settle();
        assert_eq!(world.ask(GetData::new("/c")).unwrap().0, "/c", "seed {seed}");
    }
}

/// A handshake that grants six seconds to `session`.
fn handshake_for(session: i64) -> Vec<u8> {
    [&[0, 0, 0, 20, 0, 0, 0, 0][..], &6000_i32.to_be_bytes(), &session.to_be_bytes(), &[0; 4]].concat()
}

#[test]
fn no_session_has_the_id_zero() {
    let refusal = ConnectResponse::decode(&mut Reader::new(&handshake_for(0)[4..])).err();
    assert_eq!(refusal, Some(Malformed("the session's id is 0")));
}

#[test]
fn a_handshake_for_another_session_means_that_ours_is_gone() {
    let mut world = World::connected(Config::default());
    world.actors.end_stream();
    assert!(world.accept(2));
    world.actors.session.handle_input(&handshake_for(2), world.actors.now);
    assert_eq!(
        (world.actors.session.counters().expirations, world.actors.session.save().unwrap().session_id()),
        (1, 2)
    );
}
