//! How single values are read and written, whichever the format.
//!
//! serde's own messages quote the value that they refuse, which may be a misplaced secret, and the `config`
//! crate converts between types too freely. These readers do neither.

use std::{fmt, marker::PhantomData, time::Duration};

use serde::{
    Deserialize, Deserializer, Serializer,
    de::{
        Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, MapDeserializer},
    },
};

use crate::Acl;

/// A value sorted by its shape. `T` is what a table or an item of a list is read as.
enum Shape<T> {
    Nothing,
    Flag(bool),
    /// `None` if it is negative, fractional or huge.
    Number(Option<usize>),
    Text(String),
    List(Vec<Shape<T>>),
    Table(T),
}

type Plain = Shape<serde::de::IgnoredAny>;

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shape<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor(PhantomData))
    }
}

struct ShapeVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ShapeVisitor<T> {
    type Value = Shape<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a setting")
    }

    fn visit_unit<E: Error>(self) -> Result<Shape<T>, E> {
        Ok(Shape::Nothing)
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Shape<T>, E> {
        Ok(Shape::Flag(flag))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Shape<T>, E> {
        Ok(Shape::Number(number.try_into().ok()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Shape<T>, E> {
        Ok(Shape::Number(number.try_into().ok()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Shape<T>, E> {
        Ok(Shape::Number(number.to_string().parse().ok()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Shape<T>, E> {
        Ok(Shape::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape<T>, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Shape<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(Shape::Table)
    }
}

impl<T> Shape<T> {
    fn into_text<E: Error>(self) -> Result<String, E> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Nothing => Err(E::custom("must be given a value, or be left out")),
            _ => Err(E::custom("must be text; put it in quotes")),
        }
    }

    fn into_table<E: Error>(self) -> Result<T, E> {
        match self {
            Self::Table(table) => Ok(table),
            _ => Err(E::custom("must be a table of keys and values")),
        }
    }

    fn into_list(self) -> Vec<Self> {
        match self {
            Self::List(items) => items,
            single => vec![single],
        }
    }

    fn into_duration<E: Error>(self) -> Result<Duration, E> {
        match self {
            Self::Text(text) if text.trim().parse::<f64>().is_err() => humantime::parse_duration(text.trim())
                .map_err(|_| E::custom("must be a duration such as \"500ms\", \"10s\" or \"1m 30s\"")),
            _ => Err(E::custom("must be a number with its unit, such as \"500ms\" or \"10s\"")),
        }
    }
}

/// Text, and not a number or flag that could be written as text.
pub(super) fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Plain::deserialize(deserializer)?.into_text()
}

/// An optional key that, if it is there, must hold text. `T` is a string, a path or a secret.
pub(super) fn some_text<'de, D: Deserializer<'de>, T: From<String>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    text(deserializer).map(|text| Some(text.into()))
}

/// An optional key that names someone or something. Spaces around the name are not part of it.
pub(super) fn some_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match text(deserializer)?.trim() {
        name if name.contains(char::is_control) => Err(D::Error::custom("must not hold control characters")),
        name => Ok(Some(name.into())),
    }
}

/// One text or a list of them.
pub(super) fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Plain::deserialize(deserializer)?.into_list().into_iter().map(Shape::into_text).collect()
}

/// One of a few words, in any case and with `-` or `_`.
pub(super) fn choice<'de, D: Deserializer<'de>, T: Copy>(
    deserializer: D,
    choices: &[(&str, T)],
) -> Result<T, D::Error> {
    let given = Plain::deserialize(deserializer)?.into_text::<D::Error>().unwrap_or_default();
    let given = given.trim().to_lowercase().replace('_', "-");
    choices.iter().find(|(word, _)| *word == given).map(|(_, value)| *value).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
        D::Error::custom(format_args!("must be {}", words.join(" or ")))
    })
}

pub(super) fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let flag = match Plain::deserialize(deserializer)? {
        Shape::Flag(flag) => Some(flag),
        Shape::Number(Some(number @ (0 | 1))) => Some(number == 1),
        Shape::Text(text) => parse_flag(&text),
        _ => None,
    };
    flag.ok_or_else(|| D::Error::custom("must be true or false"))
}

pub(super) fn parse_flag(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let count = match Plain::deserialize(deserializer)? {
        Shape::Number(count) => count,
        Shape::Text(text) => text.trim().replace('_', "").parse().ok(),
        _ => None,
    };
    count.ok_or_else(|| D::Error::custom("must be a whole number above zero, with no unit"))
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Plain::deserialize(deserializer)?.into_duration()
}

pub(super) fn duration_or_never<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    match Plain::deserialize(deserializer)? {
        Shape::Text(text) if text.trim().eq_ignore_ascii_case("never") => Ok(None),
        other => other
            .into_duration()
            .map(Some)
            .map_err(|error: D::Error| Error::custom(format_args!("{error}, or \"never\""))),
    }
}

pub(super) fn acl<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Acl>, D::Error> {
    let lists: Result<Vec<_>, _> = texts(deserializer)?.iter().map(|list| Acl::parse_list(list)).collect();
    Ok(lists.map_err(D::Error::custom)?.concat())
}

pub(super) fn table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Shape::deserialize(deserializer)?.into_table()
}

/// One table or a list of them.
pub(super) fn tables<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Shape::deserialize(deserializer)?.into_list().into_iter().map(Shape::into_table).collect()
}

/// A table that turns something on by being there; `true` stands for an empty one. No value means "off".
pub(super) fn switch<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let empty = || T::deserialize(MapDeserializer::new(std::iter::empty::<((), ())>()).into_deserializer());
    match Shape::deserialize(deserializer)? {
        Shape::Table(table) => Ok(Some(table)),
        Shape::Flag(true) => empty().map(Some),
        Shape::Text(text) if parse_flag(&text) == Some(true) => empty().map(Some),
        _ => Err(D::Error::custom("must be a table of keys and values to be on, or be left out to be off")),
    }
}

pub(super) fn write_duration<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(*duration))
}

pub(super) fn write_duration_or_never<S: Serializer>(
    duration: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match duration {
        Some(duration) => write_duration(duration, serializer),
        None => serializer.serialize_str("never"),
    }
}

/// Writes `x` for each `digest` hash, as a server does. Loading refuses that, so it is never used by mistake.
pub(super) fn write_masked_acl<S: Serializer>(acl: &[Acl], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(acl.iter().map(|entry| Acl::new(&entry.scheme, entry.masked_id("x"), entry.perms)))
}

/// Writes a table of the entries that have a value. A config file has no way to write `None`.
pub(super) fn write_table<S: Serializer>(
    entries: impl IntoIterator<Item = (&'static str, serde_json::Value)>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.into_iter().filter(|(_, value)| !value.is_null()).collect::<Vec<_>>())
}

pub(super) fn path_value(path: Option<&std::path::Path>) -> serde_json::Value {
    path.map(std::path::Path::to_string_lossy).into()
}
