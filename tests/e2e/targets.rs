//! Targets: unintended broadcasts, misspelled names, and the limit on their number.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Starts a gateway that knows `lead` and `reviewer`, and returns a client for `lead`.
fn start_gateway(home: &Home) -> (Gateway, HttpClient) {
    let gateway = Gateway::start(home, "--no-rate-limits");
    home.create_token("default", "reviewer");
    let lead = gateway.create_client(&home.create_token("default", "lead"));
    (gateway, lead)
}

#[track_caller]
fn assert_nothing_sent(home: &Home) {
    assert_eq!(home.run("sent --as lead")["messages"], json!([]));
}

fn get_unknown_targets(home: &Home, target: &str) -> Value {
    home.run(&format!("send --as lead --target {target} note"))["unknownTargets"].take()
}

#[test]
fn post_context_rejects_unknown_recipient_arguments() {
    let home = Home::new();
    let (_gateway, lead) = start_gateway(&home);
    let mut server = home.start_mcp_server("--as lead");
    for (argument, value) in [
        ("to_id", json!("newcomer")),
        ("to_agent", json!(["newcomer"])),
        ("agent", json!("newcomer")),
        ("assignee", json!("newcomer")),
        ("sendTo", json!("")),
        ("options", json!({"to": "newcomer"})),
        ("colleague", json!("reviewer")),
        ("colleagues", json!(["newcomer", "Reviewer"])),
    ] {
        let arguments =
            json!({"category": "note", "content": "secret", "target_agents": [], argument: value});
        expect_tool_error(
            &server.get_tool_result("post_context", arguments.clone()),
            "invalid_input",
        );
        expect_tool_error(&lead.get_tool_result("post_context", arguments), "invalid_input");
    }
    assert_nothing_sent(&home);
}

#[test]
fn post_context_ignores_other_unknown_arguments() {
    let home = Home::new();
    let mut server = home.start_mcp_server("--as lead");
    let broadcast = json!({
        "category": "note", "content": "public", "payload": {"to": "anyone"},
        "topic": "builds", "from": "lead", "to_id": null, "notify": true,
    });
    assert_eq!(server.call_tool("post_context", broadcast)["message"]["targets"], json!([]));
    let private =
        json!({"category": "note", "content": "secret", "targets": ["reviewer"], "agent": "lead"});
    assert_eq!(
        server.call_tool("post_context", private)["message"]["targets"],
        json!(["reviewer"])
    );
}

#[test]
fn recipient_in_query_string_is_rejected() {
    let home = Home::new();
    let (_gateway, lead) = start_gateway(&home);
    let response =
        lead.post("/v2/messages?to=reviewer", json!({"type": "note", "content": "secret"}));
    assert_eq!(response.get_error(), (400, "invalid_input"));
    assert_nothing_sent(&home);
}

#[test]
fn send_rejects_known_agent_as_first_word() {
    let home = Home::new();
    home.run("inbox --as reviewer");
    for word in ["reviewer", "Reviewer", "human"] {
        assert!(
            home.expect_failure(&format!("send --as lead {word} secret")).contains("--target"),
            "{word}"
        );
    }
    assert_nothing_sent(&home);
}

#[test]
fn send_accepts_unambiguous_text() {
    let home = Home::new();
    home.run("inbox --as reviewer");
    for arguments in [
        &["reviewer"][..],
        &["reviewer is done"],
        &["thanks", "reviewer"],
        &["--content", "reviewer is done"],
        &["--target", "tester", "reviewer", "is", "done"],
    ] {
        assert_eq!(
            home.build_command("send --as lead").args(arguments).expect_json()["created"],
            true
        );
    }
}

#[test]
fn first_word_check_uses_gateway_unless_offline() {
    let [server_home, client_home] = [Home::new(), Home::new()];
    let gateway = Gateway::start(&server_home, "");
    server_home.create_token("default", "reviewer");
    let token = server_home.create_token("default", "lead");
    let mut send = client_home.build_command("send --as lead reviewer secret");
    send.use_gateway(&gateway.url, &token);
    assert!(send.expect_failure().contains("--target"));

    // A suspended gateway keeps its port, so no other process can receive the request.
    gateway.process.send_signal(Signal::STOP);
    assert_eq!(send.expect_json()["disposition"], "queued");
}

