use actix::Message;

use super::{Decoder, Effect, Encoder, Operation, Role, Spec, actix_messages, path_operation};
use crate::{
    Error, ErrorKind, Result, ServerVersion,
    watch::{Watch, WatchKind},
    wire::opcode::{self, watcher_type},
};

/// A read that can set a one-shot watch, through its `watch` method.
pub trait Watchable: Operation {
    #[doc(hidden)]
    const KIND: WatchKind;

    #[doc(hidden)]
    fn kind_after(_reply: &Self::Reply) -> WatchKind {
        Self::KIND
    }
}

/// A read that also sets a one-shot watch. The reply is the read's own and the [`Watch`]. A failed read sets none.
#[derive(Clone, Debug)]
pub struct Watched<O>(pub(super) O);

impl<O: Watchable> Watched<O> {
    fn with_watch(value: O::Reply, reply: &mut Decoder<'_>) -> (O::Reply, Watch) {
        let watch = reply.watch(O::kind_after(&value));
        (value, watch)
    }
}

impl<O: Watchable> Operation for Watched<O> {
    type Reply = (O::Reply, Watch);

    fn spec(&self) -> Spec {
        Spec { role: Role::Watch(O::KIND), ..self.0.spec() }
    }

    fn subject(&self) -> Option<&str> {
        self.0.subject()
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.0.encode(out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(Self::with_watch(self.0.decode(reply)?, reply))
    }

    fn refused(&self, error: Error, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(Self::with_watch(self.0.refused(error, reply)?, reply))
    }
}

impl<O: Watchable> Message for Watched<O> {
    type Result = Result<(O::Reply, Watch)>;
}

/// Sets a watch that stays until it is dropped. The node need not exist. Needs ZooKeeper 3.6.
#[derive(Clone, Debug)]
pub struct AddWatch {
    path: String,
    kind: WatchKind,
}

impl AddWatch {
    /// Watches every event of one node, changes of its list of children included.
    pub fn persistent(path: impl Into<String>) -> Self {
        Self { path: path.into(), kind: WatchKind::Persistent }
    }

    /// Watches every creation, change and deletion of a node and all below it.
    pub fn recursive(path: impl Into<String>) -> Self {
        Self { path: path.into(), kind: WatchKind::Recursive }
    }
}

impl Operation for AddWatch {
    type Reply = Watch;

    fn spec(&self) -> Spec {
        Spec::new("add watch", opcode::ADD_WATCH, Role::Watch(self.kind)).since(ServerVersion::V3_6)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        let mode = i32::from(out.watch == Some(WatchKind::Recursive));
        out.path(&self.path);
        out.int(mode);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(reply.watch(self.kind))
    }
}

path_operation! {
    /// Asks whether the server holds any watch of this connection on a path. Needs ZooKeeper 3.5.
    ///
    /// ZooKeeper 3.8.0 also says yes to another connection's watch.
    CheckWatches
}

impl Operation for CheckWatches {
    type Reply = bool;

    fn spec(&self) -> Spec {
        Spec::new("check watches", opcode::CHECK_WATCHES, Role::Read).since(ServerVersion::V3_5)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.path(&self.path);
        out.int(watcher_type::ANY);
    }

    fn decode(&self, _: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(true)
    }

    fn refused(&self, error: Error, _: &mut Decoder<'_>) -> Result<Self::Reply> {
        if error.kind() == ErrorKind::NoWatcher { Ok(false) } else { Err(error) }
    }
}

/// Ends every watch of this client on a path, whoever holds it. To remove one watch, drop it.
///
/// It fails as [`NoWatcher`](ErrorKind::NoWatcher) if the server holds none there. Needs ZooKeeper 3.5.
#[derive(Clone, Debug)]
pub struct RemoveWatches {
    check: CheckWatches,
    kind: Option<WatchKind>,
}

impl RemoveWatches {
    /// Ends the watches of every kind on `path`.
    pub fn new(path: impl AsRef<str>) -> Self {
        Self { check: CheckWatches::new(path), kind: None }
    }

    /// Only those of this kind.
    pub fn kind(self, kind: WatchKind) -> Self {
        Self { kind: Some(kind), ..self }
    }
}

impl Operation for RemoveWatches {
    type Reply = ();

    fn spec(&self) -> Spec {
        let check = Spec { name: "remove watches", ..self.check.spec() };
        match self.kind {
            None => Spec {
                opcode: opcode::REMOVE_WATCHES,
                feature: opcode::REMOVE_WATCHES,
                role: Role::Unwatch,
                ..check
            },
            // Kinds share a watch on the server. The check takes a place in wire order, and the Connection does the rest.
            Some(_) => check,
        }
    }

    fn subject(&self) -> Option<&str> {
        self.check.subject()
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.check.encode(out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        reply.effect = Some(Effect::Unwatch { path: reply.server_path(&self.check.path), kind: self.kind });
        Ok(())
    }
}

actix_messages!(AddWatch, RemoveWatches);
