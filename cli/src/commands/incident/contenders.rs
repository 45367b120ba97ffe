//! Tells from the nodes of a lock who holds it and who waits.

use std::collections::BTreeMap;

use actix_zookeeper::{Bytes, Stat, path};

use crate::{commands::list::sequence::Sequential, output::counted};

/// Only nodes of one recipe are sure to wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Recipe {
    Mutex,
    ReadWrite,
    Latch,
    Kazoo,
    Lease,
}

/// What a node has before its number, with its recipe and the kind that is shown.
const MARKERS: [(&str, Recipe, &str); 7] = [
    ("lock-", Recipe::Mutex, "lock"),
    ("__READ__", Recipe::ReadWrite, "read"),
    ("__WRIT__", Recipe::ReadWrite, "write"),
    ("latch-", Recipe::Latch, "latch"),
    ("__lock__", Recipe::Kazoo, "lock"),
    ("__rlock__", Recipe::Kazoo, "read"),
    ("lease-", Recipe::Lease, "lease"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Holds,
    /// It depends on the client, which the node does not reveal.
    Unknown,
    Waits,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::Unknown => "unknown",
            Self::Waits => "waits",
        }
    }
}

/// A child of a lock's path.
pub struct Node {
    pub path: String,
    pub data: Option<Bytes>,
    /// `None` if the node may not be read.
    pub stat: Option<Stat>,
}

impl Node {
    pub fn session(&self) -> Option<i64> {
        self.stat.filter(Stat::is_ephemeral).map(|stat| stat.ephemeral_owner)
    }

    fn czxid(&self) -> Option<i64> {
        self.stat.map(|stat| stat.czxid)
    }

