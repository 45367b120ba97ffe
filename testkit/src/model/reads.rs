//! The rules of the requests that a member answers from its own copy.

use super::{
    ChangeKind, Code, Tree, WatchMode, WatchTable,
    acl::{ADMIN, Identity, READ},
    code::Answer,
    jute::Writer,
    release::Release,
    request::{Local, Read},
    watches::Watches,
};
use crate::opcode::*;

/// One request's view of the member and of its connection.
pub(super) struct Reading<'a> {
    pub tree: &'a Tree,
    pub release: Release,
    pub session: i64,
    pub identity: &'a Identity,
    pub watches: &'a mut Watches,
}

/// What a request produces besides its answer.
#[derive(Default)]
pub(super) struct Effects {
    /// The events that go out ahead of the answer.
    pub missed: Vec<(ChangeKind, String)>,
    pub children_listed: u32,
}

impl Reading<'_> {
    pub fn answer(mut self, request: &Local, effects: &mut Effects) -> Answer {
        let mut out = Writer::default();
        match request {
            Local::Empty => {}
            Local::Refused(code) => return Err(*code),
            Local::Sync(path) => _ = out.string(path),
            Local::Read(read) => self.read(read, &mut out, effects)?,
            Local::MultiRead(reads) => {
                for read in reads {
                    let mut result = Writer::default();
                    match self.read(read, &mut result, effects) {
                        Ok(()) => out.multi_result(read.opcode).raw(&result.0),
                        Err(code) => out.multi_error(code as i32),
                    };
                }
                out.multi_end();
            }
            Local::GetEphemerals(prefix) => {
                let prefix = if matches!(prefix.trim(), "" | "/") { "" } else { prefix };
                out.strings(self.tree.ephemerals(self.session).filter(|path| path.starts_with(prefix)));
            }
            Local::WhoAmI => self.identity.encode(&mut out),
            Local::AddWatch(path, mode) => {
                self.watches.add(*mode, path);
                out.int(0);
            }
            Local::CheckWatches(path, watcher_type) => self.watches.check(*watcher_type, path)?,
            Local::RemoveWatches(path, watcher_type) => self.watches.remove(*watcher_type, path)?,
            Local::SetWatches(restore) => {
                let missed = self.watches.restore(restore, self.tree);
                effects.missed.extend(missed.into_iter().map(|(kind, path)| (kind, path.to_owned())));
            }
        }
        Ok(out.0)
    }

    fn read(&mut self, read: &Read, out: &mut Writer, effects: &mut Effects) -> Result<(), Code> {
        let &Read { opcode, ref path, watch } = read;
        if opcode == EXISTS && path.contains('\0') {
            return Err(Code::BadArguments);
        }
        let node = self.tree.node(path);
        match (opcode, node) {
            (EXISTS, None) => {}
            (EXISTS, _) if !self.release.exists_needs_read_permission() => {}
            (_, None) => return Err(Code::NoNode),
            (GET_ACL, Some(node)) => self.identity.check(&node.acl, READ | ADMIN)?,
            (_, Some(node)) => self.identity.check(&node.acl, READ)?,
        }
        if watch {
            let table =
                if matches!(opcode, EXISTS | GET_DATA) { WatchTable::Data } else { WatchTable::Child };
            self.watches.set(table, WatchMode::OneShot, path);
        }
        let node = node.ok_or(Code::NoNode)?;
        match opcode {
            GET_DATA => _ = out.buffer(node.data.as_deref()),
            GET_ACL => self.identity.encode_acl(&node.acl, out),
            GET_ALL_CHILDREN_NUMBER => _ = out.int(self.tree.count_descendants(path) as i32),
            GET_CHILDREN | GET_CHILDREN2 => {
                out.strings(self.tree.children(path));
                effects.children_listed = effects.children_listed.saturating_add(node.num_children as u32);
            }
            _ => {}
        }
        if !matches!(opcode, GET_CHILDREN | GET_ALL_CHILDREN_NUMBER) {
            node.encode_stat(out);
        }
        Ok(())
    }
}
