//! Reads an instance as leniently as Curator does.
//!
//! Registrars in other languages are written against Curator's reader, Jackson, which converts between strings,
//! numbers and booleans, gives missing fields a default, and takes the last of a repeated field.

use std::{borrow::Cow, collections::BTreeMap, ffi::CString};

use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::{Error, Result, Value, json, value::RawValue};

use super::{ServiceInstance, ServiceType, UriPart, UriSpec, instance::SPRING_CLASS};

type Object<'a> = BTreeMap<String, &'a RawValue>;

impl<'de> Deserialize<'de> for ServiceInstance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        parse(Value::deserialize(deserializer)?.to_string().as_bytes()).map_err(D::Error::custom)
    }
}

/// Reads the data of an instance's node. Whatever follows the JSON object, such as a final NUL, is ignored.
pub(super) fn parse(data: &[u8]) -> Result<ServiceInstance> {
    let json = decode(data);
    let object =
        Object::deserialize(&mut serde_json::Deserializer::from_str(json.trim_start_matches('\u{feff}')))?;

    // Some registrars write -1 for a port that they do not have.
    let ports = [field(&object, "port", integer)?, field(&object, "sslPort", integer)?];
    let [port, ssl_port] = ports.map(|number| number?.try_into().ok());
    if let (None, Some(number)) = (port.or(ssl_port), ports.iter().flatten().next()) {
        return Err(Error::custom(format_args!("the port {number} is not between 0 and 65535")));
    }
    Ok(ServiceInstance {
        name: field(&object, "name", text)?.unwrap_or_default(),
        id: field(&object, "id", text)?.unwrap_or_default(),
        address: field(&object, "address", text)?,
        port,
        ssl_port,
        payload: object.get("payload").map_or(Value::Null, |raw| payload(raw)),
        registration_time: field(&object, "registrationTimeUTC", integer)?.unwrap_or_default(),
        service_type: field(&object, "serviceType", service_type)?.unwrap_or_default(),
        uri_spec: field(&object, "uriSpec", uri_spec)?,
        enabled: field(&object, "enabled", boolean)?.unwrap_or(!object.contains_key("enabled")),
    })
}

/// JSON starts with an ASCII character or a byte order mark, so its first bytes give its encoding away.
fn decode(data: &[u8]) -> Cow<'_, str> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&data.as_chunks().0.iter().map(|&bytes| unit(bytes)).collect::<Vec<_>>())
    };
    let utf32 = |unit: fn([u8; 4]) -> u32| {
        data.as_chunks().0.iter().filter_map(|&bytes| char::from_u32(unit(bytes))).collect()
    };
    match data {
        [0, 0, ..] => utf32(u32::from_be_bytes),
        [_, _, 0, 0, ..] => utf32(u32::from_le_bytes),
        [0, ..] | [0xFE, 0xFF, ..] => utf16(u16::from_be_bytes).into(),
        [_, 0, ..] | [0xFF, 0xFE, ..] => utf16(u16::from_le_bytes).into(),
        _ => String::from_utf8_lossy(data),
    }
}

fn field<T>(object: &Object, name: &str, read: fn(&RawValue) -> Result<Option<T>>) -> Result<Option<T>> {
    let value = object.get(name).map_or(Ok(None), |raw| read(raw));
    value.map_err(|error| Error::custom(format_args!("field `{name}`: {error}")))
}

/// A string's content, or a number or boolean as it was written.
fn text(raw: &RawValue) -> Result<Option<String>> {
    match raw.get() {
        "null" => Ok(None),
        // Only as bytes does serde_json take half of a surrogate pair.
        json if json.starts_with('"') => serde_json::from_str(json)
            .or_else(|_| serde_json::from_str(json).map(|text: CString| text.to_string_lossy().into_owned()))
            .map(Some),
        json if json.starts_with(['[', '{']) => Err(Error::custom("it is a list or an object")),
        json => Ok(Some(json.to_owned())),
    }
}

/// Converts a value that may be quoted. A blank string and the string `null` count as null.
fn scalar<T>(raw: &RawValue, expected: &str, convert: fn(&str) -> Option<T>) -> Result<Option<T>> {
    match text(raw)?.as_deref().map(|text| text.trim_matches(|character| character <= ' ')) {
        None | Some("" | "null") => Ok(None),
        Some(text) => {
            convert(text).map(Some).ok_or_else(|| Error::custom(format_args!("it is not {expected}")))
        }
    }
}

fn integer(raw: &RawValue) -> Result<Option<i64>> {
    scalar(raw, "a number", |text| {
        let truncated =
            || text.parse().ok().filter(|number: &f64| number.is_finite()).map(|number| number as i64);
        text.parse().ok().or_else(truncated)
    })
}

fn boolean(raw: &RawValue) -> Result<Option<bool>> {
    scalar(raw, "a boolean", |text| {
        let is_nonzero = || text.parse().ok().map(|number: f64| number != 0.0);
        text.to_ascii_lowercase().parse().ok().or_else(is_nonzero)
    })
}

/// By its name, or by its position in Java's enum.
fn service_type(raw: &RawValue) -> Result<Option<ServiceType>> {
    use ServiceType::*;
    scalar(raw, "a service type", |text| match text.parse::<i32>() {
        Ok(index) => {
            [Dynamic, Static, Permanent, DynamicSequential].get(usize::try_from(index).ok()?).copied()
        }
        Err(_) => serde_json::from_value(text.into()).ok(),
    })
}

/// From its parts, or from a template.
fn uri_spec(raw: &RawValue) -> Result<Option<UriSpec>> {
    if !raw.get().starts_with('{') {
        return Ok(text(raw)?.as_deref().map(UriSpec::new));
    }
    let object: Object = serde_json::from_str(raw.get())?;
    // Go and others write an empty list as null.
    if object.get("parts").is_some_and(|parts| parts.get() == "null") {
        return Ok(None);
    }
    let parts = field(&object, "parts", |raw| {
        let part = |part: &Object| {
            let value = field(part, "value", text)?.unwrap_or_default();
            Ok(UriPart { value, variable: field(part, "variable", boolean)?.unwrap_or_default() })
        };
        serde_json::from_str::<Vec<Option<Object>>>(raw.get())?
            .iter()
            .flatten()
            .map(part)
            .collect::<Result<_>>()
            .map(Some)
    })?;
    Ok(Some(UriSpec { parts: parts.unwrap_or_default() }))
}

/// Any payload as it is, and Spring Cloud's in its usual form: an object whose metadata are strings.
fn payload(raw: &RawValue) -> Value {
    let mut payload = salvage(raw, 2);
    if payload[0] == SPRING_CLASS && payload[1].is_object() {
        payload = payload[1].take();
        payload["@class"] = SPRING_CLASS.into();
    }
    if payload["@class"] == SPRING_CLASS
        && let Some(Value::Object(metadata)) = payload.get_mut("metadata")
    {
        for value in metadata.values_mut().filter(|value| value.is_number() || value.is_boolean()) {
            *value = value.to_string().into();
        }
    }
    payload
}

/// A [`Value`] cannot hold all that Jackson reads, such as very deep nesting. Down to `depth`, only the entry that
/// holds such a part is lost.
fn salvage(raw: &RawValue, depth: usize) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_else(|_| match serde_json::from_str::<Object>(raw.get()) {
        Ok(object) if depth > 0 => {
            object.into_iter().map(|(key, raw)| (key, salvage(raw, depth - 1))).collect()
        }
        _ => json!(text(raw).ok()),
    })
}
