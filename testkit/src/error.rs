use std::{fmt, io};

/// The result of a call to the kit.
pub type Result<T> = std::result::Result<T, Error>;

/// Why the kit could not do what a test asked for.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program that the kit runs is missing.
    #[error("{missing}; {remedy}")]
    NotInstalled {
        /// What was looked for.
        missing: String,
        /// What to install.
        remedy: &'static str,
    },
    /// A process failed, or did not reach the state that was waited for.
    #[error("{problem}; its log:\n{log}")]
    Process {
        /// What went wrong.
        problem: String,
        /// What the process printed.
        log: String,
    },
    /// A condition did not come true in time.
    #[error("gave up waiting for {0}")]
    Timeout(String),
    /// The call makes no sense as it was made.
    #[error("{0}")]
    Invalid(String),
    /// A file or socket failed.
    #[error("cannot {action}: {source}")]
    Io {
        /// What was being done.
        action: String,
        /// The system's reason.
        source: io::Error,
    },
    /// A certificate could not be made.
    #[cfg(feature = "real-servers")]
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
}

// Tests meet these errors through `unwrap`, where a derived `Debug` would escape a log into one line.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

pub(crate) trait IoContext<T> {
    /// Names the action that an I/O error interrupted.
    fn doing(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for std::result::Result<T, E> {
    fn doing(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|source| Error::Io { action: action.to_string(), source: source.into() })
    }
}
