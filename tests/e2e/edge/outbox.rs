//! Sends that are queued on the client, and delivered once and in order when the gateway returns.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use bridge_model::DomainError;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::EdgeFixture;
use super::network::{DISCONNECT_POINTS, DisconnectPoint, NetworkMode};
use crate::support::*;

#[test]
fn offline_send_returns_provisional_message() {
    let edge = EdgeFixture::start();
    edge.disconnect();

    let queued = edge.run("send one");

    assert_eq!(get_fields(&queued, "disposition authoritative"), json!(["queued", false]));
    let key = format!("agent-bridge:id:{}", as_str(&queued["message"]["id"]));
    assert_eq!(get_fields(&queued["message"], "sequence idempotencyKey"), json!(["0", key]));
}

#[test]
fn queued_messages_are_sent_in_order() {
    let edge = EdgeFixture::start();
    edge.disconnect();
    edge.run("send one");
    edge.network.set_mode(NetworkMode::Unresponsive);
    assert_eq!(edge.run("send two")["disposition"], "queued");
    edge.reconnect();
    edge.run("send --queue-only three");
    assert!(edge.read_delivered().is_empty());

    edge.run("send four");
    edge.run("sync");

    assert_eq!(edge.read_delivered(), ["one", "two", "three", "four"]);
    let directory = edge.get_edge_directory();
    assert!(directory.exists() && !directory.join("queue").exists());
}

#[test]
fn invalid_send_and_claim_are_not_queued() {
    let edge = EdgeFixture::start();
    edge.network.set_mode(NetworkMode::Unresponsive);

    let error = edge.expect_failure("send --delivery-mode leased untargeted");
    assert_contains(error, format!("deliveryPolicy{WILDCARD}target"));
    assert_unreachable(edge.expect_failure("claim"));

    assert_eq!(edge.run("status")["queue"]["outboxPending"], 0);
}

#[test]
fn idempotency_key_applies_offline() {
    let edge = EdgeFixture::start();
    let send = "send --idempotency-key k hello";
    edge.disconnect();
    let [first, repeated_offline] = [(); 2].map(|()| edge.run(send));
    assert_eq!(first["created"], true);
    assert_contains(
        edge.expect_failure("send --idempotency-key k changed"),
        DomainError::KeyReused,
    );

    edge.reconnect();
    edge.run("sync");

    for repeated in [repeated_offline, edge.run(send)] {
        assert_eq!(repeated["created"], false);
        assert_eq!(repeated["message"]["id"], first["message"]["id"]);
    }
    assert_eq!(edge.read_delivered(), ["hello"]);
}

fn queue_message(edge: &EdgeFixture, arguments: &str) -> String {
    as_str(&edge.run(&format!("send --queue-only {arguments}"))["message"]["id"]).into()
}

#[test]
fn dropped_message_is_deleted_and_not_sent() {
    let edge = EdgeFixture::start();
    let [_, dropped_id] = ["kept", "dropped-content"].map(|content| queue_message(&edge, content));

    assert_eq!(edge.run(&format!("outbox drop {dropped_id}"))["dropped"], 1);

    assert!(!any_file_contains(edge.client_home.path(), "dropped-content"));
    edge.run("sync");
    assert_eq!(edge.read_delivered(), ["kept"]);
}

/// Queues three messages, of which the gateway rejects the first two, and syncs. Returns their ids.
fn create_blocked_messages(mode: NetworkMode) -> (EdgeFixture, [String; 3]) {
    let edge = EdgeFixture::start_with("--no-rate-limits --max-body-bytes 2048");
    edge.network.set_mode(mode);
    let ids = ["--idempotency-key k conflicting", &"x".repeat(3000), "valid"]
        .map(|arguments| queue_message(&edge, arguments));
    edge.server.ann.send_message(with_field(build_note("original"), "idempotencyKey", "k"));
    assert_eq!(get_fields(&edge.run("sync"), "pushed blocked pending"), json!([1, 2, 0]));
    (edge, ids)
}

#[test]
fn rejected_messages_do_not_delay_others() {
    for mode in [NetworkMode::Healthy, NetworkMode::WithoutExtensions] {
        let (edge, _) = create_blocked_messages(mode);

        assert_eq!(edge.read_delivered(), ["original", "valid"]);
        let outbox = edge.run("outbox list");
        let errors = get_column(&outbox["blocked"], "error");
        assert!(errors[0].starts_with("idempotency_conflict"), "{errors:?}");
        assert!(errors[1].starts_with("body_too_large"), "{errors:?}");
        assert_eq!(edge.run_with_code("doctor", 2)["queue"]["outboxBlocked"], 2);
    }
}

