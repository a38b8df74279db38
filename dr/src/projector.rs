//! Replays events into an index without a running node.

use std::path::Path;

use bridge_actors::{Clock, SystemClock, replay_records};
use bridge_journal::{Head, History, Journal, Record};
use bridge_model::Name;
use bridge_projections::{IndexStore, Projection};
use bridge_store::staged::StagedDirectory;
use tempfile::TempDir;

use crate::{Moment, RecoveryError, Result};

/// Projects every workspace from its first event, and returns their heads. The result is stored
/// as the rebuilt index beside `root`, which may be in use. If `root` is `None`, it is discarded.
pub async fn rebuild_index(history: &History, root: Option<&Path>) -> Result<Vec<(Name, Head)>> {
    let Some(rebuilt_path) = root.map(IndexStore::rebuilt_index_path) else {
        return project_all(history, &OwnedIndex::create_temporary()?.store).await;
    };
    let staged = StagedDirectory::new(&rebuilt_path)?;
    let heads = project_all(history, &OwnedIndex::new(&staged.content_path()).store).await?;
    // Removes a previous rebuilt index that no node has adopted.
    let _ = std::fs::remove_dir_all(rebuilt_path);
    if !heads.is_empty() {
        staged.publish()?;
    }
    Ok(heads)
}

/// Projects every workspace from its first event, and stores the rows in `journal` as its snapshot.
pub async fn create_snapshots(
    history: &History,
    journal: &dyn Journal,
) -> Result<Vec<(Name, Head)>> {
    let index = OwnedIndex::create_temporary()?;
    let heads = project_all(history, &index.store).await?;
    for (workspace, _) in &heads {
        for part in index.store.read_snapshot(workspace) {
            let part = part?;
            journal.save_snapshot_part(workspace, part.number, part.to_bytes()).await?;
        }
    }
    Ok(heads)
}

async fn project_all(history: &History, index: &IndexStore) -> Result<Vec<(Name, Head)>> {
    let mut heads = Vec::new();
    for workspace in history.list_workspaces().await? {
        let mut projector =
            Projector::replay_history(history, &workspace, index, Moment::END).await?;
        projector.flush_index().await?;
        heads.push((workspace, projector.projection.head()));
    }
    Ok(heads)
}

/// An index that is flushed and closed when it is dropped.
pub(crate) struct OwnedIndex {
    pub store: IndexStore,
    _temporary_directory: Option<TempDir>,
}

impl OwnedIndex {
    pub fn new(root: &Path) -> Self {
        Self { store: IndexStore::new(root), _temporary_directory: None }
    }

    /// Creates a temporary index for the rows that do not fit in memory. It is deleted on drop.
    pub fn create_temporary() -> Result<Self> {
        let directory = TempDir::with_prefix("agent-bridge-")?;
        Ok(Self {
            store: IndexStore::new(directory.path().join("index")),
            _temporary_directory: Some(directory),
        })
    }
}

impl Drop for OwnedIndex {
    fn drop(&mut self) {
        self.store.close();
    }
}

pub(crate) struct Projector {
    pub projection: Projection,
}

impl Projector {
    pub fn new(index: &IndexStore, workspace: &Name) -> Self {
        Self { projection: Projection::for_replay(index, workspace) }
    }

    pub async fn replay_history(
        history: &History,
        workspace: &Name,
        index: &IndexStore,
        until: Moment,
    ) -> Result<Self> {
        let mut projector = Self::new(index, workspace);
        let mut scan = history.scan(workspace, Head::default()).await?;
        while let Some(page) = scan.next_page().await? {
            let record_count = count_records_until(until, &page);
            projector.apply_records(&page[..record_count]).await?;
            if record_count < page.len() {
                break;
            }
        }
        Ok(projector)
    }

    pub async fn apply_records(&mut self, records: &[Record]) -> Result<()> {
        let now = SystemClock.now();
        replay_records::<RecoveryError>(&mut self.projection, records, now, |_, event| Ok(event))?;
        if self.projection.is_backlogged() {
            self.projection.wait_for_flush().await;
        }
        Ok(())
    }

    /// Returns once every row is flushed to the index.
    pub async fn flush_index(&mut self) -> Result<()> {
        loop {
            self.projection.wait_for_flush().await;
            self.projection.check_index()?;
            if !self.projection.has_unflushed_rows() {
                return Ok(());
            }
            if !self.projection.flush_remaining(SystemClock.now()) {
                return Err(RecoveryError::NoIndex);
            }
        }
    }
}

/// Counts the records of `page` at or before `point`. Journal time never decreases, so they are a
/// prefix.
pub(crate) fn count_records_until(point: Moment, page: &[Record]) -> usize {
    page.partition_point(|record| point.includes(record.sequence(), record.envelope().time))
}
