//! The requests that the session makes by itself, apart from those for watches.

use crate::{
    ensemble::CONFIG_PATH,
    messages::{Credential, QuorumSync},
    watch::WatchKind,
    wire::{MultiHeader, Writer, opcode::*},
};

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
    /// Its reply lists all the session's ephemeral nodes, whatever the chroot.
    CountEphemerals,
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
            Self::CountEphemerals => GET_EPHEMERALS,
            Self::CloseSession => CLOSE_SESSION,
        }
    }

    pub fn encode(&self, out: &mut Writer<'_>) {
        match self {
            Self::Ping | Self::CatchUp { read_only: true } | Self::CloseSession => {}
            Self::HeartbeatSync | Self::CatchUp { read_only: false } | Self::CountEphemerals => out.str("/"),
            Self::HeartbeatWrite => QuorumSync::write_body(out),
            Self::Sasl(token) => out.buffer(Some(token)),
            Self::Credential(credential) => credential.encode(out),
            Self::Probe(opcode) => encode_probe(*opcode, out),
        }
    }
}

fn encode_probe(opcode: i32, out: &mut Writer<'_>) {
    match opcode {
        // A removal is only tried on a link that has no watches yet.
        CHECK_WATCHES | REMOVE_WATCHES => {
            out.str("/");
            out.int(watcher_type::ANY);
        }
        GET_EPHEMERALS | GET_ALL_CHILDREN_NUMBER => out.str(CONFIG_PATH),
        // No such node is ever made, so the watch never fires.
        ADD_WATCH => {
            out.str(&format!("{CONFIG_PATH}/probe"));
            out.int(0);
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
