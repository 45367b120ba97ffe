//! ACL text: one entry, and a list.

#![no_main]

use actix_zookeeper::Acl;
use actix_zookeeper_fuzz::{assert_round_trip, fuzz_target};

fuzz_target!(|text: &str| {
    text.parse::<Acl>().iter().for_each(assert_round_trip);
    let Ok(list) = Acl::parse_list(text) else { return };
    list.iter().for_each(assert_round_trip);
    let printed = list.iter().map(Acl::to_string).collect::<Vec<_>>().join(",");
    assert_eq!(Acl::parse_list(&printed), Ok(list), "{printed:?}");
});
