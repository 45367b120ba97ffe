//! Paths in a form whose byte order is the order of a walk.

/// A path with a zero, which no name may hold, for each `/`. The root is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub Vec<u8>);

impl Key {
    pub fn new(path: &str) -> Self {
        // Text that is no path gets a key that no node has.
        let encode = |byte| match byte {
            b'/' => 0,
            0 => u8::MAX,
            byte => byte,
        };
        match path {
            "/" => Self::default(),
            "" => Self(vec![u8::MAX]),
            _ => Self(path.bytes().map(encode).collect()),
        }
    }

    pub fn into_path(mut self) -> String {
        self.0.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = b'/');
        if self.0.is_empty() { "/".into() } else { String::from_utf8(self.0).expect("it was made from text") }
    }

    /// The least key after this one.
    pub fn next(&self) -> Self {
        Self([&self.0[..], &[0]].concat())
    }

    /// The least key after this one and all below it.
    pub fn after_subtree(&self) -> Self {
        Self([&self.0[..], &[1]].concat())
    }
}
