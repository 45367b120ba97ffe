//! The commands for an incident: what the servers and their clients are doing, and who holds a lock.

mod activity;
pub(super) mod answers;
mod contenders;
mod locks;
mod members;
pub(super) mod servers;
mod sessions;
mod status;
mod top;

use crate::{context::Context, failure::Result};

super::commands! {
    Status(status::Status),
    Top(top::Top),
    Sessions(sessions::Sessions),
    Locks(locks::Locks),
}
