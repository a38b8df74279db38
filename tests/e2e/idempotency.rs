//! A mutation takes effect once, however often its request is repeated.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::*;

const IDEMPOTENCY_CONFLICT: (u16, &str) = (409, "idempotency_conflict");

fn build_keyed_note(content: &str) -> Value {
    with_field(build_note(content), "idempotencyKey", "key")
}

/// Sends a request twice with one operation id, and returns the body that both responses must
/// have. Also asserts that the id is committed, and cannot be reused for another request.
#[track_caller]
fn post_twice(client: &HttpClient, path: &str, body: Value) -> Value {
    let operation_id = generate_id();
    let retrying_client = client.with_operation_id(&operation_id);
    let [first, second] = [(); 2].map(|()| retrying_client.post(path, body.clone()));
    assert_ne!(first.get_request_id(), second.get_request_id());
    let output = first.expect_success();
    assert_eq!(second.expect_success(), output, "{path}");
    let operation = client.get_json(&format!("/v2/operations/{operation_id}"));
    assert_eq!(operation["committed"], true, "{path}");
    let reused = retrying_client.post_message(build_keyed_note("other"));
    assert_eq!(reused.get_error(), IDEMPOTENCY_CONFLICT, "{path}");
    output
}

#[test]
fn every_mutation_is_idempotent() {
    let TeamFixture { ann, bob, .. } = &TeamFixture::start("");
    let job = with_field(build_job("bob", "first"), "priority", "urgent");
    let id = post_twice(ann, "/v2/messages", job)["message"]["id"].take();
    ann.send_message(build_job("bob", "second"));
    assert_eq!(post_twice(bob, "/v2/receipts", json!({"messageIds": [id]}))["recorded"], 1);

    let claim = Claim::from_output(&post_twice(bob, "/v2/deliveries/claim", json!({})));
    let lease = json!({"leaseToken": claim.lease_token});
    post_twice(bob, &claim.to_path("extend"), with_field(lease.clone(), "leaseMs", 60_000));
    post_twice(bob, &claim.to_path("nack"), with_field(lease, "error", "failed"));
    post_twice(ann, &claim.to_path("cancel"), json!({}));
    post_twice(ann, &claim.to_path("requeue"), json!({}));
    let second_claim = post_twice(bob, "/v2/deliveries/claim", json!({}));
    post_twice(bob, &claim.to_path("ack"), json!({"leaseToken": second_claim["leaseToken"]}));

    assert_eq!(
        get_column(&ann.get_json(&claim.to_path("events"))["events"], "action"),
        ["created", "claim", "nack_retry", "cancel", "requeue", "claim", "ack"]
    );
    let deliveries = &bob.get_json("/v2/deliveries")["deliveries"];
    assert_eq!(get_column(deliveries, "state"), ["acked", "pending"]);
}

#[test]
fn keys_and_operation_ids_are_scoped_to_agent() {
    let team = TeamFixture::start("");
    let operation_id = generate_id();
    let other_ann = team.add_agent("other", "ann");
    for (client, content) in [(&team.ann, "one"), (&team.bob, "two"), (&other_ann, "three")] {
        assert_eq!(client.get_json(&format!("/v2/operations/{operation_id}"))["committed"], false);

        let note = build_keyed_note(content);
        let sent = client.with_operation_id(&operation_id).post_json("/v2/messages", note.clone());

        assert_eq!(sent["created"], true);
        assert_eq!(sent["message"]["content"], content);
        assert_eq!(client.send_message(note), sent["message"]);
        let changed = client.post_message(build_keyed_note("changed"));
        assert_eq!(changed.get_error(), IDEMPOTENCY_CONFLICT);
    }
}

#[test]
fn equivalent_bodies_are_one_request() {
    let team = TeamFixture::start("");
    let ann = team.ann.with_operation_id(&generate_id());
    let minimal = json!({"type": "note", "content": "é", "data": {"b": 1, "a": [1e2]}});
    let explicit = json!({
        "data": {"a": [100], "b": 1.0}, "priority": "info", "content": "é", "type": "note",
        "targets": [],
    });

    let first = ann.post_json("/v2/messages", minimal.clone());

    assert_eq!(ann.post_json("/v2/messages", explicit), first);
    let decomposed = with_field(minimal, "content", "e\u{301}");
    assert_eq!(ann.post_message(decomposed).get_error(), IDEMPOTENCY_CONFLICT);
}

#[test]
fn operation_id_survives_crash() {
    let TeamFixture { ann_token, gateway, home, .. } = TeamFixture::start("");
    let operation_id = generate_id();
    let body = build_note("once");
    let mut connection = TcpStream::connect(gateway.address()).unwrap();
    write!(
        connection,
        "POST /v2/messages HTTP/1.1\r\nauthorization: Bearer {}\r\n\
         {OPERATION_ID_HEADER}: {operation_id}\r\ncontent-type: application/json\r\n\
         content-length: {}\r\n\r\n{body}",
        ann_token.secret,
        body.to_string().len()
    )
    .unwrap();
    // The response has started, so the message is committed. The client never reads it.
    connection.peek(&mut [0]).unwrap();
    drop(gateway);

    let gateway = Gateway::start(&home, "");
    let ann = gateway.create_client(&ann_token);
    let operation = ann.get_json(&format!("/v2/operations/{operation_id}"));
    let retry = ann.with_operation_id(&operation_id).post_message(body);

    let request_id = retry.get_request_id().to_owned();
    assert_eq!(retry.expect_success()["message"]["id"], operation["messageId"]);
    assert_eq!(ann.read_inbox(), ["once"]);
    let log = gateway.read_log();
    let attempts = Vec::from_iter(log.lines().filter(|line| line.contains(&operation_id)));
    assert!(attempts.len() == 2 && attempts[1].contains(&request_id), "{log}");
}

#[test]
fn expired_or_undated_operation_id_is_rejected() {
    let team = TeamFixture::start("");
    for id in ["01890000-0000-7000-8000-000000000001", "00000000-0000-4000-8000-000000000001"] {
        let send = team.ann.with_operation_id(id).post_message(build_keyed_note("text"));
        let lookup = team.ann.get(&format!("/v2/operations/{id}"));
        assert_eq!([send.get_error(), lookup.get_error()], [(400, "invalid_input"); 2]);
    }
}
