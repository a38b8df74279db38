//! Folding: mapping text to a form in which case and Unicode normalization make no difference.

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Returns `text` in lowercase NFC. Canonically equivalent strings have the same result.
pub(crate) fn fold_text(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Lowercasing can enable a composition: `j` composes with U+030C, and `J` does not.
    normalize_nfc(normalize_nfc(text.into()).chars().map(fold_case).collect())
}

fn normalize_nfc(text: String) -> String {
    if is_nfc(&text) { text } else { text.nfc().collect() }
}

/// Lowercases one character. A non-ASCII character, such as U+0130, never becomes an ASCII one.
pub(crate) fn fold_case(character: char) -> char {
    match character.to_lowercase().next() {
        Some('ς') => 'σ',
        Some(lowercase) if lowercase.is_ascii() == character.is_ascii() => lowercase,
        _ => character,
    }
}
