//! Curator's templates for the URI of an instance.

use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

use super::ServiceInstance;

/// A template for the URI of an instance. The default is Spring Cloud's, `{scheme}://{address}:{port}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UriSpec {
    /// Its text and its variables, in order.
    pub parts: Vec<UriPart>,
}

/// A piece of a [`UriSpec`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UriPart {
    /// The text, or the name of the variable.
    pub value: String,
    /// Whether it is a variable.
    pub variable: bool,
}

impl Default for UriSpec {
    fn default() -> Self {
        Self::new("{scheme}://{address}:{port}")
    }
}

impl UriSpec {
    /// Reads a template with variables in braces: `scheme`, `name`, `id`, `address`, `port`, `ssl-port`,
    /// `registration-time-utc` and `service-type`. `{[}` and `{]}` stand for braces, and one without a partner is text.
    pub fn new(template: &str) -> Self {
        let part = |value: &str, variable| UriPart { value: value.to_owned(), variable };
        let (mut parts, mut rest) = (Vec::new(), template);
        while let Some((text, after)) = rest.split_once('{')
            && let Some((name, after)) = after.split_once('}')
        {
            parts.extend([part(text, false), part(name.trim(), true)]);
            rest = after;
        }
        parts.push(part(rest, false));
        parts.retain(|part| !part.value.is_empty());
        Self { parts }
    }

    /// The URI of `instance`. A variable that is unknown or has no value is left out.
    pub fn build(&self, instance: &ServiceInstance) -> String {
        let (mut uri, number) = (String::new(), |port: Option<u16>| port.map(|port| port.to_string()));
        for UriPart { value, variable } in &self.parts {
            uri.extend(match value.as_str() {
                text if !variable => Some(text.to_owned()),
                "scheme" => Some(if instance.ssl_port.is_some() { "https" } else { "http" }.to_owned()),
                "name" => Some(instance.name.clone()),
                "id" => Some(instance.id.clone()),
                "address" => instance.address.clone().map(|address| {
                    let needs_brackets = uri.ends_with("//") && address.parse::<Ipv6Addr>().is_ok();
                    if needs_brackets { format!("[{address}]") } else { address }
                }),
                "port" => number(instance.port),
                "ssl-port" => number(instance.ssl_port),
                "registration-time-utc" => Some(instance.registration_time.to_string()),
                "service-type" => serde_json::json!(instance.service_type).as_str().map(str::to_lowercase),
                "[" => Some("{".to_owned()),
                "]" => Some("}".to_owned()),
                _ => None,
            });
        }
        uri
    }
}
