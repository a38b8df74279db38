//! Byte-order marks and unpaired surrogates in a hook's input and in a host's files.

use std::fs;

use std::process::Stdio;

use crate::support::*;

#[test]
fn hook_accepts_any_input_encoding() {
    let home = Home::new();
    home.run("send --source lead --target me text");
    let cases: [(&str, &[u8]); 4] =
        [("\u{feff}", b"text"), ("", br"a\ud83d"), ("\u{feff}", br"\ude00"), ("", b"caf\xe9")];
    for (index, (prefix, prompt)) in cases.into_iter().enumerate() {
        let members = format!(r#""hook_event_name":"SessionStart","session_id":"s{index}""#);
        let input =
            [format!(r#"{prefix}{{{members},"prompt":""#).as_bytes(), prompt, b"\"}"].concat();
        // A hook that exceeds its own timeout prints nothing, so it is retried.
        let output = wait_for("a notification", || {
            let mut hook =
                home.build_command("hook claude-code --as me").stdin(Stdio::piped()).start();
            // The pipe stays open: a hook must not wait for the end of its input.
            hook.write_stdin(&input);
            hook.wait_for_exit().stdout.parse::<serde_json::Value>().ok()
        });
        assert!(output.to_string().contains("from lead"), "{output}");
    }
}

#[test]
fn install_preserves_unpaired_surrogates() {
    let home = Home::new();
    let path = home.join(".claude.json");
    let member = r#""projects": {"\uDE00": "a\ud83d"}"#;
    let original = format!("{{\n  {member}\n}}\n");
    fs::write(&path, &original).unwrap();

    home.run("clients install claude-code --identity me");
    let installed = read_text(&path);
    assert!(installed.contains(member) && installed.contains("agent-bridge"), "{installed}");

    home.run("clients uninstall claude-code");
    assert_eq!(read_text(&path), original);
}

#[test]
fn doctor_accepts_unpaired_surrogate() {
    let home = Home::new();
    fs::create_dir(home.join(".claude")).unwrap();
    let settings = concat!("\u{feff}", r#"{"note": "\ud83d", "disableAllHooks": true}"#);
    fs::write(home.join(".claude/settings.json"), settings).unwrap();
    home.run("clients install claude-code --identity me");

    let output = home.build_command("doctor").capture_output();

    assert_contains(output.stdout, "disableAllHooks");
}
