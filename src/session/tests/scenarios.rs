//! Timers and orderings that a real server cannot be made to show exactly.

use std::time::Duration;

use super::{model, world::World};
use crate::{
    Config, ErrorKind, Outcome, SessionState, WatchEvent,
    messages::{GetData, Operation, SetData},
    session::Failure,
    watch::EndReason,
    wire::opcode,
};

const T: Duration = Duration::from_secs(6);
const TICK: Duration = Duration::from_millis(1);

/// A client that asked for much more than the server granted.
fn world() -> World {
    let mut world = World::new(Config { session_timeout: 10 * T, ..Config::default() });
    world.server.longest_timeout = Some(T);
    world.settle();
    world.server.requests.clear();
    world
}

fn state(world: &World) -> SessionState {
    world.status.borrow().state
}

fn opcodes(world: &World) -> Vec<i32> {
    world.server.requests.iter().map(|(_, opcode, _)| *opcode).collect()
}

#[test]
fn pings_follow_the_granted_timeout() {
    let mut world = world();
    world.pass(T / 3 - TICK);
    assert!(opcodes(&world).is_empty());
    world.pass(TICK);
    assert_eq!(opcodes(&world), [opcode::PING]);
    world.pass(100 * T);
    assert_eq!((opcodes(&world).len(), state(&world)), (301, SessionState::Connected));
}

#[test]
fn a_silent_link_is_given_up_after_two_thirds_and_the_session_after_four() {
    let mut world = world();
    let (_, mut watch) = world.ask(GetData::new("/a").watch()).unwrap();
    world.audible = false;
    world.pass(T * 2 / 3 - TICK);
    assert_eq!(state(&world), SessionState::Connected);
    world.pass(TICK);
    assert_eq!(state(&world), SessionState::Disconnected);

    let mut waiting = world.call(SetData::new("/a", "late"));
    world.pass(T * 2 / 3 - TICK);
    assert!(state(&world) == SessionState::Disconnected && waiting.try_recv().is_err());
    world.pass(TICK);
    let error = waiting.try_recv().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::SessionExpired, Outcome::NotSent));
    assert_eq!(watch.next_ready(), Some(WatchEvent::Ended(EndReason::SessionExpired)));

    // Our handshakes kept it alive on the server, so it is resumed, only to be closed.
    assert!(world.server.sessions.contains_key(&1));
    world.server.requests.clear();
    world.audible = true;
    world.settle();
    assert_eq!(opcodes(&world)[0], opcode::CLOSE_SESSION);
    assert_eq!(world.server.sessions.keys().collect::<Vec<_>>(), [&2]);
    assert_eq!(world.status.borrow().session_id, Some(2));
}

#[test]
fn time_passes_only_as_the_session_is_told() {
    // The wall clock is no input, so a jump of it cannot matter.
    let mut world = world();
    let deadline = world.session.poll_timeout();
    world.session.handle_timeout(world.now);
    assert_eq!((deadline, world.session.poll_timeout()), (Some(world.now + T / 3), deadline));
}

#[test]
fn the_first_session_has_its_own_deadline() {
    let mut patient = World::new(Config { connect_timeout: None, ..Config::default() });
    patient.reachable = false;
    patient.pass(Duration::from_secs(3600));
    patient.reachable = true;
    patient.settle();
    assert_eq!(state(&patient), SessionState::Connected);

    let mut world = World::new(Config::default());
    world.reachable = false;
    world.session.handle_failure("one".into(), Failure::retryable("refused"));
    world.session.handle_failure("two".into(), Failure::retryable("not resolved"));
    world.pass(Config::default().connect_timeout.unwrap());
    let cause = world.status.borrow().cause.clone().unwrap();
    assert_eq!(cause.to_string(), "could not connect: one: refused; two: not resolved");
}

#[test]
fn a_reply_out_of_turn_reaches_no_caller() {
    let mut world = world();
    let mut answers = [world.call(SetData::new("/a", "")), world.call(SetData::new("/b", ""))];
    world.run_actors();
    let second = world.session.link.as_ref().unwrap().requests_sent() as i32;
    model::reply(&mut world.server.peer.as_mut().unwrap().output, second, 9, 0, &[0; 68]);
    world.download(usize::MAX);
    world.settle();
    for answer in &mut answers {
        let error = answer.try_recv().unwrap().unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Protocol, Outcome::Unknown));
    }
    assert_eq!(world.ask(GetData::new("/c")).unwrap().0, "/c");
}

#[test]
fn a_late_reply_is_discarded() {
    let mut world = world();
    world.audible = false;
    let mut late = world.call(SetData::new("/a", "new").timeout(TICK));
    let mut next = world.call(GetData::new("/b"));
    world.pass(TICK);
    let error = late.try_recv().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::RequestTimeout, Outcome::Unknown));
    world.audible = true;
    world.settle();
    assert_eq!(next.try_recv().unwrap().unwrap().0, "/b");
}

#[test]
fn a_restore_that_is_cut_between_its_frames_misses_nothing() {
    let mut world = world();
    let paths: Vec<_> = (0..20_000).map(|index| format!("/{index:099}")).collect();
    let mut answers: Vec<_> = paths.iter().map(|path| world.call(GetData::new(path).watch())).collect();
    world.settle();
    let mut watches: Vec<_> =
        answers.iter_mut().map(|answer| answer.try_recv().unwrap().unwrap().1).collect();
    world.cut();
    paths.iter().step_by(1000).for_each(|path| world.server.set(path, b""));

    world.server.requests.clear();
    while !opcodes(&world).contains(&opcode::SET_WATCHES) {
        let _ =
            (world.run_actors(), world.accept(2), world.upload(usize::MAX), world.server.serve(world.now));
        world.download(usize::MAX);
    }
    world.server.peer.as_mut().unwrap().input.clear();
    world.cut();
    world.settle();

    let frames = || world.server.requests.iter().filter(|(_, opcode, _)| *opcode == opcode::SET_WATCHES);
    assert!(frames().count() > 15 && frames().all(|(.., size)| *size <= 128 * 1024));
    for (index, watch) in watches.iter_mut().enumerate() {
        assert_eq!(
            matches!(watch.next_ready(), Some(WatchEvent::Node(_))),
            index % 1000 == 0,
            "watch {index}"
        );
    }
}

#[test]
fn close_ends_within_a_bound_when_no_server_answers() {
    let mut world = world();
    (world.audible, world.reachable) = (false, false);
    let (mut call, mut closed) = (world.call(SetData::new("/a", "")), world.close());
    world.pass(T);
    assert_eq!(call.try_recv().unwrap().unwrap_err().outcome(), Outcome::Unknown);
    assert_eq!(closed.try_recv().unwrap().unwrap_err().kind(), ErrorKind::ConnectionLoss);
    assert_eq!(world.ask(GetData::new("/a")).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_hangup_right_after_a_refused_login_does_not_revive_the_client() {
    let mut world = World::new(Config::default());
    world.session.logs_in = true;
    world.settle();
    world.session.handle_login(Err(crate::sasl::SaslError::Refused("a false proof".into())), world.now);
    world.session.handle_stream_end(None, world.now);
    world.settle();
    assert_eq!((state(&world), world.server.sessions_opened), (SessionState::AuthFailed, 1));
}
