use tokio::sync::oneshot::{self, Receiver};

use super::*;
use crate::{
    ErrorKind::{ConnectionLoss, EarlierWriteFailed, RequestTimeout, SessionExpired},
    Outcome::{self, NotSent, Unknown},
    messages::{Delete, Exists, Operation},
    session::{Scope, features::Features, link::tests::open_link, watches::Watches},
};

struct Rig {
    requests: Requests,
    outbox: Outbox,
    scope: Arc<Scope>,
    now: Instant,
}

impl Rig {
    fn new() -> Self {
        let config = Arc::new(Config::new("zk:2181".parse().unwrap()));
        let scope = Arc::new(Scope::new(&config));
        Self { requests: Requests::new(config, false), outbox: Outbox::default(), scope, now: Instant::now() }
    }

    fn submit<O: Operation>(&mut self, operation: O) -> Receiver<Result<O::Reply>> {
        let (caller, answer) = oneshot::channel();
        let Ok(call) = Call::new(operation, self.scope.clone(), Some(caller)) else {
            panic!("it was refused")
        };
        self.requests.submit(call, &mut self.outbox, self.now);
        answer
    }

    fn send_all(&mut self) {
        let (link, features, watches) = (&mut open_link(), &Features::default(), &mut Watches::default());
        let mut cx = Context { link, features, watches, outbox: &mut self.outbox, now: self.now };
        while self.requests.send_next(&mut cx, false) {}
    }

    /// Plays the driver and the registry: the barrier's marker comes through, and the held answers go out.
    fn settle(&mut self) {
        if let Some(marker) = self.requests.take_marker() {
            self.requests.handle_marker(marker);
        }
        self.outbox.take_batch();
        self.outbox.acknowledge(self.outbox.latest_batch());
    }
}

/// How the call has failed, or `None` if it has no answer yet.
fn failure<T>(answer: &mut Receiver<Result<T>>) -> Option<(ErrorKind, Outcome)> {
    let error = answer.try_recv().ok()?.err().expect("no server has replied");
    Some((error.kind(), error.outcome()))
}

#[test]
fn an_overdue_write_fails_the_writes_behind_it_and_nothing_else() {
    let (mut rig, timeout) = (Rig::new(), Duration::from_secs(1));
    let mut writes = [
        rig.submit(Delete::new("/before")),
        rig.submit(Delete::new("/overdue").timeout(timeout)),
        rig.submit(Delete::new("/behind")),
    ];
    let mut read = rig.submit(Exists::new("/behind"));
    assert_eq!(rig.requests.next_sweep(), Some(rig.now + timeout));
    rig.requests.sweep(&Error::not_sent(RequestTimeout), &mut rig.outbox, rig.now + timeout);
    rig.settle();
    assert_eq!(
        writes.each_mut().map(failure),
        [None, Some((RequestTimeout, NotSent)), Some((EarlierWriteFailed, NotSent))]
    );
    assert_eq!((failure(&mut read), rig.requests.calls_waiting()), (None, 2));
}

#[test]
fn a_lost_link_repeats_only_the_reads_behind_the_last_write_in_flight() {
    let mut rig = Rig::new();
    let mut earlier_read = rig.submit(Exists::new("/a"));
    let mut sent_write = rig.submit(Delete::new("/a"));
    let mut later_read = rig.submit(Exists::new("/a"));
    rig.send_all();
    let mut waiting_write = rig.submit(Delete::new("/b"));
    rig.requests.cut_off(&Error::not_sent(ConnectionLoss), CutOff::Lost, &mut rig.outbox);
    rig.settle();
    assert_eq!(failure(&mut earlier_read), Some((ConnectionLoss, Unknown)));
    assert_eq!(failure(&mut sent_write), Some((ConnectionLoss, Unknown)));
    assert_eq!(failure(&mut waiting_write), Some((EarlierWriteFailed, NotSent)));
    assert_eq!((failure(&mut later_read), rig.requests.calls_waiting()), (None, 1));
}

#[test]
fn an_expiry_fails_the_calls_in_the_mailbox_but_not_a_second_try() {
    let mut rig = Rig::new();
    let mut waiting = rig.submit(Exists::new("/a"));
    rig.requests.expire(&Error::not_sent(SessionExpired), &mut rig.outbox);
    let mut from_mailbox = rig.submit(Exists::new("/b"));
    assert_eq!(failure(&mut waiting), None, "its caller must not try again while the barrier is up");
    rig.settle();
    assert_eq!([&mut waiting, &mut from_mailbox].map(failure), [Some((SessionExpired, NotSent)); 2]);
    let mut second_try = rig.submit(Exists::new("/a"));
    assert_eq!((failure(&mut second_try), rig.requests.calls_waiting()), (None, 1));
}
