//! What every target shares.

use std::{
    alloc::System,
    fmt::{Debug, Display},
    io::Write,
    str::FromStr,
};

use cap::Cap;
#[cfg(feature = "libfuzzer")]
pub use libfuzzer_sys::fuzz_target;
use tempfile::NamedTempFile;

/// Only has the target checked.
#[cfg(not(feature = "libfuzzer"))]
#[macro_export]
macro_rules! fuzz_target {
    ($check:expr) => {
        const _: () = _ = $check;
    };
}

/// Without a sanitizer libFuzzer cannot see allocations, so `-malloc_limit_mb` would miss a false length.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, 32 << 20);

/// A file that holds `data`, for the parsers that are reached only through a path.
pub fn file_with(data: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(data).unwrap();
    file
}

/// `value` prints as text that parses to the same.
#[track_caller]
pub fn assert_round_trip<T: Display + Debug + PartialEq + FromStr<Err: Display>>(value: &T) {
    let text = value.to_string();
    assert_eq!(text.parse::<T>().map_err(|error| error.to_string()).as_ref(), Ok(value), "{text:?}");
}
