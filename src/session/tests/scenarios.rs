//! Timers and orderings that a real server cannot be made to show exactly.

use std::time::Duration;

use actix_zookeeper_testkit::model::Settings;

use super::{actors::Actors, puppet::reply_frame, world::World};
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
    let config = Config { session_timeout: 10 * T, ..Config::default() };
    let mut world = World::with(config, Settings::default().session_timeouts(T, T));
    world.settle();
    world.forget_requests();
    world
}

fn state(world: &World) -> SessionState {
    world.actors.status.borrow().state
}

fn opcodes(world: &World) -> Vec<i32> {
    world.requests().iter().map(|request| request.opcode).collect()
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
    let first = world.actors.status.borrow().session_id.unwrap();
    world.audible = false;
    world.pass(T * 2 / 3 - TICK);
    assert_eq!(state(&world), SessionState::Connected);
    world.pass(TICK);
    assert_eq!(state(&world), SessionState::Disconnected);

    let mut waiting = world.actors.call(SetData::new("/a", "late"));
    world.pass(T * 2 / 3 - TICK);
    assert!(state(&world) == SessionState::Disconnected && waiting.try_recv().is_err());
    world.pass(TICK);
    let error = waiting.try_recv().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::SessionExpired, Outcome::NotSent));
    assert_eq!(watch.next_ready(), Some(WatchEvent::Ended(EndReason::SessionExpired)));

    // Our handshakes kept it alive on the server, so it is resumed, only to be closed.
    assert!(world.model.tree().sessions().contains_key(&first));
    world.forget_requests();
    world.audible = true;
    world.settle();
    assert_eq!(opcodes(&world)[0], opcode::CLOSE_SESSION);
    let second = world.actors.status.borrow().session_id.unwrap();
    assert_ne!(first, second);
    assert_eq!(world.model.tree().sessions().keys().collect::<Vec<_>>(), [&second]);
}

#[test]
fn time_passes_only_as_the_session_is_told() {
    // The wall clock is no input, so a jump of it cannot matter.
    let mut world = world();
    let deadline = world.actors.session.poll_timeout();
    world.actors.session.handle_timeout(world.actors.now);
    assert_eq!((deadline, world.actors.session.poll_timeout()), (Some(world.actors.now + T / 3), deadline));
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
    world.actors.session.handle_failure("one".into(), Failure::retryable("refused"));
    world.actors.session.handle_failure("two".into(), Failure::retryable("not resolved"));
    world.pass(Config::default().connect_timeout.unwrap());
    let cause = world.actors.status.borrow().cause.clone().unwrap();
    assert_eq!(cause.to_string(), "could not connect: one: refused; two: not resolved");
}

#[test]
fn a_reply_out_of_turn_reaches_no_caller() {
    let mut world = world();
    let mut answers = [world.actors.call(SetData::new("/a", "")), world.actors.call(SetData::new("/b", ""))];
    world.audible = false;
    world.settle();
    world.inject(&reply_frame(world.requests()[1].xid, 9, 0, &[0; 68]));
    world.audible = true;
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
    let mut late = world.actors.call(SetData::new("/a", "new").timeout(TICK));
    let mut next = world.actors.call(GetData::new("/b"));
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
    let paths: Vec<_> = (0..2000).map(|index| format!("/{index:0999}")).collect();
    paths.iter().for_each(|path| world.model.create(path, "").unwrap());
    let mut answers: Vec<_> =
        paths.iter().map(|path| world.actors.call(GetData::new(path).watch())).collect();
    world.settle();
    let mut watches: Vec<_> =
        answers.iter_mut().map(|answer| answer.try_recv().unwrap().unwrap().1).collect();
    world.cut();
    paths.iter().step_by(100).for_each(|path| world.model.set(path, "").unwrap());

    world.forget_requests();
    while !opcodes(&world).contains(&opcode::SET_WATCHES) {
        let _ = (world.actors.run(), world.accept(2), world.upload(64 * 1024), world.download(usize::MAX));
    }
    world.cut();
    world.settle();

    let frames = || world.requests().iter().filter(|request| request.opcode == opcode::SET_WATCHES);
    assert!(frames().count() > 15 && frames().all(|request| request.size <= 128 * 1024));
    for (index, watch) in watches.iter_mut().enumerate() {
        assert_eq!(
            matches!(watch.next_ready(), Some(WatchEvent::Node(_))),
            index % 100 == 0,
            "watch {index}"
        );
    }
}

#[test]
fn close_ends_within_a_bound_when_no_server_answers() {
    let mut world = world();
    (world.audible, world.reachable) = (false, false);
    let (mut call, mut closed) = (world.actors.call(SetData::new("/a", "")), world.actors.close());
    world.pass(T);
    assert_eq!(call.try_recv().unwrap().unwrap_err().outcome(), Outcome::Unknown);
    assert_eq!(closed.try_recv().unwrap().unwrap_err().kind(), ErrorKind::ConnectionLoss);
    assert_eq!(world.ask(GetData::new("/a")).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_hangup_right_after_a_refused_login_does_not_revive_the_client() {
    let mut world = World::new(Config::default());
    world.actors = Actors::new(Config::default(), true, None);
    world.settle();
    world
        .actors
        .session
        .handle_login(Err(crate::sasl::SaslError::Refused("a false proof".into())), world.actors.now);
    world.actors.session.handle_stream_end(None, world.actors.now);
    world.settle();
    assert_eq!((state(&world), world.model.tree().sessions().len()), (SessionState::AuthFailed, 1));
}
