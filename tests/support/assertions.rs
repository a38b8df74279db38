//! Assertions on error messages that do not depend on their wording.
//!
//! Most commands print an error without a code. A test then passes the expected error variant,
//! which is rendered and compared, or else a value that the message must name.

use std::fmt::Display;

use bridge_client::ClientError;

/// Matches any text. Use it for a field of an expected error whose value the test cannot know.
pub const WILDCARD: &str = "<any>";

/// Whether `text` contains every part of `expected` that is not a [`WILDCARD`].
pub fn contains_pattern(text: &str, expected: &str) -> bool {
    expected.split(WILDCARD).all(|part| text.contains(part))
}

#[track_caller]
pub fn assert_contains(text: impl Display, expected: impl Display) {
    let text = text.to_string();
    let expected = expected.to_string();
    assert!(contains_pattern(&text, &expected), "expected {expected:?} in: {text}");
}

#[track_caller]
pub fn assert_omits(text: impl Display, forbidden: impl Display) {
    let text = text.to_string();
    let forbidden = forbidden.to_string();
    assert!(!text.contains(&forbidden), "found {forbidden:?} in: {text}");
}

/// Asserts that `error` reports an unreachable gateway, to which nothing was sent.
#[track_caller]
pub fn assert_unreachable(error: impl Display) {
    assert_contains(error, ClientError::Unreachable(WILDCARD.into()));
}
