//! A call: one operation and its caller, from the handle to the answer.

use std::{
    hash::BuildHasher,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::fast::FixedState;
use tokio::sync::oneshot;

use super::{link::restore_size, scope::Scope};
use crate::{
    Error, ErrorKind, Outcome, Result,
    messages::{Decoder, Effect, Encoder, Operation, Role, Spec, server_path},
    supervision::in_drop,
    telemetry::CallTrace,
    watch::WatchKind,
    wire::{REQUEST_HEADER_SIZE, Writer, opcode},
};

/// Where an answer goes; `None` for a message that was sent with `do_send`.
pub(crate) type ReplyTo<T> = Option<oneshot::Sender<Result<T>>>;

/// Longer timeouts mean "never", and could overflow an `Instant`.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// An operation and its caller, with the operation's type erased. Dropping it answers the caller.
pub struct Call(Box<Parts<dyn AnyOperation>>);

struct Parts<O: ?Sized> {
    spec: Spec,
    scope: Arc<Scope>,
    /// The size of its frame, as the server's limit counts it.
    size: usize,
    /// What the ephemeral nodes that it creates add to the transaction that ends the session.
    ephemeral_bytes: u32,
    node: NodeKey,
    /// The server's name for the path whose watches it changes.
    watched: Option<Arc<str>>,
    /// `None` until the session has it, and again once it is answered.
    deadline: Option<Instant>,
    /// It counts against the limits in its scope's `Room`.
    has_room: bool,
    is_sent: bool,
    /// A request that it shared has failed, so it shares no other.
    goes_alone: bool,
    /// `None` once the call has ended for its caller.
    trace: Option<CallTrace>,
    operation: O,
}

/// Stands for the data or the children of one node. Two nodes may share a key, so it only serves as a hint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeKey(u64);

impl NodeKey {
    pub fn new(opcode: i32, server_path: &str) -> Self {
        Self(FixedState::with_seed(opcode as u64).hash_one(server_path))
    }
}

impl Call {
    /// Checks and measures the operation, and counts it against the limits on waiting calls.
    ///
    /// `Err(None)` means that this failed, and the caller has been answered. `Err(Some(_))` is an ordered write that was
    /// over those limits. The session answers it once the write barrier is up, so that no later write is applied without it.
    pub(crate) fn new<O: Operation>(
        operation: O,
        scope: Arc<Scope>,
        caller: ReplyTo<O::Reply>,
    ) -> Result<Self, Option<Self>> {
        let (spec, path) = (operation.spec(), operation.subject().unwrap_or_default());
        let root = spec.root(&scope.root);
        let mut measure = Encoder::new(Writer::measuring(), root, &scope.default_acl, None);
        operation.encode(&mut measure);
        let ephemeral_bytes = u32::try_from(measure.ephemeral_bytes).unwrap_or(u32::MAX);
        let (size, fault) = (REQUEST_HEADER_SIZE + measure.size(), measure.fault);
        let watched: Option<Arc<str>> =
            matches!(spec.role, Role::Watch(_) | Role::Unwatch).then(|| server_path(root, path).into());
        let node = match spec.role {
            Role::Mergeable if root.is_empty() => NodeKey::new(spec.opcode, path),
            Role::Mergeable => NodeKey::new(spec.opcode, &server_path(root, path)),
            _ => NodeKey::default(),
        };
        // A watch that cannot be restored would make every reconnect fail.
        let largest = size.max(watched.as_deref().map_or(0, restore_size));
        let limit = scope.room.request_size();
        let fault = fault
            .or_else(|| {
                (largest > limit)
                    .then(|| Error::not_sent(ErrorKind::RequestTooLarge { size: largest, limit }))
            })
            .or_else(|| scope.room.take(size).err());
        let parts = Parts {
            spec,
            scope,
            size,
            ephemeral_bytes,
            node,
            watched,
            deadline: None,
            has_room: fault.is_none(),
            is_sent: false,
            goes_alone: false,
            trace: Some(CallTrace::start(spec.name, operation.subject())),
            operation: Typed { operation, caller, result: None },
        };
        let mut call = Self(Box::new(parts));
        let is_behind_hole = call.is_ordered_write()
            && (call.scope().room.has_overflowed() || call.scope().refusals.hold_back_caller());
        let fault = fault.or_else(|| is_behind_hole.then(|| Error::not_sent(ErrorKind::EarlierWriteFailed)));
        let Some(fault) = fault else { return Ok(call) };
        let leaves_hole = fault.kind() == ErrorKind::QueueFull && call.is_ordered_write();
        call.fail(fault);
        Err((leaves_hole && call.scope().room.begin_overflow()).then_some(call))
    }

    pub(super) fn spec(&self) -> Spec {
        self.0.spec
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.0.scope
    }

    pub(super) fn size(&self) -> usize {
        self.0.size
    }

    pub(super) fn ephemeral_bytes(&self) -> usize {
        self.0.ephemeral_bytes as usize
    }

    pub(super) fn node(&self) -> NodeKey {
        self.0.node
    }

    pub(super) fn watched(&self) -> Option<&Arc<str>> {
        self.0.watched.as_ref()
    }

    pub(super) fn is_write(&self) -> bool {
        self.0.spec.role == Role::Write
    }

    pub(super) fn may_delete(&self) -> bool {
        matches!(self.0.spec.opcode, opcode::DELETE | opcode::MULTI)
    }

    /// Whether it is a write that later ones may depend on.
    pub(super) fn is_ordered_write(&self) -> bool {
        self.is_write() && !self.0.scope.batched
    }

    /// Whether it is a read that may share a request.
    pub(super) fn is_mergeable(&self) -> bool {
        self.0.spec.role == Role::Mergeable && !self.0.goes_alone
    }

    /// Whether it is a write that may share a transaction. Servers leave a create's stat out of a multi's reply.
    pub(super) fn is_groupable(&self) -> bool {
        matches!(self.0.spec.opcode, opcode::CREATE | opcode::SET_DATA | opcode::DELETE)
            && self.0.scope.batched
            && !self.0.goes_alone
    }

    /// Whether one result serves both reads.
    pub(super) fn reads_the_same_as(&self, other: &Self) -> bool {
        let name = |call: &Self| (call.0.node, call.0.spec.opcode);
        name(self) == name(other)
            && self.0.operation.subject() == other.0.operation.subject()
            && self.0.scope.root == other.0.scope.root
    }

    /// Whether its caller still waits for it.
    pub(super) fn is_awaited(&self) -> bool {
        self.0.operation.is_awaited()
    }

    pub(super) fn start_clock(&mut self, now: Instant) {
        let timeout = self.0.operation.own_timeout().unwrap_or(self.0.scope.timeout);
        self.0.deadline = Some(now + timeout.min(LONGEST_TIMEOUT));
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.deadline
    }

    /// For a call that the session has taken on: whether its caller has been given a result, such as a timeout.
    pub(super) fn is_answered(&self) -> bool {
        self.0.deadline.is_none()
    }

    pub(super) fn is_overdue(&self, now: Instant) -> bool {
        self.0.deadline.is_some_and(|deadline| deadline <= now)
    }

    pub(super) fn encode(&self, output: &mut Vec<u8>, watch: Option<WatchKind>) {
        let Parts { spec, scope, operation, .. } = &*self.0;
        operation.encode(&mut Encoder::new(
            Writer::new(output),
            spec.root(&scope.root),
            &scope.default_acl,
            watch,
        ));
    }

    pub(super) fn mark_sent(&mut self) {
        self.0.is_sent = true;
        self.leave_room();
    }

    /// Makes it a call that waits again, as what was sent had no effect.
    pub(super) fn mark_unsent(&mut self, goes_alone: bool) {
        self.0.is_sent = false;
        self.0.goes_alone |= goes_alone;
    }

    /// Makes the result from the server's reply. Fails only if the reply is malformed.
    pub(super) fn decode(&mut self, code: i32, body: &[u8]) -> Result<Option<Effect>> {
        let Parts { spec, scope, watched, operation, .. } = &mut *self.0;
        let mut reply = Decoder::new(body, spec.root(&scope.root), watched.as_ref());
        operation.decode(code, &mut reply)?;
        Ok(reply.effect)
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.0.operation.result() == Some(Ok(()))
    }

    /// Makes `error` the result, with the outcome that follows from how far the call came.
    pub(super) fn fail(&mut self, error: Error) {
        let outcome = if self.0.is_sent { Outcome::Unknown } else { Outcome::NotSent };
        self.0.operation.fail(error.with_outcome(outcome));
    }

    /// Gives the caller the result, if it has not had one.
    pub(super) fn answer(&mut self) {
        self.end();
        self.0.operation.answer();
    }

    /// Like [`answer`](Self::answer), but the caller gets the result when the returned value is dropped.
    pub(super) fn answer_later(&mut self) -> Answer {
        self.end();
        self.0.operation.answer_later()
    }

    fn end(&mut self) {
        self.leave_room();
        let Parts { spec, scope, deadline, trace, operation, .. } = &mut *self.0;
        *deadline = None;
        if let Some((trace, result)) = trace.take().zip(operation.result()) {
            trace.finish(&scope.meter, spec.name, result.err());
        }
    }

    fn leave_room(&mut self) {
        if std::mem::take(&mut self.0.has_room) {
            self.0.scope.room.give_back(self.0.size);
        }
    }
}

// Whatever becomes of the actor that holds it, a call ends, and ends once.
impl Drop for Call {
    fn drop(&mut self) {
        // A call that is dropped because nobody waits for it has not failed.
        if self.0.operation.is_unfinished() && self.is_awaited() {
            self.fail(match std::thread::panicking() {
                true => Error::not_sent(ErrorKind::ConnectionLoss).because("the Connection actor panicked"),
                false => Error::not_sent(ErrorKind::Closed),
            });
        }
        // Apart, so that a subscriber or a recorder that panics cannot cost the caller its result.
        in_drop(|| self.end());
        in_drop(|| self.0.operation.answer());
    }
}

/// A result on its way to a caller, who gets it when this is dropped.
pub(super) struct Answer(Option<Box<dyn FnOnce() + Send>>);

impl Answer {
    pub fn new<T: Send + 'static>(caller: ReplyTo<T>, result: Result<T>) -> Self {
        Self(caller.map(|caller| Box::new(move || drop(caller.send(result))) as _))
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        match self.0.take() {
            Some(send) if std::thread::panicking() => in_drop(send),
            Some(send) => send(),
            None => {}
        }
    }
}

