//! Splits a JSON object into its members without parsing their values.
//!
//! Parsing into a `serde_json::Value` keeps only the last of two equal keys and rounds large
//! integers, so checks for either must run on the text.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The keys of an object and the JSON text of their values, in order and including duplicates.
#[derive(Default)]
pub struct Members<'a>(pub Vec<(String, &'a str)>);

impl<'a> Members<'a> {
    /// Fails if `json` is not an object, or has a duplicate key.
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        let (members, result) = Self::parse_prefix(json);
        result?;
        let mut keys = HashSet::new();
        match members.0.iter().find(|(key, _)| !keys.insert(key.as_str())) {
            Some((key, _)) => {
                Err(serde::de::Error::custom(format!("has the duplicate key {key:?}")))
            }
            None => Ok(members),
        }
    }

    /// Returns the members that precede the first syntax error, and that error.
    pub fn parse_prefix(json: &'a str) -> (Self, serde_json::Result<()>) {
        let mut members = Self::default();
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let result = deserializer.deserialize_map(&mut members).and_then(|()| deserializer.end());
        (members, result)
    }

    /// Returns the value of `key`, as a slice of the text that was parsed.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| *value)
    }
}

impl<'a> Visitor<'a> for &mut Members<'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some((key, value)) = entries.next_entry::<String, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(())
    }
}
