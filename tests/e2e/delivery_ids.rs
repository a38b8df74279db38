//! The result of a command whose delivery id or lease token is not valid for its caller.

use serde_json::{Value, json};

use crate::support::*;

const UNKNOWN_ID: &str = "0198c0de-0000-7000-8000-000000000000";
const MESSAGE_ID_HINT: &str = "is a message id";

/// Sends a job from `lead`, and claims it as `worker`.
fn claim_job(home: &Home) -> Claim {
    home.run("send --as lead --target worker job");
    Claim::from_output(&home.run("claim --as worker --lease-ms 600000"))
}

fn build_command_lines(delivery_id: &str, lease_token: &str) -> [String; 5] {
    [
        format!("ack --as worker {delivery_id} {lease_token}"),
        format!("nack --as worker {delivery_id} {lease_token}"),
        format!("extend --as worker {delivery_id} {lease_token}"),
        format!("cancel --as lead {delivery_id}"),
        format!("requeue --as lead {delivery_id}"),
    ]
}

/// Asserts that the command prints `null` and exits 3, and returns its stderr.
#[track_caller]
fn expect_no_delivery(home: &Home, line: &str) -> String {
    let output = home.build_command(line).capture_output();
    assert!(output.exit_code == 3 && output.stdout == "null\n", "{line}: {output:?}");
    output.stderr
}

#[test]
fn unknown_id_exits_3() {
    let home = Home::new();
    let claim = claim_job(&home);
    for line in build_command_lines(UNKNOWN_ID, &claim.lease_token) {
        assert!(!expect_no_delivery(&home, &line).contains(MESSAGE_ID_HINT));
    }
}

#[test]
fn lost_lease_exits_3() {
    let home = Home::new();
    let claim = claim_job(&home);
    home.run(&format!("cancel --as lead {}", claim.delivery_id));
    for line in &build_command_lines(&claim.delivery_id, &claim.lease_token)[..3] {
        expect_no_delivery(&home, line);
    }
}

#[test]
fn repeated_cancel_and_empty_claim_exit_0() {
    let home = Home::new();
    let claim = claim_job(&home);
    for _ in 0..2 {
        let delivery = home.run(&format!("cancel --as lead {}", claim.delivery_id));
        assert_eq!(delivery["state"], "cancelled");
    }
    assert_eq!(home.run("claim --as worker"), Value::Null);
}

#[test]
fn state_conflict_exits_1() {
    let home = Home::new();
    let claim = claim_job(&home);
    let [ack, _, _, cancel, requeue] = build_command_lines(&claim.delivery_id, &claim.lease_token);
    home.run(&ack);
    home.expect_failure(&cancel);
    home.expect_failure(&requeue);
}

#[test]
fn cli_identifies_message_id() {
    let home = Home::new();
    let Claim { message_id, lease_token, .. } = claim_job(&home);
    for line in build_command_lines(&message_id, &lease_token) {
        assert!(expect_no_delivery(&home, &line).contains(MESSAGE_ID_HINT), "{line}");
    }
    for command in ["delivery-events --as lead", "owner requeue", "owner dismiss", "replay log"] {
        let error = home.expect_failure(&format!("{command} --delivery-id {message_id}"));
        assert!(error.contains(MESSAGE_ID_HINT), "{command}: {error}");
    }
}

#[test]
fn hidden_message_is_not_revealed() {
    let home = Home::new();
    let Claim { message_id, .. } = claim_job(&home);
    let error = expect_no_delivery(&home, &format!("cancel --as other {message_id}"));
    assert!(!error.contains(MESSAGE_ID_HINT), "{error}");
    assert_eq!(home.run(&format!("delivery-events --as other {message_id}"))["events"], json!([]));
}

#[test]
fn http_identifies_message_id() {
    let home = Home::new();
    let Claim { message_id, lease_token, .. } = claim_job(&home);
    let token = home.create_token("default", "worker");
    let gateway = Gateway::start(&home, "");
    let worker = gateway.create_client(&token);
    let lease = json!({"leaseToken": lease_token});
    let path = format!("/v2/deliveries/{message_id}");

    let ack = worker.post(&format!("{path}/ack"), lease.clone());
    let cancel = worker.post(&format!("{path}/cancel"), json!({}));
    let combined = worker.post(&format!("{path}/ack-and-claim"), lease);
    let settlements = json!([{"deliveryId": message_id, "leaseToken": lease_token}]);
    let batch = worker.post("/v2/deliveries/settle-batch", json!({"settlements": settlements}));

    assert_eq!(
        (ack.get_error(), cancel.get_error()),
        ((409, "lease_conflict"), (404, "not_found"))
    );
    for response in [ack, cancel, combined, batch] {
        assert_contains(response.body, MESSAGE_ID_HINT);
    }
}

#[test]
fn mcp_identifies_message_id() {
    let home = Home::new();
    let Claim { message_id, lease_token, .. } = claim_job(&home);
    let mut server = home.start_mcp_server("--as worker");
    let arguments = json!({"deliveryId": message_id, "leaseToken": lease_token});
    assert_contains(
        server.expect_error("acknowledge", arguments, "lease_conflict"),
        MESSAGE_ID_HINT,
    );
}