#[test]
fn name_variant_stays_flagged_after_read() {
    let home = Home::new();
    let pairs = [("worker", "Worker"), ("Tester", "tester"), ("zo\u{eb}", "zoe\u{308}")];
    for (original, variant) in pairs {
        home.run(&format!("inbox --as {original}"));
        home.run(&format!("inbox --as {variant}"));
    }
    let assert_only_variants_flagged = || {
        for (original, variant) in pairs {
            let expected = json!([{"name": variant, "nearMatches": [original]}]);
            assert_eq!(get_unknown_targets(&home, variant), expected);
            assert_eq!(get_unknown_targets(&home, original), Value::Null);
            let ask = format!("ask --as lead --timeout-ms 0 --target {variant} question");
            assert!(home.expect_failure(&ask).contains("unknown_target"));
        }
    };
    assert_only_variants_flagged();

    home.stop_node(Signal::TERM);
    assert_only_variants_flagged();

    home.stop_node(Signal::TERM);
    std::fs::remove_dir_all(home.store_path().join("index")).unwrap();
    assert_only_variants_flagged();
}

#[test]
fn ask_rejects_misspelled_target() {
    let home = Home::new();
    let (_gateway, lead) = start_gateway(&home);
    let error = home.expect_failure("ask --as lead --target reveiwer --timeout-ms 0 question");
    assert!(error.contains("unknown_target") && error.contains("reviewer"), "{error}");

    let input = json!({"target": "reveiwer", "content": "question", "waitMs": 0});
    let response = lead.post("/v2/ask", input.clone());
    assert_eq!(response.get_error(), (400, "unknown_target"));
    assert_eq!(response.body["error"]["details"]["nearMatches"], json!(["reviewer"]));
    expect_tool_error(
        &home.start_mcp_server("--as lead").get_tool_result("ask", input.clone()),
        "unknown_target",
    );
    expect_tool_error(&lead.get_tool_result("ask", input), "unknown_target");
    assert_nothing_sent(&home);
}

#[test]
fn ask_sends_with_allow_unknown() {
    let home = Home::new();
    let (_gateway, lead) = start_gateway(&home);
    let ask = "ask --as lead --target reviewer2 --timeout-ms 0 --allow-unknown question";
    let input =
        json!({"target": "reviewer2", "content": "question", "waitMs": 0, "allowUnknown": true});
    for output in [
        home.run_with_code(ask, 2),
        lead.post_json("/v2/ask", input.clone()),
        home.start_mcp_server("--as lead").call_tool("ask", input),
    ] {
        assert_eq!(output["unknownTargets"][0]["nearMatches"], json!(["reviewer"]));
    }
    assert_eq!(get_contents(&home.run("inbox --as reviewer2")), ["question"; 3]);
}

#[test]
fn repeated_ask_ignores_later_near_match() {
    let home = Home::new();
    let ask = "ask --as lead --target worker1 --timeout-ms 0 --idempotency-key once question";
    let first = home.run_with_code(ask, 2);
    home.run("inbox --as worker2");
    assert_eq!(home.run_with_code(ask, 2)["messageId"], first["messageId"]);
}

#[test]
fn installed_agents_and_human_are_known() {
    let home = Home::new();
    home.run("inbox --as reviewer1");
    home.run("inbox --as humans");
    home.run("clients install codex --identity reviewer2");
    for target in ["reviewer2", "human"] {
        let ask = format!("ask --as lead --target {target} --timeout-ms 0 question");
        assert_eq!(home.run_with_code(&ask, 2)["unknownTargets"], Value::Null);
    }
}

#[test]
fn target_limit_applies_after_deduplication() {
    let home = Home::new();
    let (_gateway, lead) = start_gateway(&home);
    let mut server = home.start_mcp_server("--as lead");
    let distinct: Vec<_> = (0..64).map(|index| format!("agent{index}")).collect();
    let mut targets = [&distinct[..], &distinct].concat();
    let message = json!({"type": "note", "content": "text", "targets": targets});
    let context = json!({"category": "note", "content": "text", "target_agents": targets});
    for output in [
        home.run(&format!("send --as lead --target {} text", targets.join(","))),
        lead.post_json("/v2/messages", message.clone()),
        server.call_tool("send", message),
        server.call_tool("post_context", context),
    ] {
        assert_eq!(output["message"]["targets"], json!(distinct));
    }

    targets.push("agent64".into());
    let message = json!({"type": "note", "content": "text", "targets": targets});
    assert_eq!(lead.post("/v2/messages", message).get_error(), (400, "invalid_input"));
}

#[test]
fn nack_error_keeps_whitespace() {
    let home = Home::new();
    home.run("send --as lead --target worker job");
    let nack = format!("nack --as worker {} --error", home.claim_next("worker").to_arguments());
    let error = "  at line 3\n";
    assert_eq!(home.build_command(&nack).arg(error).expect_json()["lastError"], error);
}
