//! The results that callers get after disk, index and clock faults.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{assert_matches, fs};

use bridge_actors::{Clock, DeliveryQuery, Engine, EngineConfig, Error, ManualClock, commands};
use bridge_journal::Record;
use bridge_journal::disk::Disk;
use bridge_model::delivery::DeliveryState;
use bridge_model::{CredentialId, DenialReason, DomainError, Event, Name, Sequence, Timestamp};
use bridge_projections::{IndexStore, decode_event};
use bridge_protocol::operations::HistoryQuery;
use futures_util::future::{BoxFuture, join_all};

use crate::fixture::{LEASE_MS, TestEngine, WORKSPACE, YEAR_MS, wait_until};

async fn start_with_jobs(jobs: &[&str]) -> TestEngine {
    let fixture = TestEngine::new().await;
    for job in jobs {
        fixture.send_job(job).await.unwrap();
    }
    fixture
}

async fn list_states(fixture: &TestEngine) -> Vec<DeliveryState> {
    fixture
        .list_deliveries("bob", DeliveryQuery::default())
        .await
        .iter()
        .map(|delivery| delivery.state)
        .collect()
}

async fn wait_for_lease_expiry(fixture: &TestEngine) {
    let has_expired = async || list_states(fixture).await == [DeliveryState::Retrying];
    wait_until("the lease to expire", has_expired).await;
}

/// The engine must have been stopped.
async fn read_records(fixture: &TestEngine) -> Vec<Record> {
    fixture
        .engine
        .journal()
        .open(&WORKSPACE)
        .await
        .unwrap()
        .read_after(Sequence::ZERO, 1000)
        .await
        .unwrap()
}