/// The part of a call that depends on the operation's type.
trait AnyOperation: Send {
    fn subject(&self) -> Option<&str>;
    fn own_timeout(&self) -> Option<Duration>;
    fn encode(&self, out: &mut Encoder<'_>);
    fn decode(&mut self, code: i32, reply: &mut Decoder<'_>) -> Result<()>;
    fn fail(&mut self, error: Error);
    fn result(&self) -> Option<Result<(), ErrorKind>>;
    fn is_awaited(&self) -> bool;
    fn is_unfinished(&self) -> bool;
    fn answer(&mut self);
    fn answer_later(&mut self) -> Answer;
}

struct Typed<O: Operation> {
    operation: O,
    caller: ReplyTo<O::Reply>,
    result: Option<Result<O::Reply>>,
}

impl<O: Operation> AnyOperation for Typed<O> {
    fn subject(&self) -> Option<&str> {
        self.operation.subject()
    }

    fn own_timeout(&self) -> Option<Duration> {
        self.operation.own_timeout()
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.operation.encode(out);
    }

    fn decode(&mut self, code: i32, reply: &mut Decoder<'_>) -> Result<()> {
        let result = match code {
            0 => self.operation.decode(reply),
            code => self.operation.refused(reply.explain(Error::from_code(code), self.subject()), reply),
        };
        match result {
            Ok(value) => self.result = Some(Ok(value)),
            Err(error) if error.kind() == ErrorKind::Protocol => return Err(error),
            Err(error) => self.fail(error),
        }
        Ok(())
    }

    fn fail(&mut self, error: Error) {
        self.result = Some(Err(error.during(self.operation.spec().name, self.subject())));
    }

    fn result(&self) -> Option<Result<(), ErrorKind>> {
        Some(self.result.as_ref()?.as_ref().map(drop).map_err(Error::kind))
    }

    fn is_awaited(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| !caller.is_closed())
    }

    fn is_unfinished(&self) -> bool {
        self.caller.is_some() && self.result.is_none()
    }

    fn answer(&mut self) {
        if let Some((caller, result)) = self.caller.take().zip(self.result.take()) {
            let _ = caller.send(result);
        }
    }

    fn answer_later(&mut self) -> Answer {
        self.result.take().map_or(Answer(None), |result| Answer::new(self.caller.take(), result))
    }
}
