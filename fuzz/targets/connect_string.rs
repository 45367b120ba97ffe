//! Connect strings, as text and as the list in a config file.

#![no_main]

use actix_zookeeper::{ConnectString, path};
use actix_zookeeper_fuzz::{assert_round_trip, fuzz_target};

fn check(servers: &ConnectString) {
    assert_round_trip(servers);
    assert!(!servers.hosts.is_empty());
    assert!(servers.chroot.iter().all(|chroot| chroot != "/" && path::validate(chroot).is_ok()));
    for host in &servers.hosts {
        assert_round_trip(host);
        // Names go into errors and logs as they are.
        assert!(!host.name.contains(|c: char| c.is_control() || c.is_whitespace()), "{host:?}");
    }
}

fuzz_target!(|text: &str| {
    text.parse().iter().for_each(check);
    serde_json::from_value(text.split('\n').collect()).iter().for_each(check);
});
