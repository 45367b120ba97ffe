//! One type for each thing that the client can be asked. Send it with [`Client::send`](crate::Client::send), or as a
//! plain actix message to [`Client::addr`](crate::Client::addr).

mod acl;
mod auth;
mod codec;
mod control;
mod create;
mod data;
mod multi;
mod multi_read;
mod operation;
mod read;
mod reconfig;
mod saved_session;
mod sync;
mod watches;
mod write;

pub use acl::{GetAcl, SetAcl};
pub(crate) use auth::Credential;
pub use auth::{AddAuth, Identity, WhoAmI};
pub(crate) use codec::{Decoder, Effect, Encoder, server_path};
pub use control::{Close, Counters, Detach, GetCounters, SaveSession, SetServers, Subscribe};
pub use create::{Create, CreateWithStat};
pub use data::IntoData;
pub(crate) use multi::split_write_results;
pub use multi::{Check, Multi, MultiOp, MultiResult};
pub use multi_read::{MultiRead, ReadOp, ReadResult};
pub use operation::{Operation, Timed};
pub(crate) use operation::{Role, Spec};
pub use read::{
    CountDescendants, Exists, GetChildren, GetChildrenWithStat, GetData, GetEphemerals, GetNullableData,
};
pub use reconfig::{GetConfig, Reconfig};
pub use saved_session::SavedSession;
pub use sync::{QuorumSync, SyncPath};
pub use watches::{AddWatch, CheckWatches, RemoveWatches, Watchable, Watched};
pub use write::{Delete, SetData};

/// Most paths fit, which saves each read an allocation.
type InlinePath = smallstr::SmallString<[u8; 56]>;

/// The version that matches every node.
const ANY_VERSION: i32 = -1;

/// Makes each type an actix message that is answered with its `Reply` or an error.
macro_rules! actix_messages {
    ($($operation:ty),*) => {$(
        impl actix::Message for $operation {
            type Result = crate::Result<<Self as crate::messages::Operation>::Reply>;
        }
    )*};
}

use actix_messages;

/// Declares an operation that takes nothing but a path.
macro_rules! path_operation {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name {
            path: crate::messages::InlinePath,
        }

        impl $name {
            /// The operation on `path`.
            pub fn new(path: impl AsRef<str>) -> Self {
                Self { path: path.as_ref().into() }
            }
        }

        crate::messages::actix_messages!($name);
    };
}
use path_operation;
