//! The rules of writes. Where a write breaks several, the order of the checks is the real server's.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Change, ChangeKind, Code, Node, NodeKind, Tree,
    acl::{self, Identity},
    code::Answer,
    jute::Writer,
    request::{Create, Operation},
    tree::split,
};
use crate::opcode::{CREATE, CREATE_CONTAINER};

const LONGEST_TTL_MILLIS: i64 = (1 << 40) - 1;

/// A transaction in the making. Each operation sees the changes of those before it.
pub(super) struct Draft<'a> {
    tree: &'a Tree,
    identity: &'a Identity,
    session: i64,
    unix_millis: i64,
    changes: Vec<Change>,
    /// For each changed path, the index of its last change.
    latest: BTreeMap<String, usize>,
}

impl<'a> Draft<'a> {
    pub fn new(tree: &'a Tree, identity: &'a Identity, session: i64, unix_millis: i64) -> Self {
        Self { tree, identity, session, unix_millis, changes: Vec::new(), latest: BTreeMap::new() }
    }

    pub fn one(mut self, operation: &Operation) -> (Vec<Change>, Answer) {
        let mut out = Writer::default();
        let answer = self.perform(operation, &mut out).map(|()| out.0);
        (self.changes, answer)
    }

    /// A multi that fails is answered with a code for each operation, and with no error in the header.
    pub fn multi(mut self, operations: &[Operation]) -> (Vec<Change>, Answer) {
        let mut out = Writer::default();
        for (index, operation) in operations.iter().enumerate() {
            if let Err(code) = self.perform(operation, out.multi_result(operation.result_opcode())) {
                return (Vec::new(), Ok(failed_multi(operations.len(), index, code)));
            }
        }
        out.multi_end();
        (self.changes, Ok(out.0))
    }

    pub fn close_session(mut self) -> (Vec<Change>, Answer) {
        let answer = self.tree.ephemerals(self.session).try_for_each(|path| self.remove(path));
        (self.changes, answer.map(|()| Vec::new()))
    }

    fn zxid(&self) -> i64 {
        self.tree.zxid() + 1
    }

    fn node(&self, path: &str) -> Result<Node, Code> {
        let node = match self.latest.get(path).map(|index| &self.changes[*index]) {
            Some(change) => (change.kind != ChangeKind::Deleted).then_some(&change.node),
            None => self.tree.node(path),
        };
        node.cloned().ok_or(Code::NoNode)
    }

    fn permitted(&self, path: &str, perms: i32) -> Result<Node, Code> {
        let node = self.node(path)?;
        self.identity.check(&node.acl, perms).map(|()| node)
    }

    fn record(&mut self, kind: ChangeKind, path: &str, node: Node) {
        self.latest.insert(path.into(), self.changes.len());
        self.changes.push(Change { zxid: self.zxid(), session: self.session, kind, path: path.into(), node });
    }

    fn perform(&mut self, operation: &Operation, out: &mut Writer) -> Result<(), Code> {
        match operation {
            Operation::Create(create) => self.create(create, out)?,
            Operation::Delete { path, version } => {
                if ["/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"].contains(&path.as_str()) {
                    return Err(Code::BadArguments);
                }
                self.permitted(parent_of(path)?, acl::DELETE)?;
                let node = self.node(path)?;
                next_version(node.version, *version)?;
                if node.num_children > 0 {
                    return Err(Code::NotEmpty);
                }
                self.remove(path)?;
            }
            Operation::SetData { path, data, version } => {
                let node = self.permitted(validated(path)?, acl::WRITE)?;
                let version = next_version(node.version, *version)?;
                let node =
                    Node { data: data.clone(), version, mzxid: self.zxid(), mtime: self.unix_millis, ..node };
                node.encode_stat(out);
                self.record(ChangeKind::DataSet, path, node);
            }
            Operation::SetAcl { path, acl, version } => {
                let (path, acl) = (validated(path)?, self.identity.resolve(acl)?);
                let node = self.permitted(path, acl::ADMIN)?;
                let node = Node { acl, aversion: next_version(node.aversion, *version)?, ..node };
                node.encode_stat(out);
                self.record(ChangeKind::AclSet, path, node);
            }
            Operation::Check { path, version } => {
                next_version(self.permitted(validated(path)?, acl::READ)?.version, *version)?;
            }
        }
        Ok(())
    }

    fn create(&mut self, create: &Create, out: &mut Writer) -> Result<(), Code> {
        let kind = match (create.flags, create.ttl_millis) {
            (0..=4, None) if create.opcode == CREATE_CONTAINER => NodeKind::Container,
            (0 | 2 | 4, None) => NodeKind::Persistent,
            (1 | 3, None) => NodeKind::Ephemeral(self.session),
            (5 | 6, Some(millis @ 1..=LONGEST_TTL_MILLIS)) => {
                NodeKind::Ttl(Duration::from_millis(millis as u64))
            }
            _ => return Err(Code::BadArguments),
        };
        let parent_path = parent_of(&create.path)?;
        let acl = self.identity.resolve(&create.acl)?;
        let mut parent = self.permitted(parent_path, acl::CREATE)?;
        let path = match create.flags {
            2 | 3 | 6 => format!("{}{:010}", create.path, parent.children_created),
            _ => create.path.clone(),
        };
        if self.node(validated(&path)?).is_ok() {
            return Err(Code::NodeExists);
        }
        if parent.owner().is_some() {
            return Err(Code::NoChildrenForEphemerals);
        }
        let node = Node::new(create.data.clone(), acl, kind, self.zxid(), self.unix_millis);
        out.string(&path);
        if create.opcode != CREATE {
            node.encode_stat(out);
        }
        parent.children_created = parent.children_created.wrapping_add(1);
        parent.num_children += 1;
        parent.pzxid = self.zxid();
        self.record(ChangeKind::Created, &path, node);
        self.record(ChangeKind::ChildrenChanged, parent_path, parent);
        Ok(())
    }

    fn remove(&mut self, path: &str) -> Result<(), Code> {
        let parent_path = parent_of(path)?;
        let (node, parent) = (self.node(path)?, self.node(parent_path)?);
        let parent = Node { num_children: parent.num_children - 1, pzxid: self.zxid(), ..parent };
        self.record(ChangeKind::Deleted, path, node);
        self.record(ChangeKind::ChildrenChanged, parent_path, parent);
        Ok(())
    }
}

pub(super) fn failed_multi(operations: usize, culprit: usize, code: Code) -> Vec<u8> {
    let mut out = Writer::default();
    for index in 0..operations {
        out.multi_error(match index.cmp(&culprit) {
            std::cmp::Ordering::Less => 0,
            std::cmp::Ordering::Equal => code as i32,
            std::cmp::Ordering::Greater => Code::RuntimeInconsistency as i32,
        });
    }
    out.multi_end();
    out.0
}

fn next_version(current: i32, expected: i32) -> Result<i32, Code> {
    if expected == -1 || expected == current { Ok(current.wrapping_add(1)) } else { Err(Code::BadVersion) }
}

fn parent_of(path: &str) -> Result<&str, Code> {
    split(path).filter(|_| !path.contains('\0')).map(|(parent, _)| parent).ok_or(Code::BadArguments)
}

fn validated(path: &str) -> Result<&str, Code> {
    let forbidden =
        |c| matches!(c, '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' | '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
    let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(forbidden);
    let valid = path == "/" || path.strip_prefix('/').is_some_and(|names| names.split('/').all(is_name));
    valid.then_some(path).ok_or(Code::BadArguments)
}
