//! Writes a backup without blocking the journal's writers.
//!
//! A journal is append-only, so the events up to any head are a consistent copy, and no lock is
//! needed.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};

use bridge_actors::{Clock, SystemClock};
use bridge_journal::{Head, History, JournalError, Record};
use bridge_model::{Name, RequestId, Timestamp, codec};
use sha2::{Digest, Sha256};

use super::{MAGIC, Manifest, Page, WorkspaceRange};
use crate::{BundleSummary, RecoveryError, Result};

/// A page ends once it reaches this size, which is small because a read loads whole pages.
const TARGET_PAGE_BYTES: u32 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Backup<'a> {
    pub id: RequestId,
    pub now: Timestamp,
    /// If set, the backup is incremental: it omits the events up to each workspace's head in
    /// `base`.
    pub base: Option<&'a Manifest>,
    /// Whether to stop at a corrupted workspace's last valid event, instead of failing.
    pub salvage: bool,
}

impl Backup<'_> {
    /// Returns a full backup with the current time.
    pub fn new(id: RequestId) -> Self {
        Self { id, now: SystemClock.now(), base: None, salvage: false }
    }

    pub async fn write_bundle(
        &self,
        history: &History,
        output: impl Write,
    ) -> Result<BundleSummary> {
        let output = HashingWriter { output, hasher: Sha256::new(), byte_count: 0 };
        let mut output = BufWriter::with_capacity(1 << 20, output);
        output.write_all(MAGIC)?;
        let mut workspaces = BTreeSet::from_iter(history.list_workspaces().await?);
        workspaces.extend(self.iter_base_ranges().map(|range| range.workspace.clone()));
        let mut ranges = Vec::new();
        for workspace in workspaces {
            ranges.push(self.copy_workspace(history, workspace, &mut output).await?);
        }

        let base_id = self.base.map(|base| base.backup_id);
        let manifest = Manifest { backup_id: self.id, created_at: self.now, base_id, ranges };
        let encoded = codec::encode(&manifest);
        output.write_all(&encoded)?;
        output.write_all(&(encoded.len() as u64).to_le_bytes())?;
        output.write_all(blake3::hash(&encoded).as_bytes())?;
        output.flush()?;
        let HashingWriter { hasher, byte_count, .. } = output.get_ref();
        Ok(BundleSummary::new(&manifest, *byte_count, hasher.clone().finalize().into()))
    }

    fn iter_base_ranges(&self) -> impl Iterator<Item = &WorkspaceRange> {
        self.base.into_iter().flat_map(|base| &base.ranges)
    }

    async fn copy_workspace(
        &self,
        history: &History,
        workspace: Name,
        output: &mut impl Write,
    ) -> Result<WorkspaceRange> {
        let base_range = self.iter_base_ranges().find(|range| range.workspace == workspace);
        let base_head = base_range.map_or(Head::default(), |range| range.head);
        let mut range = WorkspaceRange {
            workspace,
            base_head,
            head: base_head,
            corruption: None,
            erased_sequences: Vec::new(),
            pages: Vec::new(),
        };
        match range.copy_events(history, output).await {
            Err(RecoveryError::Corrupted(error)) if self.salvage => {
                range.corruption = Some(format!("sequence {}: {}", error.sequence, error.cause));
            }
            // The workspace's files are missing, so only the base has its events.
            Err(RecoveryError::Diverged(workspace))
                if self.salvage && history.read_head(&workspace).await == Ok(Head::default()) =>
            {
                range.corruption = Some("the workspace has no events here".into());
            }
            result => result?,
        }
        Ok(range)
    }
}

impl WorkspaceRange {
    async fn copy_events(&mut self, history: &History, output: &mut impl Write) -> Result<()> {
        match history.contains_head(&self.workspace, self.base_head).await {
            Ok(false) => return Err(RecoveryError::Diverged(self.workspace.clone())),
            // If the event at `base_head` is corrupt in `history`, the base bundle still has a
            // valid copy. The scan verifies that the next event links to its hash.
            Ok(true) | Err(JournalError::Corrupted(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let mut scan = history.scan(&self.workspace, self.base_head).await?;
        while let Some(page) = scan.next_page().await? {
            page.iter().try_for_each(|record| self.write_record(record, output))?;
        }
        Ok(())
    }

    fn write_record(&mut self, record: &Record, output: &mut impl Write) -> Result<()> {
        let (public, private) = record.stored_parts();
        let lengths = [public, private].map(|part| (part.len() as u32).to_le_bytes());
        for part in [lengths.as_flattened(), public, private] {
            output.write_all(part)?;
        }

        let sequence = record.sequence();
        let byte_count = (size_of_val(&lengths) + record.stored_bytes()) as u32;
        match self.pages.last_mut() {
            Some(page)
                if page.end_sequence() == sequence && page.byte_count < TARGET_PAGE_BYTES =>
            {
                page.record_count += 1;
                page.byte_count += byte_count;
            }
            _ => self.pages.push(Page { first_sequence: sequence, record_count: 1, byte_count }),
        }
        self.erased_sequences.extend(&record.envelope().erases);
        self.head = record.head();
        Ok(())
    }
}

/// Counts and hashes the bytes that are written to `output`.
struct HashingWriter<W> {
    output: W,
    hasher: Sha256,
    byte_count: u64,
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.output.write_all(bytes)?;
        self.hasher.update(bytes);
        self.byte_count += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.output.flush()
    }
}
