//! The names of the properties: ZooKeeper's first, and then Kafka's if it has another.

use super::properties::Property;
use crate::ConfigError;

pub(super) type Key = &'static [&'static str];

pub(super) const CONNECT: Key = &["zookeeper.connect"];
pub(super) const SESSION_TIMEOUT: Key = &["zookeeper.session.timeout.ms"];
pub(super) const CONNECTION_TIMEOUT: Key = &["zookeeper.connection.timeout.ms"];
pub(super) const REQUEST_TIMEOUT: Key = &["zookeeper.request.timeout"];
pub(super) const IN_FLIGHT: Key = &["zookeeper.max.in.flight.requests"];
pub(super) const MAX_BUFFER: Key = &["jute.maxbuffer"];
pub(super) const SET_ACL: Key = &["zookeeper.set.acl"];

pub(super) const SECURE: Key = &["zookeeper.client.secure", "zookeeper.ssl.client.enable"];
pub(super) const PROTOCOL: Key = &["zookeeper.ssl.protocol"];
pub(super) const PROTOCOLS: Key = &["zookeeper.ssl.enabledProtocols", "zookeeper.ssl.enabled.protocols"];
pub(super) const CIPHER_SUITES: Key = &["zookeeper.ssl.ciphersuites", "zookeeper.ssl.cipher.suites"];
pub(super) const CRL: Key = &["zookeeper.ssl.crl", "zookeeper.ssl.crl.enable"];
/// The JVM's own switch, which ZooKeeper's falls back on.
pub(super) const JVM_CRL: Key = &["com.sun.net.ssl.checkRevocation"];
pub(super) const OCSP: Key = &["zookeeper.ssl.ocsp", "zookeeper.ssl.ocsp.enable"];
pub(super) const CONTEXT_SUPPLIER: Key = &["zookeeper.ssl.context.supplier.class"];
pub(super) const KAFKA_VERIFICATION: &str = "zookeeper.ssl.endpoint.identification.algorithm";
pub(super) const VERIFICATION: Key = &["zookeeper.ssl.hostnameVerification", KAFKA_VERIFICATION];

pub(super) const JAAS_FILE: Key = &["java.security.auth.login.config"];
pub(super) const KERBEROS_FILE: Key = &["java.security.krb5.conf"];
pub(super) const SASL: Key = &["zookeeper.sasl.client"];
/// Many brokers' files have this key. Java does not read it, so `false` must not stop a login.
pub(super) const SASL_ENABLED: Key = &["zookeeper.sasl.enabled"];
pub(super) const JAAS_SECTION: Key = &["zookeeper.sasl.clientconfig"];
pub(super) const SERVICE: Key = &["zookeeper.sasl.client.username"];
pub(super) const CANONICALIZE: Key = &["zookeeper.sasl.client.canonicalize.hostname"];
pub(super) const SERVER_PRINCIPAL: Key = &["zookeeper.server.principal"];
pub(super) const SERVER_REALM: Key = &["zookeeper.server.realm"];
pub(super) const FIPS_MODE: Key = &["zookeeper.fips-mode"];

/// The keys that describe one store.
pub(super) struct Store {
    pub location: Key,
    pub kind: Key,
    pub password: Key,
    pub password_path: Key,
    /// The JVM's own store, which Java falls back on.
    pub of_jvm: Key,
}

pub(super) const KEY_STORE: Store = Store {
    location: &["zookeeper.ssl.keyStore.location", "zookeeper.ssl.keystore.location"],
    kind: &["zookeeper.ssl.keyStore.type", "zookeeper.ssl.keystore.type"],
    password: &["zookeeper.ssl.keyStore.password", "zookeeper.ssl.keystore.password"],
    password_path: &["zookeeper.ssl.keyStore.passwordPath"],
    of_jvm: &["javax.net.ssl.keyStore"],
};

pub(super) const TRUST_STORE: Store = Store {
    location: &["zookeeper.ssl.trustStore.location", "zookeeper.ssl.truststore.location"],
    kind: &["zookeeper.ssl.trustStore.type", "zookeeper.ssl.truststore.type"],
    password: &["zookeeper.ssl.trustStore.password", "zookeeper.ssl.truststore.password"],
    password_path: &["zookeeper.ssl.trustStore.passwordPath"],
    of_jvm: &["javax.net.ssl.trustStore"],
};

/// Security keys that only a server reads, that choose among Java's classes, or that loosen a check.
const IGNORED: Key = &[
    "zookeeper.ssl.allowReverseDnsLookup",
    "zookeeper.ssl.authProvider",
    "zookeeper.ssl.clientAuth",
    "zookeeper.ssl.clientHostnameVerification",
    "zookeeper.ssl.handshakeDetectionTimeoutMillis",
    "zookeeper.ssl.sslProvider",
    "zookeeper.sasl.client.allowReverseDnsLookup",
    "zookeeper.sasl.serverconfig",
];

const SECURITY: [Key; 18] = [
    SECURE,
    PROTOCOL,
    PROTOCOLS,
    CIPHER_SUITES,
    CRL,
    OCSP,
    CONTEXT_SUPPLIER,
    VERIFICATION,
    KEY_STORE.location,
    KEY_STORE.kind,
    TRUST_STORE.location,
    TRUST_STORE.kind,
    SASL,
    SASL_ENABLED,
    JAAS_SECTION,
    SERVICE,
    CANONICALIZE,
    IGNORED,
];

pub(super) fn is_for_clients(key: &str) -> bool {
    key.starts_with("zookeeper.") || [MAX_BUFFER, JAAS_FILE].iter().any(|known| known.contains(&key))
}

/// Refuses a key that was meant for security, and that Java would pass over in silence.
pub(super) fn check_spelling(property: Property<'_>) -> Result<(), ConfigError> {
    let (key, lower) = (property.key, property.key.to_lowercase());
    // A password that is missed shows when its store is opened. With no `=`, the key would hold the password.
    if lower.contains("password") || key.starts_with("zookeeper.ssl.quorum.") {
        return Ok(());
    }
    if key.contains("zookeeper.") || key.contains(JAAS_FILE[0]) {
        if key.starts_with(['-', '"', '\'']) {
            return Err(property.error("must be written without `-D` and without quotes"));
        }
        if !key.is_ascii() {
            return Err(property.error("holds a stray character, such as a no-break space"));
        }
    }
    let prefixes = ["zookeeper.ssl.", "zookeeper.sasl.", "zookeeper.client.sec"];
    if prefixes.iter().any(|prefix| lower.starts_with(prefix))
        && !SECURITY.iter().any(|known| known.contains(&key))
    {
        return Err(property.error("is no security key of ZooKeeper or Kafka; correct it or remove it"));
    }
    Ok(())
}
