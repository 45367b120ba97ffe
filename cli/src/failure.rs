//! Why a command failed, and the exit status that says so.

use std::{fmt::Display, io};

use actix_zookeeper::{ConfigError, Error, ErrorKind, Outcome, Stat, tree::Incomplete};
use nix::sys::signal::Signal;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The server refused, or the user did.
    Refused,
    /// The command, its input or the configuration is wrong, or a local file cannot be used.
    Usage,
    /// No server could be reached, or none accepted the credentials.
    Unreachable,
    /// The connection was lost after a write was sent, so the command may have taken effect.
    InDoubt,
    /// `diff` found a difference.
    Different,
    /// A signal ended the command. A closed pipe counts as SIGPIPE.
    Signal(Signal),
    /// The status of a program that zkctl ran.
    Program(i32),
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub exit: Exit,
    /// Empty if there is nothing to say, or it has been said.
    pub message: String,
    /// ZooKeeper's error code.
    pub code: Option<i32>,
}

impl Exit {
    pub fn because(self, message: impl Display) -> Failure {
        Failure { exit: self, message: message.to_string(), code: None }
    }

    pub fn quietly(self) -> Failure {
        self.because("")
    }

    fn of(error: &Error) -> Self {
        use ErrorKind::*;
        match error.kind() {
            InvalidPath(_) | InvalidConfig | RequestTooLarge { .. } => Self::Usage,
            TimedOut if std::error::Error::source(error).is_some() => Self::Unreachable,
            BadArguments if error.outcome() == Outcome::NotSent => Self::Usage,
            ConnectFailed | ConnectionLoss | RequestTimeout | SessionExpired | SessionMoved | AuthFailed
            | AuthRequired | EarlierWriteFailed | Protocol | Closed => Self::Unreachable,
            _ => Self::Refused,
        }
    }
}

impl Failure {
    /// The failure of a write, whose status tells a script whether it may have been applied.
    pub fn of_write(error: Error) -> Self {
        match error.outcome() {
            Outcome::Unknown => Self { exit: Exit::InDoubt, ..error.into() },
            _ => error.into(),
        }
    }

    /// Whether the cause is `kind`, which is one of the server's errors.
    pub fn is(&self, kind: ErrorKind) -> bool {
        self.code == kind.code()
    }

    pub fn status(&self) -> i32 {
        match self.exit {
            Exit::Refused | Exit::Different => 1,
            Exit::Usage => 2,
            Exit::Unreachable => 3,
            Exit::InDoubt => 4,
            Exit::Signal(signal) => 128 + signal as i32,
            Exit::Program(status) => status,
        }
    }

    /// Adds what was done before the failure, or what to do about it.
    pub fn and(self, more: impl Display) -> Self {
        let separator = if self.message.is_empty() { "" } else { "; " };
        Self { message: format!("{}{separator}{more}", self.message), ..self }
    }

    /// Adds `advice` if the cause is `kind`.
    pub fn advise(self, kind: ErrorKind, advice: &str) -> Self {
        if self.is(kind) { self.and(advice) } else { self }
    }

    /// Says where in its input the failure lies.
    pub fn at(self, place: impl Display) -> Self {
        if self.message.is_empty() {
            return self;
        }
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.message.fmt(f)
    }
}

impl std::error::Error for Failure {}

/// A refusal that zkctl makes in the server's place.
pub fn refusal(path: &str, kind: ErrorKind) -> Failure {
    Failure { code: kind.code(), ..Exit::Refused.because(format!("{path:?}: {kind}")) }
}

/// The stat of a node that has to exist.
pub fn stat_of(path: &str, stat: Option<Stat>) -> Result<Stat> {
    stat.ok_or_else(|| refusal(path, ErrorKind::NoNode))
}

/// Names the step of a local operation that failed.
pub trait Doing<T> {
    fn doing(self, step: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, step: impl Display) -> Result<T> {
        self.map_err(|error| match error.into() {
            error if error.kind() == io::ErrorKind::BrokenPipe => Exit::Signal(Signal::SIGPIPE).quietly(),
            error => Exit::Usage.because(error).at(step),
        })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if let Some(own) = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<Self>())
        {
            return own.clone();
        }
        Self { code: error.kind().code(), ..Exit::of(&error).because(error) }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Exit::Usage.because(error)
    }
}

impl From<Incomplete> for Failure {
    fn from(stop: Incomplete) -> Self {
        let has_written = stop.done.nodes + stop.done.uncertain > 0;
        match Self::from(stop.cause).and(stop.done) {
            failure if failure.exit == Exit::Unreachable && has_written => {
                Self { exit: Exit::InDoubt, ..failure }
            }
            failure => failure,
        }
    }
}
