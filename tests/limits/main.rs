//! Each limit at its default, just below and far above, in a process with capped memory and CPU time.

// The caps come from util-linux.
#![cfg(target_os = "linux")]

mod calls;
mod caps;
#[path = "../common/mod.rs"]
mod common;
mod files;
mod replies;

use std::{env, fmt::Display, process::Command, thread};

const MIB: usize = 1 << 20;

/// Runs `trial` once for each size, each time in a capped process of its own: the calling test, started again.
///
/// `prepare` runs outside the caps. It returns a text for `trial`, and whatever has to live meanwhile.
fn try_sizes<Kept>(
    sizes: &[usize],
    prepare: impl AsyncFn(usize) -> (String, Kept),
    trial: impl AsyncFnOnce(usize, &str),
) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    if let (Ok(size), Ok(text)) = (env::var("LIMITS_SIZE"), env::var("LIMITS_TEXT")) {
        return runtime.block_on(trial(size.parse().unwrap(), &text));
    }
    let test = thread::current().name().unwrap().to_owned();
    for &size in sizes {
        let (text, _kept) = runtime.block_on(prepare(size));
        // A process that is blocked uses no CPU time.
        let mut child = Command::new("timeout");
        child.arg("300").args(caps::caps(&format!("{test} {size}"))).arg(env::current_exe().unwrap());
        child.args(["--exact", &test, "--include-ignored"]);
        let output = child.env("LIMITS_SIZE", size.to_string()).env("LIMITS_TEXT", text).output().unwrap();
        let [report, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(
            report.contains("ok. 1 passed"),
            "size {size}, {}: {report:.2000}{errors:.2000}",
            output.status
        );
    }
}

/// Work that is `within` its limit succeeds, and any other names `cause`.
#[track_caller]
fn judge<T>(within: bool, result: Result<T, impl Display>, cause: &str) -> Option<T> {
    match &result {
        Ok(_) => assert!(within, "it was not refused"),
        Err(error) => assert!(!within && error.to_string().contains(cause), "{error}"),
    }
    result.ok()
}
