//! What a walk has read of one node, and what it has yet to read.

use bytes::Bytes;

use super::{Content, Entry, Options};
use crate::{Acl, Error, ErrorKind, Outcome, Result, Stat, tree::acl::is_hidden};

/// What a node counts for in a walk's budget, beside its path and data.
pub(in crate::tree) const NODE_WEIGHT: usize = 512;

/// One of the reads that a node can take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Read {
    Data,
    Acl,
    Children,
}

pub(super) enum Answer {
    Data(Option<Bytes>, Stat),
    Acl(Vec<Acl>, Stat),
    Children(Vec<String>),
}

impl Answer {
    /// The memory that it takes, unless it is of a kind that is always small.
    pub fn size(&self) -> Option<usize> {
        match self {
            Self::Data(data, _) => Some(data.as_ref().map_or(0, Bytes::len)),
            Self::Children(names) => Some(size_of_names(names)),
            Self::Acl(..) => None,
        }
    }
}

fn size_of_names(names: &[String]) -> usize {
    names.iter().map(|name| size_of::<String>() + name.len()).sum()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Due,
    Sent,
    Done,
}

pub(super) struct Visit {
    entry: Entry,
    data: Stage,
    acl: Stage,
    children: Stage,
    /// The names of its children, until the walk takes them.
    names: Vec<String>,
    failure: Option<Error>,
}

impl Visit {
    pub fn new(path: String, depth: usize, is_last: bool, options: Options) -> Self {
        let due_if = |is_needed| if is_needed { Stage::Due } else { Stage::Done };
        let has_data = options.content != Content::Nothing;
        // Without a stat, only a listing shows that the start exists.
        let lists = depth < options.max_depth || depth == 0 && !has_data && !options.acls;
        Self {
            entry: Entry { path, depth, is_last, ..Entry::default() },
            data: due_if(has_data),
            acl: due_if(options.acls),
            children: due_if(lists),
            names: Vec::new(),
            failure: None,
        }
    }

    pub fn path(&self) -> &str {
        &self.entry.path
    }

    pub fn depth(&self) -> usize {
        self.entry.depth
    }

    /// The read to send next, if none is outstanding. The stat comes first, as it shows which nodes are leaves.
    pub fn due(&self) -> Option<Read> {
        let stages = [(self.data, Read::Data), (self.acl, Read::Acl), (self.children, Read::Children)];
        let (stage, read) = stages.into_iter().find(|(stage, _)| *stage != Stage::Done)?;
        (stage == Stage::Due && self.failure.is_none()).then_some(read)
    }

    pub fn is_unlisted(&self) -> bool {
        self.children == Stage::Due
    }

    /// Whether nothing is left to send or to wait for.
    pub fn is_settled(&self) -> bool {
        let stages = [self.data, self.acl, self.children];
        !stages.contains(&Stage::Sent) && (self.failure.is_some() || !stages.contains(&Stage::Due))
    }

    /// The bytes of the answers that it holds.
    pub fn held(&self) -> usize {
        self.entry.data.as_ref().map_or(0, Bytes::len) + size_of_names(&self.names)
    }

    /// What it will count for once it is read. An answer of unknown size is taken to have `expected` bytes.
    pub fn weight(&self, expected: usize) -> usize {
        let count = |number: i32| usize::try_from(number).unwrap_or(0);
        let content = match self.entry.stat {
            None if self.data == Stage::Done && self.children == Stage::Done => 0,
            None => expected,
            Some(stat) if self.data != Stage::Done => count(stat.data_length),
            Some(stat) if self.children != Stage::Done => {
                count(stat.num_children).saturating_mul(NODE_WEIGHT)
            }
            Some(_) => 0,
        };
        content.saturating_add(NODE_WEIGHT + self.entry.path.len() + self.held())
    }

    pub fn note_sent(&mut self, read: Read) {
        *self.stage(read) = Stage::Sent;
    }

    /// Makes `read` due again, if it was sent.
    pub fn note_unanswered(&mut self, read: Read) {
        if *self.stage(read) == Stage::Sent {
            *self.stage(read) = Stage::Due;
        }
    }

    pub fn hear(&mut self, read: Read, answer: Result<Answer>, options: Options) {
        *self.stage(read) = Stage::Done;
        let known = self.entry.stat;
        let is_replaced = |stat: &Stat| known.is_some_and(|known| known.czxid != stat.czxid);
        match answer {
            Ok(Answer::Data(data, stat)) => {
                // The data of one node must not get the ACL of another that had its path.
                if options.acls && is_replaced(&stat) {
                    self.acl = Stage::Due;
                }
                self.entry.data = data.filter(|_| options.content == Content::Data);
                self.entry.stat = Some(stat);
            }
            Ok(Answer::Acl(_, stat)) if is_replaced(&stat) => {
                (self.data, self.acl, self.entry.data) = (Stage::Due, Stage::Due, None);
            }
            Ok(Answer::Acl(acl, _)) if acl.iter().any(is_hidden) => {
                let error = Error::new(ErrorKind::NoAuth, Outcome::Refused)
                    .because("the ACL cannot be read in full without the ADMIN permission");
                self.failure.get_or_insert(error.during("get ACL", Some(&self.entry.path)));
            }
            Ok(Answer::Acl(acl, stat)) => {
                (self.entry.acl, self.entry.stat) = (Some(acl), known.or(Some(stat)))
            }
            Ok(Answer::Children(names)) if self.entry.depth < options.max_depth => self.names = names,
            Ok(Answer::Children(_)) => {}
            // The listing was sent early. The read of the data decides which error the node has.
            Err(_) if read == Read::Children && self.data != Stage::Done => self.children = Stage::Due,
            Err(error) => _ = self.failure.get_or_insert(error),
        }
        if self.children == Stage::Due && self.entry.stat.is_some_and(|stat| stat.num_children == 0) {
            self.children = Stage::Done;
        }
    }

    /// Gives up the answers that it holds. They are read again when the walk comes near.
    pub fn evict(&mut self) {
        if self.is_settled() && self.entry.data.take().is_some() {
            self.data = Stage::Due;
        }
        if !std::mem::take(&mut self.names).is_empty() {
            self.children = Stage::Due;
        }
    }

    /// The names of the children to visit, once the node is known to be readable.
    pub fn take_names(&mut self) -> Vec<String> {
        if self.is_settled() && self.failure.is_none() { std::mem::take(&mut self.names) } else { Vec::new() }
    }

    pub fn into_result(self) -> Result<Entry> {
        self.failure.map_or(Ok(self.entry), Err)
    }

    fn stage(&mut self, read: Read) -> &mut Stage {
        match read {
            Read::Data => &mut self.data,
            Read::Acl => &mut self.acl,
            Read::Children => &mut self.children,
        }
    }
}
