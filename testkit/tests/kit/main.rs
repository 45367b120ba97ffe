//! Tests of the kit itself, over raw sockets.

mod cleanup;
mod ensemble;
mod frames;
mod proxy;
mod raw;
mod security;
mod server;
