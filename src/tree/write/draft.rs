//! A node on its way to the server: what is known of its place there, and which write it needs next. No I/O.

use std::sync::Arc;

use bytes::Bytes;

use super::{Node, Place};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Perms, Result, Stat,
    messages::{Create, SetAcl, SetData},
    tree::{
        acl::{AclChange, could_be},
        approval::{Action, Gate},
        compare::{is_same_acl, is_same_data},
        error::{ephemeral_in_the_way, overtaken},
    },
};

/// What the server may put in place of an `auth` entry. It also covers the writer's key.
const AUTH_ENTRY_BYTES: usize = 256;
/// The header, the lengths and the flags of a create, and of a set.
const CREATE_OVERHEAD: usize = 24;
const SET_OVERHEAD: usize = 20;
/// The version that the server reads as "any".
const ANY: i32 = -1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Create,
    SetAcl,
    SetData,
}

/// Why a write is being made.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    First,
    /// Another client wrote first. This attempt has no condition, or a busy node could never be overwritten.
    AfterConflict,
    /// The attempt before got no answer. This one must not undo what others have written since.
    Repeat,
}

/// A node that exists. What may not be read is `None`.
#[derive(Default)]
pub(in crate::tree) struct Found {
    pub stat: Option<Stat>,
    pub acl: Option<Vec<Acl>>,
    /// Whether its data is what a create of the draft writes.
    has_first_data: Option<bool>,
    has_data: bool,
}

impl Found {
    /// A node that has been compared already.
    pub fn compared(stat: Option<Stat>, acl: Option<Vec<Acl>>, has_data: bool) -> Self {
        Self { stat, acl, has_first_data: None, has_data }
    }
}

/// What is known of the node on the server. Writes are conditional on these versions.
#[derive(Clone, Copy)]
struct Existing {
    /// `None` for a node that may not be read, or that was not read since this job created it.
    czxid: Option<i64>,
    version: i32,
    aversion: i32,
    ephemeral_owner: i64,
    has_data: bool,
    has_acl: bool,
    is_ours: bool,
}

pub(super) struct Draft {
    pub node: Node,
    /// The ACL that a new node ends up with.
    acl: Arc<[Acl]>,
    /// The entry that lets the writer in, if `acl` might not.
    pub key: Option<Acl>,
    /// Whether the node is to be created with `key`.
    starts_with_key: bool,
    /// Whether the data fits into a set, but not into a create.
    takes_two_steps: bool,
    existing: Option<Existing>,
    holds_key: bool,
    /// A write that got no answer.
    in_doubt: Option<Step>,
    attempt: Attempt,
    /// Whether it may replace only what a comparison has found.
    is_compared: bool,
}

impl Draft {
    pub fn new(zk: &Client, node: Node, acl: Arc<[Acl]>, has_children: bool) -> Self {
        let entry_bytes = |entry: &Acl| match entry.scheme.as_str() {
            "auth" => AUTH_ENTRY_BYTES,
            scheme => 12 + scheme.len() + entry.id.len(),
        };
        let room = zk.config().limits.request_size.saturating_sub(zk.root().trim_end_matches('/').len());
        let acl_bytes = AUTH_ENTRY_BYTES + acl.iter().map(entry_bytes).sum::<usize>();
        let takes_two_steps =
            node.bytes() + acl_bytes + CREATE_OVERHEAD > room && node.bytes() + SET_OVERHEAD <= room;
        // Advancing the counter of sequential children takes a delete.
        let starts_with_key = takes_two_steps && !surely_allows(&acl, Perms::WRITE)
            || has_children && !surely_allows(&acl, Perms::CREATE | Perms::DELETE);
        Self {
            node,
            acl,
            key: None,
            starts_with_key,
            takes_two_steps,
            existing: None,
            holds_key: false,
            in_doubt: None,
            attempt: Attempt::First,
            is_compared: false,
        }
    }

    /// Takes in what a comparison has found at its path.
    pub fn at(mut self, place: Place) -> Self {
        self.is_compared = !matches!(place, Place::NotCompared);
        if let Place::Taken(found) = place {
            self.existing = Some(self.existing_from(&found, None));
        }
        self
    }

    pub fn is_compared(&self) -> bool {
        self.is_compared
    }

    /// Whether it needs a [`key`](Self::key): to create its children, or to overwrite its data after its ACL.
    pub fn needs_key(&self, overwrite: bool) -> bool {
        self.starts_with_key
            || overwrite && self.node.acl.is_some() && !surely_allows(&self.acl, Perms::WRITE)
    }

