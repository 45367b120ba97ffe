//! The requests that the session makes by itself.

use std::sync::Arc;

use crate::{
    ensemble::CONFIG_PATH,
    messages::{Credential, QuorumSync},
    watch::WatchKind,
    wire::{MultiHeader, REQUEST_HEADER_SIZE, Writer, opcode::*},
};

/// The size of a request that restores no watch: its header, the zxid and five counts.
pub(in crate::session) const EMPTY_RESTORE_SIZE: usize = REQUEST_HEADER_SIZE + 8 + 5 * 4;

/// The size of the smallest request that restores a watch on `path`.
pub(in crate::session) fn restore_size(path: &str) -> usize {
    EMPTY_RESTORE_SIZE + 4 + path.len()
}

#[derive(Debug, PartialEq)]
pub(in crate::session) enum Internal {
    Ping,
    /// The two steps of a heartbeat.
    HeartbeatSync,
    HeartbeatWrite,
    Sasl(Vec<u8>),
    Credential(Credential),
    /// Its reply shows whether the server is behind what this client has seen. A read-only server cannot sync.
    CatchUp {
        read_only: bool,
    },
    /// A request with this opcode that changes nothing.
    Probe(i32),
    RestoreWatches {
        kind: WatchKind,
        since_zxid: i64,
        paths: Vec<Arc<str>>,
    },
    AddPersistentWatch(Arc<str>),
    RemoveWatches {
        path: Arc<str>,
        watcher_type: i32,
    },
    /// A listing that is only there to set its watch.
    WatchChildren(Arc<str>),
    /// Its reply shows whether children changed before that watch was set.
    CheckChildren(Arc<str>),
    CloseSession,
}

impl Internal {
    pub fn opcode(&self) -> i32 {
        match self {
            Self::Ping | Self::CatchUp { read_only: true } => PING,
            Self::HeartbeatSync | Self::CatchUp { read_only: false } => SYNC,
            Self::HeartbeatWrite => MULTI,
            Self::Sasl(_) => SASL,
            Self::Credential(_) => AUTH,
            Self::Probe(opcode) => *opcode,
            Self::RestoreWatches { kind, .. } if kind.is_persistent() => SET_WATCHES2,
            Self::RestoreWatches { .. } => SET_WATCHES,
            Self::AddPersistentWatch(_) => ADD_WATCH,
            Self::RemoveWatches { .. } => REMOVE_WATCHES,
            Self::WatchChildren(_) => GET_CHILDREN,
            Self::CheckChildren(_) => EXISTS,
            Self::CloseSession => CLOSE_SESSION,
        }
    }

    pub fn encode(&self, out: &mut Writer<'_>) {
        match self {
            Self::Ping | Self::CatchUp { read_only: true } | Self::CloseSession => {}
            Self::HeartbeatSync | Self::CatchUp { read_only: false } => out.str("/"),
            Self::HeartbeatWrite => QuorumSync::write_body(out),
            Self::Sasl(token) => out.buffer(Some(token)),
            Self::Credential(credential) => credential.encode(out),
            Self::Probe(opcode) => encode_probe(*opcode, out),
            Self::RestoreWatches { kind, since_zxid, paths } => {
                out.long(*since_zxid);
                for list in
                    WatchKind::ALL.into_iter().filter(|list| kind.is_persistent() || !list.is_persistent())
                {
                    let paths = if list == *kind { &paths[..] } else { &[] };
                    out.length(paths.len());
                    paths.iter().for_each(|path| out.str(path));
                }
            }
            Self::AddPersistentWatch(path) => {
                out.str(path);
                out.int(0);
            }
            Self::RemoveWatches { path, watcher_type } => {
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

fn encode_probe(opcode: i32, out: &mut Writer<'_>) {
    match opcode {
        CHECK_WATCHES => {
            out.str("/");
            out.int(watcher_type::ANY);
        }
        // It holds a read, since an empty multi has crashed servers.
        MULTI_READ => {
            MultiHeader::encode(Some(GET_DATA), out);
            out.str(CONFIG_PATH);
            out.bool(false);
            MultiHeader::encode(None, out);
        }
        // The root exists already, and no ACL is empty, so these fail.
        CREATE2 | CREATE_CONTAINER | CREATE_TTL => {
            out.str("/");
            out.buffer(None);
            out.length(0);
            out.int(0);
            if opcode == CREATE_TTL {
                out.long(1);
            }
        }
        // It names no member, and a version that no ensemble has.
        RECONFIG => {
            (0..3).for_each(|_| out.buffer(None));
            out.long(i64::MAX);
        }
        SET_WATCHES2 => {
            out.long(0);
            WatchKind::ALL.into_iter().for_each(|_| out.length(0));
        }
        _ => {}
    }
}
