//! A store restored from a copy of its files, while clients hold cursors from later history.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Restores `copy` as a file-system snapshot would: no timestamp shows that the files are a copy.
fn roll_back_snapshot(home: &Home) {
    home.stop_node(Signal::TERM);
    home.run_script(r#"rm -r "$0"; cp -a copy "$0"; touch "$0"/journal/*/*.segment"#);
}

fn send_messages(home: &Home, prefix: &str, count: usize) -> Vec<String> {
    let contents: Vec<_> = (0..count).map(|index| format!("{prefix}-{index}")).collect();
    for content in &contents {
        home.run(&format!("send --source lead --target reader --delivery-mode mailbox {content}"));
    }
    contents
}

/// A home with one message in `copy`, and a cursor that follows five more.
fn create_lost_history() -> (Home, String) {
    let home = Home::new();
    send_messages(&home, "kept", 1);
    home.copy_store();
    send_messages(&home, "lost", 5);
    let cursor = as_str(&home.run("inbox --as reader")["cursor"]).to_owned();
    (home, cursor)
}

fn read_inbox(home: &Home, cursor: &str) -> Value {
    home.run(&format!("inbox --as reader --cursor {cursor}"))
}

/// The cursor that a client makes from a cached sequence, which has no creation time.
fn strip_creation_time(cursor: &str) -> String {
    let json = BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap();
    let Value::Object(mut fields) = serde_json::from_slice(&json).unwrap() else { panic!() };
    fields.remove("createdMs").unwrap();
    BASE64_URL_SAFE_NO_PAD.encode(Value::Object(fields).to_string())
}

#[test]
fn cursors_survive_file_copy() {
    for script in [
        r#"rm -r "$0"; cp -a copy "$0""#,
        r#"rm -r "$0"; cp -r copy "$0""#,
        r#"rm -r "$0"; mv copy "$0""#,
        r#"cp -a copy/journal "$0""#,
        r#"cp -a copy/. "$0""#,
        r#"cp -r copy/. "$0""#,
        r#"tar -C copy -c . | tar -C "$0" -x"#,
    ] {
        let (home, cursor) = create_lost_history();
        home.stop_node(Signal::TERM);
        home.run_script(script);
        // More than were lost, so that the cursor's sequence alone cannot reveal the loss.
        let expected = send_messages(&home, "new", 8);

        for cursor in [strip_creation_time(&cursor), cursor] {
            assert_eq!(get_contents(&read_inbox(&home, &cursor)), expected, "{script}");
        }
    }
}

#[test]
fn copy_starts_exactly_one_epoch() {
    let home = Home::new();
    let count_epochs = |signal| {
        home.stop_node(signal);
        send_messages(&home, "next", 1);
        home.read_journal("--kind epoch").len()
    };
    let large = home.run(&format!("send --source lead {}", "x".repeat(65_536)));
    // This erasure closes the segment, so the last one is empty.
    home.run(&format!("erase --message-id {} --apply", as_str(&large["message"]["id"])));
    assert_eq!([Signal::TERM, Signal::KILL].map(count_epochs), [0, 0]);

    home.copy_store();
    home.run_script(r#"rm -r "$0"; cp -r copy "$0""#);

    assert_eq!([Signal::TERM, Signal::KILL, Signal::TERM].map(count_epochs), [1, 1, 1]);
}

#[test]
fn cursors_survive_rollback() {
    for new_count in [1, 12] {
        let (home, cursor) = create_lost_history();
        roll_back_snapshot(&home);
        let expected = send_messages(&home, "new", new_count);

        let page = read_inbox(&home, &cursor);

        assert_eq!(get_contents(&page), expected);
        assert_eq!(page["cursorRewound"], true);
        let next_page = read_inbox(&home, as_str(&page["cursor"]));
        assert_eq!((&next_page["messages"], next_page.get("cursorRewound")), (&json!([]), None));
    }
}

#[test]
fn empty_page_rewinds_cursor() {
    let (home, cursor) = create_lost_history();
    roll_back_snapshot(&home);
    let empty_page = read_inbox(&home, &cursor);
    let expected = send_messages(&home, "new", 12);

    assert_eq!(empty_page["messages"], json!([]));
    assert_eq!(get_contents(&read_inbox(&home, as_str(&empty_page["cursor"]))), expected);
}

#[test]
fn undated_cursor_past_head_is_rewound() {
    let (home, cursor) = create_lost_history();
    roll_back_snapshot(&home);
    send_messages(&home, "new", 1);

    let page = read_inbox(&home, &strip_creation_time(&cursor));

    assert_eq!(get_contents(&page), ["kept-0", "new-0"]);
}

#[test]
fn hook_notifies_after_rollback() {
    let (home, _) = create_lost_history();
    let installation = home.run("clients install claude-code --identity reader");
    let session = HostSession::new(&home, &installation);
    session.wait_for_notification("PostToolUse", json!({}));
    roll_back_snapshot(&home);
    send_messages(&home, "new", 1);

    // A hook drops its cursor after 30 seconds, so a longer retry would prove nothing.
    assert!((0..5).any(|_| !session.run_hook("PostToolUse", json!({})).is_null()));
}

#[test]
fn streams_and_caches_survive_rollback() {
    let [server, client_home] = [Home::new(), Home::new()];
    let token = server.create_token("default", "reader");
    send_messages(&server, "kept", 1);
    server.copy_store();
    send_messages(&server, "lost", 5);
    let gateway = Gateway::start(&server, "");
    let url = gateway.url.clone();
    let port = gateway.port();
    let run_client = |line: &str| {
        let mut command =
            client_home.build_command(&format!("{line} --as reader --workspace default"));
        command.use_gateway(&url, &token).expect_json()
    };
    run_client("sync");
    drop(gateway);
    let offline_cursor = as_str(&run_client("inbox")["cursor"]).to_owned();
    roll_back_snapshot(&server);
    let expected = send_messages(&server, "new", 12);
    let gateway = Gateway::start(&server, &format!("--port {port}"));

    let client = gateway.create_client(&token).with_header("last-event-id", &offline_cursor);
    assert_contains(client.open_stream("").read_field("data"), r#""new-0""#);
    run_client("sync");
    drop(gateway);

    let cached_page = run_client("inbox");
    assert_eq!(cached_page["source"], "cache");
    assert_eq!(get_contents(&cached_page), [vec!["kept-0".to_owned()], expected].concat());
}