    pub fn acl(&self) -> &[Acl] {
        &self.acl
    }

    pub fn existed(&self) -> bool {
        self.existing.is_some_and(|existing| !existing.is_ours)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt.is_some()
    }

    pub fn is_repeat(&self) -> bool {
        self.attempt == Attempt::Repeat
    }

    /// The ACL comes before the data, which must never lie under a wider ACL than its own.
    pub fn next_step(&self) -> Option<Step> {
        match self.existing {
            None => Some(Step::Create),
            Some(Existing { has_acl: false, .. }) => Some(Step::SetAcl),
            Some(Existing { has_data: false, .. }) => Some(Step::SetData),
            Some(_) => None,
        }
    }

    pub fn create(&self) -> Create {
        let path = &self.node.path;
        let create =
            self.first_data().map_or_else(|| Create::null(path), |data| Create::new(path, data.clone()));
        create.acl(self.acl_with_key(self.starts_with_key))
    }

    pub fn set_acl(&self) -> SetAcl {
        let aversion = self.condition().map_or(ANY, |existing| existing.aversion);
        SetAcl::new(&self.node.path, self.acl_with_key(true)).version(aversion)
    }

    pub fn set_data(&self) -> SetData {
        let (path, version) = (&self.node.path, self.condition().map_or(ANY, |existing| existing.version));
        self.node
            .data
            .clone()
            .map_or_else(|| SetData::null(path), |data| SetData::new(path, data))
            .version(version)
    }

    /// Takes in the result of a write. Only a create gives no stat.
    pub fn hear(&mut self, step: Step, result: &Result<Option<Stat>>) {
        match (result, &mut self.existing) {
            (Err(error), _) if error.outcome() == Outcome::Unknown => {
                (self.in_doubt, self.attempt) = (Some(step), Attempt::Repeat)
            }
            (Err(error), _) if error.kind() == ErrorKind::BadVersion && self.attempt == Attempt::First => {
                self.attempt = Attempt::AfterConflict
            }
            (Err(_), _) => {}
            (Ok(Some(stat)), Some(existing)) if step == Step::SetAcl => {
                (existing.has_acl, existing.aversion) = (true, stat.aversion);
                if existing.version == ANY {
                    existing.version = stat.version;
                }
                self.holds_key = self.key.is_some();
            }
            (Ok(Some(_)), Some(existing)) => existing.has_data = true,
            (Ok(_), _) => self.note_created(),
        }
    }

    /// Compares what a read has found with the draft, and drops its data.
    pub fn compare(&self, data: Option<Bytes>, stat: Stat) -> Found {
        Found {
            stat: Some(stat),
            acl: None,
            has_first_data: Some(data.as_ref() == self.first_data()),
            has_data: is_same_data(data.as_ref(), self.node.data.as_ref(), self.node.path == "/"),
        }
    }

    /// Whether [`see`](Self::see) needs the ACL of a node that exists.
    pub fn needs_acl(&self) -> bool {
        self.node.acl.is_some() || self.in_doubt.is_some()
    }

    /// Takes in what is on the server now. Fails if a write is in doubt, and a repeat could undo a later one.
    pub fn see(&mut self, found: Option<Found>, overwrite: bool) -> Result<()> {
        let (before, stat) = (self.existing, found.as_ref().and_then(|found| found.stat));
        let czxid = stat.map(|stat| stat.czxid);
        let is_same_node =
            |before: &Existing| found.is_some() && before.czxid.zip(czxid).is_none_or(|(a, b)| a == b);
        let before = before.filter(is_same_node);
        self.holds_key &= before.is_some();
        self.existing = found.as_ref().map(|found| self.existing_from(found, before));
        let Some(step) = self.in_doubt else { return Ok(()) };
        let shows = |acl: Vec<Acl>| match found.as_ref().and_then(|found| found.acl.as_ref()) {
            Some(shown) => could_be(shown, &acl),
            None => !surely_allows(&acl, Perms::READ) && acl.len() == self.acl.len(),
        };
        let is_unchanged = |version: fn(&Existing) -> i32| {
            before
                .zip(self.existing)
                .is_some_and(|(old, new)| version(&old) != ANY && version(&old) == version(&new))
        };
        match (step, &found) {
            (Step::Create, None) => {}
            (Step::Create, Some(found))
                if found.has_first_data != Some(false) && shows(self.acl_with_key(self.starts_with_key)) =>
            {
                self.note_created();
            }
            // The node is reported as being in the way.
            (Step::Create, Some(_)) if !overwrite => return Ok(()),
            (Step::SetData, Some(found)) if found.has_data || is_unchanged(|it| it.version) => {}
            (Step::SetAcl, Some(_)) if is_unchanged(|it| it.aversion) => {}
            (Step::SetAcl, Some(_)) if shows(self.acl_with_key(true)) => {
                self.holds_key = self.key.is_some();
                self.existing.iter_mut().for_each(|existing| existing.has_acl = true);
            }
            _ => return Err(overtaken("write", &self.node.path)),
        }
        if let (Some(before), Some(existing), true) = (before, &mut self.existing, self.is_compared) {
            existing.version = before.version;
        }
        self.in_doubt = None;
        Ok(())
    }

