//! The requests by which the session keeps the server's watches right.

use std::sync::Arc;

use crate::{
    watch::WatchKind,
    wire::{REQUEST_HEADER_SIZE, Writer, opcode::*},
};

/// The size of a request that restores no watch: its header, the zxid and five counts.
pub(in crate::session) const EMPTY_RESTORE_SIZE: usize = REQUEST_HEADER_SIZE + 8 + 5 * 4;

/// The size of the smallest request that restores a watch on `path`.
pub(in crate::session) fn restore_size(path: &str) -> usize {
    EMPTY_RESTORE_SIZE + 4 + path.len()
}

#[derive(Debug, PartialEq)]
pub(in crate::session) enum WatchRequest {
    Restore {
        kind: WatchKind,
        since_zxid: i64,
        paths: Vec<Arc<str>>,
    },
    AddPersistent(Arc<str>),
    Remove {
        path: Arc<str>,
        watcher_type: i32,
    },
    /// A listing that is only there to set its watch.
    WatchChildren(Arc<str>),
    /// Its reply shows whether children changed before that watch was set.
    CheckChildren(Arc<str>),
}

impl WatchRequest {
    pub fn opcode(&self) -> i32 {
        match self {
            Self::Restore { kind, .. } if kind.is_persistent() => SET_WATCHES2,
            Self::Restore { .. } => SET_WATCHES,
            Self::AddPersistent(_) => ADD_WATCH,
            Self::Remove { .. } => REMOVE_WATCHES,
            Self::WatchChildren(_) => GET_CHILDREN,
            Self::CheckChildren(_) => EXISTS,
        }
    }

    pub fn encode(&self, out: &mut Writer<'_>) {
        match self {
            Self::Restore { kind, since_zxid, paths } => {
                out.long(*since_zxid);
                for list in
                    WatchKind::ALL.into_iter().filter(|list| kind.is_persistent() || !list.is_persistent())
                {
                    let paths = if list == *kind { &paths[..] } else { &[] };
                    out.length(paths.len());
                    paths.iter().for_each(|path| out.str(path));
                }
            }
            Self::AddPersistent(path) => {
                out.str(path);
                out.int(0);
            }
            Self::Remove { path, watcher_type } => {
                out.str(path);
                out.int(*watcher_type);
            }
            Self::WatchChildren(path) | Self::CheckChildren(path) => {
                out.str(path);
                out.bool(matches!(self, Self::WatchChildren(_)));
            }
        }
    }
}
