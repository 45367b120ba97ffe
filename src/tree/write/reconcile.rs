//! Writes one batch after a look at what is there: for nodes that may exist, and after a failure.

use bytes::Bytes;

use super::{Options, draft::Draft};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Result,
    messages::{GetAcl, GetData},
    tree::{
        acl::{AclChanges, could_be, is_same},
        batch,
        error::{MOST_ATTEMPTS, is_passing},
    },
};

/// Reads that go out together. What is there may be far larger than what replaces it.
const LOOKS: usize = 256;

pub(super) struct Reconciled {
    pub written: Vec<Draft>,
    pub unwritten: Vec<Draft>,
    pub uncertain: usize,
    pub result: Result<(), Error>,
}

/// A node that exists. What may not be read is `None`.
struct Found {
    has_first_data: Option<bool>,
    has_data: bool,
    is_ephemeral: bool,
    acl: Option<Vec<Acl>>,
}

pub(super) struct Reconciler<'a> {
    zk: &'a Client,
    options: Options,
    drafts: Vec<Draft>,
    /// For each draft, whether this writer has created its node.
    ours: Vec<bool>,
    /// The drafts that a request without an answer was to create.
    in_doubt: Vec<usize>,
    uncertain: usize,
}

impl<'a> Reconciler<'a> {
    pub fn new(zk: &'a Client, options: Options, drafts: Vec<Draft>) -> Self {
        Self { zk, options, ours: vec![false; drafts.len()], drafts, in_doubt: Vec::new(), uncertain: 0 }
    }

    /// `failure` is that of an attempt to create all the nodes.
    pub async fn run(mut self, mut failure: Option<Error>) -> Reconciled {
        if failure.as_ref().is_some_and(|error| error.outcome() == Outcome::Unknown) {
            self.in_doubt = (0..self.drafts.len()).collect();
            self.uncertain = self.drafts.len();
        }
        let mut attempts = 0;
        let (count, result) = loop {
            if let Some(error) = failure
                && (attempts == MOST_ATTEMPTS || !self.may_help(&error, attempts))
            {
                break (0, Err(error.into()));
            }
            attempts += 1;
            failure = match self.attempt().await {
                Ok(count) => {
                    // Only an ephemeral node is in the way of overwriting.
                    let kind = if self.options.overwrite {
                        ErrorKind::Occupied { owner: 0 }
                    } else {
                        ErrorKind::NodeExists
                    };
                    let in_the_way = self.drafts.get(count).map(|draft| {
                        Error::new(kind, Outcome::Refused).during("write", Some(&draft.node.path))
                    });
                    break (count, in_the_way.map_or(Ok(()), Err));
                }
                Err(error) => Some(error),
            };
        };
        let unwritten = self.drafts.split_off(count);
        Reconciled { written: self.drafts, unwritten, uncertain: self.uncertain, result }
    }

    fn may_help(&mut self, error: &Error, attempts: u8) -> bool {
        match error.kind() {
            ErrorKind::NodeExists => true,
            // It was sent before the batch ahead of it had been put right, or a node went after the look.
            ErrorKind::NoNode | ErrorKind::NoAuth => {
                attempts == 0 || error.operation() == "set" && attempts < 3
            }
            // An old server does not say who we are, and we may be nobody. The ACL itself may yet let us in.
            // Nodes whose data is set after their ACL keep the key: failing now is better than half way.
            ErrorKind::InvalidAcl => {
                let is_plain = |draft: &Draft| !(draft.holds_key || draft.existed || draft.takes_two_steps);
                let keyed = self.drafts.iter_mut().filter(|draft| draft.needs_key && is_plain(draft));
                let keyed: Vec<_> = keyed.collect();
                let may_help = !keyed.is_empty();
                keyed.into_iter().for_each(|draft| draft.needs_key = false);
                may_help
            }
            _ => is_passing(error),
        }
    }

    /// Writes the drafts up to the first that is in the way, and returns how many these are.
    async fn attempt(&mut self) -> Result<usize> {
        let found = self.look().await?;
        self.resolve_doubt(&found);
        let count =
            (0..found.len()).find(|&index| self.is_in_the_way(index, &found[index])).unwrap_or(found.len());
        let found = &found[..count];
        for (index, found) in found.iter().enumerate() {
            self.drafts[index].existed = found.is_some() && !self.ours[index];
        }
        if self.options.dry_run {
            return Ok(count);
        }
        self.replace_acls(found).await?;

        let creates: Vec<_> = (0..count).filter(|&index| found[index].is_none()).collect();
        let writes =
            self.drafts.iter().zip(found).zip(&self.ours).filter_map(|((draft, found), ours)| match found {
                None => Some(draft.create().into()),
                Some(found) if found.has_data || *ours && !draft.takes_two_steps => None,
                Some(_) => Some(draft.set().into()),
            });
        let writes: Vec<_> = writes.collect();
        let sent = writes.len();
        if let Err(error) = batch::send(self.zk, writes).await {
            if error.outcome() == Outcome::Unknown {
                (self.in_doubt, self.uncertain) = (creates, sent);
            }
            return Err(error);
        }
        (self.in_doubt, self.uncertain) = (Vec::new(), 0);
        for index in creates {
            self.claim(index);
            if self.drafts[index].takes_two_steps {
                let set = self.zk.send(self.drafts[index].set()).await;
                set.inspect_err(|error| self.uncertain = (error.outcome() == Outcome::Unknown).into())?;
            }
        }
        Ok(count)
    }

