//! Cancelled and scheduled requests: every read marks them, and `wait` does not report them.

use serde_json::{Value, json};

use crate::support::*;

const FAR_FUTURE: &str = "2999-01-01T00:00:00.000Z";

fn send_request(home: &Home, flags: &str) -> String {
    home.send_message(&format!("--as lead --target bob --thread-id t {flags} job"))
}

/// Runs `cancel` or `requeue` on bob's delivery of a message.
fn change_delivery(home: &Home, command: &str, message_id: &str) {
    let listing = home.run(&format!("deliveries --as bob --message-id {message_id}"));
    home.run(&format!("{command} --as lead {}", as_str(&listing["deliveries"][0]["id"])));
}

/// Sends bob a cancelled and a scheduled request, and returns the expected `deliveryStates`.
fn send_inactive_requests(home: &Home) -> Value {
    let cancelled_id = send_request(home, "--target eve");
    change_delivery(home, "cancel", &cancelled_id);
    let scheduled_id = send_request(home, &format!("--not-before {FAR_FUTURE}"));
    json!({
        cancelled_id: {"state": "cancelled"},
        scheduled_id: {"state": "pending", "notBefore": FAR_FUTURE},
    })
}

fn collect_entry_states(entries: &Value) -> Value {
    let entries = entries.as_array().unwrap().iter();
    entries.map(|entry| (as_str(&entry["id"]), entry["delivery_state"].clone())).collect()
}

fn collect_line_states(lines: impl Iterator<Item = String>) -> Value {
    let parse = |line: String| serde_json::from_str::<Value>(&line).unwrap();
    lines.flat_map(|line| parse(line)["deliveryStates"].as_object().unwrap().clone()).collect()
}

#[test]
fn cli_reads_include_states() {
    let home = Home::new();
    let expected = send_inactive_requests(&home);

    for read in ["inbox", "history --mailbox all", "search job"] {
        assert_eq!(home.run(&format!("{read} --as bob"))["deliveryStates"], expected, "{read}");
    }
    assert_eq!(collect_entry_states(&home.run("get --as bob")), expected);
    let lines = home.build_command("watch --as bob --polls 1").expect_success().stdout;
    assert_eq!(collect_line_states(lines.lines().map(String::from)), expected);
    let table = home.build_command("inbox --as bob --format table").expect_success().stdout;
    let rows = Vec::from_iter(table.lines());
    assert!(rows[1].contains("cancelled") && rows[2].contains(FAR_FUTURE), "{table}");
}

#[test]
fn http_reads_include_states_beside_messages() {
    let home = Home::new();
    let expected = send_inactive_requests(&home);
    let gateway = Gateway::start(&home, "");
    let [lead, bob] =
        ["lead", "bob"].map(|agent| gateway.create_client(&home.create_token("default", agent)));

    for read in ["history", "search?query=job", "thread?threadId=t"] {
        assert_eq!(bob.get_json(&format!("/v2/{read}"))["deliveryStates"], expected, "{read}");
    }
    let mut stream = bob.open_stream("");
    assert_eq!(collect_line_states((0..2).map(|_| stream.read_field("data"))), expected);
    let sent = lead.get_json("/v2/history?mailbox=sent");
    assert_eq!(sent["deliveryStates"], Value::Null);
    assert_eq!(sent["messages"], bob.get_json("/v2/history")["messages"]);
}

#[test]
fn mcp_reads_include_states() {
    let home = Home::new();
    let expected = send_inactive_requests(&home);
    let mut bob = home.start_mcp_server("--as bob");

    assert_eq!(bob.call_tool("history", json!({}))["deliveryStates"], expected);
    assert_eq!(bob.call_tool("search", json!({"query": "job"}))["deliveryStates"], expected);
    assert_eq!(collect_entry_states(&bob.call_tool("get_context", json!({}))["entries"]), expected);
    for (id, state) in expected.as_object().unwrap() {
        assert_eq!(bob.call_tool("trail", json!({"messageId": id}))["deliveryStates"][id], *state);
    }
}

#[test]
fn search_at_sequence_shows_past_state() {
    let home = Home::new();
    let message = &home.run("send --as lead --target bob job")["message"];
    let id = as_str(&message["id"]);
    change_delivery(&home, "cancel", id);

    let page = home.run(&format!("search job --as bob --at {}", as_str(&message["sequence"])));

    assert_eq!(page["deliveryStates"], json!({id: {"state": "pending"}}));
}

#[test]
fn inactive_requests_are_not_pending() {
    let home = Home::new();
    send_inactive_requests(&home);

    assert_eq!(home.run_with_code("pending --as bob", 1)["unread"], false);
    assert_eq!(home.run("pending --as eve")["unread"], true);
}

#[test]
fn exclude_inactive_filters_latest_page_only() {
    let home = Home::new();
    let active_id = send_request(&home, "");
    send_inactive_requests(&home);
    let gateway = Gateway::start(&home, "");
    let bob = gateway.create_client(&home.create_token("default", "bob"));

    let page = bob.get_json("/v2/history?excludeInactive=true&latest=true&limit=1");

    assert_eq!(get_column(&page["messages"], "id"), [active_id]);
    assert_eq!(bob.get("/v2/history?excludeInactive=true").get_error(), (400, "invalid_input"));
}

#[test]
fn wait_reports_scheduled_request_once_when_due() {
    let home = Home::new();
    let gateway = Gateway::start(&home, "");
    let bob = gateway.create_client(&home.create_token("default", "bob"));
    let wait_for_mail = |previous: &Value, wait_ms: u32| {
        let cursor = as_str(&previous["cursor"]);
        bob.get_json(&format!("/v2/wait?for=mail&waitMs={wait_ms}&cursor={cursor}"))
    };
    let not_before = bridge_client::now().plus_ms(3000);
    send_request(&home, &format!("--not-before {not_before}"));
    let first = bob.get_json("/v2/wait?for=mail");

    // On a slow machine the request may already be due at the first call.
    let due = if first["unread"] == true { first } else { wait_for_mail(&first, 30_000) };

    assert!(bridge_client::now().millis() >= not_before.millis());
    assert_eq!(due["unread"], true);
    assert_eq!(wait_for_mail(&due, 0)["unread"], false);
}

#[test]
fn wait_reports_requeued_request() {
    let home = Home::new();
    let id = send_request(&home, "");
    change_delivery(&home, "cancel", &id);
    let wait = "wait --as bob --for mail --timeout-ms 0";
    let first = home.run_with_code(wait, 1);

    change_delivery(&home, "requeue", &id);

    assert_eq!(home.run(&format!("{wait} --cursor {}", as_str(&first["cursor"])))["unread"], true);
}
