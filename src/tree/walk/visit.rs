//! The reads that one node takes, one after the other.

use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;

use super::{Entry, Options};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Reply, Result, Stat,
    messages::{GetAcl, GetData},
    tree::{
        acl::is_hidden,
        error::{MOST_ATTEMPTS, is_passing},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Data,
    Children,
    Acl,
}

pub(super) enum Question {
    Data(Reply<(Option<Bytes>, Stat)>),
    Children(Reply<Vec<String>>),
    Acl(Reply<(Vec<Acl>, Stat)>),
}

pub(super) enum Answer {
    Data(Option<Bytes>, Stat),
    Children(Vec<String>),
    Acl(Vec<Acl>, Stat),
}

impl Question {
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Answer>> {
        match self {
            Self::Data(reply) => reply.poll_unpin(cx).map_ok(|(data, stat)| Answer::Data(data, stat)),
            Self::Children(reply) => reply.poll_unpin(cx).map_ok(Answer::Children),
            Self::Acl(reply) => reply.poll_unpin(cx).map_ok(|(acl, stat)| Answer::Acl(acl, stat)),
        }
    }
}

pub(super) enum State {
    Due(Step),
    Asked(Step),
    Read,
    Gone,
    Failed(Box<Error>),
}

pub(super) struct Visit {
    pub entry: Entry,
    pub state: State,
    attempts: u8,
}

impl Visit {
    pub fn new(path: String, depth: usize, is_last: bool, options: Options) -> Self {
        let entry = Entry { path, depth, is_last, ..Entry::default() };
        let mut visit = Self { entry, state: State::Read, attempts: 0 };
        visit.go_on(None, options);
        visit
    }

    /// The children come last, so that a node which fails has none on the list.
    fn go_on(&mut self, done: Option<Step>, options: Options) {
        let Entry { depth, stat, .. } = &self.entry;
        let lists = match stat {
            Some(stat) => stat.num_children > 0 && *depth < options.max_depth,
            // Nothing else would show that the start exists.
            None => *depth < options.max_depth || *depth == 0,
        };
        self.attempts = 0;
        self.state = match done {
            None if options.data => State::Due(Step::Data),
            None | Some(Step::Data) if options.acls => State::Due(Step::Acl),
            None | Some(Step::Data | Step::Acl) if lists => State::Due(Step::Children),
            _ => State::Read,
        };
    }

    pub fn ask(&mut self, step: Step, zk: &Client) -> Question {
        self.state = State::Asked(step);
        self.attempts += 1;
        let path = self.entry.path.as_str();
        match step {
            Step::Data => Question::Data(zk.send(GetData::new(path).nullable())),
            Step::Children => Question::Children(zk.children(path)),
            Step::Acl => Question::Acl(zk.send(GetAcl::new(path))),
        }
    }

    /// Returns the names of the children to visit, once they are known.
    pub fn hear(&mut self, answer: Result<Answer>, options: Options) -> Vec<String> {
        let State::Asked(step) = self.state else { return Vec::new() };
        let mut children = Vec::new();
        let entry = &mut self.entry;
        match answer {
            Ok(Answer::Data(data, stat)) => (entry.data, entry.stat) = (data, Some(stat)),
            Ok(Answer::Children(names)) if entry.depth < options.max_depth => children = names,
            Ok(Answer::Children(_)) => {}
            Ok(Answer::Acl(acl, _)) if acl.iter().any(is_hidden) => {
                self.state = State::Failed(Box::new(
                    Error::new(ErrorKind::NoAuth, Outcome::Refused)
                        .because("the ACL cannot be read in full without the ADMIN permission")
                        .during("get ACL", Some(&entry.path)),
                ));
                return children;
            }
            // Another node has taken its place. The data of one must not get the ACL of the other.
            Ok(Answer::Acl(_, stat)) if entry.stat.is_some_and(|first| first.czxid != stat.czxid) => {
                self.state = State::Due(Step::Data);
                return children;
            }
            Ok(Answer::Acl(acl, stat)) => (entry.acl, entry.stat) = (Some(acl), entry.stat.or(Some(stat))),
            Err(error) => {
                self.state = match error.kind() {
                    ErrorKind::NoNode if entry.depth > 0 => State::Gone,
                    _ if is_passing(&error) && self.attempts < MOST_ATTEMPTS => State::Due(step),
                    _ => State::Failed(Box::new(error.into())),
                };
                return children;
            }
        }
        self.go_on(Some(step), options);
        children
    }
}
