use std::fmt;

/// A release line of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ServerVersion {
    /// The classic operations.
    V3_4,
    /// Adds create with stat, containers, TTL nodes, reconfig and the removal of watches.
    V3_5,
    /// Adds multi-read, persistent watches, the list of ephemerals and the descendant count.
    V3_6,
    /// Adds who-am-I.
    V3_7,
}

impl fmt::Display for ServerVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V3_4 => "3.4",
            Self::V3_5 => "3.5",
            Self::V3_6 => "3.6",
            Self::V3_7 => "3.7",
        })
    }
}

macro_rules! error_kinds {
    (
        server { $($name:ident = $code:literal, $text:literal;)* }
        client { $($(#[$($attribute:tt)*])* $client:ident $(($($value:tt)*))? $({$($fields:tt)*})?,)* }
    ) => {
        /// The cause of an [`Error`](crate::Error): one variant for each of the server's codes, and the client's own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $(#[doc = concat!("Code ", $code, ": ", $text, ".")] #[error($text)] $name,)*
            /// A code that this client does not know.
            #[error("the server answered with error code {0}")]
            Unknown(i32),
            $($(#[$($attribute)*])* $client $(($($value)*))? $({$($fields)*})?,)*
        }

        impl ErrorKind {
            /// The kind that a code on the wire stands for.
            pub fn from_code(code: i32) -> Self {
                match code {
                    $($code => Self::$name,)*
                    code => Self::Unknown(code),
                }
            }

            /// The variant's name, without its fields, as spans and metrics have it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Unknown(_) => "Unknown",
                    $(Self::$client { .. } => stringify!($client),)*
                }
            }

            /// ZooKeeper's code for this kind, if it has one.
            pub fn code(self) -> Option<i32> {
                match self {
                    $(Self::$name => Some($code),)*
                    Self::Unknown(code) => Some(code),
                    _ => None,
                }
            }
        }
    };
}

error_kinds! {
    server {
        SystemError = -1, "the server had a system error";
        RuntimeInconsistency = -2, "the server found an inconsistency at run time";
        DataInconsistency = -3, "the server found its data inconsistent";
        ConnectionLoss = -4, "the connection was lost";
        MarshallingError = -5, "the server could not read or process the request";
        Unimplemented = -6, "the server does not offer this operation";
        OperationTimeout = -7, "the operation timed out on the server";
        BadArguments = -8, "an argument is not valid";
        UnknownSession = -12, "the server does not know the session";
        NewConfigNoQuorum = -13, "the new ensemble has no quorum connected to the leader";
        ReconfigInProgress = -14, "another reconfiguration is in progress";
        ApiError = -100, "the server had an API error";
        NoNode = -101, "the node does not exist";
        NoAuth = -102, "the ACL does not allow this";
        BadVersion = -103, "the version does not match";
        NoChildrenForEphemerals = -108, "an ephemeral node cannot have children";
        NodeExists = -110, "the node already exists";
        NotEmpty = -111, "the node has children";
        SessionExpired = -112, "the session has expired";
        InvalidCallback = -113, "the callback is not valid";
        InvalidAcl = -114, "the ACL is not valid";
        AuthFailed = -115, "authentication failed";
        SessionMoved = -118, "the session has moved to another server";
        NotReadOnly = -119, "the server is read-only";
        EphemeralOnLocalSession = -120, "a local session cannot create ephemeral nodes";
        NoWatcher = -121, "there is no such watch";
        RequestTimeout = -122, "the deadline passed";
        ReconfigDisabled = -123, "reconfiguration is turned off on the server";
        AuthRequired = -124, "the server admits only authenticated clients";
        QuotaExceeded = -125, "a quota would be exceeded";
        Throttled = -127, "the server is overloaded and dropped the request";
    }
    client {
        /// The path breaks ZooKeeper's rules.
        #[error("{0}")]
        InvalidPath(crate::path::PathError),
        /// The settings cannot be used.
        #[error("the configuration cannot be used")]
        InvalidConfig,
        /// No server gave a first session within `connect_timeout`, or all keep refusing the TLS settings.
        #[error("could not connect")]
        ConnectFailed,
        /// The connected server is too old for the operation.
        #[error("not supported by this server: it needs ZooKeeper {needs} or later")]
        Unsupported {
            /// The first release line that has the operation.
            needs: ServerVersion,
        },
        /// The encoded request is larger than `limits.request_size`.
        #[error("the request is too large: {size} bytes, and limits.request_size is {limit}")]
        RequestTooLarge {
            /// Its size in bytes.
            size: usize,
            /// The setting.
            limit: usize,
        },
        /// The reply is larger than `limits.reply_size`.
        #[error("the reply is too large: {size} bytes, and limits.reply_size is {limit}")]
        ReplyTooLarge {
            /// Its size in bytes.
            size: usize,
            /// The setting.
            limit: usize,
        },
        /// `limits.calls_waiting` or `limits.bytes_waiting` is used up.
        #[error("too much is waiting to be sent")]
        QueueFull,
        /// The paths of the session's ephemeral nodes would pass `limits.ephemeral_bytes`, beyond which the end of the
        /// session brings an ensemble down.
        #[error("the paths of the session's ephemeral nodes would take more than {limit} bytes (limits.ephemeral_bytes)")]
        TooManyEphemerals {
            /// The limit in force.
            limit: usize,
        },
        /// A write queued before this one may not have been applied, so this one was held back.
        #[error("an earlier write in the queue failed")]
        EarlierWriteFailed,
        /// The server's reply makes no sense.
        #[error("the server broke the protocol")]
        Protocol,
        /// A recipe waited for as long as it was told to.
        #[error("gave up waiting")]
        TimedOut,
        /// A lock, a lease or leadership had ended before its holder let go.
        #[error("the hold was lost")]
        HoldLost,
        /// A multi was refused because the hold whose check it carried has ended.
        #[error("the write was fenced, because the hold has ended")]
        Fenced,
        /// The path's counter of children is at its 32-bit limit, so contenders can no longer be told apart.
        #[error("the path has used up its sequence numbers; delete it once it is empty, and they start again")]
        SequenceExhausted,
        /// Someone else's node is in the way.
        #[error("the node exists already, and is someone else's")]
        Occupied {
            /// The session that owns it, or 0 if it is not ephemeral.
            owner: i64,
        },
        /// A work queue holds as many jobs as its limit allows.
        #[error("the work queue is full")]
        Full,
        /// A cache was asked for current data while it was not following the server.
        #[error("the cache may lack changes")]
        Stale,
        /// A copy would have to skip too many sequence numbers; see [`Numbering`](crate::tree::Numbering).
        #[error("numbering sequential nodes on from the source's would take too long")]
        TooManySkips,
        /// A node's data is not what was expected, or a value cannot be turned into data.
        #[error("the data is not valid")]
        InvalidData,
        /// The input that the caller gave to a job failed. The error's source is that failure.
        #[error("the input failed")]
        Input,
        /// The client is closed.
        #[error("the client is closed")]
        Closed,
    }
}

impl ErrorKind {
    /// Whether a server that answers with this code may still have applied the request.
    pub(crate) fn leaves_doubt(self) -> bool {
        matches!(
            self,
            Self::SystemError
                | Self::RuntimeInconsistency
                | Self::DataInconsistency
                | Self::ConnectionLoss
                | Self::MarshallingError
                | Self::OperationTimeout
                | Self::RequestTimeout
                | Self::SessionMoved
                | Self::Unknown(_)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_survives_a_round_trip() {
        for code in -200..0 {
            assert_eq!(ErrorKind::from_code(code).code(), Some(code));
        }
        assert_eq!(ErrorKind::from_code(-101), ErrorKind::NoNode);
        assert_eq!(ErrorKind::from_code(-126), ErrorKind::Unknown(-126));
    }
}
