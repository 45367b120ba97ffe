//! The measurements on subtrees and caches.

pub mod jobs;
mod shape;
mod trials;

pub use self::shape::Shape;
pub use self::trials::{Measure, delete, growth, load, memory, walk};
