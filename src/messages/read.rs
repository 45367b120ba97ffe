use bytes::Bytes;

use super::{Decoder, Encoder, Operation, Role, Spec, Watchable, Watched, actix_messages, path_operation};
use crate::{
    Error, ErrorKind, Result, ServerVersion, Stat, path,
    watch::WatchKind,
    wire::{Reader, opcode},
};

path_operation! {
    /// Reads a node's data and stat. Null data reads as empty.
    GetData
}

impl GetData {
    /// Also watches for the next change or the deletion of the node.
    pub fn watch(self) -> Watched<Self> {
        Watched(self)
    }

    /// Tells null data, which Java clients can write, from empty data.
    pub fn nullable(self) -> GetNullableData {
        GetNullableData(self)
    }
}

impl Operation for GetData {
    type Reply = (Bytes, Stat);

    #[inline]
    fn spec(&self) -> Spec {
        Spec::new("get", opcode::GET_DATA, Role::Mergeable)
    }

    #[inline]
    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) {
        out.watched_path(&self.path);
    }

    #[inline]
    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok((reply.data()?.unwrap_or_default(), reply.stat()?))
    }
}

impl Watchable for GetData {
    const KIND: WatchKind = WatchKind::Data;
}

/// Reads a node's data, with `None` for null; see [`GetData::nullable`].
#[derive(Clone, Debug)]
pub struct GetNullableData(GetData);

impl Operation for GetNullableData {
    type Reply = (Option<Bytes>, Stat);

    fn spec(&self) -> Spec {
        self.0.spec()
    }

    fn subject(&self) -> Option<&str> {
        self.0.subject()
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.0.encode(out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok((reply.data()?, reply.stat()?))
    }
}

path_operation! {
    /// Reads a node's stat, which is `None` if there is no such node.
    Exists
}

impl Exists {
    /// Also watches for the creation, next change or deletion of the node.
    pub fn watch(self) -> Watched<Self> {
        Watched(self)
    }
}

impl Operation for Exists {
    type Reply = Option<Stat>;

    fn spec(&self) -> Spec {
        Spec::new("exists", opcode::EXISTS, Role::Read)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.watched_path(&self.path);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(Some(reply.stat()?))
    }

    fn refused(&self, error: Error, _: &mut Decoder<'_>) -> Result<Self::Reply> {
        if error.kind() == ErrorKind::NoNode { Ok(None) } else { Err(error) }
    }
}

impl Watchable for Exists {
    const KIND: WatchKind = WatchKind::Data;

    fn kind_after(stat: &Option<Stat>) -> WatchKind {
        if stat.is_some() { WatchKind::Data } else { WatchKind::Creation }
    }
}

path_operation! {
    /// Lists the names of a node's children, in no particular order.
    GetChildren
}

impl GetChildren {
    /// Also watches for the next child to come or go, or the deletion of the node.
    pub fn watch(self) -> Watched<Self> {
        Watched(self)
    }

    /// Also reads the node's stat.
    pub fn with_stat(self) -> GetChildrenWithStat {
        GetChildrenWithStat(self)
    }
}

impl Operation for GetChildren {
    type Reply = Vec<String>;

    fn spec(&self) -> Spec {
        Spec::new("children", opcode::GET_CHILDREN, Role::Mergeable)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.watched_path(&self.path);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(reply.vec(Reader::string)?)
    }
}

impl Watchable for GetChildren {
    const KIND: WatchKind = WatchKind::Children;
}

/// Lists a node's children and reads its stat; see [`GetChildren::with_stat`].
#[derive(Clone, Debug)]
pub struct GetChildrenWithStat(GetChildren);

impl GetChildrenWithStat {
    /// Also watches for the next child to come or go, or the deletion of the node.
    pub fn watch(self) -> Watched<Self> {
        Watched(self)
    }
}

impl Operation for GetChildrenWithStat {
    type Reply = (Vec<String>, Stat);

    fn spec(&self) -> Spec {
        Spec::new("children", opcode::GET_CHILDREN2, Role::Read)
    }

    fn subject(&self) -> Option<&str> {
        self.0.subject()
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.0.encode(out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok((self.0.decode(reply)?, reply.stat()?))
    }
}

impl Watchable for GetChildrenWithStat {
    const KIND: WatchKind = WatchKind::Children;
}

path_operation! {
    /// Counts the nodes below a node, at all depths.
    CountDescendants
}

impl Operation for CountDescendants {
    type Reply = usize;

    fn spec(&self) -> Spec {
        Spec::new("count descendants", opcode::GET_ALL_CHILDREN_NUMBER, Role::Read).since(ServerVersion::V3_6)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.path(&self.path);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(reply.length()?.unwrap_or(0))
    }
}

path_operation! {
    /// Lists this session's ephemeral nodes at and below a path, sorted.
    GetEphemerals
}

impl Operation for GetEphemerals {
    type Reply = Vec<String>;

    fn spec(&self) -> Spec {
        Spec::new("ephemerals", opcode::GET_EPHEMERALS, Role::Read).since(ServerVersion::V3_6)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.path(&self.path);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        // The server matches plain text, so for `/e1` it lists `/e12` too.
        let mut paths: Vec<_> = reply
            .vec(Reader::str)?
            .into_iter()
            .filter_map(|server_path| reply.local(server_path))
            .filter(|local| path::strip_root(local, &self.path).is_some())
            .map(str::to_owned)
            .collect();
        paths.sort_unstable();
        Ok(paths)
    }
}

actix_messages!(GetNullableData, GetChildrenWithStat);