#[test]
fn blocked_messages_can_be_retried_or_dropped() {
    for mode in [NetworkMode::Healthy, NetworkMode::WithoutExtensions] {
        let (edge, [blocked_id, _, sent_id]) = create_blocked_messages(mode);
        assert_contains(edge.expect_failure(&format!("outbox retry {sent_id}")), sent_id);

        edge.run(&format!("outbox retry {blocked_id}"));
        let queue = &edge.run("status")["queue"];
        assert_eq!(get_fields(queue, "outboxPending outboxBlocked"), json!([1, 1]));
        assert_eq!(edge.run("sync")["blocked"], 2);

        assert_eq!(edge.run("outbox drop --all-blocked")["dropped"], 2);
        assert_eq!(edge.run("doctor")["status"], "ok");
    }
}

#[test]
fn lost_response_does_not_duplicate_message() {
    let edge = EdgeFixture::start();
    edge.network.set_mode(NetworkMode::Disconnect(DisconnectPoint::AfterCommit));
    assert_eq!(edge.run("send once")["disposition"], "queued");
    wait_until("the gateway to commit", || edge.read_delivered() == ["once"]);
    edge.reconnect();

    assert_eq!(get_fields(&edge.run("sync"), "pushed deduplicated pending"), json!([0, 1, 0]));

    assert_eq!(edge.read_delivered(), ["once"]);
}

/// Runs 35 sends and 5 syncs, and kills 40% of them at a random time. Returns the content of each
/// send that reported success.
fn send_with_random_kills(edge: &EdgeFixture, seed: u64) -> Vec<String> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut accepted = Vec::new();
    let mut last_duration = Duration::ZERO;
    for index in 0..40 {
        let content = format!("{seed}-{index}");
        let line = if index % 8 == 7 { "sync".into() } else { format!("send {content}") };
        let started_at = Instant::now();
        let mut process = edge.build_command(&line).stderr(Stdio::null()).start();
        let should_kill = index > 0 && rng.random_bool(0.4);
        if should_kill {
            // The delay scales with the last complete run, so it adapts to the machine's load.
            thread::sleep(last_duration.mul_f64(rng.random_range(0.2..1.0)));
            process.send_signal(Signal::KILL);
        }
        let output = process.wait_for_exit();
        if !should_kill {
            assert_eq!(output.exit_code, 0, "{line}");
            last_duration = started_at.elapsed();
        }
        let result: Value = output.stdout.parse().unwrap_or_default();
        accepted.extend(result["disposition"].is_string().then_some(content));
    }
    accepted
}

#[test]
fn disconnects_and_kills_lose_and_duplicate_nothing() {
    let edge = &EdgeFixture::start();
    edge.network.set_mode(NetworkMode::RandomDisconnects);

    let accepted_by_sender = thread::scope(|scope| {
        let senders = [0, 1, 2].map(|seed| scope.spawn(move || send_with_random_kills(edge, seed)));
        senders.map(|sender| sender.join().unwrap())
    });
    edge.reconnect();
    assert_eq!(get_fields(&edge.run("sync --max-push 1000"), "pending blocked"), json!([0, 0]));

    let delivered = edge.read_delivered();
    assert_eq!(delivered.len(), BTreeSet::from_iter(&delivered).len(), "{delivered:?}");
    for accepted in &accepted_by_sender {
        let in_delivery_order = delivered.iter().filter(|content| accepted.contains(content));
        assert_eq!(Vec::from_iter(in_delivery_order), Vec::from_iter(accepted));
    }
    // Some sends succeeded, some were killed, and every kind of disconnect occurred.
    assert!((40..105).contains(&accepted_by_sender.concat().len()), "{accepted_by_sender:?}");
    let disconnects = edge.network.list_disconnects();
    assert!(DISCONNECT_POINTS.iter().all(|point| disconnects.contains(point)));
}

#[test]
fn outbox_is_bound_to_gateway_workspace_and_agent() {
    let edge = EdgeFixture::start();
    edge.run("send --queue-only from-ann");
    let cat = edge.server.home.create_token("team", "cat");
    let other_ann = edge.server.home.create_token("other", "ann");
    let build_sync = |token: &Token| {
        let mut sync = edge.build_command("sync");
        sync.env("AGENT_BRIDGE_TOKEN", &token.secret);
        sync
    };

    for mode in [NetworkMode::WithoutExtensions, NetworkMode::Healthy] {
        edge.network.set_mode(mode);
        for token in [&cat, &other_ann] {
            let output = build_sync(token).expect_json();
            assert_eq!(
                get_fields(&output, "pending blocked failureRetryable"),
                json!([1, 0, false])
            );
        }
    }
    for (token, variable, value) in [
        (&cat, "AGENT_BRIDGE_AGENT", "cat"),
        (&other_ann, "AGENT_BRIDGE_WORKSPACE", "other"),
        (&edge.server.ann_token, "AGENT_BRIDGE_URL", &edge.server.gateway.url),
    ] {
        assert_eq!(build_sync(token).env(variable, value).expect_json()["pushed"], 0, "{variable}");
    }
    let outbox = edge.build_command("outbox list").env("AGENT_BRIDGE_AGENT", "cat").expect_json();
    assert_eq!(get_fields(&outbox["elsewhere"][0], "agent pending"), json!(["ann", 1]));

    edge.run("sync");
    assert_eq!(edge.read_delivered(), ["from-ann"]);
}

