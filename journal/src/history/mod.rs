//! Read-only access to the whole history in a journal or a backup.
//!
//! A store's files, a database and a backup each implement [`Source`]. Code that uses a [`History`]
//! therefore works on all three, and its scans return only events with valid hashes and links.

mod prefetch;
mod scan;

use std::sync::Arc;

use async_trait::async_trait;
use bridge_model::{Name, Sequence};

pub use self::scan::Scan;
use crate::{Corruption, Head, Journal, Log, Record, Result};

/// Storage from which the events of workspaces can be read.
#[async_trait]
pub trait Source: Send + Sync {
    async fn list_workspaces(&self) -> Result<Vec<Name>>;

    /// Returns a reader that includes at least the workspace's current events.
    async fn open_reader(&self, workspace: &Name) -> Result<Arc<dyn Reader>>;

    /// Returns the workspace's current head. It must be cheap enough to poll.
    async fn read_head(&self, workspace: &Name) -> Result<Head> {
        self.open_reader(workspace).await?.read_head().await
    }
}

/// The read methods of [`LogStorage`](crate::LogStorage), with the same guarantees.
#[async_trait]
pub trait Reader: Send + Sync {
    async fn read_head(&self) -> Result<Head>;

    async fn read_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>>;

    async fn fetch(&self, sequences: &[Sequence]) -> Result<Vec<Record>> {
        let mut records = Vec::with_capacity(sequences.len());
        for &sequence in sequences {
            records.push(self.find_record(sequence).await?.ok_or_else(|| Corruption {
                sequence,
                location: "a gap in the sequences".into(),
                cause: "the event is missing".into(),
            })?);
        }
        Ok(records)
    }

    /// Returns the event at `sequence`, if there is one.
    async fn find_record(&self, sequence: Sequence) -> Result<Option<Record>> {
        let mut records = self.read_after(Sequence(sequence.0.saturating_sub(1)), 1).await?;
        Ok(records.pop().filter(|record| record.sequence() == sequence))
    }

    /// Whether a salvage truncated the events at a corruption, so later erasures are unknown.
    fn is_salvaged(&self) -> bool {
        false
    }
}

/// A [`Source`], and a callback that reports the progress of its scans.
#[derive(Clone)]
pub struct History {
    source: Arc<dyn Source>,
    on_progress: Arc<dyn Fn(u64) + Send + Sync>,
}

impl History {
    pub fn new(source: impl Source + 'static) -> Self {
        Self { source: Arc::new(source), on_progress: Arc::new(|_| ()) }
    }

    /// The history in a journal that this process may open. Opening segment files runs recovery,
    /// which modifies them; [`ReadOnlySegmentSource`](crate::ReadOnlySegmentSource) does not.
    pub fn from_journal(journal: Arc<dyn Journal>) -> Self {
        Self::new(Adapter(journal))
    }

    /// Calls `on_progress` with the number of events in each page that a scan returns.
    #[must_use]
    pub fn with_progress(self, on_progress: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { on_progress: Arc::new(on_progress), ..self }
    }

    pub async fn list_workspaces(&self) -> Result<Vec<Name>> {
        self.source.list_workspaces().await
    }

    pub async fn open_reader(&self, workspace: &Name) -> Result<Arc<dyn Reader>> {
        self.source.open_reader(workspace).await
    }

    /// Returns the current head. To follow a journal, poll this, and scan when the head changes.
    pub async fn read_head(&self, workspace: &Name) -> Result<Head> {
        self.source.read_head(workspace).await
    }

    /// Starts a scan of the events after `from`. With the default head, it returns every event.
    pub async fn scan(&self, workspace: &Name, from: Head) -> Result<Scan> {
        Scan::start(self.clone(), workspace.clone(), from).await
    }

    /// Whether the workspace's hash chain contains `head`.
    pub async fn contains_head(&self, workspace: &Name, head: Head) -> Result<bool> {
        let record = self.open_reader(workspace).await?.find_record(head.sequence).await?;
        Ok(record.map_or(Head::default(), |record| record.head()) == head)
    }
}

/// Adapts a [`Journal`] to [`Source`], and a [`Log`] to [`Reader`].
struct Adapter<T>(T);

#[async_trait]
impl Source for Adapter<Arc<dyn Journal>> {
    async fn list_workspaces(&self) -> Result<Vec<Name>> {
        self.0.list_workspaces().await
    }

    async fn open_reader(&self, workspace: &Name) -> Result<Arc<dyn Reader>> {
        Ok(Arc::new(Adapter(self.0.open(workspace).await?)))
    }
}

#[async_trait]
impl Reader for Adapter<Arc<dyn Log>> {
    async fn read_head(&self) -> Result<Head> {
        Ok(self.0.read_end().await?.head)
    }

    async fn read_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        self.0.read_after(after, limit).await
    }

    async fn fetch(&self, sequences: &[Sequence]) -> Result<Vec<Record>> {
        self.0.fetch(sequences).await
    }
}
