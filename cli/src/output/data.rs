//! Forms of a node's data that keep every byte.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;

/// One key of a JSON object, for `#[serde(flatten)]`.
#[derive(Serialize)]
pub enum Data<'a> {
    #[serde(rename = "data")]
    Text(Option<&'a str>),
    #[serde(rename = "data_base64")]
    Binary(String),
}

impl<'a> Data<'a> {
    pub fn new(data: Option<&'a [u8]>) -> Self {
        match data.map(str::from_utf8).transpose() {
            Ok(text) => Self::Text(text),
            Err(_) => Self::binary(data),
        }
    }

    pub fn binary(data: Option<&[u8]>) -> Self {
        data.map_or(Self::Text(None), |data| Self::Binary(BASE64_STANDARD.encode(data)))
    }
}

/// Sixteen bytes a line: their offset, their values and their ASCII.
pub fn hex_dump(data: &[u8]) -> impl Iterator<Item = String> {
    data.chunks(16).enumerate().map(|(row, bytes)| {
        let values: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        let printable = |&byte| if matches!(byte, b' '..=b'~') { char::from(byte) } else { '.' };
        format!("{:08x}  {values:48} |{}|", row * 16, bytes.iter().map(printable).collect::<String>())
    })
}
