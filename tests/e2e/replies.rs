//! Which replies answer a request, and what a reply does to the request's receipt and delivery.

use serde_json::{Value, json};

use crate::support::*;

const INTERIM_TYPES: [&str; 4] = ["progress", "status", "ack", "receipt"];
/// Returns without waiting. Because of its key, a repeat reports the state of the first request.
const ASK: &str = "ask --as lead --target bob --timeout-ms 0 --idempotency-key once job";

fn send_request(home: &Home, flags: &str) -> String {
    home.send_message(&format!("--as lead {flags} job"))
}

fn start_ask(home: &Home) -> String {
    as_str(&home.run_with_code(ASK, 2)["messageId"]).into()
}

/// The `[outcome, read, delivery state]` of each recipient.
fn get_recipient_states(home: &Home, message_id: &str) -> Value {
    let trail = home.run(&format!("trail --as lead --message-id {message_id}"));
    let recipients = trail["recipients"].as_array().unwrap().iter();
    recipients
        .map(|recipient| {
            json!([recipient["outcome"], recipient["read"], recipient["delivery"]["state"]])
        })
        .collect()
}

#[test]
fn interim_reply_neither_answers_nor_settles() {
    let home = Home::new();
    let id = start_ask(&home);
    for message_type in INTERIM_TYPES {
        home.run(&format!("reply --as bob --message-id {id} --type {message_type} working"));
        home.run(&format!(
            "send --as bob --target lead --reply-to-id {id} --type {message_type} x"
        ));
    }
    assert_eq!(home.run_with_code(ASK, 2)["reply"], Value::Null);
    assert_eq!(get_recipient_states(&home, &id), json!([["waiting", false, "pending"]]));

    home.run(&format!("reply --as bob --message-id {id} done"));

    assert_eq!(home.run(ASK)["reply"]["content"], "done");
}

#[test]
fn interim_reply_with_lease_settles() {
    let home = Home::new();
    let id = start_ask(&home);
    let token = home.claim_next("bob").lease_token;

    home.run(&format!("reply --as bob --message-id {id} --lease-token {token} --type ack ok"));

    let output = home.run_with_code(ASK, 3);
    assert_eq!((as_str(&output["outcome"]), &output["reply"]), ("finished", &Value::Null));
}

#[test]
fn answer_is_found_after_many_interim_replies() {
    let home = Home::new();
    let id = start_ask(&home);
    let mut bob = home.start_mcp_server("--as bob");
    for _ in 0..201 {
        bob.call_tool("reply", json!({"messageId": id, "type": "progress", "content": "working"}));
    }
    bob.call_tool("reply", json!({"messageId": id, "content": "done"}));

    let mut lead = home.start_mcp_server("--as lead");
    let trail = lead.call_tool("trail", json!({"messageId": id}));

    assert_eq!(get_column(&trail["replies"], "content").last(), Some(&"done"));
    assert_eq!(home.run(ASK)["reply"]["content"], "done");
}

#[test]
fn reply_to_third_party_is_no_answer_for_auditor() {
    let home = Home::new();
    let id = send_request(&home, "--target bob");

    home.run(&format!("send --as bob --target eve --reply-to-id {id} delegated"));

    assert_eq!(
        home.run(&format!("trail --view workspace --message-id {id}"))["outcome"],
        "waiting"
    );
}

#[test]
fn dead_delivery_is_dead_after_reply() {
    let home = Home::new();
    let id = start_ask(&home);
    let lease = home.claim_next("bob").to_arguments();
    home.run(&format!("reply --as bob --message-id {id} started"));

    home.run(&format!("nack --as bob {lease} --dead --error broken"));

    let output = home.run_with_code(ASK, 3);
    assert_eq!([&output["outcome"], &output["delivery"]["lastError"]], ["dead", "broken"]);
    assert_eq!(home.run(&format!("trail --view workspace --message-id {id}"))["outcome"], "dead");
}

#[test]
fn answer_marks_read_and_settles_only_own_delivery() {
    let home = Home::new();
    let id = send_request(&home, "--target bob,eve");

    let sent = home.run(&format!("reply --as bob --message-id {id} done"));

    assert_eq!(sent["delivery"]["state"], "acked");
    let expected = json!([["replied", true, "acked"], ["waiting", false, "pending"]]);
    assert_eq!(get_recipient_states(&home, &id), expected);
    assert_eq!(home.run("claim --as bob")["delivery"], Value::Null);
    let replayed = &home.run("replay state --at 2999-01-01 --agent bob")["agents"][0];
    assert_eq!([&replayed["unread"], &replayed["queue"]["acked"]], [0, 1]);
    assert_eq!(replayed["deliveryStates"], json!({id: {"state": "acked"}}));
}

#[test]
fn answer_leaves_leased_and_scheduled_deliveries_open() {
    let home = Home::new();
    let leased_id = send_request(&home, "--target bob");
    home.run("claim --as bob --instance other");
    let scheduled_id = send_request(&home, "--target bob --not-before 2999-01-01");

    for (id, state) in [(leased_id, "claimed"), (scheduled_id, "pending")] {
        let sent = home.run(&format!("reply --as bob --message-id {id} done"));

        assert_eq!(sent["delivery"], Value::Null);
        assert_eq!(get_recipient_states(&home, &id), json!([["replied", true, state]]));
    }
}

#[test]
fn repeated_answer_does_not_settle_requeued_delivery() {
    let home = Home::new();
    let id = send_request(&home, "--target bob");
    let claim = home.run("claim --as bob");
    let reply = format!("reply --as bob --message-id {id} --idempotency-key once done");
    home.run(&reply);
    for command in ["cancel", "requeue"] {
        home.run(&format!("{command} --as lead {}", as_str(&claim["delivery"]["id"])));
    }

    assert_eq!(home.run(&reply)["created"], false);

    assert_eq!(get_recipient_states(&home, &id), json!([["replied", true, "pending"]]));
}

#[test]
fn send_with_reply_to_id_settles_nothing() {
    let home = Home::new();
    let id = send_request(&home, "--target bob");

    home.run(&format!("send --as bob --target lead --reply-to-id {id} done"));

    assert_eq!(get_recipient_states(&home, &id), json!([["replied", false, "pending"]]));
}

#[test]
fn answer_has_only_effects_that_scopes_allow() {
    let home = Home::new();
    let gateway = Gateway::start(&home, "");
    for (agent, scope_flags, is_read, state) in [
        ("ann", "", false, "pending"),
        ("bob", "--scope receipts:write --scope deliveries:settle", true, "pending"),
        ("cat", "--scope deliveries:claim", false, "pending"),
        ("dan", "--scope deliveries:claim --scope deliveries:settle", false, "acked"),
    ] {
        let id = send_request(&home, &format!("--target {agent}"));
        let token = home.provision_token(&format!(
            "--workspace default --identity {agent} --scope messages:write {scope_flags}"
        ));

        let path = format!("/v2/messages/{id}/reply");
        gateway.create_client(&token).post_json(&path, json!({"content": "done"}));

        assert_eq!(
            get_recipient_states(&home, &id),
            json!([["replied", is_read, state]]),
            "{agent}"
        );
    }
}
