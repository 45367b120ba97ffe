//! Node paths: the rules that they must follow, and ways to take them apart.

/// Why a path is not one that ZooKeeper accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PathError {
    /// It is empty or does not start with `/`.
    #[error("a path must start with '/'")]
    NotAbsolute,
    /// It ends with `/` and is not the root.
    #[error("a path must not end with '/'")]
    TrailingSlash,
    /// It holds `//`.
    #[error("a path must not hold an empty segment ('//')")]
    EmptySegment,
    /// It holds a `.` or `..` segment.
    #[error("a path must not hold a '.' or '..' segment")]
    RelativeSegment,
    /// It holds a control character, a private-use character or one above U+FFEF.
    #[error("ZooKeeper does not allow the character U+{:04X} in a path", u32::from(*.0))]
    ForbiddenCharacter(char),
}

/// Checks `path` against the server's rules. Every call does this before it is sent.
pub fn validate(path: &str) -> Result<(), PathError> {
    if path == "/" || (path.starts_with('/') && !path.ends_with('/') && is_plain(path)) {
        return Ok(());
    }
    validate_prefix(path)?;
    match name(path) {
        "" => Err(PathError::TrailingSlash),
        "." | ".." => Err(PathError::RelativeSegment),
        _ => Ok(()),
    }
}

/// Checks the start of a path, whose last segment may be unfinished.
pub(crate) fn validate_prefix(prefix: &str) -> Result<(), PathError> {
    let rest = prefix.strip_prefix('/').ok_or(PathError::NotAbsolute)?;
    for segment in rest.as_bytes().rsplit(|byte| *byte == b'/').skip(1) {
        match segment {
            b"" => return Err(PathError::EmptySegment),
            b"." | b".." => return Err(PathError::RelativeSegment),
            _ => {}
        }
    }
    match rest.chars().find(|character| is_forbidden(*character)) {
        Some(character) => Err(PathError::ForbiddenCharacter(character)),
        None => Ok(()),
    }
}

/// Printable ASCII with no segment that is empty or starts with a dot: nearly every path, and quick to tell.
fn is_plain(path: &str) -> bool {
    let pairs = path.bytes().zip(path.bytes().skip(1));
    pairs.fold(true, |plain, (before, byte)| {
        plain & matches!(byte, b' '..=b'~') & !((before == b'/') & matches!(byte, b'/' | b'.'))
    })
}

// The server checks UTF-16 units, so its ban on surrogates covers everything above U+FFFF.
fn is_forbidden(character: char) -> bool {
    matches!(character, '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' | '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..)
}

/// The path of the child `name` of `parent`.
pub fn join(parent: &str, name: &str) -> String {
    [parent.strip_suffix('/').unwrap_or(parent), "/", name].concat()
}

/// The path of the parent, or `None` for the root.
pub fn parent(path: &str) -> Option<&str> {
    match path.rsplit_once('/')? {
        ("", "") => None,
        ("", _) => Some("/"),
        (parent, _) => Some(parent),
    }
}

/// The last segment, which is empty for the root.
pub fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// `path` as it is seen from `root`, or `None` if it lies outside. `root` itself becomes `/`.
pub fn strip_root<'a>(path: &'a str, root: &str) -> Option<&'a str> {
    match path.strip_prefix(root.strip_suffix('/').unwrap_or(root))? {
        "" => Some("/"),
        rest => rest.starts_with('/').then_some(rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn good_paths_pass() {
        for path in ["/", "/a", "/a/b.c", "/...", "/.a/..b", "/ü/日本", "/a b"] {
            assert_eq!(validate(path), Ok(()), "{path}");
        }
        for prefix in ["/", "/a/", "/a/.", "/a/job-"] {
            assert_eq!(validate_prefix(prefix), Ok(()), "{prefix}");
        }
    }

    #[test]
    fn bad_paths_name_their_fault() {
        for (path, fault) in [
            ("", PathError::NotAbsolute),
            ("a", PathError::NotAbsolute),
            ("/a/", PathError::TrailingSlash),
            ("//", PathError::EmptySegment),
            ("/a//b", PathError::EmptySegment),
            ("/a/../b", PathError::RelativeSegment),
            ("/a/.", PathError::RelativeSegment),
            ("/a\0", PathError::ForbiddenCharacter('\0')),
            ("/\u{9f}", PathError::ForbiddenCharacter('\u{9f}')),
            ("/😀", PathError::ForbiddenCharacter('😀')),
        ] {
            assert_eq!(validate(path), Err(fault), "{path:?}");
        }
    }

    #[test]
    fn paths_come_apart_on_whole_segments() {
        assert_eq!((join("/", "a"), join("/a", "b")), ("/a".into(), "/a/b".into()));
        assert_eq!([parent("/"), parent("/a"), parent("/a/b")], [None, Some("/"), Some("/a")]);
        assert_eq!([name("/"), name("/a/b")], ["", "b"]);
        assert_eq!(strip_root("/zookeeper/config", "/zoo"), None);
        assert_eq!(strip_root("/zoo", "/zoo"), Some("/"));
        assert_eq!(strip_root("/zoo/a", "/zoo"), Some("/a"));
        assert_eq!(strip_root("/zoo", "/"), Some("/zoo"));
    }
}
