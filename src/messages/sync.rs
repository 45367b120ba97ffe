use super::{ANY_VERSION, Decoder, Encoder, Operation, Role, Spec, actix_messages, path_operation};
use crate::{
    Error, ErrorKind, Result,
    ensemble::CONFIG_PATH,
    wire::{MultiHeader, Reader, Writer, opcode},
};

path_operation! {
    /// Makes the connected server catch up with the leader before it serves later calls. The node need not exist.
    ///
    /// The leader answers it without asking its quorum. To be sure of seeing every earlier write, also while leaders
    /// change, use [`QuorumSync`].
    SyncPath
}

impl Operation for SyncPath {
    type Reply = ();

    fn spec(&self) -> Spec {
        Spec::new("sync", opcode::SYNC, Role::Sync)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.path(&self.path);
    }

    fn decode(&self, _: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(())
    }
}

/// Makes later reads show every write that was complete before this call, whoever made it.
///
/// It is a transaction that changes nothing, so only a leader that still has its quorum can answer it. Reads need not
/// wait for its reply, but their results count only if it succeeds. Like a read, it is sent again after a lost link.
#[derive(Clone, Copy, Debug)]
pub struct QuorumSync;

impl QuorumSync {
    /// It checks the one node that everyone may read, since an auditing server logs each refusal as an error.
    pub(crate) fn write_body(out: &mut Writer<'_>) {
        MultiHeader::encode(Some(opcode::CHECK), out);
        out.str(CONFIG_PATH);
        out.int(ANY_VERSION);
        MultiHeader::encode(None, out);
    }

    /// A refusal of the check itself has passed the quorum too.
    pub(crate) fn read_reply(reply: &mut Reader<'_>) -> Result<()> {
        match MultiHeader::decode(reply)?.failure(reply)?.map(Error::from_code) {
            Some(error) if !matches!(error.kind(), ErrorKind::NoNode | ErrorKind::NoAuth) => Err(error),
            _ => Ok(()),
        }
    }
}

impl Operation for QuorumSync {
    type Reply = ();

    fn spec(&self) -> Spec {
        Spec::new("quorum sync", opcode::MULTI, Role::Sync)
    }

    fn subject(&self) -> Option<&str> {
        None
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        Self::write_body(out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Self::read_reply(reply)
    }
}

actix_messages!(QuorumSync);
