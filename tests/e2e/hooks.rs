//! The hooks that notify each agent host of new messages and due deliveries.
//!
//! A notification is text for a model, so these tests match on the counts and senders in it.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

/// Sends `me` a message that creates no delivery, and returns its id.
fn send_note(home: &Home, source: &str, flags: &str) -> String {
    home.send_message(&format!(
        "--source {source} --target me --delivery-mode mailbox {flags} message-body"
    ))
}

#[track_caller]
fn assert_notifies(session: &HostSession, event: &str, expected: &str) {
    assert_contains(session.wait_for_notification(event, json!({})), expected);
}

#[track_caller]
fn assert_silent(session: &HostSession, event: &str) {
    assert_eq!(session.run_hook(event, json!({})), Value::Null);
}

/// Asserts that an idle waiter wakes Claude Code, and returns the notification.
#[track_caller]
fn expect_wake(mut waiter: Process) -> String {
    let output = waiter.wait_for_exit();
    assert_eq!(output.exit_code, 2, "{output:?}");
    output.stderr
}

#[track_caller]
fn assert_exits_silently(mut hook: Process) {
    assert_eq!(hook.wait_for_exit(), Output::default());
}

fn start_stop_hook(session: &HostSession) -> Process {
    session.build_hook_command("Stop", HookKind::Foreground, json!({})).start()
}

