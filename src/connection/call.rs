use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::session::Stake;
use crate::{
    Error, ErrorKind, Outcome, Result,
    messages::{Decoder, Effect, Encoder, Operation, Role, Scope, Spec, server_path},
    supervision::in_drop,
    watch::WatchKind,
    wire::Writer,
};

/// Where an answer goes; `None` for a message that was sent with `do_send`.
pub(crate) type ReplyTo<T> = Option<oneshot::Sender<Result<T>>>;

/// Longer timeouts mean "never", and could overflow an `Instant`.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const REQUEST_HEADER_SIZE: usize = 8;

/// An operation and its caller, with the types erased. Dropping it answers the caller.
pub trait Job: Send {
    fn spec(&self) -> Spec;
    fn subject(&self) -> Option<&str>;
    fn scope<'a>(&'a self, default: &'a Scope) -> &'a Scope;
    fn own_timeout(&self) -> Option<Duration>;
    fn encode(&self, out: &mut Encoder<'_>);
    fn mark_sent(&mut self, sent: bool);
    /// Fails only if the reply is malformed. The result is kept for [`answer`](Self::answer), unless it may go out at
    /// once and has no effect.
    fn decode(
        &mut self,
        code: i32,
        body: &[u8],
        default: &Scope,
        watched: Option<&Arc<str>>,
        may_answer: bool,
    ) -> Result<Option<Effect>>;
    fn fail(&mut self, error: Error);
    fn answer(&mut self);
}

struct TypedJob<O: Operation> {
    operation: O,
    scope: Option<Arc<Scope>>,
    caller: ReplyTo<O::Reply>,
    /// Boxed, since most results go straight to the caller and a small job is cheaper.
    result: Option<Box<Result<O::Reply>>>,
    sent: bool,
}

pub(crate) fn job<O: Operation>(
    operation: O,
    scope: Option<Arc<Scope>>,
    caller: ReplyTo<O::Reply>,
) -> Box<dyn Job> {
    Box::new(TypedJob { operation, scope, caller, result: None, sent: false })
}

impl<O: Operation> Job for TypedJob<O> {
    fn spec(&self) -> Spec {
        self.operation.spec()
    }

    fn subject(&self) -> Option<&str> {
        self.operation.subject()
    }

    fn scope<'a>(&'a self, default: &'a Scope) -> &'a Scope {
        self.scope.as_deref().unwrap_or(default)
    }

    fn own_timeout(&self) -> Option<Duration> {
        self.operation.own_timeout()
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.operation.encode(out);
    }

    fn mark_sent(&mut self, sent: bool) {
        self.sent = sent;
    }

    fn decode(
        &mut self,
        code: i32,
        body: &[u8],
        default: &Scope,
        watched: Option<&Arc<str>>,
        may_answer: bool,
    ) -> Result<Option<Effect>> {
        let mut reply = Decoder::new(body, self.scope(default).root_for(self.spec()), watched);
        let result = match code {
            0 => self.operation.decode(&mut reply),
            code => self.operation.refused(Error::from_code(code), &mut reply),
        };
        let effect = reply.effect;
        match result {
            Err(error) if error.kind() == ErrorKind::Protocol => return Err(error),
            result if may_answer && effect.is_none() => self.deliver(result),
            result => self.result = Some(Box::new(result)),
        }
        Ok(effect)
    }

    fn fail(&mut self, error: Error) {
        let outcome = if self.sent { Outcome::Unknown } else { Outcome::NotSent };
        self.result = Some(Box::new(Err(error.with_outcome(outcome))));
    }

    fn answer(&mut self) {
        if let Some(result) = self.result.take() {
            self.deliver(*result);
        }
    }
}

impl<O: Operation> TypedJob<O> {
    fn deliver(&mut self, result: Result<O::Reply>) {
        if let Some(caller) = self.caller.take() {
            let _ = caller.send(result.map_err(|error| error.during(self.spec().name, self.subject())));
        }
    }
}

// Whatever becomes of the actor that holds it, a call ends, and ends once.
impl<O: Operation> Drop for TypedJob<O> {
    fn drop(&mut self) {
        if self.caller.is_some() && self.result.is_none() {
            self.fail(match std::thread::panicking() {
                true => Error::not_sent(ErrorKind::ConnectionLoss).because("the Connection actor panicked"),
                false => Error::not_sent(ErrorKind::Closed),
            });
        }
        in_drop(|| self.answer());
    }
}

/// A job that the session has taken on.
pub(super) struct Call {
    pub job: Box<dyn Job>,
    pub spec: Spec,
    /// `None` once it has passed and the caller has been told.
    pub deadline: Option<Instant>,
    /// The size of its frame, as the server's limit counts it.
    pub size: usize,
    /// The server's name for the path whose watches it changes.
    pub watched: Option<Arc<str>>,
    /// Set when it is sent in a merged request.
    pub stake: Option<Stake>,
}

impl Call {
    /// Measures the job, and finds what is wrong with its arguments.
    pub fn new(job: Box<dyn Job>, default: &Scope, now: Instant) -> (Self, Option<Error>) {
        let (spec, scope) = (job.spec(), job.scope(default));
        let mut measure = Encoder::new(Writer::measuring(), scope, spec, None);
        job.encode(&mut measure);
        let (size, fault) = (REQUEST_HEADER_SIZE + measure.size(), measure.fault);
        let watched = match (spec.role, job.subject()) {
            (Role::Watch(_) | Role::Unwatch, Some(path)) => {
                Some(server_path(scope.root_for(spec), path).into())
            }
            _ => None,
        };
        let deadline = Some(now + job.own_timeout().unwrap_or(scope.timeout).min(LONGEST_TIMEOUT));
        (Self { job, spec, deadline, size, watched, stake: None }, fault)
    }

    pub fn is_write(&self) -> bool {
        self.spec.role == Role::Write
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    pub fn encode(&mut self, output: &mut Vec<u8>, default: &Scope, watch: Option<WatchKind>) {
        self.job.mark_sent(true);
        self.job.encode(&mut Encoder::new(Writer::new(output), self.job.scope(default), self.spec, watch));
    }
}
