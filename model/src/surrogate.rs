//! Unpaired surrogate escapes in JSON text.
//!
//! JavaScript writes an escape such as `\ud83d` when it serializes a string that was truncated
//! inside a surrogate pair. The JSON grammar allows it, but a Rust string cannot hold its value, so
//! JSON parsers reject the whole document.

use std::borrow::Cow;

const ESCAPE_LENGTH: usize = r"\uXXXX".len();

/// Yields the byte offset of each `\uXXXX` escape in `json` that is an unpaired surrogate.
pub fn find_unpaired_surrogates(json: &str) -> impl Iterator<Item = usize> {
    let mut scan_offset = 0;
    json.match_indices('\\').filter_map(move |(offset, _)| {
        if offset < scan_offset {
            return None;
        }
        // Skips the escaped character, which may be another backslash.
        scan_offset = offset + 2;
        match (parse_escape(json, offset)?, parse_escape(json, offset + ESCAPE_LENGTH)) {
            (0xD800..=0xDBFF, Some(0xDC00..=0xDFFF)) => {
                scan_offset = offset + 2 * ESCAPE_LENGTH;
                None
            }
            (0xD800..=0xDFFF, _) => Some(offset),
            _ => None,
        }
    })
}

/// Returns `json` with the escape of U+FFFD in place of each unpaired surrogate escape.
pub fn replace_unpaired_surrogates(json: &str) -> Cow<'_, str> {
    let mut replaced = Cow::Borrowed(json);
    for offset in find_unpaired_surrogates(json) {
        replaced.to_mut().replace_range(offset..offset + ESCAPE_LENGTH, r"\ufffd");
    }
    replaced
}

/// Returns the UTF-16 code unit of the `\uXXXX` escape at `offset`, if there is one.
fn parse_escape(json: &str, offset: usize) -> Option<u16> {
    let digits = json.get(offset..offset + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpaired_escapes_are_replaced() {
        for (json, expected) in [
            (r"a\ud83d", r"a\ufffd"),
            (r"\uDE00\uD83D", r"\ufffd\ufffd"),
            (r"\ud83d\ud83d\ude00\ude00", r"\ufffd\ud83d\ude00\ufffd"),
            (r"\ud83d\u0041", r"\ufffd\u0041"),
            (r"\\\ud83dééé", r"\\\ufffdééé"),
        ] {
            assert_eq!(replace_unpaired_surrogates(json), expected);
        }
    }

    #[test]
    fn other_text_is_unchanged() {
        for json in [r"\ud83d\ude00", r"\\ud83d", r"\u00e9", r"\ud8", r"\uééé", "\\"] {
            assert_eq!(replace_unpaired_surrogates(json), json);
        }
    }
}
