//! Commands that are decided while the previous batch is being synced.

use std::cell::OnceCell;
use std::pin::pin;

use bridge_actors::{DeliveryQuery, Result, commands};
use bridge_model::Timestamp;
use bridge_model::delivery::DeliveryState;
use futures_util::FutureExt;
use futures_util::future::join;
use serde_json::json;

use crate::fixture::{LEASE_MS, TestEngine, create_caller, wait_until};

/// Registers both agents first, because a batch that adds an agent is not overlapped.
async fn start_fixture() -> TestEngine {
    let fixture = TestEngine::new().await;
    let workspace = fixture.open_workspace().await;
    commands::register_agent(&workspace, &create_caller("ann").agent);
    commands::register_agent(&workspace, &create_caller("bob").agent);
    assert!(fixture.claim_next("bob").await.is_none());
    fixture
}

/// Checks that `call` stays pending. The actor runs on this thread, and decides it meanwhile.
async fn poll_repeatedly(call: &mut (impl Future + Unpin)) {
    for _ in 0..100 {
        assert!((&mut *call).now_or_never().is_none());
        tokio::task::yield_now().await;
    }
}

/// Starts `second` while the sync of `first` is paused, and runs `check` before it resumes. The
/// clock advances then, so a time that is still `decided_at` proves that `second` was decided ahead.
async fn run_during_sync<First: Future, Second: Future>(
    fixture: &TestEngine,
    first: First,
    second: Second,
    check: impl AsyncFnOnce(),
) -> (First::Output, Second::Output) {
    let pause = fixture.disk.pause_syncs();
    let run_second = async {
        wait_until("the sync to start", async || fixture.disk.has_paused_sync()).await;
        let mut second = pin!(second);
        poll_repeatedly(&mut second).await;
        check().await;
        fixture.clock.advance_ms(1);
        drop(pause);
        second.await
    };
    join(first, run_second).await
}

fn get_creation_time(result: Result<bridge_actors::Published>) -> Timestamp {
    result.unwrap().message.created_at
}

#[tokio::test]
async fn next_batch_is_decided_during_sync() {
    let fixture = start_fixture().await;
    let decided_at = fixture.now();
    let check_inbox = async || assert_eq!(fixture.read_inbox("bob").await, [""; 0]);

    let (_, second) =
        run_during_sync(&fixture, fixture.send_job("one"), fixture.send_job("two"), check_inbox)
            .await;

    assert_eq!(get_creation_time(second), decided_at);
    assert_eq!(fixture.read_inbox("bob").await, ["one", "two"]);
}

#[tokio::test]
async fn slow_sync_does_not_shorten_lease() {
    let fixture = start_fixture().await;
    let delay_sync = async || fixture.clock.advance_ms(LEASE_MS / 2);

    let (_, claim) =
        run_during_sync(&fixture, fixture.send_job("one"), fixture.claim_next("bob"), delay_sync)
            .await;

    assert_eq!(claim.unwrap().delivery.lease_expires_at, Some(fixture.now().plus_ms(LEASE_MS)));
}

#[tokio::test]
async fn claim_finds_job_that_became_due_during_sync() {
    let fixture = start_fixture().await;
    let not_before = fixture.now().plus_ms(10);
    let urgent_job = json!({"type": "job", "content": "urgent", "targets": ["bob"],
        "priority": "urgent", "deliveryPolicy": {"notBefore": not_before}});
    fixture.send_message("ann", urgent_job).await.unwrap();
    fixture.send_job("one").await.unwrap();
    let urgent_claim = OnceCell::new();
    // The empty claim has moved past every due delivery when the urgent one becomes due.
    let claim_again = async || {
        fixture.clock.advance_ms(10);
        let mut claim = Box::pin(fixture.claim_next("bob"));
        poll_repeatedly(&mut claim).await;
        assert!(urgent_claim.set(claim).is_ok());
    };

    let (_, empty_claim) = run_during_sync(
        &fixture,
        fixture.claim_next("bob"),
        fixture.claim_next("bob"),
        claim_again,
    )
    .await;

    assert!(empty_claim.is_none());
    let claim = urgent_claim.into_inner().unwrap().await;
    assert_eq!(claim.unwrap().message.content.as_str(), "urgent");
}

#[tokio::test]
async fn duplicate_of_unsynced_message_is_detected() {
    let fixture = start_fixture().await;

    let (first, second) =
        run_during_sync(&fixture, fixture.send_job("one"), fixture.send_job("one"), async || ())
            .await;

    assert_eq!((first.unwrap().created, second.unwrap().created), (true, false));
    assert_eq!(fixture.read_inbox("bob").await, ["one"]);
}

#[tokio::test]
async fn claim_leases_unsynced_job() {
    let mut fixture = start_fixture().await;

    let (sent, claim) =
        run_during_sync(&fixture, fixture.send_job("one"), fixture.claim_next("bob"), async || ())
            .await;

    assert_eq!(claim.unwrap().message, sent.unwrap().message);
    let live_state = fixture.dump_state().await;
    fixture.restart_without_index().await;
    assert_eq!(fixture.dump_state().await, live_state);
}

#[tokio::test]
async fn unsynced_lease_is_not_granted_again() {
    let fixture = start_fixture().await;
    fixture.send_job("one").await.unwrap();

    let (first, second) = run_during_sync(
        &fixture,
        fixture.claim_next("bob"),
        fixture.claim_next("bob"),
        async || (),
    )
    .await;

    assert!(first.is_some() && second.is_none());
    let deliveries = fixture.list_deliveries("bob", DeliveryQuery::default()).await;
    assert_eq!((deliveries[0].state, deliveries[0].attempt), (DeliveryState::Claimed, 1));
}

#[tokio::test]
async fn failed_sync_fails_next_batch() {
    let mut fixture = start_fixture().await;
    let fail_sync = async || fixture.disk.fail_next_sync();

    let (first, second) =
        run_during_sync(&fixture, fixture.send_job("one"), fixture.send_job("two"), fail_sync)
            .await;

    assert!(first.is_err() && second.is_err());
    fixture.restart().await;
    assert!(!fixture.read_inbox("bob").await.contains(&"two".to_owned()));
}
