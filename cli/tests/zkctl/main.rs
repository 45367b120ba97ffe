//! The real binary against real servers.

mod connecting;
mod exports;
mod locks;
mod manual;
mod nodes;
mod running;
mod scripts;
mod shell;
mod subtrees;
mod zkcli;
