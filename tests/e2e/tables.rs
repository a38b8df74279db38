//! `--format table`.

use crate::support::*;

const CONTROL_TEXT: &str = "\u{1b}[2J\u{9b}31m\u{202e}\u{7}one\r\ntwo";

/// Creates a store with control characters in each field that a table shows, a sender with a
/// double-width name, and a long message. Returns the long message's id.
fn create_messages(home: &Home) -> String {
    let run_with_control_text = |line: &str| {
        home.build_command(line).arg(CONTROL_TEXT).expect_json();
    };
    let mut send = home.build_command("send --as 名前 --target bob --type");
    send.args([CONTROL_TEXT; 2]).expect_json();
    let id = home.send_message(&format!("--as lead --target bob {}", "long".repeat(99)));
    let lease = home.claim_next("bob").to_arguments();
    run_with_control_text(&format!("nack --as bob {lease} --dead --error"));
    run_with_control_text("join --as bob --instance i --capability");
    run_with_control_text(&format!("reply --as bob --message-id {id}"));
    id
}

fn render_table(home: &Home, line: &str) -> String {
    home.build_command(&format!("{line} --format table")).expect_success().stdout
}

#[test]
fn control_characters_are_escaped() {
    let home = Home::new();
    create_messages(&home);
    for line in ["inbox", "get", "search one", "dead-letters", "presence", "watch --polls 1"] {
        let table = render_table(&home, &format!("{line} --as bob"));
        assert_contains(&table, r"\u{1b}[2J\u{9b}31m\u{202e}\u{7}one\r\n");
        assert!(!table.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{7}', '\r']), "{line}");
    }
}

#[test]
fn columns_are_aligned_and_truncated() {
    let home = Home::new();
    create_messages(&home);

    // Both names are four columns wide, so byte offsets then equal column offsets.
    let table = render_table(&home, "inbox --as bob").replace("名前", "wide");

    let lines = Vec::from_iter(table.lines());
    assert_eq!([lines[1].find("bob"), lines[2].find("bob")], [lines[0].find("TARGETS"); 2]);
    assert!(lines[2].ends_with("lon…") && lines[4].starts_with("cursor"), "{table}");
}

#[test]
fn nested_rows_get_their_own_table() {
    let home = Home::new();
    let id = create_messages(&home);
    let table = render_table(&home, &format!("trail --as lead --message-id {id}"));
    assert_contains(table, "events of bob:");
}
