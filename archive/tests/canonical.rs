//! The archive's fixed field order matches a general RFC 8785 serializer for any message.

use bridge_model::canonical_json;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const ID: &str = "00000000-0000-8000-8000-000000000001";

fn json_value() -> impl Strategy<Value = Value> {
    let number = proptest::num::f64::NORMAL.prop_map(Value::from);
    let leaf = prop_oneof![Just(Value::Null), number, "[^\0]{0,8}".prop_map(Value::from)];
    leaf.prop_recursive(3, 12, 4, |inner| {
        let entries = proptest::collection::vec(("[^\0]{0,3}", inner), 0..4);
        entries.prop_map(|entries| Value::Object(entries.into_iter().collect()))
    })
}

fn build_archive(content: &str, data: &Value, jitter: f64) -> String {
    let header = json!({
        "kind": "header", "format": "agent-bridge.portable-archive", "version": 1,
        "workspace": "team", "exportRequestId": ID,
    });
    let policy = json!({
        "mode": "leased", "maxAttempts": 5, "retryBaseDelayMs": 1, "retryMaxDelayMs": 2,
        "retryJitterRatio": jitter,
    });
    let message = json!({
        "id": ID, "createdAt": "2030-01-01T00:00:00.000001Z", "expiresAt": null, "source": "lead",
        "type": "task", "contentType": "text/plain", "project": null, "threadId": null,
        "replyToId": null, "correlationId": null, "causationId": null, "idempotencyKey": null,
        "content": content, "priority": "info", "targets": ["worker"], "informedBy": [],
        "atribReceiptId": null, "data": data, "metadata": {}, "deliveryPolicy": policy,
    });
    let lines = [header, json!({"kind": "message", "message": message})];
    let body: String = lines.iter().map(|line| canonical_json(line) + "\n").collect();
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(&body)));
    let footer = json!({"kind": "footer", "digest": digest, "messages": 1, "receipts": 0});
    format!("{body}{}\n", canonical_json(&footer))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn accepts_canonical_archives(content in "x[^\0]{0,40}", data in json_value(), jitter in 0.0..=1.0) {
        let verified = bridge_archive::verify(build_archive(&content, &data, jitter).as_bytes());
        prop_assert!(verified.is_ok(), "{verified:?}");
    }
}

#[test]
fn rejects_truncation_and_bit_flips() {
    let archive = build_archive("text", &json!({"key": [1, 0.5]}), 0.2).into_bytes();
    for index in 0..archive.len() {
        let mut flipped = archive.clone();
        flipped[index] ^= 1 << (index % 8);
        assert!(bridge_archive::verify(&archive[..index]).is_err(), "truncated at byte {index}");
        assert!(bridge_archive::verify(&flipped[..]).is_err(), "flipped at byte {index}");
    }
}
