//! Node paths as people type them.

use actix_zookeeper::path;

use crate::failure::{Exit, Result};

/// The absolute form of `typed`, which may be relative to `directory`, hold `.` and `..`, and end in a slash.
pub fn resolve(directory: &str, typed: &str) -> Result<String> {
    if typed.is_empty() || typed.contains("//") {
        return exact(typed);
    }
    let start = if typed.starts_with('/') { "" } else { directory };
    let mut names = Vec::new();
    for segment in start.split('/').chain(typed.split('/')) {
        match segment {
            "" | "." => {}
            ".." => _ = names.pop(),
            name => names.push(name),
        }
    }
    exact(&format!("/{}", names.join("/")))
}

/// `typed`, if the server would take it as it is.
pub fn exact(typed: &str) -> Result<String> {
    path::validate(typed).map_err(|fault| Exit::Usage.because(format!("{typed:?}: {fault}")))?;
    Ok(typed.to_owned())
}

/// `path`, which lies at or below `root`, as it is seen from there.
pub fn relative<'a>(path: &'a str, root: &str) -> &'a str {
    path::strip_root(path, root).unwrap_or(path)
}

/// The reverse of [`relative`].
pub fn below(root: &str, relative: &str) -> String {
    match relative.strip_prefix('/').unwrap_or(relative) {
        "" => root.to_owned(),
        rest => path::join(root, rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_paths_resolve() {
        for (typed, path) in
            [("c", "/a/b/c"), ("../x/", "/a/x"), ("/", "/"), (".", "/a/b"), ("../../..", "/")]
        {
            assert_eq!(resolve("/a/b", typed).unwrap(), path);
        }
        for typed in ["", "/a//b", "\u{1b}"] {
            assert_eq!(resolve("/a/b", typed).unwrap_err().exit, Exit::Usage);
        }
    }
}
