//! The config file: `AGENT_BRIDGE_KEY=value` lines.
//!
//! Invariant: line endings and byte-order marks do not affect the values, and a malformed line is
//! an error. Skipping such a line could send messages to the wrong workspace.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use bridge_store::files::{self, IfExists};

use super::PREFIX;
use crate::{ClientError, Result};

const MAX_FILE_BYTES: usize = 1 << 20;

/// Values by key, without the prefix.
pub type Values = BTreeMap<String, String>;

/// A file that does not exist has no values.
pub fn read(path: &Path) -> Result<Values> {
    let read_prefix = |file: File| io::read_to_string(file.take(MAX_FILE_BYTES as u64 + 1));
    let text = match File::open(path).and_then(read_prefix) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text.map_err(ClientError::with_path(path))?,
    };
    let path = path.display();
    if text.len() > MAX_FILE_BYTES {
        return Err(ClientError::Settings(format!("{path} is too large to be a config file")));
    }
    // The error omits the line's text, because it may hold a token.
    parse(&text).map_err(|line_number| {
        ClientError::Settings(format!(
            "line {line_number} of {path} is not KEY=value, with the key in capitals and any quotes straight"
        ))
    })
}

pub fn write(path: &Path, values: &[(&str, &str)], if_exists: IfExists) -> Result<()> {
    let text = render(values)?;
    // Writes the target of a symbolic link, so that the link is preserved.
    let target = files::follow_links(path);
    files::write(&target, text.as_bytes(), if_exists).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => ClientError::Settings(format!(
            "{} already exists; give --force to replace it, or --config for another file",
            path.display()
        )),
        _ => ClientError::with_path(path)(cause),
    })
}

pub fn to_pairs(values: &Values) -> Vec<(&str, &str)> {
    values.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

/// Returns the file's text for `values`. Fails if a value would not parse back unchanged.
pub fn render(values: &[(&str, &str)]) -> Result<String> {
    let render_line = |&(key, value): &(&str, &str)| {
        let candidates = [value.to_owned(), format!("\"{value}\""), format!("'{value}'")];
        let is_lossless = |candidate: &String| {
            !candidate.contains(['\n', '\r']) && unquote_value(candidate.trim()) == Some(value)
        };
        let candidate = candidates.into_iter().find(is_lossless).ok_or_else(|| {
            ClientError::Settings(format!("this {PREFIX}{key} cannot be written on one line"))
        })?;
        Ok(format!("{PREFIX}{key}={candidate}\n"))
    };
    values.iter().map(render_line).collect()
}

/// Fails with the number of the first malformed line.
fn parse(text: &str) -> std::result::Result<Values, usize> {
    let mut values = Values::new();
    let lines = text.lines().flat_map(|line| line.split('\r'));
    // In concatenated files, any line can start with a byte-order mark.
    let lines = lines.map(|line| line.trim_start_matches('\u{feff}').trim());
    for (line_number, line) in (1_usize..).zip(lines) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (key, value) = parse_assignment(line).ok_or(line_number)?;
        values.extend(key.strip_prefix(PREFIX).map(|key| (key.to_owned(), value.to_owned())));
    }
    Ok(values)
}

fn parse_assignment(line: &str) -> Option<(&str, &str)> {
    let (left, value) = line.split_once('=')?;
    match left.split_whitespace().collect::<Vec<_>>()[..] {
        [key] | ["export", key] if is_valid_key(key) => Some((key, unquote_value(value)?)),
        _ => None,
    }
}

/// Keys without the prefix are ignored, so a prefix in the wrong case, or with an invisible
/// character, must be an error.
fn is_valid_key(key: &str) -> bool {
    let uppercase = key.to_ascii_uppercase();
    key.bytes().all(|byte| byte.is_ascii_graphic())
        && (key == uppercase || !uppercase.starts_with(PREFIX))
}

