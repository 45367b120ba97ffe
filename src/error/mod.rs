//! The one error type of every call, tree job and recipe.

mod kind;

use std::{fmt, sync::Arc};

pub use kind::{ErrorKind, ServerVersion};

use crate::wire::Malformed;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a failed call did on the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The request never left the client. Repeating it is safe.
    NotSent,
    /// The server refused the request and changed nothing.
    Refused,
    /// The request was sent and no usable answer came. A write may or may not have been applied.
    Unknown,
}

/// Why a call, a tree job or a recipe failed, which step it was, and whether that step may have taken effect.
///
/// Its text is complete: it includes the text of its [`source`](std::error::Error::source).
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Parts>);

/// The error underneath. Its text is in the detail, so it plays no part in comparisons.
#[derive(Clone)]
struct Source(Option<Arc<dyn std::error::Error + Send + Sync>>);

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}

#[derive(Clone, PartialEq, Eq)]
struct Parts {
    kind: ErrorKind,
    outcome: Outcome,
    operation: &'static str,
    path: Option<String>,
    multi_index: Option<usize>,
    detail: Option<Arc<str>>,
    source: Source,
}

impl Error {
    /// An error of your own recipe or job. Describe it with [`during`](Self::during) and [`because`](Self::because).
    pub fn new(kind: ErrorKind, outcome: Outcome) -> Self {
        let source = Source(None);
        Self(Box::new(Parts {
            kind,
            outcome,
            operation: "",
            path: None,
            multi_index: None,
            detail: None,
            source,
        }))
    }

    /// An error that was found before anything was sent.
    pub fn not_sent(kind: ErrorKind) -> Self {
        Self::new(kind, Outcome::NotSent)
    }

    pub(crate) fn from_code(code: i32) -> Self {
        let kind = ErrorKind::from_code(code);
        Self::new(kind, if kind.leaves_doubt() { Outcome::Unknown } else { Outcome::Refused })
    }

    /// Sets the [`detail`](Self::detail).
    pub fn because(mut self, detail: impl Into<Arc<str>>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    /// Sets the error underneath. Its text is added to the [`detail`](Self::detail).
    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let source = source.into();
        let detail = self.detail().map_or_else(|| source.to_string(), |detail| format!("{detail}: {source}"));
        self.0.source = Source(Some(source.into()));
        self.because(detail)
    }

    /// Sets the [`outcome`](Self::outcome).
    pub fn with_outcome(mut self, outcome: Outcome) -> Self {
        self.0.outcome = outcome;
        self
    }

    /// Names the operation and its path, unless one of its steps is named already.
    pub fn during(mut self, operation: &'static str, path: Option<&str>) -> Self {
        if self.0.operation.is_empty() {
            self.0.operation = operation;
            self.0.path = path.map(str::to_owned);
        }
        self
    }

    pub(crate) fn at_index(mut self, index: usize) -> Self {
        self.0.multi_index = Some(index);
        self
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the call may have taken effect.
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    /// The name of the operation; in a multi, that of the one that failed.
    pub fn operation(&self) -> &'static str {
        self.0.operation
    }

    /// The path as the caller gave it; in a multi, that of the operation that failed.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// Which operation of a multi failed, counted from 0.
    pub fn multi_index(&self) -> Option<usize> {
        self.0.multi_index
    }

    /// More about the cause, such as why each server could not be reached.
    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    /// Whether the cause may pass by itself within the same session.
    ///
    /// Look at [`outcome`](Self::outcome) too before you repeat a write.
    pub fn is_transient(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::ConnectionLoss
                | ErrorKind::OperationTimeout
                | ErrorKind::RequestTimeout
                | ErrorKind::SessionMoved
                | ErrorKind::Throttled
                | ErrorKind::QueueFull
                | ErrorKind::EarlierWriteFailed
                | ErrorKind::Protocol
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { kind, outcome, operation, path, multi_index, detail, .. } = &*self.0;
        if let Some(index) = multi_index {
            write!(f, "operation {index} of a multi, ")?;
        }
        match path {
            // Quoted, so that a control character in a refused path stays visible and harmless.
            Some(path) => write!(f, "{operation} {path:?}: ")?,
            None if operation.is_empty() => {}
            None => write!(f, "{operation}: ")?,
        }
        kind.fmt(f)?;
        if let Some(detail) = detail {
            write!(f, ": {detail}")?;
        }
        match outcome {
            Outcome::NotSent if path.is_some() => f.write_str(" (not sent)"),
            Outcome::Unknown if !operation.is_empty() => f.write_str(" (outcome unknown)"),
            _ => Ok(()),
        }
    }
}

// `main` and `unwrap` print this form, so it carries the whole message.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.0.as_deref().map(|source| source as _)
    }
}

impl From<Malformed> for Error {
    fn from(fault: Malformed) -> Self {
        Self::new(ErrorKind::Protocol, Outcome::Unknown).because(fault.0)
    }
}

/// The Connection actor is gone, so the client is closed.
impl From<actix::MailboxError> for Error {
    fn from(error: actix::MailboxError) -> Self {
        let kind = match error {
            actix::MailboxError::Closed => ErrorKind::Closed,
            actix::MailboxError::Timeout => ErrorKind::RequestTimeout,
        };
        Self::new(kind, Outcome::Unknown)
    }
}