    async fn look(&self) -> Result<Vec<Option<Found>>> {
        let zk = self.zk;
        if self.uncertain > 0 {
            zk.sync("/").await?;
        }
        let mut found = Vec::with_capacity(self.drafts.len());
        for drafts in self.drafts.chunks(LOOKS) {
            let reads =
                batch::each(zk, drafts, |draft| zk.send(GetData::new(&draft.node.path).nullable())).await;
            for (draft, read) in drafts.iter().zip(reads) {
                found.push(readable(read)?.map(|read| {
                    let is_ephemeral = read.as_ref().is_some_and(|(_, stat)| stat.is_ephemeral());
                    let data: Option<Option<Bytes>> = read.map(|(data, _)| data);
                    // The server's root has empty data, and a node that was made to stand for it may have none.
                    let both_empty = |data: &Option<Bytes>| {
                        draft.node.path == "/" && data.iter().chain(&draft.node.data).all(Bytes::is_empty)
                    };
                    Found {
                        has_first_data: data.as_ref().map(|data| data.as_deref() == draft.first_data()),
                        has_data: data.is_some_and(|data| data == draft.node.data || both_empty(&data)),
                        is_ephemeral,
                        acl: None,
                    }
                }));
            }
        }
        let needs_acl = |index: &usize| self.drafts[*index].node.acl.is_some() || !self.in_doubt.is_empty();
        let there: Vec<_> =
            (0..found.len()).filter(|&index| found[index].is_some()).filter(needs_acl).collect();
        let acls =
            batch::each(zk, &there, |&index| zk.send(GetAcl::new(&self.drafts[index].node.path))).await;
        for (index, read) in there.into_iter().zip(acls) {
            match (readable(read)?, &mut found[index]) {
                (Some(read), Some(found)) => {
                    found.is_ephemeral |= read.as_ref().is_some_and(|(_, stat)| stat.is_ephemeral());
                    found.acl = read.map(|(acl, _)| acl);
                }
                (_, gone) => *gone = None,
            }
        }
        Ok(found)
    }

    /// A `multi` is atomic: it was applied if all that it creates is there, just as it would have left it.
    fn resolve_doubt(&mut self, found: &[Option<Found>]) {
        let is_as_sent = |&index: &usize| {
            let draft = &self.drafts[index];
            found[index].as_ref().is_some_and(|found| match (found.has_first_data, &found.acl) {
                (Some(false), _) => false,
                (_, Some(acl)) => could_be(acl, &draft.first_acl()),
                (_, None) => draft.key.is_some() && !draft.needs_key,
            })
        };
        if self.in_doubt.iter().all(is_as_sent) {
            std::mem::take(&mut self.in_doubt).into_iter().for_each(|index| self.claim(index));
        }
    }

    fn claim(&mut self, index: usize) {
        self.ours[index] = true;
        self.drafts[index].holds_key = self.drafts[index].needs_key;
    }

    fn is_in_the_way(&self, index: usize, found: &Option<Found>) -> bool {
        let (draft, Some(found)) = (&self.drafts[index], found) else { return false };
        let is_settled_root = draft.node.path == "/" && found.has_data && has_acl(draft, found);
        found.is_ephemeral || !(self.options.overwrite || self.ours[index] || is_settled_root)
    }

    /// It comes before the data, which must never lie under a wider ACL than its own.
    async fn replace_acls(&mut self, found: &[Option<Found>]) -> Result<()> {
        let mut changes = AclChanges::new(self.zk);
        let mut result = Ok(());
        for (draft, found) in self.drafts.iter_mut().zip(found) {
            if result.is_ok() && draft.existed && found.as_ref().is_some_and(|found| !has_acl(draft, found)) {
                draft.holds_key = draft.key.is_some();
                result = changes.push(draft.node.path.clone(), draft.acl_with_key().into()).await;
            }
        }
        let result = result.and(changes.finish().await);
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidAcl)
            && changes.done.nodes == 0
        {
            self.drafts.iter_mut().filter(|draft| draft.existed).for_each(|draft| draft.holds_key = false);
        }
        result
    }
}

fn has_acl(draft: &Draft, found: &Found) -> bool {
    draft.node.acl.is_none() || found.acl.as_ref().is_some_and(|acl| is_same(acl, &draft.acl))
}

/// `None` if there is no such node, and `Some(None)` if it may not be read.
fn readable<T>(read: Result<T>) -> Result<Option<Option<T>>> {
    match read {
        Ok(value) => Ok(Some(Some(value))),
        Err(error) if error.kind() == ErrorKind::NoAuth => Ok(Some(None)),
        Err(error) if error.kind() == ErrorKind::NoNode => Ok(None),
        Err(error) => Err(error),
    }
}
