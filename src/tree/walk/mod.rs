//! Reads a subtree as a stream.

mod lookahead;
mod pacer;
mod reader;
mod visit;

use std::{
    num::NonZeroU32,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;
use tracing::Instrument;

use self::reader::{Page, Reader};
pub(super) use self::{pacer::BUDGET, visit::NODE_WEIGHT};
use super::{Node, bulk, depth};
use crate::{Acl, Client, Error, ErrorKind, Result, Stat, path};

/// Walks `path` and all below it: each node before its children, and siblings in the order of their names' bytes.
///
/// It is no snapshot: a node that is there for the whole walk comes exactly once, and one that comes or goes
/// meanwhile at most once. A node that cannot be read is an `Err` in its place, and the walk goes on after its
/// subtree. Any other error, such as a missing `path` or a deadline, is the last item.
pub fn walk(zk: &Client, path: impl Into<String>) -> Walk {
    let options = Options { content: Content::Nothing, acls: false, max_depth: usize::MAX, system: false };
    Walk {
        options,
        reach: Reach::default(),
        state: State::Unstarted(zk.clone(), path.into()),
        items: Vec::new().into_iter(),
    }
}

/// A stream of the nodes of a subtree; see [`walk`]. Set its options before the first poll.
#[must_use = "streams do nothing unless polled"]
pub struct Walk {
    options: Options,
    reach: Reach,
    state: State,
    items: std::vec::IntoIter<Result<Entry>>,
}

enum State {
    Unstarted(Client, String),
    Reading(mpsc::Receiver<Page>),
    Finished,
}

#[derive(Clone, Copy)]
struct Options {
    content: Content,
    acls: bool,
    max_depth: usize,
    system: bool,
}

/// Picks paths.
pub(super) type Filter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// Which nodes a walk goes to, and how fast.
#[derive(Default)]
struct Reach {
    excluded: Option<Filter>,
    only: Option<Vec<String>>,
    rate: Option<NonZeroU32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Nothing,
    Stat,
    Data,
}

impl Walk {
    /// Also reads each node's data and stat.
    pub fn with_data(mut self) -> Self {
        self.options.content = Content::Data;
        self
    }

    /// Also reads each node's stat, and does not download large values for that.
    pub fn with_stats(mut self) -> Self {
        if self.options.content == Content::Nothing {
            self.options.content = Content::Stat;
        }
        self
    }

    /// Also reads each node's ACL and stat. That takes a request a node, so it is many times slower.
    pub fn with_acls(mut self) -> Self {
        self.options.acls = true;
        self
    }

    /// Goes at most this many levels down: 0 is the node alone, 1 adds its children.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.options.max_depth = depth;
        self
    }

    /// Also enters `/zookeeper`, which a walk from the server's root otherwise leaves out.
    pub fn with_system_nodes(mut self) -> Self {
        self.options.system = true;
        self
    }

    /// Leaves out each node below the start whose path `is_excluded` picks, with its subtree. They are not read.
    pub fn exclude(mut self, is_excluded: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.reach.excluded = Some(Arc::new(is_excluded));
        self
    }

    /// Reads at most this many nodes a second. `None` is no limit.
    pub fn rate(mut self, nodes_a_second: impl Into<Option<NonZeroU32>>) -> Self {
        self.reach.rate = nodes_a_second.into();
        self
    }

    /// Reads those of these nodes that exist, in this order, in place of the subtree. Each counts as a child of the start.
    pub(super) fn only(mut self, paths: Vec<String>) -> Self {
        self.reach.only = Some(paths);
        self.max_depth(1)
    }
}

impl Stream for Walk {
    type Item = Result<Entry>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { options, reach, state, items } = &mut *self;
        loop {
            if let Some(item) = items.next() {
                return Poll::Ready(Some(item));
            }
            match state {
                State::Unstarted(zk, start) => {
                    let (sender, pages) = mpsc::channel(2);
                    zk.spawn(
                        Reader::new(zk.clone(), std::mem::take(start), *options, std::mem::take(reach))
                            .run(sender)
                            .in_current_span(),
                    );
                    *state = State::Reading(pages);
                }
                State::Reading(pages) => {
                    // The reader's task ends early only with the client.
                    let page = ready!(pages.poll_recv(cx)).unwrap_or_else(|| Page {
                        items: vec![Err(Error::not_sent(ErrorKind::Closed).during("walk", None))],
                        is_last: true,
                    });
                    *items = page.items.into_iter();
                    if page.is_last {
                        *state = State::Finished;
                    }
                }
                State::Finished => return Poll::Ready(None),
            }
        }
    }
}

/// One node of a [`Walk`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its path.
    pub path: String,
    /// How far it lies below the start, which has depth 0.
    pub depth: usize,
    /// Whether it was the last in its parent's list. True for the start.
    pub is_last: bool,
    /// Its data. `None` for null data, and without [`Walk::with_data`].
    pub data: Option<Bytes>,
    /// Its stat, with [`Walk::with_data`], [`Walk::with_stats`] or [`Walk::with_acls`].
    pub stat: Option<Stat>,
    /// Its ACL, with [`Walk::with_acls`].
    pub acl: Option<Vec<Acl>>,
}

impl Entry {
    /// Whether its stat shows an ephemeral node.
    pub fn is_ephemeral(&self) -> bool {
        self.stat.is_some_and(|stat| stat.is_ephemeral())
    }

    /// The same node with its path as it is seen from `root`, which becomes `/`.
    pub fn relative_to(mut self, root: &str) -> Self {
        match path::strip_root(&self.path, root) {
            Some("/") => self.path.truncate(1),
            Some(rest) => _ = self.path.drain(..self.path.len() - rest.len()),
            None => {}
        }
        self
    }
}

impl From<Node> for Entry {
    fn from(Node { path, data, acl }: Node) -> Self {
        Self { depth: depth(&path), path, data, acl, ..Self::default() }
    }
}

/// The nodes of a walk in chunks, each node after all that lies below it.
pub(super) struct ChildrenFirst {
    walk: Walk,
    /// The latest node and its ancestors.
    branch: Vec<Entry>,
    most_nodes: usize,
    most_bytes: usize,
}

impl ChildrenFirst {
    pub fn new(zk: &Client, walk: Walk) -> Self {
        Self { walk, branch: Vec::new(), most_nodes: bulk::most_calls(zk), most_bytes: bulk::most_bytes(zk) }
    }

    /// About as many nodes as a job may write at once.
    pub async fn next_chunk(&mut self) -> Result<Option<Vec<Entry>>> {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while chunk.len() < self.most_nodes && bytes < self.most_bytes {
            let next = self.walk.next().await.transpose()?;
            let complete = self.branch.drain(next.as_ref().map_or(0, |entry| entry.depth)..).rev();
            chunk.extend(complete.inspect(|entry| bytes += entry.path.len()));
            let Some(entry) = next else { break };
            self.branch.push(entry);
        }
        Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    }
}