/// Calls `corrupt` with the bytes of the segment that contains `marker`, and the offset of `marker`.
fn corrupt_segment(fixture: &TestEngine, marker: &str, corrupt: impl FnOnce(&mut Vec<u8>, usize)) {
    let segment = fixture.disk.files().into_iter().find_map(|(path, bytes)| {
        let offset = bytes.windows(marker.len()).position(|window| window == marker.as_bytes())?;
        Some((path, bytes, offset))
    });
    let (path, mut bytes, offset) = segment.unwrap();
    corrupt(&mut bytes, offset);
    fixture.disk.open(&path).unwrap().write_at(0, &bytes).unwrap();
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { list_files(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn power_loss_keeps_each_message_once() {
    let texts = Vec::from_iter((0..24).map(|number| format!("job {number:02}")));
    for seed in 0..24 {
        let mut fixture = TestEngine::new().await;
        let mut acknowledged = Vec::new();
        fixture.disk.lose_power_after(seed);
        for chunk in texts.chunks(4) {
            let results = join_all(chunk.iter().map(|text| fixture.send_job(text))).await;
            acknowledged.extend(results.into_iter().flatten().map(|published| published.message));
        }
        fixture.simulate_power_loss(seed).await;

        for message in acknowledged {
            let repeat = fixture.send_job(message.content.as_str()).await.unwrap();
            assert_eq!((repeat.created, repeat.message), (false, message), "seed {seed}");
        }
        join_all(texts.iter().map(|text| fixture.send_job(text))).await;
        let mut received = fixture.read_inbox("bob").await;
        received.sort();
        assert_eq!(received, texts, "seed {seed}");
    }
}

#[tokio::test]
async fn failed_sync_is_not_acknowledged() {
    let mut fixture = start_with_jobs(&["first"]).await;
    fixture.restart().await;
    let old_workspace = fixture.open_workspace().await;
    fixture.disk.fail_next_sync();
    assert_matches!(fixture.send_job("second").await, Err(Error::OutcomeUnknown(_)));
    assert!(old_workspace.is_closed());

    fixture.send_job("second").await.unwrap();
    fixture.simulate_power_loss(0).await;
    assert_eq!(fixture.read_inbox("bob").await, ["first", "second"]);
}

#[tokio::test]
async fn full_disk_rejects_only_writes() {
    let fixture = start_with_jobs(&["first"]).await;
    let large_message = serde_json::json!({"type": "note", "content": "x".repeat(60_000)});
    fixture.disk.set_full(true);
    assert_eq!(fixture.send_message("ann", large_message.clone()).await, Err(Error::StorageFull));
    assert_eq!(fixture.read_inbox("bob").await, ["first"]);

    fixture.disk.set_full(false);
    assert!(fixture.send_message("ann", large_message).await.unwrap().created);
    assert_eq!(fixture.read_inbox("bob").await.len(), 2);
}

#[tokio::test]
async fn torn_tail_starts_new_epoch() {
    let mut fixture = start_with_jobs(&["retained"]).await;
    let lease = fixture.claim_next("bob").await.unwrap();
    let lost_sequence = fixture.send_job("torn in two").await.unwrap().message.sequence;
    fixture.disk = fixture.disk.reboot(0);
    corrupt_segment(&fixture, "torn in two", |bytes, offset| bytes[offset..].fill(0));
    fixture.restart_without_index().await;

    assert_eq!(fixture.open_workspace().await.list_quarantined_files().len(), 1);
    assert_eq!(
        fixture.ack_as_bob(&lease).await,
        Err(DomainError::LeaseLost(lease.delivery.id).into())
    );
    assert_eq!(list_states(&fixture).await, [DeliveryState::Retrying]);
    fixture.send_job("later").await.unwrap();
    assert_eq!(
        fixture
            .read_contents("bob", HistoryQuery { after: lost_sequence, ..Default::default() })
            .await,
        ["later"]
    );
}

#[tokio::test]
async fn corruption_stops_only_its_workspace() {
    let mut fixture = start_with_jobs(&["first", "victim", "last"]).await;
    fixture.engine.stop().await;
    corrupt_segment(&fixture, "victim", |bytes, offset| bytes[offset] ^= 1);
    let corrupted_files = fixture.disk.files();
    fixture.start().await;

    let result = fixture.send_job("more").await;
    let Err(Error::Corrupted(report)) = result else { panic!("expected corruption: {result:?}") };
    assert!(report.contains("sequence 2") && report.contains(".segment"), "{report}");
    assert_eq!(fixture.disk.files(), corrupted_files);
    let other = fixture.engine.open_workspace(&Name::fixed("other")).await.unwrap();
    assert_eq!(
        commands::record_denial(
            &other,
            CredentialId(uuid::Uuid::nil()),
            "history",
            DenialReason::Rate
        )
        .await,
        Ok(())
    );
}

#[tokio::test]
async fn invalid_index_is_rebuilt() {
    let mut fixture = start_with_jobs(&["one", "two"]).await;
    let other_store = start_with_jobs(&["a", "b", "c", "d"]).await;
    fixture.claim_next("bob").await.unwrap();
    let expected = fixture.dump_state().await;
    let index = fixture.index_path();
    other_store.engine.stop().await;

    let truncate = || {
        for path in list_files(&index) {
            let bytes = fs::read(&path).unwrap();
            fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
        }
    };
    let delete = || fs::remove_dir_all(&index).unwrap();
    let replace = || {
        fs::remove_dir_all(&index)
            .and_then(|()| fs::rename(other_store.index_path(), &index))
            .unwrap()
    };
    for inject_fault in [&truncate as &dyn Fn(), &delete, &replace] {
        fixture.engine.stop().await;
        inject_fault();
        fixture.start().await;
        assert_eq!(fixture.dump_state().await, expected);
        assert!(!fixture.send_job("one").await.unwrap().created);
    }
}

#[tokio::test]
async fn index_ahead_of_journal_is_rebuilt() {
    let mut fixture = start_with_jobs(&["retained"]).await;
    fixture.engine.stop().await;
    let backup = fixture.disk.files();
    fixture.start().await;
    let lost_sequence = fixture.send_job("lost").await.unwrap().message.sequence;
    fixture.engine.stop().await;
    for (path, bytes) in backup {
        fixture.disk.create(&path).unwrap().write_at(0, &bytes).unwrap();
    }
    fixture.start().await;

    assert_eq!(fixture.read_inbox("bob").await, ["retained"]);
    assert!(fixture.send_job("lost").await.unwrap().created);
    assert_eq!(
        fixture
            .read_contents("bob", HistoryQuery { after: lost_sequence, ..Default::default() })
            .await,
        ["lost"]
    );
}

#[tokio::test]
async fn stale_ack_cannot_settle_next_lease() {
    let fixture = start_with_jobs(&["job"]).await;
    let stale_claim = fixture.claim_next("bob").await.unwrap();
    fixture.clock.advance_ms(LEASE_MS);
    wait_for_lease_expiry(&fixture).await;
    fixture.clock.advance_ms(-LEASE_MS);

    let next = fixture.claim_next("bob").await.unwrap();
    assert_eq!(fixture.claim_next("bob").await, None);
    assert_eq!(
        fixture.ack_as_bob(&stale_claim).await,
        Err(DomainError::LeaseLost(stale_claim.delivery.id).into())
    );
    assert_eq!(fixture.ack_as_bob(&next).await.unwrap().state, DeliveryState::Acked);
}

#[tokio::test]
async fn journal_time_survives_clock_jump() {
    let fixture = TestEngine::new().await;
    fixture.clock.advance_ms(YEAR_MS);
    fixture.send_job("from the future").await.unwrap();
    fixture.clock.advance_ms(-YEAR_MS);

    fixture.claim_next("bob").await.unwrap();
    fixture.clock.advance_ms(LEASE_MS);
    wait_for_lease_expiry(&fixture).await;
    fixture.engine.stop().await;
    let times =
        Vec::from_iter(read_records(&fixture).await.iter().map(|record| record.envelope().time));
    assert!(times.len() == 3 && times.is_sorted(), "{times:?}");
}

#[tokio::test]
async fn overdue_expiries_precede_first_read() {
    let mut fixture = start_with_jobs(&["leased"]).await;
    fixture.claim_next("bob").await.unwrap();
    let expires_at = fixture.now().plus_ms(1000);
    let expiring_job = serde_json::json!({
        "type": "job", "content": "expiring", "targets": ["bob"], "expiresAt": expires_at,
    });
    fixture.send_message("ann", expiring_job).await.unwrap();
    fixture.engine.stop().await;
    fixture.clock.advance_ms(LEASE_MS);
    fixture.start().await;
    assert_eq!(list_states(&fixture).await, [DeliveryState::Retrying, DeliveryState::Dead]);
}

#[tokio::test]
async fn repeated_denials_are_aggregated() {
    let fixture = TestEngine::new().await;
    let workspace = fixture.open_workspace().await;
    let credential = CredentialId(uuid::Uuid::nil());
    for _ in 0..1000 {
        commands::record_denial(&workspace, credential, "history", DenialReason::Scope)
            .await
            .unwrap();
    }
    fixture.engine.stop().await;
    let counts =
        Vec::from_iter(read_records(&fixture).await.iter().map(|record| {
            match decode_event(record) {
                Ok(Event::Denied(denial)) => denial.count,
                other => panic!("{other:?}"),
            }
        }));
    assert_eq!(counts, [1, 999]);
}

/// Once `should_panic` is set, panics in the next actor that reads the time.
struct PanickingClock {
    inner: ManualClock,
    should_panic: AtomicBool,
}

impl Clock for PanickingClock {
    fn now(&self) -> Timestamp {
        let is_actor = tokio::task::try_id().is_some();
        assert!(!(is_actor && self.should_panic.swap(false, Ordering::Relaxed)), "injected panic");
        self.inner.now()
    }

    fn sleep_during(&self, interval: Range<Timestamp>) -> BoxFuture<'_, ()> {
        self.inner.sleep_during(interval)
    }
}

#[tokio::test]
async fn workspace_restarts_after_panic() {
    let mut fixture = start_with_jobs(&["job"]).await;
    fixture.claim_next("bob").await.unwrap();
    fixture.engine.stop().await;
    let clock = Arc::new(PanickingClock {
        inner: fixture.clock.clone(),
        should_panic: AtomicBool::new(false),
    });
    let config =
        EngineConfig::new(fixture.engine.journal().clone(), IndexStore::in_memory(), clock.clone());
    fixture.engine = Engine::start(config).await.unwrap();
    fixture.send_job("before").await.unwrap();

    clock.should_panic.store(true, Ordering::Relaxed);
    assert!(fixture.send_job("during").await.is_err());

    // No request opens the workspace, so only the supervisor can restart it.
    let initial_files = fixture.disk.files();
    let has_written = async || {
        fixture.clock.advance_ms(LEASE_MS);
        fixture.disk.files() != initial_files
    };
    wait_until("a write to the journal", has_written).await;
    assert_eq!(list_states(&fixture).await, [DeliveryState::Retrying, DeliveryState::Pending]);
    assert_eq!(fixture.read_inbox("bob").await, ["job", "before"]);
}
