//! A valid snapshot shortens a replay, and an invalid one is ignored.

use super::*;

/// More messages than fit in one part of a snapshot.
const IMPORTED_COUNT: i64 = 4200;

impl TestNode {
    async fn with_long_history() -> Self {
        let node = Self::new().await;
        let template = Message::clone(&*node.send("first").await);
        let build_message = |number| Message {
            id: MessageId::from_v1_number(number),
            targets: vec![LEAD],
            ..template.clone()
        };
        let part = ImportPart {
            messages: (0..IMPORTED_COUNT).map(build_message).collect(),
            receipts: Vec::new(),
        };
        let workspace = node.open_workspace().await;
        let request = generate_id(node.clock.now());
        let direction = ArchiveDirection::Import;
        commands::buffer_import_part(&workspace, request, 0, part);
        let audit = ArchiveAudit { direction, request, digest: [0; 32], messages: 0, receipts: 0 };
        commands::record_archive(&workspace, &OWNER, audit, 1).await.unwrap();
        node
    }

    /// Saves a snapshot, and returns the paths of its parts in order.
    async fn save_snapshot(&self) -> Vec<PathBuf> {
        create_snapshots(&self.to_history(), &**self.engine.journal()).await.unwrap();
        let mut parts = list_files(&self.directory.path().join("journal"));
        parts.retain(|path| path.file_name().unwrap().to_str().unwrap().starts_with("snapshot"));
        parts.sort();
        parts
    }

    async fn restart_without_index(self, modify_store: impl FnOnce(&Path)) -> Self {
        self.restart(|store| {
            fs::remove_dir_all(store.join("index")).unwrap();
            modify_store(store);
        })
        .await
    }
}

#[tokio::test]
async fn snapshot_skips_earlier_events() {
    let node = TestNode::new().await;
    node.try_send(json!({"type": "note", "content": "filler", "targets": ["lead"]})).await.unwrap();
    let unread = json!({"type": "note", "content": "never read again", "targets": ["lead"]});
    node.try_send(unread).await.unwrap();
    for _ in 0..20 {
        node.send("before").await;
    }
    node.save_snapshot().await;
    node.send("after").await;

    // A replay from the first event would fail at this corruption.
    let node = node.restart_without_index(|store| flip_marker_bit(store, "never read again")).await;

    assert_eq!(node.read_inbox().await.len(), 21);
    assert_eq!(node.claim().await.unwrap().attempt, 1);
}

#[tokio::test]
async fn invalid_snapshot_part_is_ignored() {
    let mut node = TestNode::with_long_history().await;
    let stale = fs::read(&node.save_snapshot().await[1]).unwrap();
    node.send("second").await;
    let parts = node.save_snapshot().await;
    let original = fs::read(&parts[1]).unwrap();
    let mut flipped = original.clone();
    flipped[original.len() / 2] ^= 1;

    for last_part in [&original[..], &flipped, &[], &stale] {
        node = node.restart_without_index(|_| fs::write(&parts[1], last_part).unwrap()).await;

        assert_eq!(node.read_inbox().await, ["first", "second"]);
        let duplicate = json!({"type": "t", "content": "c", "id": MessageId::from_v1_number(IMPORTED_COUNT - 1)});
        assert!(node.try_send(duplicate).await.is_err());
    }
}

#[tokio::test]
async fn snapshot_of_other_history_is_ignored() {
    let node = TestNode::new().await;
    let other = TestNode::new().await;
    node.send("own").await;
    other.send("foreign").await;
    let bundle = node.create_backup(None).await;
    node.send("lost").await;

    for source in [&other, &node] {
        let part = fs::read(&source.save_snapshot().await[0]).unwrap();
        let (copy, _) = node.restore_to_new_node(std::slice::from_ref(&bundle), Moment::END).await;
        copy.engine.journal().save_snapshot_part(&TEAM, 0, part).await.unwrap();

        let copy = copy.restart_without_index(|_| ()).await;

        assert_eq!(copy.read_inbox().await, ["own"]);
        assert_eq!(copy.claim().await.unwrap().attempt, 1);
        assert_eq!(copy.claim().await, None);
    }
}
