//! An actix actor as work under a hold.

use std::{
    pin::Pin,
    task::{self, Poll},
};

use actix::{
    Actor, ActorContext, ActorFuture, ActorFutureExt, AsyncContext, Context,
    dev::{
        AsyncContextParts, ContextFut, ContextParts, EnvelopeProxy,
        channel::{self, AddressReceiver},
    },
    fut,
};
use futures_util::StreamExt;

use super::Hold;

/// The capacity that actix gives a mailbox.
const MAILBOX_CAPACITY: usize = 16;

/// Runs an actor inside this future, where actix would give it a task. Dropping the future stops the actor.
pub(super) async fn run_actor<A>(hold: Hold, create: impl FnOnce(Hold, &mut Context<A>) -> A)
where
    A: Actor<Context = Context<A>>,
{
    // actix empties a mailbox in one poll, however long that takes. So addresses lead to a mailbox of our own.
    let (_, messages) = channel::channel(MAILBOX_CAPACITY);
    let mut context = Context::new();
    *context.parts() = ContextParts::new(messages.sender_producer());
    context.spawn(Mailbox { hold: hold.clone(), messages });
    let actor = create(hold, &mut context);
    let mut running = Running(context.into_future(actor));
    (&mut running.0).await;
}

struct Running<A: Actor<Context = Context<A>>>(ContextFut<A, Context<A>>);

impl<A: Actor<Context = Context<A>>> Drop for Running<A> {
    /// actix now asks the actor to stop. If it refuses, this is the next thing that it runs.
    fn drop(&mut self) {
        self.0.ctx().wait(fut::ready(()).map(|(), _, context: &mut Context<A>| context.terminate()));
    }
}

/// Checks the hold before each message. It also keeps alive an actor whose address nobody has.
struct Mailbox<A: Actor> {
    hold: Hold,
    messages: AddressReceiver<A>,
}

impl<A: Actor<Context = Context<A>>> ActorFuture<A> for Mailbox<A> {
    type Output = ();

    fn poll(
        mut self: Pin<&mut Self>,
        actor: &mut A,
        context: &mut Context<A>,
        task: &mut task::Context<'_>,
    ) -> Poll<()> {
        for _ in 0..MAILBOX_CAPACITY {
            if !self.hold.is_held() {
                context.terminate();
            }
            if context.waiting() {
                return Poll::Pending;
            }
            let Poll::Ready(Some(mut message)) = self.messages.poll_next_unpin(task) else {
                return Poll::Pending;
            };
            message.handle(actor, context);
        }
        // A mailbox that never runs empty must not keep the runner from stopping the actor.
        task.waker().wake_by_ref();
        Poll::Pending
    }
}
