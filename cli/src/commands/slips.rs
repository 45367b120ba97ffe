//! Recognizes new data that is more likely an accident than meant, such as the output of a failed command.

use actix_zookeeper::Acl;
use serde::de::IgnoredAny;

use crate::{
    failure::{Exit, Failure, Result},
    input::{BYTE_ORDER_MARK, without_mark},
};

pub fn is_blank(data: &[u8]) -> bool {
    without_mark(data).trim_ascii().is_empty()
}

/// Whether `data` is a JSON object or array. Lone values do not count, since `8080` is rarely meant as JSON.
pub fn is_json_document(data: &[u8]) -> bool {
    matches!(data.trim_ascii_start(), [b'{' | b'[', ..]) && serde_json::from_slice::<IgnoredAny>(data).is_ok()
}

/// Refuses to blank a node, or to replace its JSON document by something else. `old` is `None` if it is unreadable.
pub fn check_replacement(path: &str, old: Option<&[u8]>, new: &[u8]) -> Result {
    if is_blank(new) && !old.is_some_and(is_blank) {
        return Err(refuse(path, "the new data is blank"));
    }
    let old = old.unwrap_or_default();
    // The readers of a document that starts with a byte order mark evidently accept one.
    let new = if old.starts_with(BYTE_ORDER_MARK) { without_mark(new) } else { new };
    if !is_json_document(without_mark(old)) || is_json_document(new) {
        return Ok(());
    }
    let fault = match serde_json::from_slice::<IgnoredAny>(new) {
        _ if new.starts_with(BYTE_ORDER_MARK) => "starts with a byte order mark".into(),
        Ok(_) => "is a lone value, not an object or array".into(),
        Err(error) => format!("is not JSON ({error})"),
    };
    Err(refuse(path, &format!("it holds a JSON document, and the new data {fault}")))
}

/// Refuses data that is an ACL: with its DATA left out, `create PATH ACL` would make a node that is open to all.
pub fn check_is_no_acl(path: &str, data: &[u8]) -> Result {
    let is_entry = |text: &str| {
        Acl::parse_stored(text).is_ok_and(|entry| {
            ["world", "auth", "digest", "ip", "sasl", "x509"].contains(&entry.scheme.as_str())
                && !entry.perms.is_empty()
        })
    };
    if str::from_utf8(data).is_ok_and(is_entry) {
        return Err(refuse(path, "the data looks like an ACL, which comes after DATA or with --acl"));
    }
    Ok(())
}

pub fn refuse(path: &str, why: &str) -> Failure {
    Exit::Usage.because(format!("{path:?} was not written: {why}; add --force if that is meant"))
}
