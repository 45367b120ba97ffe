//! Starts real ZooKeeper servers for tests.