#[test]
fn outbox_survives_token_rotation() {
    let mut edge = EdgeFixture::start();
    edge.run("send --queue-only queued");
    let rotated = Token::from_output(&edge.server.home.run(&format!(
        "owner rotate --workspace team --identity ann --scope-set release-a-full \
         --gateway-url {} --invalidate-immediately --credential-id {}",
        edge.network.url, edge.server.ann_token.credential_id
    )));
    assert_contains(edge.expect_failure("send rejected"), DomainError::Unauthorized);

    edge.server.ann_token = rotated;
    edge.run("sync");

    assert_eq!(edge.read_delivered(), ["queued"]);
}

#[test]
fn backlog_drains_under_rate_limit() {
    let edge = EdgeFixture::start_with("--rate-standard 10/10");
    let contents = Vec::from_iter((0..25).map(|number| number.to_string()));
    for content in &contents {
        queue_message(&edge, content);
    }

    assert_eq!(get_fields(&edge.run("sync --max-push 2"), "pushed pending"), json!([2, 23]));
    assert_eq!(get_fields(&edge.run("sync"), "pushed deduplicated pending"), json!([23, 0, 0]));

    assert_eq!(edge.read_delivered(), contents);
}

#[test]
fn retry_after_defers_every_send() {
    let edge = EdgeFixture::start();
    let response_head = "503 Service Unavailable\r\nretry-after: 600";
    edge.network.set_mode(NetworkMode::FixedResponse(response_head.into()));
    assert_eq!(edge.run("send one")["disposition"], "queued");
    edge.reconnect();

    assert_eq!(edge.run("send two")["disposition"], "queued");
    assert_eq!(get_fields(&edge.run("sync"), "pending failureRetryable"), json!([2, true]));

    assert!(edge.network.take_requests().iter().all(|head| head.starts_with("GET /healthz")));
    let queue = &edge.run("status")["queue"];
    assert_eq!(get_fields(queue, "outboxScheduled outboxDue"), json!([2, 0]));
    assert!(queue["outboxNextRetryAt"].is_string());
}

#[test]
fn mcp_server_drains_outbox_after_outage() {
    let edge = EdgeFixture::start();
    edge.disconnect();
    let mut server = McpServer::start(&mut edge.build_command("mcp"));
    let sent = server.call_tool("send", build_note("one"));
    let posted = server.call_tool("post_context", json!({"category": "note", "content": "two"}));
    assert_eq!([&sent["disposition"], &posted["disposition"]], ["queued"; 2]);
    let sync = server.call_tool("sync", json!({}));
    assert_eq!(get_fields(&sync, "online pending"), json!([false, 2]));

    edge.reconnect();

    wait_until("the outbox to drain", || edge.read_delivered() == ["one", "two"]);
    assert_eq!(server.call_tool("sync", json!({}))["cached"], 2);
}

#[test]
fn mcp_server_reports_outage() {
    let edge = EdgeFixture::start();
    edge.disconnect();
    let mut server = McpServer::start(&mut edge.build_command("mcp"));

    assert_eq!(server.call_tool("history", json!({}))["source"], "cache");
    let context = server.get_tool_result("get_context", json!({}));
    assert_contains(&context["content"][1]["text"], "cache");
    assert_unreachable(server.expect_error("claim", json!({}), "unavailable"));
}

#[test]
fn wait_drains_outbox() {
    let edge = EdgeFixture::start();
    edge.run("send --queue-only --target ann job");
    assert_eq!(edge.run("wait --for work")["authoritative"], true);
}

#[test]
fn ask_does_not_overtake_outbox() {
    let edge = EdgeFixture::start();
    edge.run("send --queue-only first");
    let mut server = McpServer::start(&mut edge.build_command("mcp"));

    server.call_tool("ask", json!({"target": "bob", "content": "second", "waitMs": 0}));

    assert_eq!(edge.read_delivered(), ["first", "second"]);
}
