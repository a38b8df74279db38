//! Rate limits never apply to a live lease, and admit or reject a batch as a whole.

use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::*;

const RATE_LIMITED: (u16, &str) = (429, "rate_limited");

fn create_message_batch(message_count: usize) -> Value {
    let create_job =
        |_| json!({"id": Uuid::now_v7(), "type": "job", "content": "job", "targets": ["bob"]});
    json!({"messages": Vec::from_iter((0..message_count).map(create_job))})
}

/// Starts a gateway whose buckets hold 3 tokens and do not refill during a test.
fn start_limited_gateway() -> TeamFixture {
    TeamFixture::start("--rate-all 3/0.001 --rate-standard 3/0.001")
}

/// Leases `job_count` jobs to `bob`, which empties his buckets, and returns the claims.
fn claim_until_limited(team: &TeamFixture, job_count: usize) -> Vec<Value> {
    let TeamFixture { ann, bob, .. } = team;
    ann.post_json("/v2/messages/batch", create_message_batch(job_count));
    let input = json!({"limit": job_count, "leaseMs": 900_000});
    let output = bob.post_json("/v2/deliveries/claim-batch", input);
    assert_eq!(bob.post("/v2/deliveries/claim", json!({})).get_error(), RATE_LIMITED);
    as_array(&output["claims"]).to_vec()
}

/// Calls each route that extends or settles a lease, each with its own claim. Returns the statuses.
fn call_lease_routes(bob: &HttpClient, claims: &[Value]) -> Vec<u16> {
    let routes = [
        ("/v2/deliveries/{delivery}/extend", json!({"leaseMs": 60_000})),
        ("/v2/deliveries/{delivery}/ack", json!({})),
        ("/v2/deliveries/{delivery}/nack", json!({"error": "failed"})),
        ("/v2/deliveries/{delivery}/ack-and-claim", json!({})),
        ("/v2/messages/{message}/reply", json!({"content": "done"})),
    ];
    let mut statuses = Vec::new();
    for ((path, mut body), claim) in routes.into_iter().zip(claims) {
        let path = path
            .replace("{delivery}", as_str(&claim["delivery"]["id"]))
            .replace("{message}", as_str(&claim["message"]["id"]));
        body["leaseToken"] = claim["leaseToken"].clone();
        statuses.push(bob.post(&path, body).status);
    }
    let settlements = json!([
        {"deliveryId": claims[1]["delivery"]["id"], "leaseToken": Uuid::now_v7()},
        {"deliveryId": claims[5]["delivery"]["id"], "leaseToken": claims[5]["leaseToken"]},
    ]);
    let body = json!({"settlements": settlements});
    statuses.push(bob.post("/v2/deliveries/settle-batch", body).status);
    statuses
}

#[test]
fn live_leases_are_exempt() {
    let team = start_limited_gateway();
    let claims = claim_until_limited(&team, 6);

    assert_eq!(call_lease_routes(&team.bob, &claims), [200, 200, 200, 200, 201, 200]);
}

#[test]
fn unknown_lease_tokens_are_limited() {
    let team = start_limited_gateway();
    let mut claims = claim_until_limited(&team, 6);
    claims.iter_mut().for_each(|claim| claim["leaseToken"] = json!(Uuid::now_v7()));

    assert_eq!(call_lease_routes(&team.bob, &claims), [429; 6]);
}

#[test]
fn invalid_batches_are_limited() {
    let team = start_limited_gateway();
    let bob = &team.bob;

    let statuses = [(); 4].map(|()| bob.post("/v2/deliveries/settle-batch", json!({})).status);

    assert_eq!(statuses, [400, 400, 400, 429]);
}

#[test]
fn full_bucket_admits_largest_batch() {
    let team = start_limited_gateway();

    let claims = claim_until_limited(&team, 200);

    assert_eq!(claims.len(), 200);
}

#[test]
fn rejected_batch_sends_nothing() {
    let team = start_limited_gateway();
    let ann = &team.ann;
    ann.post_json("/v2/messages/batch", create_message_batch(1));

    let response = ann.post("/v2/messages/batch", create_message_batch(3));

    assert_eq!(response.get_error(), RATE_LIMITED);
    assert!(response.headers.contains_key("retry-after"));
    let sent = ann.get_json("/v2/history?mailbox=sent");
    assert_eq!(sent["messages"].as_array().unwrap().len(), 1);
}

#[test]
fn message_batch_is_charged_for_each_message() {
    let team = TeamFixture::start("--rate-standard 10/10");
    let batch = create_message_batch(200);

    let output = team.ann.post_json("/v2/messages/batch", batch.clone());

    assert_eq!(as_array(&output["results"]).len(), 200);
    assert_eq!(team.ann.post("/v2/messages/batch", batch).get_error(), RATE_LIMITED);
}
