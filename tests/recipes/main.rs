//! The coordination recipes against real servers, and against Curator and kazoo on the same paths.

mod barriers;
#[path = "../common/mod.rs"]
mod common;
mod counter;
mod crew;
mod curator;
mod deadline;
mod election;
mod ensemble;
mod every_step;
mod group;
mod guard;
mod kazoo;
mod live;
mod mutex;
mod outage;
mod overload;
mod partitions;
mod persistent_node;
mod queue;
mod queue_faults;
mod read_write_lock;
mod requests;
mod runner;
mod semaphore;
mod shared_nodes;
mod support;
mod views;
