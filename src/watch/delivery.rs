use std::time::Duration;

use actix::{Message, Recipient};
use futures_util::{Stream, StreamExt};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

/// actix does not tell when an actor stops, so a delivery with nothing to send looks this often.
const LIVENESS_CHECK: Duration = Duration::from_millis(500);

/// Sends the items of any stream of messages, such as a [`Watch`](super::Watch), to an actor.
pub trait DeliverTo: Stream<Item: Message<Result = ()> + Send> + Send + Sized + 'static {
    /// Sends each item once the actor has handled the one before, so a slow actor fills the stream's bounded
    /// buffer and not its own mailbox. It ends with the stream, the actor or the returned guard.
    ///
    /// # Panics
    /// Outside a tokio or actix runtime.
    fn deliver_to(self, recipient: Recipient<Self::Item>) -> Delivery {
        let task = tokio::spawn(async move {
            let mut items = std::pin::pin!(self);
            while recipient.connected() {
                match timeout(LIVENESS_CHECK, items.next()).await {
                    // A failed send may only mean that a supervised actor restarted while it held the item.
                    Ok(Some(item)) => _ = recipient.send(item).await,
                    Ok(None) => break,
                    Err(_) => {}
                }
            }
        });
        Delivery(AbortOnDropHandle::new(task))
    }
}

impl<S: Stream<Item: Message<Result = ()> + Send> + Send + 'static> DeliverTo for S {}

/// Keeps a stream flowing to an actor. Dropping it drops the stream.
#[derive(Debug)]
#[must_use = "dropping it stops the delivery; keep it or call `detach`"]
pub struct Delivery(AbortOnDropHandle<()>);

impl Delivery {
    /// Lets the delivery go on until the stream or the actor ends.
    pub fn detach(self) {
        self.0.detach();
    }
}
