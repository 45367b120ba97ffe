//! The examples do what they say.

use actix_zookeeper::{Acl, Perms};

use crate::support::TLS_1_2;

#[allow(dead_code)]
#[path = "../../examples/custom_transport.rs"]
mod custom_transport;
#[allow(dead_code)]
#[path = "../../examples/tls_sasl.rs"]
mod tls_sasl;

#[tokio::test]
async fn tls_with_sasl_proves_both_identities() {
    let mut acl = tls_sasl::on_throwaway_server().await.unwrap();
    acl.sort_by_key(Acl::to_string);
    assert_eq!(acl, [Acl::sasl("app", Perms::ALL), Acl::x509("CN=app", Perms::ALL)]);
}

#[tokio::test]
async fn a_custom_transport_carries_a_session() {
    assert_eq!(custom_transport::write_and_read(TLS_1_2.address()).await.unwrap(), "hello");
}
