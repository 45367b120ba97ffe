//! One instance of a service, and its JSON.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::UriSpec;

pub(super) const SPRING_CLASS: &str = "org.springframework.cloud.zookeeper.discovery.ZookeeperInstance";
const SPRING_STATUS: &str = "instance_status";
const MOST_REPEATED_BYTES: usize = 16 << 20;

/// How long an instance stays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum ServiceType {
    /// As long as its program does.
    #[default]
    Dynamic,
    /// Until it is removed, which Curator's discovery server does when it is not refreshed.
    Static,
    /// Until it is removed.
    Permanent,
    /// As long as its program does, in a numbered node. Such instances are found, but cannot be registered.
    DynamicSequential,
}

/// One instance of a service, with the fields of Curator's `ServiceInstance`.
///
/// It is read as leniently as Curator reads it: any field may be missing, and numbers and booleans may be quoted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceInstance {
    /// The name of the service, which may have several segments, like `shop/eu/orders`.
    pub name: String,
    /// Tells it from the service's other instances.
    pub id: String,
    /// Its host name or IP address.
    pub address: Option<String>,
    /// Its plaintext port.
    pub port: Option<u16>,
    /// Its TLS port.
    pub ssl_port: Option<u16>,
    /// Anything else. Java readers need an object to have an `@class` that they can load; null suits them all.
    pub payload: Value,
    /// When it was made, in Unix milliseconds.
    #[serde(rename = "registrationTimeUTC")]
    pub registration_time: i64,
    /// How long it stays.
    pub service_type: ServiceType,
    /// How its URI is built.
    pub uri_spec: Option<UriSpec>,
    /// Whether it is to be chosen. Only `false` is written, since old Java readers reject the field.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub enabled: bool,
}

impl ServiceInstance {
    /// A dynamic instance with a random id and no payload.
    pub fn new(name: impl Into<String>, address: impl Into<String>, port: u16) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            name: name.into(),
            id: uuid::Uuid::new_v4().to_string(),
            address: Some(address.into()),
            port: Some(port),
            ssl_port: None,
            payload: Value::Null,
            registration_time: now.as_millis().try_into().unwrap_or(i64::MAX),
            service_type: ServiceType::Dynamic,
            uri_spec: None,
            enabled: true,
        }
    }

    /// Like [`new`](Self::new), with the payload and the URI template that Spring Cloud Zookeeper expects.
    pub fn spring(name: impl Into<String>, address: impl Into<String>, port: u16) -> Self {
        let mut instance = Self { uri_spec: Some(UriSpec::default()), ..Self::new(name, address, port) };
        instance.set_metadata(SPRING_STATUS, "UP");
        instance
    }

    /// An entry of Spring Cloud's metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.payload["metadata"][key].as_str()
    }

    /// Sets an entry of Spring Cloud's metadata. A payload without metadata is replaced by Spring Cloud's.
    pub fn set_metadata(&mut self, key: &str, value: &str) {
        if !self.payload["metadata"].is_object() {
            self.payload =
                json!({"@class": SPRING_CLASS, "id": self.name, "name": self.name, "metadata": {}});
        }
        self.payload["metadata"][key] = value.into();
    }

    /// Whether it is enabled, and Spring Cloud's `instance_status`, if it has one, is `UP`.
    pub fn is_available(&self) -> bool {
        let is_up = |status: &str| status.trim().is_empty() || status.eq_ignore_ascii_case("UP");
        self.enabled && self.metadata(SPRING_STATUS).is_none_or(is_up)
    }

    /// Refuses a template that would expand to a huge URI, as each of its variables can repeat a long field.
    pub(super) fn check_uri(&self) -> Result<(), &'static str> {
        let parts = self.uri_spec.iter().flat_map(|spec| &spec.parts);
        let fields = [Some(&self.name), Some(&self.id), self.address.as_ref()];
        let longest = fields.into_iter().flatten().map(String::len).max().unwrap_or(0);
        match parts.filter(|part| part.variable).count().saturating_mul(longest) {
            ..=MOST_REPEATED_BYTES => Ok(()),
            _ => Err("its URI template could stand for more than 16 MiB"),
        }
    }

    /// Its URI by its template. Without one it is `https` at the TLS port if it has that, and otherwise `http`.
    pub fn uri(&self) -> String {
        match (&self.uri_spec, self.ssl_port) {
            (Some(spec), _) => spec.build(self),
            (None, None) => UriSpec::default().build(self),
            (None, Some(_)) => UriSpec::new("{scheme}://{address}:{ssl-port}").build(self),
        }
    }
}
