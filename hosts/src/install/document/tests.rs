use serde_json::json;

use super::*;

const BRIDGE_HOOK: &str = "AGENT_BRIDGE_CONFIG=/c exec /bin/agent-bridge hook codex";

fn parse_key(dotted: &str) -> Vec<String> {
    dotted.split('.').map(String::from).collect()
}

fn build_set(dotted: &str, value: &str) -> [Setting; 1] {
    [Setting::Set { key: parse_key(dotted), value: value.into() }]
}

fn build_removal(dotted: &str) -> [Setting; 1] {
    [Setting::Remove { key: parse_key(dotted), kept_depth: 0 }]
}

fn build_stop_hooks(entries: &[Value]) -> [Setting; 1] {
    [Setting::Hooks { event: "Stop", entries: entries.to_vec() }]
}

#[test]
fn set_then_remove_preserves_formatting() {
    let json = "// mine\n{\n\t\"z\": 1.50, // why\n\t\"a\": {\"b\": [1,2]}\n}\n";
    let toml = "# mine\nz = 1.50 # why\n\n[servers.other]\ncommand = 'x'\n\n[a]\nb = [1,2]\n";
    for (format, unix_text) in [(Format::Json, json), (Format::Toml, toml)] {
        let edited_unix_text = format
            .edit_text(unix_text, &build_set("servers.bridge.command", "a \"b\" \\"))
            .unwrap();
        let to_windows_text = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for (text, expected) in [
            (unix_text.to_owned(), edited_unix_text.clone()),
            (to_windows_text(unix_text), to_windows_text(&edited_unix_text)),
        ] {
            let edited = format
                .edit_text(&text, &build_set("servers.bridge.command", "a \"b\" \\"))
                .unwrap();
            assert_ne!(edited, text);
            assert_eq!(edited, expected);
            assert_eq!(
                format
                    .edit_text(&edited, &build_set("servers.bridge.command", "a \"b\" \\"))
                    .unwrap(),
                edited
            );
            assert_eq!(format.edit_text(&edited, &build_removal("servers.bridge")).unwrap(), text);
        }
    }
}

#[test]
fn inline_and_dotted_toml_tables_are_edited() {
    for text in ["servers = { other = { command = 'x' } }\n", "servers.other.command = 'x'\n"] {
        let edited = Format::Toml.edit_text(text, &build_set("servers.bridge.env.A", "b")).unwrap();
        let document: toml_edit::DocumentMut = edited.parse().unwrap();
        assert_eq!(document["servers"]["bridge"]["env"]["A"].as_str(), Some("b"), "{edited}");
        assert_eq!(document["servers"]["other"]["command"].as_str(), Some("x"), "{edited}");
    }
}

#[test]
fn errors_name_the_line_or_key() {
    let get_error =
        |format: Format, text| format.edit_text(text, &build_set("a.b", "c")).unwrap_err();
    assert!(get_error(Format::Json, "{\r\n\"x\": 1,\r\n\"y\" 2}").starts_with("line 3"));
    assert!(get_error(Format::Json, "{\n\"x\": 1,}").starts_with("line 2"));
    let toml = get_error(Format::Toml, "x = 1\ntoken = hunter2\n");
    assert!(toml.starts_with("line 2") && !toml.contains("hunter2"), "{toml}");
    assert_eq!(get_error(Format::Json, r#"{"a": []}"#), r#""a" is not an object"#);
    assert_eq!(
        get_error(Format::Json, r#"{"a": {}, "a": {}}"#),
        r#""a" appears twice in one object"#
    );
    assert_eq!(get_error(Format::Toml, "a = 1"), r#""a" is not a table"#);
}

#[test]
fn foreign_hooks_are_preserved() {
    let bridge_hook = json!({"command": BRIDGE_HOOK});
    let foreign_hook = json!({"command": "say done"});
    let text = json!({"hooks": {"Stop": [{"hooks": [bridge_hook, foreign_hook]}, foreign_hook]}})
        .to_string();

    let edited = Format::Json.edit_text(&text, &build_stop_hooks(&[])).unwrap();

    let expected = json!({"hooks": {"Stop": [{"hooks": [foreign_hook]}, foreign_hook]}});
    assert_eq!(serde_json::from_str::<Value>(&edited).unwrap(), expected);
}

#[test]
fn removing_a_missing_key_changes_nothing() {
    for text in ["", "{\"servers\": {}, \"hooks\": {\"Stop\": []}}"] {
        assert_eq!(Format::Json.edit_text(text, &build_removal("servers.bridge")).unwrap(), text);
        assert_eq!(Format::Json.edit_text(text, &build_stop_hooks(&[])).unwrap(), text);
    }
}

#[test]
fn unpaired_surrogates_are_preserved() {
    let text = concat!(r#"{"\uDC00": "\ud83d\\ud83d", "b": ""#, "\u{e000}\u{e000}\"}");
    let value = "\u{e001}\u{e001}";

    let edited = Format::Json.edit_text(text, &build_set("a", value)).unwrap();

    assert!(edited.contains(value) && edited.contains("\u{e000}\u{e000}"), "{edited}");
    assert!(edited.contains(r#""\uDC00": "\ud83d\\ud83d""#), "{edited}");
    assert_eq!(Format::Json.edit_text(&edited, &build_set("a", value)).unwrap(), edited);
}
