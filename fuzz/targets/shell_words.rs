//! The lines of the `zkctl` shell, and the paths that are typed in them.

#![no_main]
#![allow(dead_code)]

#[path = "../../cli/src/failure.rs"]
mod failure;
#[path = "../../cli/src/paths.rs"]
mod paths;
#[path = "../../cli/src/shell/words.rs"]
mod words;

use actix_zookeeper_fuzz::fuzz_target;

fuzz_target!(|line: &str| {
    // Completion slices the line there.
    assert!(words::scan(line).iter().all(|word| line.is_char_boundary(word.start)));
    for word in words::split(line).unwrap_or_default().into_iter().chain([line.to_owned()]) {
        if let Ok(path) = paths::resolve("/a/b", &word) {
            assert_eq!(paths::resolve("/c", &path).ok(), Some(path));
        }
        assert_eq!(words::split(&words::quote(&word)).ok(), Some(vec![word]));
    }
});
