//! Java's client properties and `zoo.cfg`.

#![no_main]

use actix_zookeeper::config::Loader;
use actix_zookeeper_fuzz::{assert_round_trip, file_with, fuzz_target};

fuzz_target!(|data: &[u8]| {
    let file = file_with(data);
    match Loader::new().variables([("", ""); 0]).java_file(file.path()).load() {
        Ok(config) => assert_round_trip(&config.servers),
        Err(error) => assert!(error.origin().is_some(), "{error}"),
    }
});
