//! One member of the ensemble: its copy of the tree, its log, and its part in the quorum.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use super::{
    Context, Tree,
    clients::Clients,
    connection::Session,
    leader::{Leader, Message, ToFollower, ToLeader},
    release::Release,
    tree::Transaction,
};

/// How long a member looks for a leader before it can have one. It is ZooKeeper's `finalizeWait`.
const ELECTION_TIME: Duration = Duration::from_millis(200);

/// What a member is doing, as it sees it itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It leads. A leader that has been deposed does not know it for a while.
    Leader,
    /// It follows this member.
    Follower(usize),
    /// It has no leader, and closes the connections of clients.
    Looking,
    /// It refuses connections.
    Stopped,
}

/// A [`Role`] with its state.
pub(super) enum Duty {
    Leading(Box<Leader>),
    /// `touched` holds the sessions that the leader will hear of in answer to its next ping.
    Following {
        leader: usize,
        heard: Duration,
        touched: BTreeMap<i64, Duration>,
    },
    Looking {
        until: Duration,
    },
    Stopped,
}

impl Duty {
    pub fn serves(&self) -> bool {
        matches!(self, Self::Leading(_) | Self::Following { .. })
    }

    pub fn leader(&self) -> Option<&Leader> {
        match self {
            Self::Leading(leader) => Some(leader),
            _ => None,
        }
    }

    /// The leader that the member `own` takes its transactions from.
    fn upstream(&self, own: usize) -> Option<usize> {
        match self {
            Self::Leading(_) => Some(own),
            Self::Following { leader, .. } => Some(*leader),
            _ => None,
        }
    }

    pub fn forward(&self, own: usize, message: ToLeader, cx: &mut Context) {
        if let Some(leader) = self.upstream(own) {
            cx.network.post(own, leader, Message::ToLeader(message));
        }
    }

    /// Notes that a session is active, and says whether it lives as far as this member knows.
    pub fn touch(&mut self, session: Session, now: Duration) -> bool {
        match self {
            Self::Leading(leader) => return leader.touch(session.id, session.timeout, now),
            Self::Following { touched, .. } => _ = touched.insert(session.id, session.timeout),
            _ => {}
        }
        true
    }

    pub fn four_letter_word(
        &self,
        word: &str,
        Release(version): Release,
        tree: &Tree,
        cx: &Context,
    ) -> String {
        let mode = match self {
            Self::Leading(_) if cx.settings.members == 1 => Some("standalone"),
            Self::Leading(_) => Some("leader"),
            Self::Following { .. } => Some("follower"),
            _ => None,
        };
        match (word, mode) {
            ("ruok", _) => "imok".into(),
            ("isro", Some(_)) => "rw".into(),
            ("isro", None) => "null".into(),
            ("srvr", Some(mode)) => format!(
                "Zookeeper version: {version}-in-memory\nZxid: {:#x}\nMode: {mode}\nNode count: {}\n",
                tree.zxid(),
                tree.nodes().len()
            ),
            ("srvr", None) => "This ZooKeeper instance is not currently serving requests\n".into(),
            _ => format!("{word} is not executed because it is not in the whitelist.\n"),
        }
    }
}

pub(super) struct Member {
    id: usize,
    pub release: Release,
    pub clients: Clients,
    tree: Tree,
    /// The proposals that it has acknowledged and not yet seen committed.
    log: VecDeque<Arc<Transaction>>,
    duty: Duty,
    paused: bool,
}

