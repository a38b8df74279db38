use std::collections::VecDeque;
use std::{assert_matches, fs};

use bridge_model::Name;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::*;
use crate::gateway::Owner;

fn create_outbox(directory: &TempDir) -> Outbox {
    let owner = Owner {
        url: "https://bridge.example.com".into(),
        workspace: Name::fixed("team"),
        agent: Name::fixed("ann"),
    };
    Outbox::new(EdgeDirectory::new(directory.path(), owner).into(), Arc::default())
}

fn build_message(text: &str) -> NewMessage {
    let id = MessageId(uuid::Uuid::now_v7());
    let message = NewMessage::new(Name::fixed("note"), text.parse().unwrap());
    NewMessage { id: Some(id), idempotency_key: id.to_string().parse().ok(), ..message }
}

fn accept_all(batch: Vec<Queued>) -> Vec<SendResult> {
    batch.into_iter().map(|queued| SendResult { queued, error: None }).collect()
}

#[tokio::test]
async fn outbox_matches_reference_model() {
    let directory = TempDir::new().unwrap();
    let mut rng = StdRng::seed_from_u64(6);
    let outbox = create_outbox(&directory);
    let mut pending = VecDeque::new();
    let mut blocked_count = 0;
    for _ in 0..150 {
        match rng.random_range(0..10) {
            0..6 => {
                pending.push_back(build_message(&"x".repeat(1 << rng.random_range(0..15))));
                outbox.push_message(pending.back().unwrap().clone(), false).await.unwrap();
            }
            6 if !pending.is_empty() => {
                let discarded = pending.remove(rng.random_range(0..pending.len())).unwrap();
                assert_eq!(outbox.discard(Some(vec![discarded.id.unwrap()])).await.unwrap(), 1);
            }
            _ => {
                let batch = outbox.peek_batch(rng.random_range(1..6), 20_000).await.unwrap();
                let mut results = accept_all(batch);
                for SendResult { queued, error } in &mut results {
                    assert_eq!(Some(&queued.message), pending.pop_front().as_ref());
                    *error = rng.random_bool(0.1).then(|| "no".into());
                    blocked_count += usize::from(error.is_some());
                }
                outbox.dequeue_batch(results, 1).await.unwrap();
            }
        }
        let contents = outbox.contents(usize::MAX).await.unwrap();
        assert!(contents.first.iter().map(|queued| &queued.message).eq(&pending));
        assert_eq!(
            (contents.waiting as usize, contents.blocked.len()),
            (pending.len(), blocked_count)
        );
        assert_eq!(outbox.may_have_pending().unwrap(), !pending.is_empty());
    }
    assert!(blocked_count > 0);
}

#[tokio::test]
async fn stale_result_dequeues_nothing() {
    let directory = TempDir::new().unwrap();
    let outbox = create_outbox(&directory);
    outbox.push_message(build_message("first"), false).await.unwrap();
    let first_batch = outbox.peek_batch(1, 0).await.unwrap();
    outbox.dequeue_batch(accept_all(first_batch.clone()), 1).await.unwrap();
    outbox.push_message(build_message("second"), false).await.unwrap();

    outbox.dequeue_batch(accept_all(first_batch), 1).await.unwrap();

    assert_eq!(outbox.peek_batch(1, 0).await.unwrap()[0].message.content.as_str(), "second");
}

#[tokio::test]
async fn corrupt_queue_is_reported_and_preserved() {
    let directory = TempDir::new().unwrap();
    let outbox = create_outbox(&directory);
    outbox.push_message(build_message("original"), false).await.unwrap();
    let get_only_child = |directory: &std::path::Path| files::list(directory).unwrap().remove(0);
    let segment = get_only_child(&get_only_child(&outbox.get_queue_path()));
    let mut bytes = fs::read(&segment).unwrap();
    let offset = bytes.windows(8).position(|window| window == b"original").unwrap();
    bytes[offset] ^= 1;
    fs::write(&segment, &bytes).unwrap();

    let error = outbox.peek_batch(1, 0).await.unwrap_err();

    assert_matches!(error, ClientError::Outbox { .. });
    assert!(error.to_string().contains("damaged at byte"), "{error}");
    assert!(outbox.push_message(build_message("later"), false).await.is_err());
    assert_eq!(fs::read(&segment).unwrap(), bytes);
}
