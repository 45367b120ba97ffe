//! How each message reaches the session.

use std::sync::Arc;

use actix::Message;

use super::{
    call::{Job, ReplyTo, job},
    session::Farewell,
};
use crate::{
    ConnectString, Error, ErrorKind, Result,
    messages::{
        Close, Counters, Detach, GetCounters, Operation, SaveSession, SavedSession, Scope, SetServers,
        Subscribe,
    },
    watch::SessionEvents,
    watcher_registry::Report,
};

/// A message that the client takes: every type in [`messages`](crate::messages). Only this crate implements it.
pub trait Request: Message<Result = Result<<Self as Request>::Output>> + Send + Sized + 'static {
    /// What it is answered with.
    type Output: Send + 'static;

    #[doc(hidden)]
    fn into_command(self, scope: Option<Arc<Scope>>, caller: ReplyTo<Self::Output>) -> Command;

    /// The answer when the actors are gone.
    #[doc(hidden)]
    fn when_closed() -> Result<Self::Output> {
        Err(Error::not_sent(ErrorKind::Closed))
    }
}

/// A message with its caller and the handle's scope.
pub struct Command(pub(super) Order);

impl Command {
    pub(crate) fn heartbeat(wanted: bool) -> Self {
        Control::Heartbeat(wanted).into()
    }
}

impl Message for Command {
    type Result = ();
}

pub(super) enum Order {
    Call(Box<dyn Job>),
    /// Boxed, since calls should not pay for their size.
    Control(Box<Control>),
    Reports(Vec<Report>),
    Fence(u64),
}

pub(super) enum Control {
    Stop(Farewell),
    Detach(Option<Arc<Scope>>, ReplyTo<SavedSession>),
    Save(Option<Arc<Scope>>, ReplyTo<SavedSession>),
    SetServers(ConnectString, ReplyTo<()>),
    Subscribe(Subscribe, Option<Arc<Scope>>, ReplyTo<SessionEvents>),
    Count(ReplyTo<Counters>),
    Heartbeat(bool),
}

impl From<Control> for Command {
    fn from(control: Control) -> Self {
        Self(Order::Control(Box::new(control)))
    }
}

impl<O: Operation + Message<Result = Result<O::Reply>>> Request for O {
    type Output = O::Reply;

    fn into_command(self, scope: Option<Arc<Scope>>, caller: ReplyTo<O::Reply>) -> Command {
        Command(Order::Call(job(self, scope, caller)))
    }
}

impl Request for Close {
    type Output = ();

    fn into_command(self, _: Option<Arc<Scope>>, caller: ReplyTo<()>) -> Command {
        Control::Stop(Farewell::Close(caller)).into()
    }

    fn when_closed() -> Result<()> {
        Ok(())
    }
}

impl Request for Detach {
    type Output = SavedSession;

    fn into_command(self, scope: Option<Arc<Scope>>, caller: ReplyTo<SavedSession>) -> Command {
        Control::Detach(scope, caller).into()
    }
}

impl Request for SaveSession {
    type Output = SavedSession;

    fn into_command(self, scope: Option<Arc<Scope>>, caller: ReplyTo<SavedSession>) -> Command {
        Control::Save(scope, caller).into()
    }
}

impl Request for SetServers {
    type Output = ();

    fn into_command(self, _: Option<Arc<Scope>>, caller: ReplyTo<()>) -> Command {
        Control::SetServers(self.0, caller).into()
    }
}

impl Request for Subscribe {
    type Output = SessionEvents;

    fn into_command(self, scope: Option<Arc<Scope>>, caller: ReplyTo<SessionEvents>) -> Command {
        Control::Subscribe(self, scope, caller).into()
    }
}

impl Request for GetCounters {
    type Output = Counters;

    fn into_command(self, _: Option<Arc<Scope>>, caller: ReplyTo<Counters>) -> Command {
        Control::Count(caller).into()
    }
}
