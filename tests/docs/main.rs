//! The examples and the snippets of the manual, run against real servers.

#[path = "snippet/blocks.rs"]
mod blocks;
#[path = "../common/mod.rs"]
mod common;
#[macro_use]
mod printed;

mod client;
mod discovery;
mod examples;
#[cfg(feature = "actix-web")]
mod job_service;
mod kit;
mod live_and_queue;
mod pages;
mod partitions;
mod programs;
mod recipes;
