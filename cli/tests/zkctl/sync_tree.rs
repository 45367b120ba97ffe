//! `sync-tree`.
