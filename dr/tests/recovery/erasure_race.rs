//! A read that overlaps an erasure.
//!
//! An erasure destroys a payload in the journal before the projection is updated. A read in between
//! finds the message in the index, and then fetches a record without a payload. [`PausingLog`]
//! stops the erasure at that point until such a fetch has happened.

use async_trait::async_trait;
use bridge_journal::{
    Alias, EphemeralEntry, EphemeralNamespace, EphemeralStore, Log, LogCoordination, LogEnd,
    LogStorage, PrivatePart, Quota, Record, Result,
};
use tokio::sync::Notify;

use super::*;

#[tokio::test]
async fn read_during_erasure_skips_the_message() {
    let node = TestNode::new().await;
    let id = node.send("erased").await.id;
    node.send("retained").await;
    // A new engine has no cached messages, so its first read fetches them from the journal.
    node.engine.stop().await;
    let signals = Arc::new(Signals::default());
    let journal =
        PausingJournal { inner: open_journal(node.directory.path()), signals: signals.clone() };
    let node = TestNode::start_with_journal(Arc::new(journal), node.directory, node.clock).await;

    let read = async {
        signals.payload_erased.notified().await;
        node.read_inbox().await
    };
    let race = async { tokio::join!(node.erase(Erasure::Messages(vec![id])), read) };
    let result = tokio::time::timeout(Duration::from_secs(30), race).await;

    let (page, inbox) = result.expect("the read did not fetch the erased record within 30 seconds");
    assert_eq!(page.messages, 1);
    assert_eq!(inbox, ["retained"]);
}

#[derive(Default)]
struct Signals {
    payload_erased: Notify,
    erased_record_fetched: Notify,
}

struct PausingJournal {
    inner: SegmentJournal,
    signals: Arc<Signals>,
}

/// An append that erases a payload does not return until an erased record has been fetched.
struct PausingLog {
    inner: Arc<dyn Log>,
    signals: Arc<Signals>,
}

#[async_trait]
impl LogStorage for PausingLog {
    async fn append(&self, records: Arc<[Record]>) -> Result<()> {
        let is_erasure = records.iter().any(|record| !record.envelope().erases.is_empty());
        self.inner.append(records).await?;
        if is_erasure {
            self.signals.payload_erased.notify_one();
            self.signals.erased_record_fetched.notified().await;
        }
        Ok(())
    }

    async fn fetch(&self, sequences: &[Sequence]) -> Result<Vec<Record>> {
        let records = self.inner.fetch(sequences).await?;
        if records.iter().any(|record| record.private() == PrivatePart::Erased) {
            self.signals.erased_record_fetched.notify_one();
        }
        Ok(records)
    }

    async fn read_end(&self) -> Result<LogEnd> {
        self.inner.read_end().await
    }

    async fn read_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        self.inner.read_after(after, limit).await
    }
}

impl LogCoordination for PausingLog {}

#[async_trait]
impl EphemeralStore for PausingLog {
    async fn put_entry(&self, entry: EphemeralEntry, quota: Quota, now: Timestamp) -> Result<bool> {
        self.inner.put_entry(entry, quota, now).await
    }

    async fn list_entries(
        &self,
        namespace: EphemeralNamespace,
        now: Timestamp,
    ) -> Result<Vec<EphemeralEntry>> {
        self.inner.list_entries(namespace, now).await
    }
}

#[async_trait]
impl Journal for PausingJournal {
    async fn open(&self, workspace: &Name) -> Result<Arc<dyn Log>> {
        let inner = self.inner.open(workspace).await?;
        Ok(Arc::new(PausingLog { inner, signals: self.signals.clone() }))
    }

    async fn list_workspaces(&self) -> Result<Vec<Name>> {
        self.inner.list_workspaces().await
    }

    async fn resolve_alias(&self, alias: &Alias) -> Result<Option<Name>> {
        self.inner.resolve_alias(alias).await
    }

    async fn read_snapshot_part(&self, workspace: &Name, number: u32) -> Result<Option<Vec<u8>>> {
        self.inner.read_snapshot_part(workspace, number).await
    }

    async fn save_snapshot_part(&self, workspace: &Name, number: u32, part: Vec<u8>) -> Result<()> {
        self.inner.save_snapshot_part(workspace, number, part).await
    }

    fn is_shared(&self) -> bool {
        false
    }
}
