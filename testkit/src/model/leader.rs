//! The leader: it orders writes, counts acknowledgements and expires sessions.
//!
//! The member that leads is also one of the followers, over a link without faults.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{
    Code, ConnectionId, Context, NodeKind, Tree,
    acl::Identity,
    code::Answer,
    draft::{Draft, failed_multi},
    request::{Operation, Write},
    sessions::Sessions,
    settings::round_up,
    tree::{Change, SessionChange, Transaction},
};

/// What members send each other.
pub(super) enum Message {
    ToLeader(ToLeader),
    ToFollower(ToFollower),
}

pub(super) enum ToLeader {
    OpenSession {
        origin: ConnectionId,
        session: i64,
        timeout: Duration,
    },
    ResumeSession {
        origin: ConnectionId,
        session: i64,
        timeout: Duration,
    },
    Write {
        origin: ConnectionId,
        session: i64,
        identity: Identity,
        write: Write,
    },
    Sync(ConnectionId),
    Ack(i64),
    /// The answer to a ping: the sessions heard from since the last one, with their timeouts.
    Pong(BTreeMap<i64, Duration>),
    Close,
}

pub(super) enum ToFollower {
    Propose(Arc<Transaction>),
    /// Commits the oldest proposal.
    Commit,
    Resumed {
        origin: ConnectionId,
        alive: bool,
    },
    Synced(ConnectionId),
    Ping,
    Close,
}

struct Proposal {
    transaction: Arc<Transaction>,
    acks: BTreeSet<usize>,
    /// The syncs that are answered once it is committed.
    syncs: Vec<(usize, ConnectionId)>,
}

pub(super) struct Leader {
    id: usize,
    /// The tree with every proposal applied, against which the next write is checked.
    tree: Tree,
    proposals: VecDeque<Proposal>,
    /// When each follower was last heard from.
    followers: BTreeMap<usize, Duration>,
    sessions: Sessions,
    next_ping: Duration,
    next_reap: Duration,
}

impl Leader {
    /// Every session gets its whole timeout anew.
    pub fn new(id: usize, tree: Tree, cx: &Context) -> Self {
        let mut sessions = Sessions::new(cx.settings.tick);
        for (session, timeout) in tree.sessions() {
            sessions.open(*session, *timeout, None, cx.now());
        }
        Self {
            id,
            tree,
            proposals: VecDeque::new(),
            followers: BTreeMap::from([(id, cx.now())]),
            sessions,
            next_ping: cx.now() + cx.settings.tick / 2,
            next_reap: round_up(cx.now(), cx.settings.reap_interval),
        }
    }

    pub fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    pub fn touch(&mut self, session: i64, timeout: Duration, now: Duration) -> bool {
        self.sessions.touch(session, timeout, now)
    }

    pub fn has_quorum(&self, cx: &Context) -> bool {
        self.followers.len() >= cx.settings.quorum()
    }

    /// Takes on a follower that has copied the committed tree, and returns the open proposals for it to log.
    pub fn admit(&mut self, follower: usize, now: Duration) -> Vec<Arc<Transaction>> {
        self.followers.insert(follower, now);
        self.proposals.iter().map(|proposal| proposal.transaction.clone()).collect()
    }

    pub fn step_down(self, cx: &mut Context) {
        self.broadcast(|| ToFollower::Close, cx);
    }

    /// After a pause the leader pings at once, and serves for a moment before it gives any follower up.
    pub fn wake(&mut self, cx: &mut Context) {
        self.broadcast(|| ToFollower::Ping, cx);
        self.next_ping = self.next_ping.max(cx.now() + cx.settings.tick / 8);
    }

    fn send(&self, follower: usize, message: ToFollower, cx: &mut Context) {
        if self.followers.contains_key(&follower) {
            cx.network.post(self.id, follower, Message::ToFollower(message));
        }
    }

    fn broadcast(&self, message: impl Fn() -> ToFollower, cx: &mut Context) {
        self.followers.keys().for_each(|follower| self.send(*follower, message(), cx));
    }

