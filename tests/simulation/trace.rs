//! What happened in a schedule: the notes of faults and workloads, between the ensemble's requests and changes.

use std::fmt::Arguments;

use actix_zookeeper_testkit::model::{Change, ChangeKind, Model, RequestRecord};

#[derive(Default)]
pub struct Trace {
    pub lines: Vec<String>,
    requests_seen: usize,
    changes_seen: usize,
}

impl Trace {
    pub fn note(&mut self, model: &Model, note: Arguments) {
        for RequestRecord { time, connection, session, xid, opcode, size, .. } in
            &model.requests()[self.requests_seen..]
        {
            let time = time.as_millis();
            self.lines.push(format!(
                "{time:6}     {session:x} {connection:?} xid {xid}: opcode {opcode}, {size} B"
            ));
        }
        for Change { zxid, session, kind, path, .. } in &model.history()[self.changes_seen..] {
            if *kind != ChangeKind::ChildrenChanged {
                self.lines.push(format!("           zxid {zxid:x} by {session:x}: {kind:?} {path}"));
            }
        }
        (self.requests_seen, self.changes_seen) = (model.requests().len(), model.history().len());
        self.lines.push(format!("{:6} {note}", model.now().as_millis()));
    }
}
