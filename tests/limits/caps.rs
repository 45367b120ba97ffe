//! Caps on a process's memory and CPU time. zkctl's tests use them too.

use std::env;

/// The words to put before a command. The caps are far above what linear work needs, and load does not use them up.
///
/// If `LIMITS_FIGURES` names a file, GNU time adds a line to it with `label`, the peak memory and the CPU time.
pub fn caps(label: &str) -> Vec<String> {
    let mut words = Vec::new();
    if let Ok(file) = env::var("LIMITS_FIGURES") {
        let format = format!("{label}: %M KiB, %U s user, %S s system");
        words.extend(
            ["time", "--quiet", "--append", "--output", &file, "--format", &format].map(String::from),
        );
    }
    words.extend(["prlimit", "--data=2147483648", "--cpu=60", "--core=0", "--"].map(String::from));
    words
}