    /// Fails if the node on the server may not be replaced.
    pub fn check_way(&self, overwrite: bool) -> Result<()> {
        let Some(existing) = self.existing.filter(|existing| !existing.is_ours) else { return Ok(()) };
        let is_settled_root = self.node.path == "/" && self.next_step().is_none();
        let error = match existing.ephemeral_owner {
            0 if overwrite || is_settled_root => return Ok(()),
            owner if overwrite => ephemeral_in_the_way(owner),
            _ => Error::new(ErrorKind::NodeExists, Outcome::Refused),
        };
        Err(error.during("write", Some(&self.node.path)))
    }

    /// Fails if it would overwrite a node that `gate` does not admit. Its writes are then conditional on what was seen.
    pub fn pass(&mut self, gate: &mut Gate) -> Result<()> {
        self.is_compared |= gate.is_binding();
        let is_harmless = gate.is_binding() && self.next_step().is_none();
        if let Some(Existing { czxid, version, aversion, .. }) = self.existing.filter(|_| !is_harmless) {
            gate.admit(Action::Overwrite, &self.node.path, (czxid, version, aversion));
        }
        gate.check("write", None)
    }

    /// The change that takes the writer's key back, if the node has it.
    pub fn into_final_acl(self) -> Option<AclChange> {
        let existing = self.existing.filter(|_| self.holds_key)?;
        Some(AclChange { path: self.node.path, acl: self.acl, aversion: existing.aversion })
    }

    /// What is known of the node that was `found`, and that was known as `before` if it is still the same one.
    fn existing_from(&self, found: &Found, before: Option<Existing>) -> Existing {
        Existing {
            czxid: found.stat.map(|stat| stat.czxid),
            version: found.stat.map_or(ANY, |stat| stat.version),
            aversion: found.stat.map_or(ANY, |stat| stat.aversion),
            ephemeral_owner: found.stat.map_or(0, |stat| stat.ephemeral_owner),
            has_data: found.has_data,
            has_acl: before.is_some_and(|before| before.has_acl)
                || self.node.acl.is_none()
                || found.acl.as_ref().is_some_and(|acl| is_same_acl(acl, &self.acl)),
            is_ours: before.is_some_and(|before| before.is_ours),
        }
    }

    fn condition(&self) -> Option<Existing> {
        self.existing.filter(|_| self.attempt != Attempt::AfterConflict)
    }

    fn note_created(&mut self) {
        self.holds_key = self.starts_with_key;
        self.existing = Some(Existing {
            czxid: None,
            version: 0,
            aversion: 0,
            ephemeral_owner: 0,
            has_data: !self.takes_two_steps,
            has_acl: true,
            is_ours: true,
        });
    }

    fn first_data(&self) -> Option<&Bytes> {
        self.node.data.as_ref().filter(|_| !self.takes_two_steps)
    }

    fn acl_with_key(&self, with_key: bool) -> Vec<Acl> {
        self.acl.iter().chain(self.key.iter().filter(|_| with_key)).cloned().collect()
    }
}

/// Whether `acl` gives `perms` to the writer, whoever that is. An empty ACL counts as open: it must stay an error, and
/// not become a node with the key alone.
fn surely_allows(acl: &[Acl], perms: Perms) -> bool {
    let ours = acl.iter().filter(|entry| matches!(entry.scheme.as_str(), "world" | "auth"));
    acl.is_empty() || ours.fold(Perms::empty(), |all, entry| all | entry.perms).contains(perms)
}
