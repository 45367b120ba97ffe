use super::{Decoder, Encoder, Operation, Role, Spec, Watchable, Watched, actix_messages};
use crate::{
    Error, ErrorKind, Outcome, Result, ServerVersion, Stat,
    ensemble::{CONFIG_PATH, EnsembleConfig},
    watch::WatchKind,
    wire::opcode,
};

fn decode_config(reply: &mut Decoder<'_>) -> Result<(EnsembleConfig, Stat)> {
    let (text, stat) = (reply.buffer()?.unwrap_or_default(), reply.stat()?);
    let config = EnsembleConfig::parse(text)
        .map_err(|fault| Error::new(ErrorKind::DataInconsistency, Outcome::Unknown).with_source(fault))?;
    Ok((config, stat))
}

/// Reads the ensemble's members, whatever the chroot. A standalone server lists none. Needs ZooKeeper 3.5.
#[derive(Clone, Copy, Debug)]
pub struct GetConfig;

impl GetConfig {
    /// Also watches for the next reconfiguration. The event's path is `/zookeeper/config`.
    pub fn watch(self) -> Watched<Self> {
        Watched(self)
    }
}

impl Operation for GetConfig {
    type Reply = (EnsembleConfig, Stat);

    fn spec(&self) -> Spec {
        Spec {
            global: true,
            ..Spec::new("get config", opcode::GET_DATA, Role::Read).since(ServerVersion::V3_5)
        }
    }

    fn subject(&self) -> Option<&str> {
        Some(CONFIG_PATH)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.watched_path(CONFIG_PATH);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        decode_config(reply)
    }
}

impl Watchable for GetConfig {
    const KIND: WatchKind = WatchKind::Data;
}

/// Changes the ensemble's members. The reply is the new configuration. Needs ZooKeeper 3.5.
///
/// A member is written as in `zoo.cfg`: `server.4=host:2888:3888:participant;2181`. The change may close the
/// link, and its outcome is then unknown.
#[derive(Clone, Debug)]
pub struct Reconfig {
    joining: Option<String>,
    leaving: Option<String>,
    members: Option<String>,
    from_version: i64,
}

/// The server takes null, never an empty string, for "none".
fn comma_list(items: impl IntoIterator<Item: ToString>) -> Option<String> {
    Some(items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(","))
        .filter(|list| !list.is_empty())
}

impl Reconfig {
    /// Adds or changes the `joining` members, and removes those whose ids are `leaving`.
    pub fn change(joining: impl IntoIterator<Item = String>, leaving: impl IntoIterator<Item = i64>) -> Self {
        Self { joining: comma_list(joining), leaving: comma_list(leaving), members: None, from_version: -1 }
    }

    /// Replaces all members.
    pub fn replace(members: impl IntoIterator<Item = String>) -> Self {
        Self { members: comma_list(members), ..Self::change([], []) }
    }

    /// Only if [`EnsembleConfig::version`] is still this one.
    pub fn version(self, from_version: i64) -> Self {
        Self { from_version, ..self }
    }
}

impl Operation for Reconfig {
    type Reply = (EnsembleConfig, Stat);

    fn spec(&self) -> Spec {
        Spec::new("reconfig", opcode::RECONFIG, Role::Write).since(ServerVersion::V3_5)
    }

    fn subject(&self) -> Option<&str> {
        None
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        let lists = [&self.joining, &self.leaving, &self.members];
        if lists.iter().all(|list| list.is_none()) {
            out.refuse(ErrorKind::BadArguments, "no member is named");
        }
        for list in lists {
            out.buffer(list.as_deref().map(str::as_bytes));
        }
        out.long(self.from_version);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        decode_config(reply)
    }

    fn refused(&self, error: Error, _: &mut Decoder<'_>) -> Result<Self::Reply> {
        Err(match error.kind() {
            ErrorKind::Unimplemented => error.because("a standalone server cannot be reconfigured"),
            _ => error,
        })
    }
}

actix_messages!(GetConfig, Reconfig);
