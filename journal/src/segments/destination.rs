//! Writes a restored history to a journal directory that no node serves yet.
//!
//! Each commit is synced while the next is being written.

use std::sync::Arc;

use async_trait::async_trait;
use bridge_model::Name;
use tokio::task::JoinHandle;

use super::directory::WorkspaceDirectory;
use super::log::SegmentLog;
use super::{OpenMode, SegmentJournal, run_blocking};
use crate::{Destination, JournalError, LogStorage, Record, Result};

pub struct SegmentDestination {
    journal: SegmentJournal,
    /// The log of the workspace that is being restored.
    log: Option<SegmentLog>,
    sync_task: Option<JoinHandle<Result<()>>>,
}

impl SegmentJournal {
    pub fn into_destination(self) -> SegmentDestination {
        let journal = Self { mode: OpenMode::Restore, ..self };
        SegmentDestination { journal, log: None, sync_task: None }
    }
}

impl SegmentDestination {
    async fn wait_for_sync(&mut self) -> Result<()> {
        let Some(sync_task) = self.sync_task.take() else { return Ok(()) };
        sync_task.await.map_err(|error| JournalError::Unavailable(error.to_string()))?
    }
}

#[async_trait]
impl Destination for SegmentDestination {
    async fn append(&mut self, workspace: &Name, records: Arc<[Record]>) -> Result<()> {
        let log = match &self.log {
            Some(log) => log,
            None => {
                let directory = WorkspaceDirectory::new(&self.journal, workspace);
                self.log.insert(run_blocking(|| SegmentLog::open(directory)).await?)
            }
        };
        log.append(records).await?;
        let unsynced_file = log.take_unsynced_file();
        self.wait_for_sync().await?;
        let sync = move || Ok(unsynced_file.map_or(Ok(()), |file| file.sync())?);
        self.sync_task = Some(tokio::task::spawn_blocking(sync));
        Ok(())
    }

    async fn finish_workspace(&mut self) -> Result<()> {
        self.wait_for_sync().await?;
        let Some(log) = self.log.take() else { return Ok(()) };
        log.flush_deferred_writes().await
    }
}
