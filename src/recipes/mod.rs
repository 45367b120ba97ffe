//! Locks, elections and other ways to coordinate, which share their nodes with Apache Curator's.
//!
//! They need ZooKeeper 3.5 or later. Every wait takes a timeout, and a future that fails or is dropped leaves no node
//! behind. A [`Guard`] carries a fencing token, and says when it is in doubt or lost.

mod actor;
mod barrier;
mod cache;
mod changes;
mod confirmation;
mod counter;
mod deadline;
mod directory;
mod discovery;
mod double_barrier;
mod election;
mod error;
mod group;
mod guard;
mod health;
mod hold;
mod live;
mod monitor;
mod mutex;
mod observe;
mod owned_node;
mod partitions;
mod persistent_node;
mod queue;
mod read_write_lock;
mod retry;
mod runner;
mod semaphore;
mod shared_node;
mod shutdown;
mod snapshot;
mod task;
mod wait_queue;

pub use barrier::Barrier;
pub use cache::{Cache, CacheEvent, CacheEvents, CacheState, CachedNode};
pub use changes::Changes;
pub use counter::{AtomicLong, Count, Counted, Counter, SharedCount};
pub use discovery::{
    Discovery, Registration, Service, ServiceChanges, ServiceInstance, ServiceType, ServiceView, UriPart,
    UriSpec,
};
pub use double_barrier::{DoubleBarrier, Entered};
pub use election::{Candidate, Election, Leadership, Participant};
pub use group::{Group, Members};
pub use guard::Guard;
pub use health::{Health, HealthReport, Probe};
pub use hold::{Hold, HoldState, Loss};
pub use live::{Live, LiveMap, LiveView};
pub use mutex::Mutex;
pub use observe::Observed;
pub use partitions::Partitions;
pub use persistent_node::{NodeState, PersistentNode, PersistentNodeBuilder};
pub use queue::{DeadLetter, Job, NewJob, Queue};
pub use read_write_lock::{ReadWriteLock, WriteGuard};
pub use runner::Runner;
pub use semaphore::Semaphore;
pub use shutdown::{Shutdown, ShutdownStep};
pub use snapshot::Snapshot;
