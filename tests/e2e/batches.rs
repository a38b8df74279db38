//! Routes that claim, settle or send several items in one request.

use std::thread;

use serde_json::{Value, json};

use crate::support::*;

const CLAIM_BATCH: &str = "/v2/deliveries/claim-batch";
const SETTLE_BATCH: &str = "/v2/deliveries/settle-batch";

/// Starts a gateway on which `bob` has one pending job for each of `contents`.
fn start_with_jobs(contents: &[&str]) -> TeamFixture {
    let team = TeamFixture::start("");
    for content in contents {
        team.ann.send_message(build_job("bob", content));
    }
    team
}

/// Claims `limit` deliveries, and returns a settlement that acks each of them.
fn claim_settlements(client: &HttpClient, limit: usize) -> Value {
    let output = client.post_json(CLAIM_BATCH, json!({"limit": limit}));
    as_array(&output["claims"]).iter().map(|claim| Claim::from_output(claim).to_json()).collect()
}

#[track_caller]
fn assert_delivery_states(client: &HttpClient, expected: &[&str]) {
    assert_eq!(get_column(&client.get_json("/v2/deliveries")["deliveries"], "state"), expected);
}

#[test]
fn claim_batch_is_ordered_and_idempotent() {
    let team = start_with_jobs(&["one", "two", "three", "four"]);
    let bob = team.bob.with_operation_id(&generate_id());

    let [first, repeated] = [(); 2].map(|()| bob.post_json(CLAIM_BATCH, json!({"limit": 3})));

    assert_eq!(first, repeated);
    let contents = as_array(&first["claims"]).iter().map(|claim| &claim["message"]["content"]);
    assert_eq!(Vec::from_iter(contents), ["one", "two", "three"]);
}

#[test]
fn settle_batch_reports_each_result() {
    let team = start_with_jobs(&["one", "two", "three", "four"]);
    let mut settlements = claim_settlements(&team.bob, 3);
    settlements[1]["leaseToken"] = generate_id().into();
    settlements[2]["error"] = "failed".into();
    let bob = team.bob.with_operation_id(&generate_id());

    // The second request is a retry, and must return the same results.
    for _ in 0..2 {
        let results = &bob.post_json(SETTLE_BATCH, json!({"settlements": settlements}))["results"];
        assert_eq!(results[0]["delivery"]["state"], "acked");
        assert_eq!(results[1]["error"]["code"], "lease_conflict");
        assert_eq!(results[2]["delivery"]["lastError"], "failed");
    }

    assert_delivery_states(&team.bob, &["acked", "claimed", "retrying", "pending"]);
}

#[test]
fn empty_settle_batch_is_rejected() {
    let team = TeamFixture::start("");
    let response = team.bob.post(SETTLE_BATCH, json!({"settlements": []}));
    assert_eq!(response.get_error(), (400, "invalid_input"));
}

#[test]
fn invalid_settlement_keeps_its_index() {
    let team = start_with_jobs(&["one", "two"]);
    let mut settlements = claim_settlements(&team.bob, 2);
    settlements[0]["disposition"] = "dead".into();

    let output = team.bob.post_json(SETTLE_BATCH, json!({"settlements": settlements}));

    assert_eq!(output["results"][0]["error"]["code"], "invalid_input");
    assert_eq!(output["results"][1]["delivery"]["state"], "acked");
}

#[test]
fn ack_and_claim_is_idempotent() {
    let team = start_with_jobs(&["one", "two", "three"]);
    let claim = team.bob.claim_next(json!({}));
    let bob = team.bob.with_operation_id(&generate_id());

    for _ in 0..2 {
        let output = bob.post_with_lease("ack-and-claim", &claim, json!({})).expect_success();
        assert_eq!(output["acked"]["delivery"]["state"], "acked");
        assert_eq!(output["next"]["message"]["content"], "two");
    }

    assert_delivery_states(&team.bob, &["acked", "claimed", "pending"]);
}

#[test]
fn claim_batch_waits_for_work() {
    let team = TeamFixture::start("");
    thread::scope(|scope| {
        let input = json!({"limit": 200, "waitMs": 60_000});
        let request = scope.spawn(|| team.bob.post_json(CLAIM_BATCH, input));
        wait_for_first_request(team.home.build_command("owner inventory"), "bob");

        team.ann.send_message(build_job("bob", "job"));

        assert_eq!(as_array(&request.join().unwrap()["claims"]).len(), 1);
    });
}

#[test]
fn claim_batch_is_charged_for_each_claim() {
    let team = TeamFixture::start("--rate-standard 3/0.001");
    for job_count in [1, 4] {
        for _ in 0..job_count {
            team.home.run("send --workspace team --source ann --target bob job");
        }
        let output = team.bob.post_json(CLAIM_BATCH, json!({"limit": 200, "waitMs": 60_000}));
        assert_eq!(as_array(&output["claims"]).len(), job_count);
    }

    assert_eq!(team.bob.post(CLAIM_BATCH, json!({"limit": 1})).get_error(), (429, "rate_limited"));
}

#[test]
fn repeated_message_batch_returns_first_result() {
    let team = TeamFixture::start("");
    let ann = team.ann.with_operation_id(&generate_id());
    let send_batch = |content: &str| {
        let message = with_field(build_note(content), "idempotencyKey", content);
        ann.post("/v2/messages/batch", json!({"messages": [message]}))
    };

    let first = send_batch("one").expect_success();

    assert_eq!(first["results"][0]["created"], true);
    assert_eq!(send_batch("one").expect_success(), first);
    assert_eq!(send_batch("two").get_error(), (409, "idempotency_conflict"));
}
