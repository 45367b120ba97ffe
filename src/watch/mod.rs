//! Events, and the streams that callers hold.

mod delivery;
mod event;
mod feed;
mod node_watch;
mod session_events;
mod status;

pub use delivery::{DeliverTo, Delivery};
pub use event::{EndReason, EventKind, GapCause, NodeEvent, WatchEvent, WatchKind};
pub(crate) use feed::Wake;
pub use node_watch::Watch;
pub(crate) use node_watch::{WatchDropped, WatchOwner, Watcher};
pub(crate) use session_events::Subscriber;
pub use session_events::{SessionEvent, SessionEvents};
pub use status::{SessionState, Status};
