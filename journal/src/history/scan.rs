//! A scan: one pass over a workspace's events, in order.
//!
//! Invariant: each event that a scan returns continues the hash chain, and the corruption that it
//! reports is the first. If it completes, an event has erased each private part that was missing.
//!
//! Writers may append concurrently. A scan ends at the head that it read when it started, unless a
//! private part was erased during the scan. It then continues to the event that erased that part.

use std::collections::BTreeSet;

use bridge_model::{Name, Sequence};

use super::History;
use super::prefetch::PagePrefetcher;
use crate::{Corruption, Head, JournalError, PrivatePart, Record, Result};

pub struct Scan {
    history: History,
    workspace: Name,
    head: Head,
    range: ScanRange,
    /// Events with no private part, for which the scan has not yet read an erasure.
    unconfirmed_erasures: BTreeSet<Sequence>,
}

/// The part of a scan that ends at one observed head.
struct ScanRange {
    prefetcher: PagePrefetcher,
    /// `Err` if the head is corrupt, in which case the scan continues until a read fails.
    end: Result<Sequence, Corruption>,
    is_salvaged: bool,
}

impl ScanRange {
    async fn open(history: &History, workspace: &Name) -> Result<Self> {
        let reader = history.open_reader(workspace).await?;
        let end = match reader.read_head().await {
            Err(JournalError::Corrupted(corruption)) => Err(corruption),
            head => Ok(head?.sequence),
        };
        let is_salvaged = reader.is_salvaged();
        Ok(Self {
            prefetcher: PagePrefetcher::new(reader, end.clone().unwrap_or_default()),
            end,
            is_salvaged,
        })
    }

    fn has_more(&self, head: Head) -> bool {
        !self.end.as_ref().is_ok_and(|end| *end <= head.sequence)
    }
}

impl Scan {
    pub(super) async fn start(history: History, workspace: Name, head: Head) -> Result<Self> {
        let range = ScanRange::open(&history, &workspace).await?;
        Ok(Self { history, workspace, head, range, unconfirmed_erasures: BTreeSet::new() })
    }

    /// The last event that was returned.
    pub fn head(&self) -> Head {
        self.head
    }

    /// Returns the next events, or `None` at the end.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Record>>> {
        if !self.range.has_more(self.head) && !self.extend_range().await? {
            return Ok(None);
        }
        let mut page = self.range.prefetcher.read_after(self.head.sequence).await?;
        if let Ok(end) = self.range.end {
            page.truncate(page.partition_point(|record| record.sequence() <= end));
        }
        for (index, record) in page.iter().enumerate() {
            match self.head.advance(record) {
                Ok(()) => self.track_erasures(record),
                Err(corruption) if index == 0 => return Err(corruption.into()),
                // Return the valid prefix. The next call reports the corruption.
                Err(_) => {
                    page.truncate(index);
                    break;
                }
            }
        }
        if page.is_empty() {
            let missing = self.build_corruption(self.head.sequence.next(), "the event is missing");
            return Err(self.range.end.clone().err().unwrap_or(missing).into());
        }
        (self.history.on_progress)(page.len() as u64);
        Ok(Some(page))
    }

    fn track_erasures(&mut self, record: &Record) {
        if record.private() == PrivatePart::Erased {
            self.unconfirmed_erasures.insert(record.sequence());
        }
        for erased in &record.envelope().erases {
            self.unconfirmed_erasures.remove(erased);
        }
    }

    /// Extends the scan to the current head if an erasure is unconfirmed. Returns whether it did.
    async fn extend_range(&mut self) -> Result<bool> {
        let first = self.unconfirmed_erasures.first().filter(|_| !self.range.is_salvaged);
        let Some(&first) = first else { return Ok(false) };
        self.range = ScanRange::open(&self.history, &self.workspace).await?;
        if self.range.has_more(self.head) {
            return Ok(true);
        }
        Err(self
            .build_corruption(first, "the private part is missing, and no event erased it")
            .into())
    }

    fn build_corruption(&self, sequence: Sequence, cause: &str) -> Corruption {
        Corruption {
            sequence,
            location: format!("workspace {}", self.workspace),
            cause: cause.into(),
        }
    }
}
