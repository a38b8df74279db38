//! A restore discards later messages, but never undoes an erasure or a revocation.

use std::assert_matches;

use bridge_journal::disk::SimulatedDisk;
use bridge_journal::{Head, JournalError};
use bridge_model::authority::RevocationReason;

use super::*;

async fn authenticate(node: &TestNode, token: &str) -> std::result::Result<(), Error> {
    node.engine.authenticate(&TokenHash::from_token(token.as_bytes())).await.map(drop)
}

async fn revoke(node: &TestNode, credential_id: CredentialId) {
    node.administer(OwnerCommand::Revoke { credential_id, reason: RevocationReason::Compromise })
        .await;
}

#[tokio::test]
async fn restore_ends_old_leases() {
    let node = TestNode::new().await;
    node.send("leased").await;
    let delivery = node.claim().await.unwrap();

    let (node, _) = node.restore_to_new_node(&[node.create_backup(None).await], Moment::END).await;

    assert_eq!(
        node.settle(&delivery, None).await.unwrap_err(),
        DomainError::LeaseLost(delivery.id).into()
    );
    assert_eq!(node.claim().await.unwrap().id, delivery.id);
}

#[tokio::test]
async fn old_cursors_skip_no_new_message() {
    let node = TestNode::new().await;
    node.send("before the backup").await;
    let bundle = node.create_backup(None).await;
    let cursor = node.send("after the backup").await.sequence;

    let (node, restored) = node.restore_to_new_node(&[bundle], Moment::END).await;

    node.send("new").await;
    assert_eq!(node.read_inbox_after(cursor).await, ["new"]);
    let retractions = queries::list_retractions(&node.open_workspace().await, &WORKER, None).await;
    assert_eq!(retractions.unwrap().epoch, restored.epoch);
}

#[tokio::test]
async fn old_tokens_are_suspended_until_confirmed() {
    let node = TestNode::new().await;
    let stolen = node.provision("stolen").await;
    node.provision("valid").await;
    let bundle = node.create_backup(None).await;
    revoke(&node, stolen).await;

    let (node, restored) = node.restore_to_new_node(&[bundle], Moment::END).await;

    assert_eq!(restored.suspended_credentials.len(), 2);
    assert_eq!(authenticate(&node, "stolen").await, Err(DomainError::CredentialSuspended.into()));
    node.clock.advance_ms(1);
    node.provision("new").await;
    assert_eq!(authenticate(&node, "new").await, Ok(()));
    revoke(&node, stolen).await;
    node.administer(OwnerCommand::Confirm).await;
    assert_eq!(authenticate(&node, "stolen").await, Err(DomainError::Unauthorized.into()));
    assert_eq!(authenticate(&node, "valid").await, Ok(()));
}

#[tokio::test]
async fn restored_index_has_ids_keys_and_threads() {
    let node = TestNode::new().await;
    let messages = (0..40_u128).map(|number| {
        let (field, value) = match number % 2 {
            0 => ("idempotencyKey", number.to_string()),
            _ => ("id", format!("{:08x}-0000-4000-8000-000000000000", (40 - number) << 26)),
        };
        json!({"type": "task", "content": "once", "threadId": "one", field: value})
    });
    for message in messages.clone() {
        node.try_send(message).await.unwrap();
    }
    let bundle = node.create_backup(None).await;

    let (node, _) = node.restore_to_new_node(&[bundle], Moment::END).await;

    for message in messages {
        assert!(!node.try_send(message).await.unwrap().created);
    }
    let thread = Some(Name::fixed("one"));
    let query = HistoryQuery { thread, limit: 100, ..HistoryQuery::default() };
    let workspace = node.open_workspace().await;
    let page =
        queries::read_history(&workspace, &Caller::local(WORKER), &query, Duration::ZERO).await;
    assert_eq!(page.unwrap().messages.len(), 40);
}

async fn start_node_with_many_segments() -> TestNode {
    let node = TestNode::new().await;
    for _ in 0..150 {
        node.send(&"x".repeat(60_000)).await;
    }
    node
}

fn open_simulated_journal(disk: &SimulatedDisk) -> SegmentJournal {
    SegmentJournal::new(Arc::new(disk.clone()), "/journal")
}

#[tokio::test]
async fn restore_survives_power_loss() {
    let node = start_node_with_many_segments().await;
    let disk = SimulatedDisk::default();
    let mut journal = open_simulated_journal(&disk).into_destination();

    let restored =
        Restore::default().write_to_destination(&node.to_history(), &mut journal).await.unwrap();

    let history = History::from_journal(Arc::new(open_simulated_journal(&disk.reboot(1))));
    let mut scan = history.scan(&TEAM, Head::default()).await.unwrap();
    while scan.next_page().await.unwrap().is_some() {}
    assert_eq!(scan.head().sequence, restored[0].epoch);
}

#[tokio::test]
async fn restore_reports_a_full_disk() {
    let node = start_node_with_many_segments().await;
    let disk = SimulatedDisk::default();
    let mut journal = open_simulated_journal(&disk).into_destination();
    let history = node.to_history().with_progress(move |_| disk.set_full(!disk.files().is_empty()));

    let result = Restore::default().write_to_destination(&history, &mut journal).await;

    assert_matches!(result, Err(RecoveryError::Journal(JournalError::Full)));
}

#[tokio::test]
async fn later_revocations_and_erasures_apply() {
    let node = TestNode::new().await;
    let stolen = node.provision("stolen").await;
    let secret = node.send("hunter2").await.id;
    node.settle(&node.claim().await.unwrap(), Some("could not use hunter2")).await.unwrap();
    let point = node.send("retained").await;
    let base = node.create_backup(None).await;
    node.send("discarded").await;
    revoke(&node, stolen).await;
    node.provision("successor").await;
    node.erase(Erasure::Messages(vec![secret])).await;
    node.administer(OwnerCommand::Confirm).await;
    let bundles = [node.create_backup(Some(&base)).await, base];

    for until in [Moment::Sequence(point.sequence), Moment::Time(point.created_at)] {
        let (node, restored) = node.restore_to_new_node(&bundles, until).await;

        assert_eq!(restored.last_copied.sequence, point.sequence);
        assert_eq!(node.read_inbox().await, ["retained"]);
        assert_eq!(find_marker(node.directory.path(), "hunter2"), None);
        assert_eq!(authenticate(&node, "stolen").await, Err(DomainError::Unauthorized.into()));
        assert_eq!(
            authenticate(&node, "successor").await,
            Err(DomainError::CredentialSuspended.into())
        );
        assert_eq!(verify_workspace(&node.to_history(), &TEAM, &[]).await.unwrap().erased, 2);
    }
}

#[tokio::test]
async fn restored_store_can_be_restored_again() {
    let mut node = TestNode::new().await;
    let mut anchors = Vec::new();
    for content in ["one", "two", "three"] {
        node.send(content).await;
        anchors.push(verify_workspace(&node.to_history(), &TEAM, &anchors).await.unwrap().anchor);
        node = node.restore_to_new_node(&[node.create_backup(None).await], Moment::END).await.0;
    }
    assert_eq!(node.read_inbox().await, ["one", "two", "three"]);
}
