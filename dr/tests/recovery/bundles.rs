//! Creation and verification of full, incremental and salvaged bundles.

use std::assert_matches;

use super::*;

async fn verify_bundles(paths: &[PathBuf]) -> bridge_dr::Result<VerifiedWorkspace> {
    verify_workspace(&History::new(BundleChain::open(paths)?), &TEAM, &[]).await
}

#[tokio::test]
async fn any_truncation_or_bit_flip_is_rejected() {
    let node = TestNode::new().await;
    node.send("work").await;
    node.settle(&node.claim().await.unwrap(), Some("error text")).await.unwrap();
    let paths = [node.create_backup(None).await];
    let original = fs::read(&paths[0]).unwrap();
    assert_eq!(
        verify_bundles(&paths).await.unwrap(),
        verify_workspace(&node.to_history(), &TEAM, &[]).await.unwrap()
    );

    for offset in 0..original.len() {
        let mut flipped = original.clone();
        flipped[offset] ^= 1 << (offset % 8);
        for (fault, bytes) in [("truncated", &original[..offset]), ("flipped", &flipped)] {
            fs::write(&paths[0], bytes).unwrap();
            assert!(verify_bundles(&paths).await.is_err(), "{fault} at byte {offset}");
        }
    }
}

#[tokio::test]
async fn increments_form_an_unbroken_chain() {
    let node = TestNode::new().await;
    let mut paths = Vec::<PathBuf>::new();
    for content in ["monday", "tuesday", "wednesday"] {
        node.send(content).await;
        paths.push(node.create_backup(paths.last().map(PathBuf::as_path)).await);
    }
    assert_eq!(find_marker(&paths[2], "tuesday"), None);

    paths.reverse();
    assert_eq!(verify_bundles(&paths).await.unwrap().events, 3);
    paths.remove(1);
    let result = verify_bundles(&paths).await;
    assert_matches!(result, Err(RecoveryError::InvalidBundle { path, .. }) if path == paths[0]);
}

#[tokio::test]
async fn base_of_another_journal_is_rejected() {
    let node = TestNode::new().await;
    let other = TestNode::new().await;
    node.send("own").await;
    other.send("foreign").await;
    let base = other.create_backup(None).await;

    let result = node.try_create_backup(&node.generate_bundle_path(), Some(&base), false).await;

    assert_matches!(result, Err(RecoveryError::Diverged(_)));
}

#[tokio::test(flavor = "multi_thread")]
async fn backup_under_load_has_acknowledged_events() {
    let node = Arc::new(TestNode::new().await);
    let (sender, acknowledged) = tokio::sync::watch::channel(Sequence::ZERO);
    let writer_node = node.clone();
    let writer = tokio::spawn(async move {
        for _ in 0..200 {
            sender.send_replace(writer_node.send("work").await.sequence);
        }
    });
    while !writer.is_finished() {
        let min_sequence = *acknowledged.borrow();
        let verified = verify_bundles(&[node.create_backup(None).await]).await.unwrap();
        assert!(verified.anchor.sequence >= min_sequence);
    }
    writer.await.unwrap();
}

#[tokio::test]
async fn salvage_stops_at_corruption() {
    let node = TestNode::new().await;
    for content in ["first", "second", "corrupted", "last"] {
        node.send(content).await;
    }
    let node = node.restart(|store| flip_marker_bit(store, "corrupted")).await;
    let path = node.generate_bundle_path();

    let result = node.try_create_backup(&path, None, false).await;
    let salvage = node.try_create_backup(&path, None, true).await.unwrap();

    assert_matches!(result, Err(RecoveryError::Corrupted(error)) if error.sequence == Sequence(3));
    assert!(salvage.workspaces[0].corruption.is_some());
    assert_eq!(
        node.restore_to_new_node(&[path], Moment::END).await.0.read_inbox().await,
        ["first", "second"]
    );
}

#[tokio::test]
async fn increment_ignores_corruption_before_its_base() {
    let node = TestNode::new().await;
    node.send("corrupted").await;
    let base = node.create_backup(None).await;
    for _ in 0..20 {
        node.send("later").await;
    }
    let node = node.restart(|store| flip_marker_bit(store, "corrupted")).await;

    let paths = [node.create_backup(Some(&base)).await, base];

    assert_eq!(node.restore_to_new_node(&paths, Moment::END).await.0.read_inbox().await.len(), 21);
}

#[tokio::test]
async fn salvage_tolerates_a_missing_workspace() {
    let node = TestNode::new().await;
    node.send("backed up").await;
    let base = node.create_backup(None).await;
    let increment = node.generate_bundle_path();
    fs::remove_dir_all(node.directory.path().join("journal")).unwrap();

    let result = node.try_create_backup(&increment, Some(&base), false).await;
    let salvage = node.try_create_backup(&increment, Some(&base), true).await.unwrap();

    assert_matches!(result, Err(RecoveryError::Diverged(_)));
    assert!(salvage.workspaces[0].corruption.is_some());
    assert_eq!(
        node.restore_to_new_node(&[base, increment], Moment::END).await.0.read_inbox().await,
        ["backed up"]
    );
}
