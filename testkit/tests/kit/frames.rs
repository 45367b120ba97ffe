//! Faults that pick their frame, against a real server.

use std::io::Write;

use actix_zookeeper_testkit::{Direction, Proxy, Server, Verdict, opcode};

use crate::raw::{EPHEMERAL, Session, assert_silent, buffer, eventually, int};

/// A proxy, a session through it and a session past it.
fn sessions() -> (Proxy, Session, Session) {
    let address = Server::shared().address();
    let proxy = Proxy::start(address).unwrap();
    let proxied = Session::open(proxy.address());
    (proxy, proxied, Session::open(address))
}

#[test]
fn a_recording_tells_frames_apart_however_they_are_split() {
    let inner = Proxy::start(Server::shared().address()).unwrap();
    let outer = Proxy::start(inner.address()).unwrap();
    outer.split(3);
    let recording = inner.record();
    let mut session = Session::open(outer.address());
    session.create("/recorded", EPHEMERAL);
    assert!(session.exists("/recorded"));

    assert_eq!(recording.opcodes(), [opcode::CREATE, opcode::EXISTS]);
    let frames = recording.frames();
    let seen: Vec<_> = frames.iter().map(|f| (f.direction, f.is_handshake, f.xid, f.reply_to)).collect();
    let expected = [
        (Direction::ToServer, true, None, None),
        (Direction::ToClient, true, None, None),
        (Direction::ToServer, false, Some(1), None),
        (Direction::ToClient, false, Some(1), Some(opcode::CREATE)),
        (Direction::ToServer, false, Some(2), None),
        (Direction::ToClient, false, Some(2), Some(opcode::EXISTS)),
    ];
    assert_eq!(seen, expected);
    assert!(frames[2].contains("/recorded") && !frames[0].contains("/recorded"));
}

#[test]
fn a_cut_before_a_reply_leaves_the_write_applied() {
    let (proxy, mut proxied, mut direct) = sessions();
    let trap = proxy.once(|frame| frame.reply_to.is_some_and(opcode::is_create), Verdict::CutBefore);
    assert!(!proxied.exists("/unanswered") && !trap.has_sprung());
    proxied.send_create("/unanswered", EPHEMERAL);
    proxied.assert_closed();
    assert!(trap.has_sprung() && direct.exists("/unanswered"));
    proxied.resume(proxy.address()).unwrap().unwrap().create("/answered", EPHEMERAL);
}

#[test]
fn a_cut_at_a_request_decides_whether_the_server_gets_it() {
    let (proxy, mut proxied, mut direct) = sessions();
    proxy.once(|frame| frame.opcode == Some(opcode::CREATE), Verdict::CutBefore);
    proxied.send_create("/never-sent", EPHEMERAL);
    proxied.assert_closed();

    let mut proxied = Session::open(proxy.address());
    proxy.once(|frame| frame.opcode == Some(opcode::CREATE), Verdict::CutAfter);
    proxied.send_create("/sent", EPHEMERAL);
    proxied.assert_closed();
    eventually(|| direct.exists("/sent"));
    assert!(!direct.exists("/never-sent"));
    eventually(|| proxy.open_connections() == 0);
}

#[test]
fn one_event_passes_before_the_cut() {
    let (proxy, mut proxied, mut direct) = sessions();
    let paths = ["/first-event", "/second-event"];
    paths.iter().for_each(|path| proxied.watch(path));
    proxy.once(|frame| frame.is_event(), Verdict::CutAfter);
    paths.iter().for_each(|path| direct.create(path, EPHEMERAL));
    assert!(proxied.receive().unwrap().body.ends_with(b"/first-event"));
    proxied.assert_closed();
}

#[test]
fn a_held_frame_keeps_its_place() {
    let (proxy, mut proxied, _direct) = sessions();
    let trap = proxy.once(|frame| frame.reply_to.is_some(), Verdict::Hold);
    proxied.send_create("/held", EPHEMERAL);
    proxied.send_create("/behind-held", EPHEMERAL);
    trap.wait().unwrap();
    assert_silent(&proxied.stream);
    proxy.release();
    assert_eq!([(); 2].map(|()| proxied.receive().unwrap().xid), [1, 2]);
}

#[test]
fn frames_can_be_dropped_and_replaced() {
    let (proxy, mut proxied, _direct) = sessions();
    proxy.intercept(|frame| match (frame.direction, frame.xid) {
        (Direction::ToServer, Some(1)) => Verdict::Drop,
        (Direction::ToClient, _) => Verdict::Replace([&frame.bytes[..16], b"other"].concat()),
        _ => Verdict::Pass,
    });
    proxied.send_create("/dropped", EPHEMERAL);
    proxied.send_create("/replaced", EPHEMERAL);
    let reply = proxied.receive().unwrap();
    assert_eq!((reply.xid, &reply.body[..]), (2, &b"other"[..]));
    proxy.stop_intercepting();
    assert!(!proxied.exists("/dropped"));
}

#[test]
fn a_hook_that_panics_cuts_its_link() {
    let (proxy, mut proxied, _direct) = sessions();
    proxy.intercept(|_| panic!("on purpose"));
    proxied.send(opcode::PING, &[]);
    proxied.assert_closed();
}

#[test]
fn replies_that_share_an_xid_are_paired_in_order() {
    let (proxy, mut proxied, _direct) = sessions();
    let recording = proxy.record();
    proxy.once(|frame| frame.opcode == Some(opcode::SYNC), Verdict::Drop);
    let sent = [opcode::SYNC, opcode::SET_WATCHES, opcode::PING];
    let requests = sent.map(|opcode| buffer([&int(-8)[..], &int(opcode), &[0; 20]].concat()));
    proxied.stream.write_all(&requests.concat()).unwrap();
    assert_eq!(proxied.receive().unwrap().xid, -8);
    let first_reply = recording.frames().iter().find_map(|frame| frame.reply_to);
    assert_eq!(first_reply, Some(opcode::SET_WATCHES));
}
