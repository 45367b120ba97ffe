//! The task that makes a walk's reads.
//!
//! It takes each answer as it comes, however slow the walk's consumer is, and so can cancel reads before their answers
//! fill the memory.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::sync::mpsc;

use super::{
    Content, Entry, Options, Reach,
    lookahead::{Allowance, Lookahead},
    pacer::Pacer,
    visit::{Answer, NODE_WEIGHT, Read},
};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Reply, Result, Stat,
    messages::{GetAcl, GetData},
    tree::{
        bulk::{self, JobRetry},
        throttle::Throttle,
    },
};

/// The weight of the nodes that are passed to the consumer together.
const PAGE_WEIGHT: usize = 512 << 10;
/// Above this size, a request of its own is a cheaper way to a node's stat than a merged read of its data.
const LARGE_VALUE: usize = 4096;

/// Some nodes on their way to the consumer.
pub(super) struct Page {
    pub items: Vec<Result<Entry>>,
    pub is_last: bool,
}

pub(super) struct Reader {
    zk: Client,
    content: Content,
    lookahead: Lookahead,
    pacer: Pacer,
    throttle: Throttle,
    outstanding: FuturesUnordered<Call>,
    retry: JobRetry,
    /// A transient error, after which the next burst must wait.
    failure: Option<Error>,
    /// Set once a walk that needs only stats has met large values.
    avoids_data: bool,
}

impl Reader {
    pub fn new(zk: Client, start: String, mut options: Options, reach: Reach) -> Self {
        // Below a chroot, `/zookeeper` is an ordinary node.
        options.system |= zk.root() != "/";
        Self {
            retry: JobRetry::new(&zk),
            throttle: Throttle::new(&zk, reach.rate),
            zk,
            content: options.content,
            lookahead: match reach.only {
                Some(paths) => Lookahead::of_paths(paths, options),
                None => Lookahead::new(start, options, reach.excluded),
            },
            pacer: Pacer::default(),
            outstanding: FuturesUnordered::new(),
            failure: None,
            avoids_data: false,
        }
    }

    pub async fn run(mut self, pages: mpsc::Sender<Page>) {
        if self.lookahead.is_finished() {
            let _ = pages.send(self.next_page()).await;
        }
        while !self.lookahead.is_finished() {
            let is_stuck = !self.lookahead.is_ready();
            if let Some(error) = self.failure.take_if(|_| self.outstanding.is_empty() && is_stuck)
                && let Err(error) = self.retry.after(error).await
            {
                let _ = pages.send(Page { items: vec![Err(error)], is_last: true }).await;
                return;
            }
            if pages.is_closed() {
                return;
            }
            if self.failure.is_none() && self.pacer.is_due(self.outstanding.len(), is_stuck) {
                self.send_burst();
                continue;
            }
            tokio::select! {
                biased;
                Some(answered) = self.outstanding.next() => self.hear(answered),
                Ok(permit) = pages.reserve(), if !is_stuck => {
                    let page = self.next_page();
                    self.throttle.admit(page.items.len()).await;
                    permit.send(page);
                }
                () = pages.closed() => return,
            }
        }
    }

    fn send_burst(&mut self) {
        let expected = self.pacer.start_burst();
        self.avoids_data |= self.content == Content::Stat && expected > LARGE_VALUE;
        let most = bulk::most_calls(&self.zk);
        let reads = if self.avoids_data { most.min(bulk::UNBATCHED) } else { most };
        let mut burst = self.lookahead.plan(Allowance {
            reads,
            nodes: self.throttle.step(usize::MAX),
            acls: bulk::UNBATCHED,
            expected,
        });
        self.pacer.note_burst(&burst);
        // Reads of ACLs cannot be merged, and go last so that they do not delay the first stage of the others.
        burst.reads.sort_by_key(|(_, read)| *read == Read::Acl);
        let zk = self.zk.batched();
        let call = |(key, read)| {
            let path = self.lookahead.path(key);
            let reply = match read {
                Read::Data if self.avoids_data => AnyReply::Stat(zk.exists(path)),
                Read::Data => AnyReply::Data(zk.send(GetData::new(path).nullable())),
                Read::Acl => AnyReply::Acl(zk.send(GetAcl::new(path))),
                Read::Children => AnyReply::Children(zk.children(path)),
            };
            Call { key, read, reply }
        };
        zk.burst(|| self.outstanding.extend(burst.reads.into_iter().map(call)));
    }

    fn hear(&mut self, (key, read, answer): (usize, Read, Result<Answer>)) {
        self.pacer.note_step(answer.as_ref().ok().and_then(Answer::size));
        match answer {
            Err(error) if error.is_transient() => {
                self.lookahead.note_unanswered(key, read);
                self.failure = Some(error);
            }
            answer => {
                self.lookahead.hear(key, read, answer);
                self.retry.note_progress();
            }
        }
        if self.pacer.must_cancel(self.outstanding.len()) {
            // The session does not send a read whose reply was dropped.
            self.outstanding.clear();
            self.lookahead.cancel_all();
        }
    }

    fn next_page(&mut self) -> Page {
        let (mut items, mut weight) = (Vec::new(), 0);
        let most = self.throttle.step(usize::MAX);
        while weight < PAGE_WEIGHT && items.len() < most && self.lookahead.is_ready() {
            let item = self.lookahead.pop();
            let data = item.as_ref().and_then(|item| item.as_ref().ok()?.data.as_ref());
            weight += NODE_WEIGHT + data.map_or(0, Bytes::len);
            items.extend(item);
            self.pacer.note_step(None);
        }
        Page { items, is_last: self.lookahead.is_finished() }
    }
}

/// A read that is outstanding, with the key of its node.
struct Call {
    key: usize,
    read: Read,
    reply: AnyReply,
}

enum AnyReply {
    Data(Reply<(Option<Bytes>, Stat)>),
    Stat(Reply<Option<Stat>>),
    Acl(Reply<(Vec<Acl>, Stat)>),
    Children(Reply<Vec<String>>),
}

impl Future for Call {
    type Output = (usize, Read, Result<Answer>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = match &mut self.reply {
            AnyReply::Data(reply) => {
                ready!(reply.poll_unpin(cx)).map(|(data, stat)| Answer::Data(data, stat))
            }
            AnyReply::Stat(reply) => ready!(reply.poll_unpin(cx)).and_then(|stat| {
                Ok(Answer::Data(None, stat.ok_or_else(|| Error::new(ErrorKind::NoNode, Outcome::Refused))?))
            }),
            AnyReply::Acl(reply) => ready!(reply.poll_unpin(cx)).map(|(acl, stat)| Answer::Acl(acl, stat)),
            AnyReply::Children(reply) => ready!(reply.poll_unpin(cx)).map(Answer::Children),
        };
        Poll::Ready((self.key, self.read, answer))
    }
}
