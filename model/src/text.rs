//! String types for text from callers. Each is validated and normalized when it is parsed.

pub(crate) mod folding;

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use compact_str::CompactString;
use serde::de::{self, Deserializer};

use crate::codec::impl_codec_via;
use crate::{LabelDigest, MessageId, limits};

/// Implements `Deserialize` through `FromStr`, and `JsonSchema` with `$schema`.
macro_rules! parsed_from_json_string {
    ($type:ident, $schema:tt) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $crate::text::parse_string(input)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use parsed_from_json_string;

pub(crate) fn parse_string<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = String>,
{
    struct FromStrVisitor<T>(PhantomData<T>);

    impl<T: FromStr<Err = String>> de::Visitor<'_> for FromStrVisitor<T> {
        type Value = T;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    input.deserialize_str(FromStrVisitor(PhantomData))
}

macro_rules! text_type {
    ($(#[$doc:meta])* $type:ident, $normalize:expr, $schema:tt) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(CompactString);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let normalize: fn(&str) -> Result<Cow<'_, str>, String> = $normalize;
                reject_blank_or_nul(text)?;
                normalize(text).map(|text| Self(text.into()))
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.serialize_str(&self.0)
            }
        }

        parsed_from_json_string!($type, $schema);
        impl_codec_via!($type, String, $type::as_str, |text: String| Some($type(text.into())));
    };
}

text_type!(
    /// A workspace, agent, instance or label: trimmed, and 1 to 128 UTF-16 units long.
    Name,
    |text| trim_and_check_length(text, limits::MAX_NAME_UNITS),
    {"type": "string", "minLength": 1, "maxLength": limits::MAX_NAME_UNITS}
);

text_type!(
    /// A key that a sender chooses to deduplicate retries of one message.
    IdempotencyKey,
    |text| trim_and_check_length(text, limits::MAX_KEY_UNITS),
    {"type": "string", "minLength": 1, "maxLength": limits::MAX_KEY_UNITS}
);

text_type!(
    /// A message's text, kept exactly as it was sent.
    Content,
    |text| Content::check_size(text.len()).map(|()| text.into()),
    {"type": "string", "minLength": 1, "maxLength": limits::MAX_TEXT_BYTES}
);

text_type!(
    /// The error of a failed attempt. Whitespace is preserved. Text over the limit is truncated
    /// instead of rejected, so that the failure is still recorded.
    ErrorText,
    |text| Ok(truncate_utf16(text, limits::MAX_ERROR_UNITS).into()),
    {"type": "string", "minLength": 1}
);

text_type!(
    /// The text of a progress report: trimmed, and 1 to 1024 UTF-16 units long.
    ProgressText,
    |text| trim_and_check_length(text, limits::MAX_PROGRESS_UNITS),
    {"type": "string", "minLength": 1, "maxLength": limits::MAX_PROGRESS_UNITS}
);

text_type!(
    /// A field of a profile, or a reservation's reason or repository. It is trimmed.
    ShortText,
    |text| trim_and_check_length(text, limits::MAX_SHORT_TEXT_UNITS),
    {"type": "string", "minLength": 1, "maxLength": limits::MAX_SHORT_TEXT_UNITS}
);

text_type!(
    /// The hash of a record that informed a message.
    RecordHash,
    |text| {
        let hash = trim(text).to_ascii_lowercase();
        match hash.strip_prefix("sha256:").map(hex::decode) {
            Some(Ok(bytes)) if bytes.len() == 32 => Ok(hash.into()),
            _ => Err("must be sha256: followed by 64 hex digits".into()),
        }
    },
    {"type": "string", "pattern": "^sha256:[0-9a-fA-F]{64}$"}
);

