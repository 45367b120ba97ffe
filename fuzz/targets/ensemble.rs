//! The data of `/zookeeper/config`.

#![no_main]

use actix_zookeeper::{ConnectString, ensemble::EnsembleConfig};
use actix_zookeeper_fuzz::{assert_round_trip, fuzz_target};

fuzz_target!(|data: &[u8]| {
    let Ok(config) = EnsembleConfig::parse(data) else { return };
    config.members.iter().for_each(assert_round_trip);
    // A client that follows the ensemble makes these its servers.
    for hosts in [false, true].map(|tls| config.client_hosts(tls)) {
        if !hosts.is_empty() {
            assert_round_trip(&ConnectString { hosts, chroot: None });
        }
    }
    assert_eq!(EnsembleConfig::parse(config.to_string().as_bytes()), Ok(config));
});
