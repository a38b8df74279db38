//! Seeded mutations of bytes, numbers and JSON, biased towards boundary values.
//!
//! A mutation with the `period` N is applied with probability 1/N.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

/// Boundary values in the codec's varint encoding, and in a frame's fixed-width encoding.
const ENCODED_NUMBERS: [&[u8]; 7] = [
    &[0],
    &[250],
    &[252, 0, 0, 0, 1],
    &[252, 255, 255, 255, 255],
    &[253, 255, 255, 255, 255, 255, 255, 255, 127],
    &[253, 255, 255, 255, 255, 255, 255, 255, 255],
    &[255, 255, 255, 255],
];

/// One JSON value on each line. They are text because `Value` cannot represent all of them.
const JSON_TEXTS: &str = r#"null
true
0
-1
-0.0
1e999
18446744073709551616
""
" "
"\ud800"
"\u0000"
"9223372036854775807"
"18446744073709551615"
"0000-01-01T00:00:00.000000Z"
"9999-12-31T23:59:59.999999Z"
[]
["a","a"]
{"a":1,"a":2}"#;

const PLACEHOLDER: &str = "the value to replace";

pub struct Mutator(StdRng);

impl Mutator {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    /// Returns true with probability 1/`period`.
    pub fn is_selected(&mut self, period: u32) -> bool {
        self.0.random_ratio(1, period)
    }

    /// Flips a bit, substitutes a number, deletes or duplicates a range, or truncates.
    pub fn mutate_bytes(&mut self, period: u32, mut bytes: Vec<u8>) -> Vec<u8> {
        if bytes.is_empty() || !self.is_selected(period) {
            return bytes;
        }
        let start = self.0.random_range(0..bytes.len());
        let end = bytes.len().min(start + self.0.random_range(1..10));
        let number = ENCODED_NUMBERS.choose(&mut self.0).unwrap().to_vec();
        let (range, replacement) = match self.0.random_range(0..8) {
            0..3 => (start..start + 1, vec![bytes[start] ^ (1_u8 << self.0.random_range(0..8_u8))]),
            3 => (start..start + 1, number),
            4 => (start..bytes.len().min(start + number.len()), number),
            5 => (start..end, Vec::new()),
            6 => (start..start, bytes[start..end].to_vec()),
            _ => (start..bytes.len(), Vec::new()),
        };
        bytes.splice(range, replacement);
        bytes
    }

    /// Replaces `number` with a boundary value.
    pub fn mutate_number(&mut self, period: u32, number: u64) -> u64 {
        let boundaries = [0, number + 1, u32::MAX.into(), u64::MAX >> 1, u64::MAX];
        if self.is_selected(period) { *boundaries.choose(&mut self.0).unwrap() } else { number }
    }

    /// Replaces one value in the JSON `text`, or else applies [`Self::mutate_bytes`] to it.
    pub fn mutate_json(&mut self, period: u32, text: &str) -> Vec<u8> {
        if !self.is_selected(period) {
            return self.mutate_bytes(period, text.into());
        }
        let mut value: Value = text.parse().unwrap();
        self.insert_placeholder(&mut value);
        let extremes = ["[".repeat(5000) + &"]".repeat(5000), format!("{:?}", "x".repeat(70_000))];
        let candidates: Vec<_> =
            JSON_TEXTS.lines().chain(extremes.iter().map(String::as_str)).collect();
        let replacement = candidates.choose(&mut self.0).unwrap();
        value.to_string().replace(&format!("{PLACEHOLDER:?}"), replacement).into()
    }

    /// Replaces a randomly selected value at any depth with [`PLACEHOLDER`].
    fn insert_placeholder(&mut self, value: &mut Value) {
        let mut children: Vec<_> = match value {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => Vec::new(),
        };
        if children.is_empty() || self.is_selected(8) {
            *value = PLACEHOLDER.into();
        } else {
            let index = self.0.random_range(0..children.len());
            self.insert_placeholder(children.swap_remove(index));
        }
    }
}