/// Removes a value's quotes and trailing comment. Returns `None` if its quoting is malformed.
fn unquote_value(text: &str) -> Option<&str> {
    let trimmed = Some(text.trim()).filter(|text| !text.starts_with(['“', '”', '„', '‘', '’']))?;
    let Some(quote) = trimmed.chars().next().filter(|first| ['"', '\''].contains(first)) else {
        let comment = [" #", "\t#"].iter().filter_map(|start| text.find(start)).min();
        return Some(text[..comment.unwrap_or(text.len())].trim());
    };
    let (value, rest) = trimmed[1..].split_once(quote)?;
    (rest.is_empty() || rest.trim_start().starts_with('#')).then_some(value)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn formatting_does_not_affect_values() {
        let expected =
            parse("AGENT_BRIDGE_WORKSPACE=my team\nAGENT_BRIDGE_URL=http://x/#a\n").unwrap();
        assert_eq!(expected["WORKSPACE"], "my team");
        for text in [
            "\u{feff}AGENT_BRIDGE_WORKSPACE=my team\r\nAGENT_BRIDGE_URL=http://x/#a\r\n",
            "# old\rAGENT_BRIDGE_WORKSPACE=my team\rAGENT_BRIDGE_URL=http://x/#a\r",
            "AGENT_BRIDGE_WORKSPACE=my team\n\u{feff}AGENT_BRIDGE_URL=http://x/#a",
            "export AGENT_BRIDGE_WORKSPACE='my team'\n\n# note\n AGENT_BRIDGE_URL = \"http://x/#a\"",
            "AGENT_BRIDGE_WORKSPACE=my team # ours\nOTHER=1\nAGENT_BRIDGE_URL='http://x/#a' # it",
        ] {
            assert_eq!(parse(text).as_ref(), Ok(&expected), "{text:?}");
        }
    }

    #[test]
    fn malformed_line_is_reported() {
        assert_eq!(parse("# fine\nAGENT_BRIDGE_WORKSPACE team"), Err(2));
        assert_eq!(parse("AGENT_BRIDGE_WORKSPACE=\"team"), Err(1));
        assert_eq!(parse("set AGENT_BRIDGE_WORKSPACE=team"), Err(1));
        assert_eq!(parse("AGENT_BRIDGE_WORKSPACE=“team”"), Err(1));
        assert_eq!(parse("agent_bridge_workspace=team"), Err(1));
        assert_eq!(parse("\u{200b}AGENT_BRIDGE_WORKSPACE=team"), Err(1));
    }

    fn generate_text(rng: &mut StdRng, max_pieces: usize) -> String {
        let pieces: Vec<_> = "\nAGENT_BRIDGE_A=|\nexport AGENT_BRIDGE_B = |=|#| #|\"|'|“| |\t|\r|\n|\0|\\|x|é|😀|\u{a0}|\u{feff}|\u{2028}"
            .split('|')
            .collect();
        let count = rng.random_range(0..=max_pieces);
        (0..count).map(|_| pieces[rng.random_range(0..pieces.len())]).collect()
    }

    #[test]
    fn random_values_round_trip() {
        let mut rng = StdRng::seed_from_u64(11);
        let mut parsed_count = 0;
        let mut rendered_count = 0;
        for _ in 0..10_000 {
            let text = format!("AGENT_BRIDGE_DB={}", generate_text(&mut rng, 10));
            if let Ok(values) = parse(&text) {
                assert_eq!(parse(&render(&to_pairs(&values)).unwrap()), Ok(values), "{text:?}");
                parsed_count += 1;
            }
            let value = generate_text(&mut rng, 6);
            if let Ok(text) = render(&[("DB", &value)]) {
                assert_eq!(parse(&text), Ok(Values::from([("DB".into(), value)])), "{text:?}");
                rendered_count += 1;
            }
        }
        assert!(parsed_count > 1000 && rendered_count > 1000, "{parsed_count}, {rendered_count}");
    }

    #[test]
    fn special_characters_round_trip() {
        for value in ["plain", "a #b", " padded ", "\"quoted\"", "it's"] {
            assert_eq!(parse(&render(&[("DB", value)]).unwrap()).unwrap()["DB"], value);
        }
    }

    #[test]
    fn multiline_value_is_rejected() {
        assert!(render(&[("DB", "two\nAGENT_BRIDGE_URL=lines")]).is_err());
    }
}
