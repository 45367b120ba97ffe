//! What a server answers to calls that come one at a time, and the search for an order that explains a history.

use std::collections::{BTreeMap, HashSet};

use actix_zookeeper::{ErrorKind, Stat, path};

/// Its ACL allows reading alone.
pub const READ_ONLY: &str = "/read-only";
/// Its ACL allows none of the calls here.
pub const HIDDEN: &str = "/hidden";

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Get,
    Exists,
    Children,
    Create {
        sequential: bool,
        ephemeral: bool,
        with_stat: bool,
    },
    /// With the expected version, or -1 for any.
    Set(i32),
    Delete(i32),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub operation: Operation,
    pub path: &'static str,
    /// What it writes. No other call has the same.
    pub data: String,
}

/// The parts of a [`Stat`] that follow from the order of the calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counts {
    version: i32,
    cversion: i32,
    children: i32,
    length: usize,
    ephemeral: bool,
}

impl From<Stat> for Counts {
    fn from(stat: Stat) -> Self {
        let Stat { version, cversion, num_children: children, data_length, .. } = stat;
        Self { version, cversion, children, length: data_length as usize, ephemeral: stat.is_ephemeral() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Data(String, Counts),
    Stat(Option<Counts>),
    /// Sorted.
    Names(Vec<String>),
    Created(String, Option<Counts>),
    Deleted,
    Refused(ErrorKind),
}

/// A call that was sent, and its answer unless the outcome is unknown.
pub type Record = (Call, Option<Answer>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tree(pub BTreeMap<String, (String, Counts)>);

impl Operation {
    pub fn writes(self) -> bool {
        matches!(self, Self::Create { .. } | Self::Set(_) | Self::Delete(_))
    }
}

impl Tree {
    /// Whether some order of the calls gives each its answer and leaves `end`. A call without an answer is applied
    /// once or not at all.
    pub fn leads_to(&self, end: &Self, history: &[Record]) -> bool {
        let relevant = history
            .iter()
            .enumerate()
            .filter(|(_, (call, answer))| answer.is_some() || call.operation.writes());
        self.search(end, history, relevant.map(|(index, _)| index).collect(), &mut HashSet::new())
    }

    fn search(
        &self,
        end: &Self,
        history: &[Record],
        mut left: Vec<usize>,
        seen: &mut HashSet<(Self, Vec<usize>)>,
    ) -> bool {
        // A call that changes nothing, and has the right answer here, loses nothing by being placed here.
        let mut steps = Vec::new();
        left.retain(|&index| {
            let ((call, answer), mut next) = (&history[index], self.clone());
            let given = next.apply(call).unwrap_or_else(Answer::Refused);
            let (fits, changes) = (answer.as_ref().is_none_or(|answer| *answer == given), next != *self);
            if fits && changes {
                steps.push((index, next));
            }
            !fits || changes || answer.is_none()
        });
        if self == end && left.iter().all(|&index| history[index].1.is_none()) {
            return true;
        }
        seen.insert((self.clone(), left.clone()))
            && steps.into_iter().filter(|(_, next)| next.may_become(end)).any(|(taken, next)| {
                next.search(
                    end,
                    history,
                    left.iter().copied().filter(|&index| index != taken).collect(),
                    seen,
                )
            })
    }

    /// No call deletes a sequential node, so one that `end` lacks rules an order out.
    fn may_become(&self, end: &Self) -> bool {
        let mut sequential = self.0.iter().filter(|(path, _)| path.ends_with(|c: char| c.is_ascii_digit()));
        sequential.all(|(path, node)| end.0.get(path) == Some(node))
    }

    /// The checks come in the server's order, which decides the error of a call that has several faults.
    fn apply(&mut self, Call { operation, path, data }: &Call) -> Result<Answer, ErrorKind> {
        let (path, parent) = (*path, parent_of(path));
        let check = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
        let may_write = |path| check(path != READ_ONLY && path != HIDDEN, ErrorKind::NoAuth);
        Ok(match *operation {
            Operation::Exists => Answer::Stat(self.0.get(path).map(|node| node.1)),
            Operation::Get => {
                check(path != HIDDEN, ErrorKind::NoAuth)?;
                let (data, counts) = self.node(path)?;
                Answer::Data(data.clone(), *counts)
            }
            Operation::Children => {
                check(path != HIDDEN, ErrorKind::NoAuth)?;
                self.node(path)?;
                let children = self.0.keys().filter(|child| *child != "/" && parent_of(child) == path);
                Answer::Names(children.map(|child| path::name(child).to_owned()).collect())
            }
            Operation::Create { sequential, ephemeral, with_stat } => {
                let above = self.node(parent)?.1;
                may_write(parent)?;
                // The counter is the number of children that were ever created.
                let counter = (above.cversion + above.children) / 2;
                let path = if sequential { format!("{path}{counter:010}") } else { path.to_owned() };
                check(!self.0.contains_key(&path), ErrorKind::NodeExists)?;
                check(!above.ephemeral, ErrorKind::NoChildrenForEphemerals)?;
                let counts = Counts { length: data.len(), ephemeral, ..Counts::default() };
                self.0.insert(path.clone(), (data.clone(), counts));
                self.count_child(parent, 1)?;
                Answer::Created(path, with_stat.then_some(counts))
            }
            Operation::Set(version) => {
                may_write(path)?;
                let (value, counts) = self.node(path)?;
                check(version == -1 || version == counts.version, ErrorKind::BadVersion)?;
                (*value, counts.length, counts.version) = (data.clone(), data.len(), counts.version + 1);
                Answer::Stat(Some(*counts))
            }
            Operation::Delete(version) => {
                may_write(parent)?;
                let counts = self.node(path)?.1;
                check(version == -1 || version == counts.version, ErrorKind::BadVersion)?;
                check(counts.children == 0, ErrorKind::NotEmpty)?;
                self.0.remove(path);
                self.count_child(parent, -1)?;
                Answer::Deleted
            }
        })
    }

    fn node(&mut self, path: &str) -> Result<&mut (String, Counts), ErrorKind> {
        self.0.get_mut(path).ok_or(ErrorKind::NoNode)
    }

    fn count_child(&mut self, parent: &str, change: i32) -> Result<(), ErrorKind> {
        let (_, counts) = self.node(parent)?;
        (counts.cversion, counts.children) = (counts.cversion + 1, counts.children + change);
        Ok(())
    }
}

fn parent_of(child: &str) -> &str {
    path::parent(child).unwrap_or("/")
}

#[test]
fn the_search_rejects_what_no_order_explains() {
    let start = Tree([("/".to_owned(), Default::default())].into());
    let call = |operation, path| Call { operation, path, data: "x".into() };
    let after = |calls: &[&Call]| {
        let mut tree = start.clone();
        calls.iter().for_each(|call| drop(tree.apply(call).unwrap()));
        tree
    };
    let set = call(Operation::Set(-1), "/");
    let unknown = [(set.clone(), None)];
    assert!(start.leads_to(&start, &unknown) && start.leads_to(&after(&[&set]), &unknown));
    assert!(!start.leads_to(&after(&[&set, &set]), &unknown), "a write was applied twice");

    let create = call(Operation::Create { sequential: false, ephemeral: false, with_stat: false }, "/a");
    let twins = [(create.clone(), Some(Answer::Refused(ErrorKind::NodeExists))), (create.clone(), None)];
    assert!(start.leads_to(&after(&[&create]), &twins));
    assert!(!start.leads_to(&start, &twins), "a write was refused because of one that was rolled back");
}
