use std::fmt;

/// A ZooKeeper release. Later releases compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The 3 of 3.8.0.
    pub major: u32,
    /// The 8 of 3.8.0.
    pub minor: u32,
    /// The 0 of 3.8.0.
    pub patch: u32,
}

impl Version {
    /// A release to compare with.
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    /// Reads an answer to `srvr`.
    #[cfg(feature = "real-servers")]
    pub(crate) fn from_status(status: &str) -> Option<Self> {
        let text = status.strip_prefix("Zookeeper version: ")?;
        let mut numbers = text.split(['.', '-', ',']).map(|number| number.parse().ok());
        Some(Self::new(numbers.next()??, numbers.next()??, numbers.next()??))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
