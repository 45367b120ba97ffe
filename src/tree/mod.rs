//! Work on whole subtrees.

mod parents;

pub use parents::{Creation, Parents, create_with_parents};
