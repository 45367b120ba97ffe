//! The calls that a contender can be told to repeat.

use std::any::Any;

use clap::ValueEnum;

/// How many children a node has in the rows that list them.
pub const CHILDREN: usize = 10;

/// Watches, which stay set for as long as they are kept.
pub type Kept = Vec<Box<dyn Any + Send>>;

/// Keeps the watch that came with a result.
pub fn keep(kept: &mut Kept, watch: impl Any + Send, result: usize) -> usize {
    kept.push(Box::new(watch));
    result
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Call {
    Get,
    Set,
    /// Nine reads to one write.
    Mix90,
    Mix50,
    /// Writes, of which one in 500 is refused.
    SetSomeRefused,
    /// A write that names a wrong version.
    SetRefused,
    Exists,
    Children,
    ChildrenStat,
    GetAcl,
    SetAcl,
    Create,
    CreateSequential,
    CreateEphemeral,
    CreateContainer,
    Delete,
    /// A check and a write.
    Multi,
    /// A node's data and its children.
    MultiRead,
    Sync,
    GetWatch,
    ExistsWatch,
    ChildrenWatch,
    /// A persistent watch, whose removal nobody waits for.
    AddDropWatch,
    AddRemoveWatch,
    CountDescendants,
    Ephemerals,
    WhoAmI,
    GetConfig,
}

impl Call {
    pub fn creates(self) -> bool {
        matches!(self, Self::Create | Self::CreateSequential | Self::CreateEphemeral | Self::CreateContainer)
    }

    pub fn is_mix(self) -> bool {
        matches!(self, Self::Mix90 | Self::Mix50)
    }

    /// Whether it is made once for each node, and not round and round.
    pub fn is_once(self) -> bool {
        self.creates()
            || matches!(self, Self::Delete | Self::GetWatch | Self::ExistsWatch | Self::ChildrenWatch)
    }

    /// What [`super::Client::operate`] must return for a node of this size.
    pub fn expected(self, size: usize) -> usize {
        match self {
            Self::Exists | Self::ExistsWatch | Self::SetAcl => size,
            Self::Children | Self::ChildrenStat | Self::MultiRead | Self::CountDescendants => CHILDREN,
            Self::Multi => 2,
            Self::ChildrenWatch => 0,
            _ => 1,
        }
    }

    /// A mix's next call. Every contender draws the same sequence.
    pub fn draw(self, seed: &mut u32) -> Self {
        let (first, share, among) = match self {
            Self::Mix90 => (Self::Get, 90, 100),
            Self::Mix50 => (Self::Get, 50, 100),
            Self::SetSomeRefused => (Self::SetRefused, 1, 500),
            _ => return self,
        };
        *seed = seed.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        if (*seed >> 16) % among < share { first } else { Self::Set }
    }
}

/// The word for a value in commands and in the names of rows.
pub fn word(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
