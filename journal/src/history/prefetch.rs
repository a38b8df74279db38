//! Prefetches pages of records, so that their hashes are verified on several cores.
//!
//! Sequences have no gaps within an epoch, so the start of each later page can be predicted. A
//! prefetched page is used only if the preceding page ended where it starts.

use std::collections::VecDeque;
use std::sync::Arc;

use bridge_model::Sequence;
use tokio::task::JoinHandle;

use super::Reader;
use crate::{JournalError, Record, Result};

const MAX_PREFETCHED_PAGES: usize = 6;
/// The record limit of a page is estimated from the previous page, to approach this size.
const TARGET_PAGE_BYTES: usize = 1 << 20;
const MIN_PAGE_RECORDS: usize = 16;
const MAX_PAGE_RECORDS: usize = 1024;

struct PrefetchedPage {
    after: Sequence,
    limit: usize,
    task: JoinHandle<Result<Vec<Record>>>,
}

pub struct PagePrefetcher {
    reader: Arc<dyn Reader>,
    /// No page that starts after this sequence is prefetched.
    end: Sequence,
    limit: usize,
    queue: VecDeque<PrefetchedPage>,
}

impl PagePrefetcher {
    pub fn new(reader: Arc<dyn Reader>, end: Sequence) -> Self {
        Self { reader, end, limit: MIN_PAGE_RECORDS, queue: VecDeque::new() }
    }

    /// Returns the records that follow `after`. A page stops before a corrupt record, so corruption
    /// is reported only when that record is the next one.
    pub async fn read_after(&mut self, after: Sequence) -> Result<Vec<Record>> {
        self.queue.retain(|page| page.after >= after);
        let page = match self.queue.pop_front_if(|page| page.after == after) {
            Some(page) => page,
            None => {
                let gap = self.queue.front().map_or(u64::MAX, |next| next.after.0 - after.0);
                self.spawn_read(after, gap.min(self.limit as u64) as usize)
            }
        };
        while self.queue.len() < MAX_PREFETCHED_PAGES {
            let last = self.queue.back().unwrap_or(&page);
            let next = Sequence(last.after.0 + last.limit as u64);
            if next >= self.end {
                break;
            }
            self.queue.push_back(self.spawn_read(next, self.limit));
        }
        let mut limit = page.limit;
        let mut result =
            page.task.await.map_err(|error| JournalError::Unavailable(error.to_string()))?;
        while let (Err(JournalError::Corrupted(corruption)), 2..) = (&result, limit) {
            let valid_count = corruption.sequence.0.saturating_sub(after.0 + 1);
            limit =
                if valid_count < limit as u64 { valid_count.max(1) as usize } else { limit / 2 };
            result = self.reader.read_after(after, limit).await;
        }
        let records = result?;
        let bytes: usize = records.iter().map(Record::stored_bytes).sum();
        let estimate = TARGET_PAGE_BYTES * records.len() / bytes.max(1);
        self.limit = estimate.clamp(MIN_PAGE_RECORDS, MAX_PAGE_RECORDS);
        Ok(records)
    }

    fn spawn_read(&self, after: Sequence, limit: usize) -> PrefetchedPage {
        let reader = self.reader.clone();
        let task = tokio::spawn(async move { reader.read_after(after, limit).await });
        PrefetchedPage { after, limit, task }
    }
}
