//! Failures in zkCli's words.

use std::{fmt::Display, str::FromStr};

use actix_zookeeper::{
    Error, ErrorKind,
    path::{self, PathError},
};

use crate::failure::{Exit, Failure};

pub type Result<T = ()> = std::result::Result<T, Exception>;

#[derive(Clone, Debug)]
pub enum Exception {
    /// zkCli prints it, and goes on with the next command.
    Caught { message: String, status: i32 },
    /// It ends zkCli's JVM, so the rest of a script does not run. The text starts with the Java class.
    Uncaught(String),
    /// It ends zkctl.
    Signal(Failure),
}

impl Exception {
    pub fn new(message: impl Display) -> Self {
        Self::Caught { message: message.to_string(), status: 1 }
    }

    pub fn illegal_argument(message: impl Display) -> Self {
        Self::Uncaught(format!("java.lang.IllegalArgumentException: {message}"))
    }

    pub fn refusal(kind: ErrorKind, path: &str) -> Self {
        use ErrorKind::*;
        let start = match kind {
            NoNode => "Node does not exist:",
            NoChildrenForEphemerals => "Ephemerals cannot have children:",
            NodeExists => "Node already exists:",
            NotEmpty => "Node not empty:",
            NotReadOnly => "Not a read-only call:",
            InvalidAcl => "Acl is not valid :",
            NoAuth => "Insufficient permission :",
            BadArguments => "Arguments are not valid :",
            BadVersion => "version No is not valid :",
            QuotaExceeded => "Quota has exceeded :",
            ReconfigInProgress => {
                return Self::new(
                    "Another reconfiguration is in progress -- concurrent reconfigs not supported (yet)",
                );
            }
            NewConfigNoQuorum => {
                return Self::new(
                    "No quorum of new config is connected and up-to-date with the leader of last commmitted \
                     config - try invoking reconfiguration after new servers are connected and synced",
                );
            }
            _ => return Self::new(keeper_message(kind, path)),
        };
        Self::new(format!("{start} {path}"))
    }

    /// `failure` of a call on `path`. One that the Java client does not have keeps zkctl's words.
    pub fn at(path: &str, failure: Failure) -> Self {
        match (failure.exit, kind_in_java(&failure)) {
            (Exit::Signal(_), _) => Self::Signal(failure),
            (_, Some(kind)) => Self::refusal(kind, path),
            (_, None) => Self::new(format!("zkctl: {failure}")),
        }
    }
}

impl From<Failure> for Exception {
    fn from(failure: Failure) -> Self {
        Self::at("", failure)
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        Self::at(error.path().unwrap_or_default(), error.clone().into())
    }
}

/// The Java client reports every way of not reaching a server as a lost connection.
pub fn kind_in_java(failure: &Failure) -> Option<ErrorKind> {
    let is_cut_off = matches!(failure.exit, Exit::Unreachable | Exit::InDoubt);
    match failure.code.map(ErrorKind::from_code) {
        None | Some(ErrorKind::RequestTimeout) if is_cut_off => Some(ErrorKind::ConnectionLoss),
        kind => kind,
    }
}

/// The message of Java's `KeeperException`.
pub fn keeper_message(kind: ErrorKind, path: &str) -> String {
    use ErrorKind::*;
    let name = match kind {
        ApiError => "APIError",
        InvalidAcl => "InvalidACL",
        NotEmpty => "Directory not empty",
        SessionExpired => "Session expired",
        InvalidCallback => "Invalid callback",
        SessionMoved => "Session moved",
        NotReadOnly => "Not a read-only call",
        EphemeralOnLocalSession => "Ephemeral node on local session",
        NoWatcher => "No such watcher",
        ReconfigDisabled => "Reconfig is disabled",
        AuthRequired => "Session closed because client failed to authenticate",
        QuotaExceeded => "Quota has exceeded",
        Throttled => "Op throttled due to high load",
        _ => kind.name(),
    };
    format!("KeeperErrorCode = {name}{}{path}", if path.is_empty() { "" } else { " for " })
}

/// What the Java client says about a path that it would not send.
pub fn path_fault(path: &str) -> Option<String> {
    let (reason, offset) = match path::validate(path).err()? {
        _ if path.is_empty() => return Some("Path length must be > 0".into()),
        PathError::NotAbsolute => return Some("Path must start with / character".into()),
        _ if path.ends_with('/') => return Some("Path must not end with / character".into()),
        PathError::EmptySegment => ("empty node name specified", path.find("//").map(|start| start + 1)),
        PathError::ForbiddenCharacter('\0') => ("null character not allowed", path.find('\0')),
        PathError::ForbiddenCharacter(character) => ("invalid character", path.find(character)),
        _ => {
            let last_dot = |segment: &str| Some(format!("{path}/").find(segment)? + segment.len() - 2);
            ("relative paths not allowed", ["/./", "/../"].into_iter().filter_map(last_dot).min())
        }
    };
    let index = path[..offset.unwrap_or_default()].encode_utf16().count();
    Some(format!("Invalid path string \"{path}\" caused by {reason} @{index}"))
}

pub fn check_path(path: &str) -> Result {
    path_fault(path).map_or(Ok(()), |fault| Err(Exception::new(fault)))
}

/// A number that zkCli reads without catching the exception.
pub fn number<T: FromStr>(text: &str) -> Result<T> {
    let exception = || format!("java.lang.NumberFormatException: For input string: \"{text}\"");
    text.parse().map_err(|_| Exception::Uncaught(exception()))
}
