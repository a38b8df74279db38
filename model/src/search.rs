//! Search queries. A *term* is a word or a quoted phrase.
//!
//! A term matches where its folded form (see [`fold_text`]) is a substring of the folded content,
//! or of the folded `data` with its JSON escapes decoded.
//!
//! Invariant: if [`Words::matches`] accepts a message, the prefilter [`Words::may_match_bytes`]
//! accepts any bytes that contain its text. So a scan can skip stored messages without decoding
//! them.
//!
//! The prefilter sees `data` with its escapes, so it searches for *fragments*: the parts of a term
//! between the characters that JSON escapes. It does not know where a field begins, and NFC depends
//! on the preceding character, so it compares *skeletons* instead (see [`build_skeleton`]).

use std::str::FromStr;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use unicode_normalization::char::{canonical_combining_class, decompose_canonical};

use crate::text::folding::{fold_case, fold_text};
use crate::text::parsed_from_json_string;
use crate::{Message, limits};

/// Every non-ASCII character that folds to an ASCII one, and that ASCII character.
const ASCII_EQUIVALENTS: [(&str, char); 3] =
    [("\u{212a}", 'k'), ("\u{37e}", ';'), ("\u{1fef}", '`')];

static ASCII_EQUIVALENT_FINDERS: LazyLock<[Finder<'static>; 3]> =
    LazyLock::new(|| ASCII_EQUIVALENTS.map(|(equivalent, _)| Finder::new(equivalent)));

/// Words and "quoted phrases", each of which must occur somewhere in a message, in any case and
/// any Unicode normalization form.
#[derive(Clone, Debug)]
pub struct Words {
    source_text: String,
    /// The folded terms.
    terms: Vec<Finder<'static>>,
    /// The skeletons of the terms' fragments.
    fragments: Vec<Finder<'static>>,
    /// For a query that folds to ASCII, the [`ASCII_EQUIVALENTS`] of its characters. Bytes that
    /// contain none of them need only ASCII lowercasing, which is much faster than a skeleton.
    ascii_equivalents: Option<Vec<&'static Finder<'static>>>,
}

impl Words {
    /// Whether every term occurs in the message's content or data.
    pub fn matches(&self, message: &Message) -> bool {
        let data = message.data.as_ref().map_or_default(|data| decode_escapes(data.as_str()));
        // No term contains U+0000, so none can match across the separator.
        let folded = fold_text(&[message.content.as_str(), &data].join("\0"));
        contains_all(folded.as_bytes(), &self.terms)
    }

    /// The prefilter: false only if a message stored as `bytes` cannot match.
    pub fn may_match_bytes(&self, bytes: &[u8]) -> bool {
        let can_ignore_non_ascii = self.ascii_equivalents.as_ref().is_some_and(|equivalents| {
            equivalents.iter().all(|equivalent| equivalent.find(bytes).is_none())
        });
        let haystack =
            if can_ignore_non_ascii { bytes.to_ascii_lowercase() } else { build_skeleton(bytes) };
        contains_all(&haystack, &self.fragments)
    }
}

fn contains_all(haystack: &[u8], needles: &[Finder]) -> bool {
    needles.iter().all(|needle| needle.find(haystack).is_some())
}

/// Decomposes and lowercases the text in `bytes`, and drops its combining marks.
///
/// Each character is mapped independently of its neighbours, and folding does not change the
/// result. So the skeleton of a matching term is a substring of the skeleton of the stored bytes.
fn build_skeleton(bytes: &[u8]) -> Vec<u8> {
    let lowercase = bytes.to_ascii_lowercase();
    let mut skeleton = String::with_capacity(lowercase.len());
    for chunk in lowercase.utf8_chunks() {
        if chunk.valid().is_ascii() {
            skeleton.push_str(chunk.valid());
            continue;
        }
        for character in chunk.valid().chars() {
            decompose_canonical(character, |part| {
                if part.is_ascii() {
                    skeleton.push(part.to_ascii_lowercase());
                } else if canonical_combining_class(part) == 0 {
                    skeleton.push(fold_case(part));
                }
            });
        }
    }
    skeleton.into_bytes()
}

/// Whether RFC 8785, the stored form of `data`, writes `character` as an escape sequence.
fn is_escaped_in_json(character: char) -> bool {
    matches!(character, '"' | '\\' | '\0'..='\u{1f}')
}

/// Replaces each escape sequence in RFC 8785 text with the character that it encodes.
fn decode_escapes(mut json: &str) -> String {
    let mut decoded = String::with_capacity(json.len());
    while let Some(start) = json.find('\\') {
        let escape_length = if json[start..].starts_with("\\u") { 6 } else { 2 };
        let Some(escape) = json.get(start..start + escape_length) else { break };
        decoded.push_str(&json[..start]);
        decoded.extend(serde_json::from_str::<char>(&format!("\"{escape}\"")));
        json = &json[start + escape_length..];
    }
    decoded + json
}

impl FromStr for Words {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        crate::text::reject_nul(text)?;
        if text.len() > limits::MAX_SEARCH_BYTES {
            return Err(format!("is over the limit of {} bytes", limits::MAX_SEARCH_BYTES));
        }
        let terms = text.split(['"', '“', '”']).enumerate().flat_map(|(index, part)| {
            let is_quoted = index % 2 == 1;
            part.split(move |character: char| character.is_whitespace() && !is_quoted)
        });
        let terms: Vec<_> = terms.filter(|term| !term.trim().is_empty()).map(fold_text).collect();
        if terms.is_empty() {
            return Err("must contain at least one word".into());
        }
        let fragments = terms.iter().flat_map(|term| term.split(is_escaped_in_json));
        let fragments = fragments
            .map(|fragment| Finder::new(&build_skeleton(fragment.as_bytes())).into_owned())
            .collect();
        let ascii_equivalents = terms.iter().all(|term| term.is_ascii()).then(|| {
            std::iter::zip(ASCII_EQUIVALENTS, &*ASCII_EQUIVALENT_FINDERS)
                .filter(|((_, ascii), _)| terms.iter().any(|term| term.contains(*ascii)))
                .map(|(_, finder)| finder)
                .collect()
        });
        let terms = terms.iter().map(|term| Finder::new(term).into_owned()).collect();
        Ok(Self { source_text: text.into(), terms, fragments, ascii_equivalents })
    }
}