    pub fn handle(&mut self, from: usize, message: ToLeader, cx: &mut Context) {
        let now = cx.now();
        let Some(heard) = self.followers.get_mut(&from) else { return };
        *heard = now;
        match message {
            ToLeader::OpenSession { origin, session, timeout } => {
                self.sessions.open(session, timeout, Some(from), now);
                let opened = SessionChange::Opened(session, timeout);
                self.propose((Vec::new(), Ok(Vec::new())), Some(opened), Some(origin), cx);
            }
            ToLeader::ResumeSession { origin, session, timeout } => {
                let alive = self.sessions.expiry(session).is_some();
                if alive {
                    self.sessions.open(session, timeout, Some(from), now);
                }
                self.send(from, ToFollower::Resumed { origin, alive }, cx);
            }
            // A write does not restart its session's timer. Only the answer to a ping does.
            ToLeader::Write { origin, session, identity, write } => {
                let draft = Draft::new(&self.tree, &identity, session, cx.unix_millis());
                let outcome = match (write, self.sessions.check(session, from)) {
                    (Write::CloseSession, _) => return self.close_session(session, Some(origin), cx),
                    (Write::One(operation), Ok(())) => draft.one(&operation),
                    (Write::Multi(operations), Ok(())) => draft.multi(&operations),
                    (Write::Multi(operations), Err(code @ Code::SessionExpired)) => {
                        (Vec::new(), Ok(failed_multi(operations.len(), 0, code)))
                    }
                    (Write::Malformed, _) => (Vec::new(), Err(Code::MarshallingError)),
                    (_, Err(code)) => (Vec::new(), Err(code)),
                };
                self.propose(outcome, None, Some(origin), cx);
            }
            // With no proposal open, a sync is answered without asking a quorum.
            ToLeader::Sync(origin) => match self.proposals.back_mut() {
                Some(proposal) => proposal.syncs.push((from, origin)),
                None => self.send(from, ToFollower::Synced(origin), cx),
            },
            ToLeader::Ack(zxid) => self.acknowledge(from, zxid, cx),
            ToLeader::Pong(sessions) => {
                for (session, timeout) in sessions {
                    self.sessions.touch(session, timeout, now);
                }
            }
            ToLeader::Close => _ = self.followers.remove(&from),
        }
    }

    fn propose(
        &mut self,
        (changes, answer): (Vec<Change>, Answer),
        session: Option<SessionChange>,
        origin: Option<ConnectionId>,
        cx: &mut Context,
    ) {
        let transaction =
            Arc::new(Transaction { zxid: self.tree.zxid() + 1, changes, session, origin, answer });
        self.tree.apply(&transaction);
        self.broadcast(|| ToFollower::Propose(transaction.clone()), cx);
        self.proposals.push_back(Proposal { transaction, acks: BTreeSet::new(), syncs: Vec::new() });
    }

    fn acknowledge(&mut self, from: usize, zxid: i64, cx: &mut Context) {
        if let Ok(index) = self.proposals.binary_search_by_key(&zxid, |proposal| proposal.transaction.zxid) {
            self.proposals[index].acks.insert(from);
        }
        let quorum = cx.settings.quorum();
        while let Some(proposal) = self.proposals.pop_front_if(|proposal| proposal.acks.len() >= quorum) {
            self.broadcast(|| ToFollower::Commit, cx);
            for (follower, origin) in proposal.syncs {
                self.send(follower, ToFollower::Synced(origin), cx);
            }
        }
    }

    pub fn close_session(&mut self, session: i64, origin: Option<ConnectionId>, cx: &mut Context) {
        self.sessions.close(session);
        let outcome = Draft::new(&self.tree, &Identity::Super, session, cx.unix_millis()).close_session();
        self.propose(outcome, Some(SessionChange::Closed(session)), origin, cx);
    }

    /// Proposes a write that belongs to no session.
    pub fn write(&mut self, operation: &Operation, cx: &mut Context) -> Result<(), Code> {
        let (changes, answer) = Draft::new(&self.tree, &Identity::Super, 0, cx.unix_millis()).one(operation);
        self.propose((changes, Ok(answer?)), None, None, cx);
        Ok(())
    }

    pub fn next_deadline(&self, cx: &Context) -> Option<Duration> {
        let ping = (cx.settings.members > 1).then_some(self.next_ping);
        let reap = self.tree.reapable().next().map(|_| self.next_reap);
        [ping, reap, self.sessions.next_expiry().map(|(time, _)| time)].into_iter().flatten().min()
    }

    /// Runs the timers that are due, and says whether the leader goes on.
    pub fn run_timers(&mut self, cx: &mut Context) -> bool {
        let now = cx.now();
        while let Some((_, session)) = self.sessions.next_expiry().filter(|(time, _)| *time <= now) {
            self.close_session(session, None, cx);
        }
        if self.next_reap <= now {
            self.next_reap = round_up(now, cx.settings.reap_interval);
            self.reap(cx);
        }
        if self.next_ping > now {
            return true;
        }
        self.next_ping = now + cx.settings.tick / 2;
        let (id, limit) = (self.id, cx.settings.sync_timeout());
        for (silent, _) in
            self.followers.extract_if(.., |follower, heard| *follower != id && *heard + limit <= now)
        {
            cx.network.post(id, silent, Message::ToFollower(ToFollower::Close));
        }
        self.broadcast(|| ToFollower::Ping, cx);
        self.has_quorum(cx)
    }

    fn reap(&mut self, cx: &mut Context) {
        let due = self.tree.reapable().filter(|(_, node)| match node.kind {
            _ if node.num_children > 0 => false,
            NodeKind::Ttl(ttl) => cx.unix_millis() - node.mtime > ttl.as_millis() as i64,
            _ => node.children_created > 0,
        });
        for path in Vec::from_iter(due.map(|(path, _)| path.to_owned())) {
            // Each node exists and has no children, so its delete cannot fail.
            let _ = self.write(&Operation::Delete { path, version: -1 }, cx);
        }
    }
}