    /// kazoo names a lease by a UUID in hex.
    pub fn is_kazoo_lease(&self) -> bool {
        let name = path::name(&self.path);
        name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

pub struct Contender {
    pub node: Node,
    pub kind: &'static str,
    pub state: State,
    pub number: Option<i32>,
    recipe: Recipe,
}

impl Contender {
    fn is_shared(&self) -> bool {
        self.kind == "read" || self.recipe == Recipe::Lease
    }

    /// Curator passes over no node: it compares a name that has no marker with the digits of its own number.
    fn curator_waits_for(&self, stranger: &str) -> bool {
        self.recipe != Recipe::Kazoo
            && !self.is_shared()
            && self.number.is_some_and(|number| *stranger < *format!("{number:010}"))
    }

    /// The server's counter sticks at its limit, and gives negative numbers to creates that overlap there.
    fn has_overflowed(&self) -> bool {
        self.number.is_some_and(|number| number == i32::MAX || number < 0)
    }
}

/// The contenders in their order, and what else the user should know.
#[derive(Default)]
pub struct Line {
    pub contenders: Vec<Contender>,
    pub remarks: Vec<String>,
    /// The lowest name among the nodes that are no contenders.
    stranger: Option<String>,
}

impl Line {
    /// A mutex, a read-write lock or an election. Nodes with `own_marker` count as those of a mutex.
    pub fn of_lock(nodes: Vec<Node>, own_marker: Option<&str>) -> Self {
        let mut line = Self::sorted(nodes, own_marker);
        line.decide();
        line
    }

    /// Curator's semaphore. Its first waiter has made its lease already, and keeps the mutex until there is room.
    pub fn of_semaphore(leases: Vec<Node>, mutex: Vec<Node>) -> Self {
        let (mut line, mut waiters) = (Self::sorted(leases, None), Self::sorted(mutex, None));
        if let (Some(lease), Some(first)) = (line.contenders.last_mut(), waiters.contenders.first()) {
            if lease.node.stat.is_none() || first.node.stat.is_none() {
                lease.state = State::Unknown;
            } else if lease.node.session() == first.node.session() && lease.node.czxid() > first.node.czxid()
            {
                lease.state = State::Waits;
                waiters.contenders.remove(0);
            }
        }
        line.followed_by(waiters)
    }

    /// kazoo's semaphore, whose waiters make no lease until there is room.
    pub fn of_kazoo_semaphore(mut leases: Vec<Node>, mutex: Vec<Node>) -> Self {
        leases.sort_by_key(Node::czxid);
        let holder = |node| Contender {
            node,
            kind: "lease",
            state: State::Holds,
            number: None,
            recipe: Recipe::Lease,
        };
        Self { contenders: leases.into_iter().map(holder).collect(), ..Self::default() }
            .followed_by(Self::sorted(mutex, None))
    }

    fn followed_by(mut self, waiters: Self) -> Self {
        let waiting = |waiter| Contender { kind: "lease", state: State::Waits, ..waiter };
        self.contenders.extend(waiters.contenders.into_iter().map(waiting));
        self.remarks.extend(waiters.remarks);
        self
    }

    /// All contenders count as holders here.
    fn sorted(nodes: Vec<Node>, own_marker: Option<&str>) -> Self {
        let markers = MARKERS.into_iter().chain(own_marker.map(|marker| (marker, Recipe::Mutex, "lock")));
        let (mut line, mut strangers) = (Self::default(), Vec::new());
        for node in nodes {
            let known =
                Sequential::parse(path::name(&node.path)).and_then(|Sequential { prefix, number }| {
                    markers.clone().find(|(marker, ..)| prefix.ends_with(marker)).map(|found| (found, number))
                });
            match known {
                Some(((_, recipe, kind), number)) => line.contenders.push(Contender {
                    node,
                    kind,
                    state: State::Holds,
                    number: Some(number),
                    recipe,
                }),
                None => strangers.push(node.path),
            }
        }
        line.contenders.sort_by_key(|it| {
            (if it.has_overflowed() { Some(i32::MAX) } else { it.number }, it.node.czxid())
        });
        if let Some(first) = strangers.iter().min() {
            let nodes = counted(strangers.len() as u64, "node");
            line.remarks.push(format!(
                "left out {nodes} with a name like no lock's, such as {first:?}; see --marker"
            ));
            line.stranger = Some(path::name(first).to_owned());
        }
        if line.contenders.iter().any(Contender::has_overflowed) {
            line.remarks.push(
                "the sequence numbers have overflowed, so several may hold the lock at once; they are shown in \
                 the order of their creation. Stop them, and delete their parent to start its counter again"
                    .into(),
            );
        }
        line
    }

    fn decide(&mut self) {
        let is_disordered =
            self.contenders.len() > 1 && self.contenders.iter().any(Contender::has_overflowed);
        // The first exclusive and the first shared contender of each recipe.
        let mut firsts = BTreeMap::new();
        let (mut is_mixed, mut may_reenter, mut may_be_blocked) = (false, false, false);
        for index in 0..self.contenders.len() {
            let own = &self.contenders[index];
            // A writer that also reads gives its read node its own number.
            let rivals =
                firsts.values().map(|&first| &self.contenders[first]).filter(|first: &&Contender| {
                    !(first.is_shared() && own.is_shared()) && first.number != own.number
                });
            let state = match rivals.clone().find(|rival| rival.recipe == own.recipe) {
                Some(rival) if !own.has_overflowed() => {
                    may_reenter |= (own.recipe, own.kind, rival.state)
                        == (Recipe::ReadWrite, "read", State::Holds)
                        && own.node.session().is_some_and(|session| rival.node.session() == Some(session));
                    State::Waits
                }
                _ if is_disordered => State::Unknown,
                _ if rivals.count() > 0 => {
                    is_mixed = true;
                    State::Unknown
                }
                _ if self.stranger.as_ref().is_some_and(|name| own.curator_waits_for(name)) => {
                    may_be_blocked = true;
                    State::Unknown
                }
                _ => State::Holds,
            };
            firsts.entry((own.recipe, own.is_shared())).or_insert(index);
            self.contenders[index].state = state;
        }
        let remarks = [
            (may_be_blocked, "the node that was left out sorts first, so Curator waits until it is deleted"),
            (
                is_mixed,
                "different recipes share this path, and unless their clients are set up for that, each has a holder",
            ),
            (
                may_reenter,
                "a reader has the writer's session; before Curator 5.5, it holds too if it is the writer's thread",
            ),
        ];
        self.remarks
            .extend(remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned()));
    }
}
