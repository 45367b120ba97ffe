//! The commands for an incident: what the servers and their clients are doing, and who holds a lock.

use crate::{context::Context, failure::Result};

super::commands! {}
