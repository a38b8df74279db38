//! Bounded numbers and lists. The bounds are checked on construction.

use std::borrow::Cow;
use std::ops::Deref;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::limits;

pub type LeaseMs = Bounded<1000, 900_000>;
pub type WaitMs = Bounded<0, { limits::MAX_WAIT_MS }>;
pub type PageLimit = Bounded<1, { limits::MAX_PAGE_ROWS as u32 }>;

/// An integer from `MIN` to `MAX`, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Bounded<const MIN: u32, const MAX: u32>(u32);

impl<const MIN: u32, const MAX: u32> Bounded<MIN, MAX> {
    pub const MAX: Self = Self(MAX);

    /// Clamps `number` to the range.
    pub const fn clamped(number: u32) -> Self {
        Self(if number < MIN {
            MIN
        } else if number > MAX {
            MAX
        } else {
            number
        })
    }

    pub const fn get(self) -> u32 {
        self.0
    }
}

/// JSON has no integer type, so `5000.0` is accepted as `5000`.
impl<const MIN: u32, const MAX: u32> TryFrom<f64> for Bounded<MIN, MAX> {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let nearest = Self::clamped(number as u32);
        if f64::from(nearest.0) != number {
            return Err(format!("must be a whole number from {MIN} to {MAX}"));
        }
        Ok(nearest)
    }
}

impl<const MIN: u32, const MAX: u32> FromStr for Bounded<MIN, MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().unwrap_or(f64::NAN).try_into()
    }
}

impl<const MIN: u32, const MAX: u32> JsonSchema for Bounded<MIN, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("From{MIN}To{MAX}").into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

/// At most `MAX` distinct values, in order of first occurrence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<T>", bound(deserialize = "T: Deserialize<'de> + PartialEq"))]
pub struct List<T, const MAX: usize = { limits::MAX_LIST_ITEMS }>(Vec<T>);

impl<T, const MAX: usize> List<T, MAX> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_vec(self) -> Vec<T> {
        self.0
    }
}

impl<T: PartialEq, const MAX: usize> TryFrom<Vec<T>> for List<T, MAX> {
    type Error = String;

    fn try_from(values: Vec<T>) -> Result<Self, String> {
        let mut distinct = Vec::with_capacity(values.len().min(MAX));
        for value in values {
            if distinct.contains(&value) {
                continue;
            }
            // Failing here bounds the linear search above to `MAX` comparisons for each value.
            if distinct.len() == MAX {
                return Err(format!("is over the limit of {MAX} distinct entries"));
            }
            distinct.push(value);
        }
        Ok(Self(distinct))
    }
}

impl<T, const MAX: usize> From<T> for List<T, MAX> {
    fn from(value: T) -> Self {
        Self(vec![value])
    }
}

impl<T, const MAX: usize> Default for List<T, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const MAX: usize> Deref for List<T, MAX> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: JsonSchema, const MAX: usize> JsonSchema for List<T, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("UpTo{MAX}{}", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "array", "items": generator.subschema_for::<T>(), "maxItems": MAX})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn number_must_be_integer_in_range() {
        let parse = |text: &str| text.parse::<Bounded<2, 4>>().ok().map(Bounded::get);
        assert_eq!(["2", " 3.0 ", "4"].map(parse), [Some(2), Some(3), Some(4)]);
        assert_eq!(["1", "5", "2.5", "-3", "three", "1e99"].map(parse), [None; 6]);
    }

    #[test]
    fn list_limit_applies_after_deduplication() {
        let parse = |values: &[u8]| List::<u8, 3>::try_from(values.to_vec()).map(List::into_vec);
        assert_eq!(parse(&[7, 5, 7]), Ok(vec![7, 5]));
        assert_eq!(parse(&[1, 2, 3, 1, 2]), Ok(vec![1, 2, 3]));
        assert!(parse(&[1, 2, 3, 4]).unwrap_err().contains("limit of 3"));
    }
}
