//! Writes a restore's events to the destination while later events are being projected, so that the
//! journal and the index do not wait for each other's syncs.

use bridge_journal::{Destination, JournalError, Record, Result};
use bridge_model::Name;
use tokio::sync::mpsc;

/// A commit ends after the page that brings it to this size.
const TARGET_COMMIT_BYTES: usize = 2 << 20;
const MAX_QUEUED_PAGES: usize = 6;

pub struct RestoreWriter(mpsc::Sender<Vec<Record>>);

impl RestoreWriter {
    /// Returns the writer, and a future that performs the writes until the writer is dropped.
    pub fn new(
        destination: &mut dyn Destination,
        workspace: &Name,
    ) -> (Self, impl Future<Output = Result<()>>) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_PAGES);
        (Self(sender), write_pages(destination, workspace, receiver))
    }

    /// Fails if a write has failed. The future from [`Self::new`] returns the cause.
    pub async fn queue_page(&self, page: Vec<Record>) -> Result<()> {
        let result = self.0.send(page).await;
        // The write future runs in this task, and can start its next write only when it is polled.
        tokio::task::yield_now().await;
        result.map_err(|_| JournalError::Unavailable("the destination has failed".into()))
    }
}

/// Groups records into commits. A record that starts an epoch is always the first of its commit.
async fn write_pages(
    destination: &mut dyn Destination,
    workspace: &Name,
    mut pages: mpsc::Receiver<Vec<Record>>,
) -> Result<()> {
    let mut commit = Vec::new();
    let mut commit_bytes = 0;
    while let Some(mut page) = pages.recv().await {
        while let [first, rest @ ..] = &page[..] {
            let ends_commit = commit_bytes >= TARGET_COMMIT_BYTES || first.envelope().starts_epoch;
            if ends_commit && !commit.is_empty() {
                destination.append(workspace, commit.drain(..).collect()).await?;
                commit_bytes = 0;
            }
            let length = 1 + rest.iter().take_while(|next| !next.envelope().starts_epoch).count();
            commit_bytes += page[..length].iter().map(Record::stored_bytes).sum::<usize>();
            commit.extend(page.drain(..length));
        }
    }
    destination.append(workspace, commit.into()).await?;
    destination.finish_workspace().await
}
