//! Merged reads must not cost a server much more heap than the same reads cost it one by one.

#[path = "../common/mod.rs"]
mod common;
mod heap;
mod layout;
mod loads;
mod readers;
mod restart;
mod site;
