//! A server's bytes, through the session. The checks are in `src/session/tests/fuzz.rs`.

#![no_main]

use actix_zookeeper_fuzz::fuzz_target;

fuzz_target!(|_script: &[u8]| {
    #[cfg(fuzzing)]
    actix_zookeeper::fuzz_replies(_script);
});
