//! Work on whole subtrees: walk, delete, copy, write, compare and sync them, and set their ACLs. Also read-modify-write and JSON
//! for single nodes.
//!
//! Reads and writes are [batched](crate::Client::batched), so a job as a whole is not atomic. No job writes in the
//! server's own `/zookeeper` subtree.

mod acl;
mod approval;
pub(crate) mod bulk;
mod catch_up;
mod compare;
mod copy;
mod delete;
mod delete_unchanged;
mod end;
mod error;
mod parents;
mod progress;
mod sequence;
mod sync;
mod system;
mod throttle;
mod value;
mod walk;
mod write;

pub use acl::{SetAclTree, set_acl};
pub use approval::Approval;
pub use catch_up::catch_up;
pub use compare::{Differences, Pair, compare, walk_order};
pub use copy::{CopyTree, copy};
pub use delete::{DeleteTree, delete};
pub use delete_unchanged::{DeleteUnchanged, delete_unchanged};
pub use error::Incomplete;
pub use parents::{Creation, Parents, create_with_parents};
pub use progress::Progress;
pub use sequence::{MOST_SKIPPED_NUMBERS, Numbering, Sequence, SequenceScan};
pub use sync::{Change, FollowEvent, Source, Store, Summary, SyncTree, Target, sync};
#[cfg(feature = "recipes")]
pub(crate) use value::to_json;
pub use value::{create_json, from_json, get_json, set_json, update, update_json};
pub use walk::{Entry, Walk, walk};
pub use write::{Node, WriteTree, write};

/// How many levels `path` lies below `/`.
fn depth(path: &str) -> usize {
    if path == "/" { 0 } else { path.matches('/').count() }
}
