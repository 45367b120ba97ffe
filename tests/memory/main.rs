//! The in-memory server: as a user meets it, and against real servers.

mod runtimes;
