//! Hands parsed settings to serde, so that a failure is a [`ConfigError`] with its key.

use std::collections::BTreeMap;

use ::config::{Value, ValueKind};
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::ConfigError;

pub(super) struct Reader(pub Value);

impl<'de> Deserializer<'de> for Reader {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.0.kind {
            ValueKind::Nil => visitor.visit_unit(),
            ValueKind::Boolean(flag) => visitor.visit_bool(flag),
            ValueKind::I64(number) => visitor.visit_i64(number),
            ValueKind::U64(number) => visitor.visit_u64(number),
            ValueKind::I128(number) => visitor.visit_f64(number as f64),
            ValueKind::U128(number) => visitor.visit_f64(number as f64),
            ValueKind::Float(number) => visitor.visit_f64(number),
            ValueKind::String(text) => visitor.visit_string(text),
            ValueKind::Array(items) => visitor.visit_seq(Items(items.into_iter().enumerate())),
            ValueKind::Table(table) => visitor.visit_map(Entries(table.into_iter().collect())),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct Items(std::iter::Enumerate<std::vec::IntoIter<Value>>);

impl<'de> SeqAccess<'de> for Items {
    type Error = ConfigError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, ConfigError> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        if item.kind == ValueKind::Nil {
            return Err(de::Error::custom(
                "has an empty entry; variables number a list from 0, with no gaps",
            ));
        }
        seed.deserialize(Reader(item)).map(Some).map_err(|error| error.below(&format!("[{index}]")))
    }
}

/// The entries that are left. They are sorted, so that a file with two faults always reports the same one.
struct Entries(BTreeMap<String, Value>);

impl<'de> MapAccess<'de> for Entries {
    type Error = ConfigError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ConfigError> {
        self.0.keys().next().map(|key| seed.deserialize(key.as_str().into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ConfigError> {
        let (key, value) = self.0.pop_first().unwrap_or_default();
        seed.deserialize(Reader(value)).map_err(|error| error.below(&key))
    }
}

impl de::Error for ConfigError {
    fn custom<T: std::fmt::Display>(cause: T) -> Self {
        Self::new("", cause)
    }

    fn unknown_field(name: &str, expected: &'static [&'static str]) -> Self {
        // With no space after its colon, YAML takes `password:secret` for a key.
        let name =
            name.find([':', '=']).map_or_else(|| name.to_owned(), |end| format!("{}...", &name[..=end]));
        let cause = format!("unknown key; expected one of `{}`", expected.join("`, `"));
        Self::new(name.escape_debug().to_string(), cause)
    }
}
