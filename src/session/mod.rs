//! The session state machine.

pub(crate) mod heartbeat;