impl serde::Serialize for Words {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&self.source_text)
    }
}

parsed_from_json_string!(Words, {"type": "string", "minLength": 1, "maxLength": limits::MAX_SEARCH_BYTES});

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};
    use unicode_normalization::UnicodeNormalization;

    use super::*;
    use crate::codec;
    use crate::message::tests::build_message;

    #[test]
    fn all_terms_and_phrases_must_match() {
        let message = build_message(
            r#"{"type":"deploy","content":"Roll back the ΟΔΟΣ Café build","data":{"pr":"X-17"}}"#,
        );
        let is_match = |words: &str| words.parse::<Words>().unwrap().matches(&message);
        for words in ["BUILD roll", "\"roll back\"", "CAFÉ οδος", "x-17 back", "\"the"] {
            assert!(is_match(words), "{words}");
        }
        for words in ["roll forward", "\"back roll\"", "deploy", "r.ll", "build{"] {
            assert!(!is_match(words), "{words}");
        }
        assert!(" \"\" ".parse::<Words>().is_err());
    }

    /// Applies the prefilter and then the exact match, as a scan does.
    fn matches_query(content: &str, data: Value, query: &str) -> bool {
        let message =
            build_message(&json!({"type": "t", "content": content, "data": data}).to_string());
        let words: Words = query.parse().unwrap();
        let is_match = words.matches(&message);
        assert!(
            !is_match || words.may_match_bytes(&codec::encode(&message)),
            "prefilter drops {query:?}"
        );
        is_match
    }

    #[test]
    fn canonically_equivalent_text_matches() {
        for text in ["Résumé", "검색", "パス", "Việt", "\u{212a}elvin", "a\u{37e}", "İz"] {
            let forms: [String; 3] = [text.into(), text.nfc().collect(), text.nfd().collect()];
            for stored in &forms {
                for query in &forms {
                    assert!(matches_query(stored, Value::Null, query), "{stored:?} {query:?}");
                    assert!(matches_query("-", json!([stored]), query), "{stored:?} {query:?}");
                }
            }
        }
    }

    #[test]
    fn accents_are_significant_in_both_forms() {
        for content in ["caf\u{e9}", "cafe\u{301}"] {
            assert!(!matches_query(content, Value::Null, "cafe"));
            assert!(!matches_query(content, Value::Null, "caf\u{e8}"));
        }
    }

    #[test]
    fn data_matches_without_escapes() {
        let data = json!({"a\\b": "D:\\new\\u0041", "log": "one\ntwo\u{1b}[0m", "size": 1e21});
        for query in ["a\\b", "d:\\new\\u0041", "\"one\ntwo\"", "two\u{1b}[0m", "1e+21"] {
            assert!(matches_query("-", data.clone(), query), "{query:?}");
        }
        for query in ["ntwo", "u001b", "d:\\\\new"] {
            assert!(!matches_query("-", data.clone(), query), "{query:?}");
        }
    }

    #[test]
    fn length_prefix_does_not_compose_with_content() {
        let content = format!("\u{301}{}", "-".repeat(usize::from(b'e') - 2));
        assert!(matches_query(&content, Value::Null, "\u{301}-"));
    }

    #[test]
    fn prefilter_rejects_absent_terms() {
        for query in ["absent", "kelvin", "résumé", "검색", "d:\\absent"] {
            let words: Words = query.parse().unwrap();
            assert!(!words.may_match_bytes("d:\\\\café \u{212a}".as_bytes()), "{query}");
        }
    }

    #[test]
    fn prefilter_assumptions_hold_for_every_character() {
        for character in '\u{80}'..='\u{2ffff}' {
            let text = character.to_string();
            let folded = fold_text(&text);
            let skeletons = [&text, &folded].map(|text| build_skeleton(text.as_bytes()));
            assert_eq!(skeletons[0], skeletons[1], "{character:?}");
            if let Some(ascii) = folded.chars().find(char::is_ascii) {
                assert!(ASCII_EQUIVALENTS.contains(&(&text, ascii)), "{character:?}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(9),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn prefilter_accepts_matching_word(
            prefix in "[a-zA-ZÀ-ÿΑ-ωİK🦀 ]{0,300}",
            word in "[a-zA-ZÀ-ÿΑ-ωİK🦀]{1,6}",
        ) {
            let content = prefix + &word;
            let message = build_message(&serde_json::json!({"type": "t", "content": content}).to_string());
            let words: Words = word.parse().unwrap();
            prop_assert!(words.matches(&message));
            prop_assert!(words.may_match_bytes(&codec::encode(&message)));
        }

        #[test]
        fn every_substring_of_folded_data_matches(
            text in "[eEjJkÉİ\u{212a}\u{301}\u{30c}\u{323}\u{1100}\u{1161}\u{11a8}\\\\\u{1b}]{1,12}",
            start in 0..4_usize,
            length in 1..6_usize,
        ) {
            let query: String = fold_text(&text).chars().skip(start).take(length).collect();
            prop_assume!(!query.is_empty());
            prop_assert!(matches_query("-", json!([text]), &query));
        }
    }
}
