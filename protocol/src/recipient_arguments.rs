//! Recognizing a recipient under an argument name that the operation does not support.
//!
//! Ignoring such an argument would turn a private message into a broadcast, which cannot be undone.
//! A false positive costs the caller one corrected call, so the patterns are broad.

/// An argument name that contains one of these could name a recipient.
const RECIPIENT_SUBSTRINGS: [&str; 13] = [
    "address",
    "agent",
    "assign",
    "audience",
    "destination",
    "inbox",
    "mailbox",
    "mention",
    "notify",
    "receiver",
    "recipient",
    "target",
    "worker",
];
/// An argument name that has one of these as a whole word could name a recipient. They are too
/// short to match as substrings.
const RECIPIENT_WORDS: [&str; 14] = [
    "bcc", "cc", "dest", "dm", "dst", "for", "peer", "peers", "sendto", "to", "toid", "user",
    "users", "who",
];
/// An argument name that starts with one of these describes the sender, as `source_agent` does.
const SENDER_WORDS: [&str; 4] = ["author", "from", "sender", "source"];

/// Returns whether an argument called `name` could hold a recipient.
pub fn is_recipient_argument(name: &str) -> bool {
    let words = split_words(name);
    let is_recipient_word = |word: &String| {
        RECIPIENT_WORDS.contains(&word.as_str())
            || RECIPIENT_SUBSTRINGS.iter().any(|substring| word.contains(substring))
    };
    words.first().is_some_and(|word| !SENDER_WORDS.contains(&word.as_str()))
        && words.iter().any(is_recipient_word)
}

/// Splits a snake_case, kebab-case or camelCase identifier into lowercase words.
fn split_words(identifier: &str) -> Vec<String> {
    let characters: Vec<char> = identifier.chars().collect();
    characters
        .split(|character| !character.is_alphabetic())
        .flat_map(|run| run.chunk_by(|left, right| !(left.is_lowercase() && right.is_uppercase())))
        .map(|word| String::from_iter(word).to_lowercase())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recipient_names_match_in_any_naming_style() {
        for name in ["to", "TO", "_to", "toId", "ToID", "send-to", "to2", "assignees", "agent_id"] {
            assert!(is_recipient_argument(name), "{name}");
        }
    }

    #[test]
    fn other_names_do_not_match() {
        for name in ["", "topic", "token", "format", "auto", "source_agent", "fromAgent"] {
            assert!(!is_recipient_argument(name), "{name}");
        }
    }
}
