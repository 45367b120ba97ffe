use std::{error::Error as _, io};

use actix_zookeeper::{
    Acl, Config, ConfigError, Error, ErrorKind, Outcome, ParseAclError, ensemble::EnsembleConfig,
    sasl::SaslError, transports::TlsError,
};

use crate::load;

/// What `?` makes of a failure in a function that returns the client's `Result`.
fn propagated<T, E: Into<Error>>(result: Result<T, E>, kind: ErrorKind) -> Error {
    let error: Error = result.err().unwrap().into();
    assert_eq!((error.kind(), error.outcome()), (kind, Outcome::NotSent), "{error}");
    error
}

fn cause<T: std::error::Error + 'static>(error: &dyn std::error::Error) -> &T {
    error.source().unwrap().downcast_ref().unwrap()
}

#[test]
fn every_error_becomes_the_clients_and_keeps_its_source() {
    let missing = propagated(Config::load("missing.toml"), ErrorKind::InvalidConfig);
    assert_eq!(cause::<io::Error>(cause::<ConfigError>(&missing)).kind(), io::ErrorKind::NotFound);
    let tls = propagated(load("zk.toml", "tls.ca_file = 'missing'"), ErrorKind::InvalidConfig);
    assert!(matches!(cause(cause::<ConfigError>(&tls)), TlsError::File { setting: "ca_file", .. }));

    let acl = propagated(Acl::parse_list("world"), ErrorKind::InvalidAcl);
    assert_eq!(cause::<ParseAclError>(&acl), &ParseAclError::Shape);
    let revoked = propagated(Err::<(), _>(TlsError::Revoked), ErrorKind::ConnectFailed);
    assert!(revoked.source().unwrap().is::<TlsError>());
    let refused = propagated(Err::<(), _>(SaslError::Refused("no".into())), ErrorKind::AuthFailed);
    assert!(refused.source().unwrap().is::<SaslError>());
    propagated(EnsembleConfig::parse(b"version=zz"), ErrorKind::InvalidData);
}
