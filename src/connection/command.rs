//! How each message reaches the session.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use actix::Message;

use crate::{
    ConnectString, Result,
    messages::{
        Close, Counters, Detach, GetCounters, Operation, Role, SaveSession, SavedSession, SetServers,
        Subscribe,
    },
    session::{Call, ReplyTo, Scope},
    watch::SessionEvents,
    watcher_registry::Reports,
};

/// A message that the client takes: every type in [`messages`](crate::messages). Only this crate implements it.
pub trait Request: Message<Result = Result<<Self as Request>::Output>> + Send + Sized + 'static {
    /// What it is answered with.
    type Output: Send + 'static;

    /// Returns `None` if it has answered the caller itself.
    #[doc(hidden)]
    fn into_command(self, scope: Arc<Scope>, caller: ReplyTo<Self::Output>) -> Option<Command>;

    #[doc(hidden)]
    fn is_write(&self) -> bool {
        false
    }

    /// What it is answered with if the actors are gone, where that is not just that the client is closed.
    #[doc(hidden)]
    fn when_closed(_: &CloseResult) -> Option<Fallback<Self::Output>> {
        None
    }
}

/// What the actors answered their close with.
pub(crate) type CloseResult = Arc<OnceLock<Result<()>>>;
pub(crate) type Fallback<T> = Box<dyn FnOnce() -> Option<Result<T>> + Send + Sync>;

/// Something for the driver to do.
pub enum Command {
    Call(Call),
    /// Boxed, so that calls do not pay for its size.
    Control(Box<Control>),
}

/// Every command but a call.
pub enum Control {
    /// A write that has failed because too many calls wait. The session raises the write barrier, and then answers it.
    Overflow(Call),
    /// It has the timeout of the handle that asks.
    Close(Duration, ReplyTo<()>),
    Detach(Arc<Scope>, ReplyTo<SavedSession>),
    Save(Arc<Scope>, ReplyTo<SavedSession>),
    SetServers(ConnectString, Arc<Scope>, ReplyTo<()>),
    Subscribe(Subscribe, Arc<Scope>, ReplyTo<SessionEvents>),
    Count(ReplyTo<Counters>),
    /// A [`Heartbeat`](crate::Heartbeat) was made, or dropped.
    Heartbeat {
        is_wanted: bool,
    },
    /// A burst of batched calls begins or ends; see [`Client::burst`](crate::Client::burst).
    Burst {
        is_open: bool,
    },
    /// The driver sent this to itself, to lift the write barrier once the calls ahead of it have left the mailbox.
    Marker(u64),
    Reports(Reports),
}

impl Message for Command {
    type Result = ();
}

impl From<Control> for Command {
    fn from(control: Control) -> Self {
        Self::Control(Box::new(control))
    }
}

/// Follows each new [`ScopedMailbox`](super::ScopedMailbox), and wakes the actor for it.
pub(crate) struct MailboxAdded;

impl Message for MailboxAdded {
    type Result = ();
}

/// What the actor puts into its own mailbox.
pub(super) struct Forwarded {
    /// The commands from scoped mailboxes.
    pub scoped: Vec<Command>,
    /// The commands that were [deferred](super::Inbox::defer) until after those.
    pub deferred: Vec<Command>,
}

impl Message for Forwarded {
    type Result = ();
}

impl<O: Operation + Message<Result = Result<O::Reply>>> Request for O {
    type Output = O::Reply;

    #[inline]
    fn into_command(self, scope: Arc<Scope>, caller: ReplyTo<O::Reply>) -> Option<Command> {
        match Call::new(self, scope, caller) {
            Ok(call) => Some(Command::Call(call)),
            Err(overflow) => overflow.map(|write| Control::Overflow(write).into()),
        }
    }

    #[inline]
    fn is_write(&self) -> bool {
        self.spec().role == Role::Write
    }
}

impl Request for Close {
    type Output = ();

    fn into_command(self, scope: Arc<Scope>, caller: ReplyTo<()>) -> Option<Command> {
        Some(Control::Close(scope.timeout, caller).into())
    }

    fn when_closed(result: &CloseResult) -> Option<Fallback<()>> {
        let result = result.clone();
        Some(Box::new(move || result.get().cloned()))
    }
}

macro_rules! control_requests {
    ($($message:ty => $output:ty: |$this:pat_param, $scope:pat_param, $caller:ident| $control:expr;)*) => {$(
        impl Request for $message {
            type Output = $output;

            fn into_command(self, $scope: Arc<Scope>, $caller: ReplyTo<$output>) -> Option<Command> {
                let $this = self;
                Some($control.into())
            }
        }
    )*};
}

control_requests! {
    Detach => SavedSession: |_, scope, caller| Control::Detach(scope, caller);
    SaveSession => SavedSession: |_, scope, caller| Control::Save(scope, caller);
    SetServers => (): |SetServers(servers), scope, caller| Control::SetServers(servers, scope, caller);
    Subscribe => SessionEvents: |subscribe, scope, caller| Control::Subscribe(subscribe, scope, caller);
    GetCounters => Counters: |_, _, caller| Control::Count(caller);
}

pub(super) fn answer<T>(caller: ReplyTo<T>, result: Result<T>) {
    if let Some(caller) = caller {
        let _ = caller.send(result);
    }
}
