//! Paths in a form whose byte order is the order of a walk.

/// A valid path with a zero, which no name may hold, for each `/`. The root is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(Box<[u8]>);

impl Key {
    pub fn new(path: &str) -> Self {
        let path = if path == "/" { "" } else { path };
        Self(path.bytes().map(|byte| if byte == b'/' { 0 } else { byte }).collect())
    }

    pub fn to_path(&self) -> String {
        let bytes: Vec<_> = self.0.iter().map(|&byte| if byte == 0 { b'/' } else { byte }).collect();
        if bytes.is_empty() { "/".into() } else { String::from_utf8(bytes).expect("it was made from text") }
    }

    /// The least key after this one.
    pub fn next(&self) -> Self {
        Self([&self.0[..], &[0]].concat().into())
    }

    /// The least key after this one and all below it.
    pub fn after_subtree(&self) -> Self {
        Self([&self.0[..], &[1]].concat().into())
    }

    /// How many levels `other` lies below this key. `None` if it is not in its subtree.
    pub fn levels_to(&self, other: &Self) -> Option<usize> {
        let rest =
            other.0.strip_prefix(&*self.0).filter(|rest| rest.first().is_none_or(|byte| *byte == 0))?;
        Some(rest.iter().filter(|byte| **byte == 0).count())
    }
}