text_type!(
    /// A signed provenance receipt. It is stored and returned, but never verified.
    AtribReceiptId,
    |text| {
        let is_segment = |segment: &str| {
            segment.len() == 43 && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match trim(text).split_once('.') {
            Some((first, second)) if is_segment(first) && is_segment(second) => Ok(trim(text).into()),
            _ => Err("must be two segments of 43 base64url characters joined by a dot".into()),
        }
    },
    {"type": "string", "pattern": "^[A-Za-z0-9_-]{43}\\.[A-Za-z0-9_-]{43}$"}
);

impl Name {
    /// The actor of system events, such as an expiry.
    pub const SYSTEM: Self = Self::fixed("agent-bridge");

    /// Creates a name from a literal, without validation.
    pub const fn fixed(name: &'static str) -> Self {
        Self(CompactString::const_new(name))
    }
}

impl IdempotencyKey {
    const DEFAULT_PREFIX: &str = "agent-bridge:id:";

    /// The *default key* of message `id`, which a gateway's client gives to a message without a key.
    pub fn from_message_id(id: MessageId) -> Self {
        let mut buffer = uuid::Uuid::encode_buffer();
        Self([Self::DEFAULT_PREFIX, id.0.hyphenated().encode_lower(&mut buffer)].concat().into())
    }

    /// The id whose default key this may be.
    pub fn to_message_id(&self) -> Option<MessageId> {
        self.0.strip_prefix(Self::DEFAULT_PREFIX)?.parse().ok().map(MessageId)
    }

    pub fn to_digest(&self) -> LabelDigest {
        LabelDigest::new(self.as_str())
    }
}

impl Content {
    /// Rejects a text of `byte_count` bytes if it is over the limit, and names the alternative.
    pub fn check_size(byte_count: usize) -> Result<(), String> {
        reject_oversize(byte_count).map_err(|reason| {
            format!("{reason}; send it as an attachment (--attach FILE on the command line)")
        })
    }
}

impl ErrorText {
    /// Creates an error text from a literal, without validation.
    pub const fn fixed(reason: &'static str) -> Self {
        Self(CompactString::const_new(reason))
    }
}

impl ProgressText {
    /// Truncates `text` to the limit. Returns `None` if it is blank or contains U+0000.
    pub fn truncate(text: &str) -> Option<Self> {
        truncate_utf16(trim(text), limits::MAX_PROGRESS_UNITS).parse().ok()
    }
}

/// Trims ECMAScript whitespace, so that names match those of the TypeScript implementation.
fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| {
        character == '\u{feff}' || (character.is_whitespace() && character != '\u{85}')
    })
}

fn reject_blank_or_nul(text: &str) -> Result<(), String> {
    if trim(text).is_empty() {
        return Err("must not be blank".into());
    }
    reject_nul(text)
}

pub(crate) fn reject_nul(text: &str) -> Result<(), String> {
    if text.contains('\0') { Err("must not contain U+0000".into()) } else { Ok(()) }
}

pub(crate) fn reject_oversize(byte_count: usize) -> Result<(), String> {
    if byte_count > limits::MAX_TEXT_BYTES {
        return Err(format!("is over the limit of {} bytes", limits::MAX_TEXT_BYTES));
    }
    Ok(())
}

fn trim_and_check_length(text: &str, max_units: usize) -> Result<Cow<'_, str>, String> {
    let text = trim(text);
    if truncate_utf16(text, max_units).len() < text.len() {
        return Err(format!("is over the limit of {max_units} characters"));
    }
    Ok(text.into())
}

fn truncate_utf16(text: &str, max_units: usize) -> &str {
    if text.len() <= max_units {
        return text;
    }
    let mut unit_count = 0;
    let first_excess = text.char_indices().find(|(_, character)| {
        unit_count += character.len_utf16();
        unit_count > max_units
    });
    first_excess.map_or(text, |(end, _)| &text[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_length_counts_trimmed_utf16_units() {
        assert_eq!("\u{feff} bob\r\n".parse(), Ok(Name::fixed("bob")));
        assert!("🦀".repeat(64).parse::<Name>().is_ok());
        assert!(("🦀".repeat(64) + "x").parse::<Name>().unwrap_err().contains("128"));
    }

    #[test]
    fn blank_and_nul_are_rejected() {
        assert_eq!(" \n".parse::<Content>().unwrap_err(), "must not be blank");
        assert_eq!("a\0b".parse::<Content>().unwrap_err(), "must not contain U+0000");
    }

    #[test]
    fn content_limit_is_inclusive() {
        let is_accepted = |bytes| "x".repeat(bytes).parse::<Content>().is_ok();
        assert!(is_accepted(limits::MAX_TEXT_BYTES) && !is_accepted(limits::MAX_TEXT_BYTES + 1));
    }

    #[test]
    fn error_is_truncated_at_char_boundary() {
        let error: ErrorText = format!("x{}", "🦀".repeat(600)).parse().unwrap();
        assert_eq!(error.as_str(), format!("x{}", "🦀".repeat(511)));
    }
}