/// One host's hook protocol. Each array is for session start, after a tool, and at the turn's end.
struct HookProtocol {
    host: &'static str,
    events: [&'static str; 3],
    /// The JSON pointer to the notification in the hook's output.
    pointers: [&'static str; 3],
    /// The `decision` that continues the turn, if the host requires one.
    stop_decision: Option<&'static str>,
}

const CONTEXT_POINTER: &str = "/hookSpecificOutput/additionalContext";
const PROTOCOLS: [HookProtocol; 4] = [
    HookProtocol {
        host: "claude-code",
        events: ["SessionStart", "PostToolUse", "Stop"],
        pointers: [CONTEXT_POINTER; 3],
        stop_decision: None,
    },
    HookProtocol {
        host: "codex",
        events: ["SessionStart", "PostToolUse", "Stop"],
        pointers: [CONTEXT_POINTER, CONTEXT_POINTER, "/reason"],
        stop_decision: Some("block"),
    },
    HookProtocol {
        host: "gemini",
        events: ["SessionStart", "AfterTool", "AfterAgent"],
        pointers: [CONTEXT_POINTER, CONTEXT_POINTER, "/reason"],
        stop_decision: Some("deny"),
    },
    HookProtocol {
        host: "cursor",
        events: ["sessionStart", "postToolUse", "stop"],
        pointers: ["/additional_context", "/additional_context", "/followup_message"],
        stop_decision: None,
    },
];

#[test]
fn every_host_is_notified_once_per_message() {
    let inputs = [
        json!({"source": "startup"}),
        json!({"tool_name": "Read", "tool_input": {"file_path": "a"}, "tool_response": "text"}),
        json!({"stop_hook_active": false, "status": "completed", "loop_count": 0}),
    ];
    for HookProtocol { host, events, pointers, stop_decision } in PROTOCOLS {
        let home = Home::new();
        let session = HostSession::install(&home, host);
        let stop_event = events[2];
        for (index, source) in ["a", "b", "c"].into_iter().enumerate() {
            send_note(&home, source, "");

            let output = session.wait_for_notification(events[index], inputs[index].clone());

            let notification = as_str(output.pointer(pointers[index]).unwrap_or(&output));
            assert_contains(notification, format!("1 unread message from {source}."));
            assert_omits(notification, "message-body");
            if events[index] == stop_event {
                assert_eq!(output["decision"], json!(stop_decision), "{host}");
            }
            assert_silent(&session, stop_event);
        }
        assert_eq!(home.read_inbox("--as me --receipt-state unread").len(), 3);
    }
}

#[test]
fn passive_messages_do_not_continue_turn() {
    let home = Home::new();
    let session = HostSession::install(&home, "codex");
    home.run("send --source lead broadcast");
    home.run("send --source me --target me own");
    send_note(&home, "lead", "--type receipt");
    home.run(&format!("acknowledge --as me --ids {}", send_note(&home, "lead", "")));

    assert_silent(&session, "Stop");
    assert_notifies(&session, "SessionStart", "2 unread messages from lead");
}

#[test]
fn due_delivery_continues_turn_once_per_attempt() {
    let home = Home::new();
    let session = HostSession::install(&home, "codex");
    let wait_for_reason = || session.wait_for_notification("Stop", json!({}))["reason"].take();

    home.run("send --source lead --target me --priority urgent --retry-base-ms 1 job");
    assert_contains(wait_for_reason(), "1 delivery due");
    let claim = home.claim_next("me");
    assert_silent(&session, "Stop");

    home.run(&format!("nack --as me {} --error failed", claim.to_arguments()));
    assert!(as_str(&wait_for_reason()).starts_with("Agent Bridge: 1 delivery due"));
    assert_silent(&session, "Stop");
}

#[test]
fn inactive_requests_are_not_announced() {
    let home = Home::new();
    let session = HostSession::install(&home, "codex");
    home.run("send --source ops --target me cancelled");
    let delivery_id = &home.run("deliveries --as ops")["deliveries"][0]["id"];
    home.run(&format!("cancel --as ops {}", as_str(delivery_id)));
    home.run("send --source ops --target me --not-before 2999-01-01 scheduled");
    assert_silent(&session, "Stop");

    send_note(&home, "lead", "");

    for event in ["Stop", "SessionStart"] {
        let output = session.wait_for_notification(event, json!({}));
        assert_contains(&output, "1 unread message from lead.");
        assert_omits(&output, " due");
    }
}

#[test]
fn scheduled_backlog_hides_no_active_message() {
    let home = Home::new();
    let session = HostSession::install(&home, "codex");
    send_note(&home, "lead", "");
    let gateway = Gateway::start(&home, "--no-rate-limits");
    let ops = gateway.create_client(&home.create_token("default", "ops"));
    let policy = json!({"notBefore": "2999-01-01T00:00:00Z"});
    for _ in 0..101 {
        ops.send_message(with_field(build_job("me", "job"), "deliveryPolicy", policy.clone()));
    }
    home.run("send --source qa --target me job");

    let output = session.wait_for_notification("Stop", json!({}));

    assert_contains(&output, "2 unread messages from lead, qa.");
    assert_contains(&output, "1 delivery due");
}

#[test]
fn scheduled_request_wakes_waiter_when_due() {
    let home = Home::new();
    let waiter = HostSession::install(&home, "claude-code").start_idle_waiter();
    let not_before = bridge_client::now().plus_ms(2000);

    home.run(&format!("send --source lead --target me --not-before {not_before} job"));

    assert_contains(expect_wake(waiter), "1 delivery due");
    assert!(bridge_client::now().millis() >= not_before.millis());
}

#[test]
fn message_wakes_only_newest_waiter() {
    let home = Home::new();
    let session = HostSession::install(&home, "claude-code");
    assert_eq!(session.hooks["Stop"][0]["hooks"][1]["asyncRewake"], true);
    let [older, newer] = [(); 2].map(|()| session.start_idle_waiter());

    send_note(&home, "lead", "");

    assert_exits_silently(older);
    assert_contains(expect_wake(newer), "1 unread message from lead.");
}

#[test]
fn unattended_session_does_not_wait() {
    let home = Home::new();
    let session = HostSession::install(&home, "claude-code");
    let mut hook = session.build_hook_command("SessionStart", HookKind::Background, json!({}));
    hook.env("CLAUDE_CODE_SESSION_ATTENDED", "0").env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli");
    assert_exits_silently(hook.start());
}

#[test]
fn waiter_exits_after_session_end() {
    let home = Home::new();
    let session = HostSession::install(&home, "claude-code");
    let waiter = session.start_idle_waiter();

    session.run_hook("SessionEnd", json!({"reason": "exit"}));
    send_note(&home, "lead", "");

    assert_exits_silently(waiter);
}

#[test]
fn codex_is_woken_through_its_queue() {
    let home = Home::new();
    let session = HostSession::install(&home, "codex");
    let mock_codex = home.join("bin/codex");
    write_file(&mock_codex, "#!/bin/sh\nprintf '%s\\n' \"$@\" >\"$HOME/arguments\"\n");
    set_mode(&mock_codex, 0o700);
    let mut waiter = session.start_idle_waiter();

    send_note(&home, "qa", "");

    assert_eq!(waiter.wait_for_exit().exit_code, 0);
    let arguments = read_text(home.join("arguments"));
    let expected = "queue\n--thread=first\n--message=Agent Bridge: 1 unread message from qa.";
    assert!(arguments.starts_with(expected), "{arguments}");
}

#[test]
fn failed_wake_keeps_notification_pending() {
    let home = Home::new();
    // There is no `codex` on the hook's PATH, so the wake fails.
    let session = HostSession::install(&home, "codex");
    let mut waiter = session.start_idle_waiter();

    send_note(&home, "lead", "");

    assert_eq!(waiter.wait_for_exit().exit_code, 0);
    assert_notifies(&session, "Stop", "from lead.");
    assert_eq!(session.run_hook("Stop", json!({"stop_hook_active": true})), Value::Null);
}

#[test]
fn reply_notifies_only_requesting_session() {
    let home = Home::new();
    let other_session = HostSession::install(&home, "claude-code");
    let requesting_session = HostSession { session_id: "second", ..other_session.clone() };
    let sent = home.run("send --source me --target peer why");
    let tool_event = json!({
        "tool_name": "mcp__agent-bridge__send", "tool_input": {},
        "tool_response": [{"type": "text", "text": sent.to_string()}],
    });
    requesting_session.run_hook("PostToolUse", tool_event);

    send_note(&home, "peer", &format!("--reply-to-id {}", as_str(&sent["message"]["id"])));

    assert_silent(&other_session, "Stop");
    assert_notifies(&requesting_session, "Stop", "from peer.");
}

#[test]
fn project_identity_overrides_user_identity() {
    let home = Home::new();
    let project = home.join("project");
    fs::create_dir(&project).unwrap();
    let user_session = HostSession::install(&home, "gemini");
    let mut install = home.build_command("clients install gemini --identity api --scope project");
    let mut project_session = HostSession::new(&home, &install.current_dir(&project).expect_json());
    project_session.working_directory = project.clone();
    let user_hooks_in_project = HostSession { working_directory: project, ..user_session.clone() };

    send_note(&home, "lead", "");
    home.run("send --source qa --target api job");

    assert_silent(&user_hooks_in_project, "SessionStart");
    assert_notifies(&project_session, "SessionStart", "from qa.");
    assert_notifies(&user_session, "SessionStart", "from lead.");
}

#[test]
fn hook_is_silent_without_input() {
    let home = Home::new();
    let session = HostSession::install(&home, "claude-code");
    send_note(&home, "lead", "");

    let mut hook = session.build_hook_command("Stop", HookKind::Foreground, json!({}));

    assert_eq!(hook.stdin(Stdio::null()).capture_output(), Output::default());
    assert_notifies(&session, "Stop", "from lead.");
}

#[test]
fn hook_is_silent_without_config() {
    let home = Home::new();
    let session = HostSession::install(&home, "claude-code");
    send_note(&home, "lead", "");

    fs::remove_dir_all(home.join(".agent-bridge/clients")).unwrap();

    assert_silent(&session, "Stop");
}

#[test]
fn hook_is_silent_while_node_is_stalled() {
    let home = Home::new();
    let session = HostSession::install(&home, "claude-code");
    send_note(&home, "lead", "");

    let node_pid = home.find_node_pid().unwrap();
    let output = run_while_suspended(node_pid, || start_stop_hook(&session).wait_for_exit());

    assert_eq!(output, Output::default());
    assert_notifies(&session, "Stop", "from lead.");
}

/// Installs Claude Code in `client_home` as a client of a new gateway in `server_home`.
fn install_gateway_client<'a>(
    server_home: &Home,
    client_home: &'a Home,
) -> (Gateway, HostSession<'a>) {
    let token = server_home.create_token("default", "me");
    let gateway = Gateway::start(server_home, "");
    let installation =
        client_home.run("clients install claude-code --identity me --db initial-store");
    let config = format!("AGENT_BRIDGE_URL={}\nAGENT_BRIDGE_TOKEN={}\n", gateway.url, token.secret);
    write_file(as_str(&installation["backendConfigPath"]), config);
    (gateway, HostSession::new(client_home, &installation))
}

#[test]
fn waiter_wakes_through_gateway() {
    let [server_home, client_home] = [Home::new(), Home::new()];
    let (_gateway, session) = install_gateway_client(&server_home, &client_home);
    let waiter = session.start_idle_waiter();

    server_home.run("send --source lead --target me job");

    let notification = expect_wake(waiter);
    assert_contains(&notification, "from lead.");
    assert_contains(&notification, "1 delivery");
    assert!(!client_home.store_path().exists());
}

#[test]
fn hook_is_silent_during_gateway_outage() {
    let [server_home, client_home] = [Home::new(), Home::new()];
    let (gateway, session) = install_gateway_client(&server_home, &client_home);
    send_note(&server_home, "qa", "");

    run_while_suspended(gateway.process.pid(), || assert_exits_silently(start_stop_hook(&session)));
    assert_notifies(&session, "Stop", "1 unread message from qa.");

    drop(gateway);
    assert_silent(&session, "SessionStart");
    assert!(!client_home.store_path().exists());
}