impl Member {
    pub fn new(id: usize, release: Release) -> Self {
        let (clients, tree) = (Clients::new(id), Tree::new(release));
        let duty = Duty::Looking { until: Duration::ZERO };
        Self { id, release, clients, tree, log: VecDeque::new(), duty, paused: false }
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn role(&self) -> Role {
        match self.duty {
            Duty::Leading(_) => Role::Leader,
            Duty::Following { leader, .. } => Role::Follower(leader),
            Duty::Looking { .. } => Role::Looking,
            Duty::Stopped => Role::Stopped,
        }
    }

    pub fn leader(&self) -> Option<&Leader> {
        self.duty.leader()
    }

    /// The leader that it runs, unless it is paused.
    pub fn running_leader(&mut self) -> Option<&mut Leader> {
        match &mut self.duty {
            Duty::Leading(leader) if !self.paused => Some(leader),
            _ => None,
        }
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn is_ready_to_vote(&self, now: Duration) -> bool {
        !self.paused && matches!(self.duty, Duty::Looking { until } if until <= now)
    }

    /// The last transaction that it has, committed or not.
    pub fn last_logged(&self) -> i64 {
        self.log.back().map_or(self.tree.zxid(), |transaction| transaction.zxid)
    }

    pub fn epoch(&self) -> i64 {
        self.tree.zxid() >> 32
    }

    /// Becomes the leader. What an earlier leader proposed to this member is committed.
    pub fn lead(&mut self, epoch: i64, cx: &mut Context) {
        for transaction in mem::take(&mut self.log) {
            self.tree.apply(&transaction);
            cx.journal.committed(&transaction);
        }
        if cx.settings.members > 1 {
            self.tree.start_epoch(epoch);
        }
        cx.network.reconnect(self.id, self.id);
        self.duty = Duty::Leading(Box::new(Leader::new(self.id, self.tree.clone(), cx)));
    }

    /// Copies the leader's tree. What only this member was proposed is lost.
    pub fn follow(&mut self, leader: &mut Self, cx: &mut Context) {
        self.tree = leader.tree.clone();
        self.log.clear();
        self.duty = Duty::Following { leader: leader.id, heard: cx.now(), touched: BTreeMap::new() };
        cx.network.reconnect(self.id, leader.id);
        // They come with the tree, since the leader may already have counted this member's acknowledgement.
        let open = leader.running_leader().map(|leader| leader.admit(self.id, cx.now()));
        open.into_iter().flatten().for_each(|transaction| self.obey(ToFollower::Propose(transaction), cx));
    }

    fn leave(&mut self, next: Duty, cx: &mut Context) {
        self.clients.close_all(cx);
        match mem::replace(&mut self.duty, next) {
            Duty::Leading(leader) => leader.step_down(cx),
            old => old.forward(self.id, ToLeader::Close, cx),
        }
    }

    pub fn look_for_leader(&mut self, cx: &mut Context) {
        self.leave(Duty::Looking { until: cx.now() + ELECTION_TIME }, cx);
    }

    pub fn stop(&mut self, cx: &mut Context) {
        self.paused = false;
        self.leave(Duty::Stopped, cx);
    }

    pub fn set_paused(&mut self, paused: bool, cx: &mut Context) {
        if mem::replace(&mut self.paused, paused)
            && let Some(leader) = self.running_leader()
        {
            leader.wake(cx);
        }
    }

    pub fn next_deadline(&self, cx: &Context) -> Option<Duration> {
        let duty = match &self.duty {
            Duty::Leading(leader) => leader.next_deadline(cx),
            Duty::Following { heard, .. } => Some(*heard + cx.settings.sync_timeout()),
            Duty::Looking { until } => Some(*until),
            Duty::Stopped => None,
        };
        let due = [duty, self.clients.next_deadline()].into_iter().flatten();
        due.filter(|time| *time > cx.now() && !self.paused).min()
    }

    /// Does all that is due, and says whether there was anything.
    pub fn run(&mut self, cx: &mut Context) -> bool {
        if self.paused {
            return false;
        }
        let collected = self.collect(cx);
        let goes_on = match &mut self.duty {
            Duty::Leading(leader) => leader.run_timers(cx),
            Duty::Following { heard, .. } => cx.now() < *heard + cx.settings.sync_timeout(),
            _ => true,
        };
        if !goes_on {
            self.look_for_leader(cx);
        }
        collected | !goes_on | self.collect(cx) | self.clients.serve(&self.tree, &mut self.duty, cx)
    }

    fn collect(&mut self, cx: &mut Context) -> bool {
        let mut any = false;
        while let Some((from, message)) = cx.network.collect(self.id) {
            any = true;
            match (message, &mut self.duty) {
                (Message::ToLeader(message), Duty::Leading(leader)) => leader.handle(from, message, cx),
                (Message::ToFollower(message), duty) if duty.upstream(self.id) == Some(from) => {
                    self.obey(message, cx)
                }
                _ => {}
            }
        }
        any
    }

    fn obey(&mut self, message: ToFollower, cx: &mut Context) {
        if let Duty::Following { heard, .. } = &mut self.duty {
            *heard = cx.now();
        }
        match message {
            ToFollower::Propose(transaction) => {
                self.duty.forward(self.id, ToLeader::Ack(transaction.zxid), cx);
                self.log.push_back(transaction);
            }
            ToFollower::Commit => {
                if let Some(transaction) = self.log.pop_front() {
                    self.tree.apply(&transaction);
                    cx.journal.committed(&transaction);
                    self.clients.applied(&transaction, &self.tree, cx);
                }
            }
            ToFollower::Resumed { origin, alive } => self.clients.resumed(origin, alive, &self.tree, cx),
            ToFollower::Synced(origin) => self.clients.synced(origin, &self.tree, cx),
            ToFollower::Ping => {
                if let Duty::Following { touched, .. } = &mut self.duty {
                    let pong = ToLeader::Pong(mem::take(touched));
                    self.duty.forward(self.id, pong, cx);
                }
            }
            ToFollower::Close => self.look_for_leader(cx),
        }
    }
}
