//! Decides pending jobs into a batch, one *slice* at a time.
//!
//! The projection is locked for only one slice, so a reader never waits for a whole batch. The
//! slices of the next batch are decided while the current one is being appended.
//!
//! Invariant: a batch that was decided ahead is used only if the projection's head is the one that
//! it follows, and its decisions are recent. Otherwise it is dropped, and its jobs are decided again.

use std::pin::pin;

use bridge_journal::Head;
use bridge_model::Timestamp;
use parking_lot::MutexGuard;

use super::Committer;
use super::expiry::{end_stale_leases, expire_leases, expire_messages};
use crate::Result;
use crate::runtime::batch::{Batch, SuspendedBatch};

/// A slice ends after the job that brings it to this many events.
const MAX_SLICE_EVENTS: usize = 256;
/// Older decisions are made again, because their leases would have lost this much of their time.
const MAX_DECISION_AGE_MS: i64 = 100;

/// A batch to which more jobs can be added.
pub(super) struct OpenBatch {
    pub batch: SuspendedBatch,
    /// The head that its first record follows.
    previous_head: Head,
    created_at: Timestamp,
    /// The number of jobs that it has decided.
    pub job_count: usize,
}

impl OpenBatch {
    pub fn new(batch: SuspendedBatch, previous_head: Head, now: Timestamp) -> Self {
        Self { batch, previous_head, created_at: now, job_count: 0 }
    }

    fn is_current(&self, head: Head, now: Timestamp) -> bool {
        let max_time = self.created_at.plus_ms(MAX_DECISION_AGE_MS);
        self.previous_head == head && (self.created_at..=max_time).contains(&now)
    }
}

impl Committer {
    /// Decides the overdue expiries and the first `max_job_count` jobs, or as many as fit.
    pub(super) async fn decide_batch(&mut self, max_job_count: usize) -> Result<OpenBatch> {
        self.workspace.check_open()?;
        let mut open_batch = {
            let projection = self.workspace.lock_projection();
            let head = projection.head();
            let now = self.workspace.now();
            let decided_ahead = self.next_batch.take().filter(|batch| batch.is_current(head, now));
            decided_ahead
                .unwrap_or_else(|| OpenBatch::new(SuspendedBatch::new(&projection), head, now))
        };
        self.run_slice(&mut open_batch.batch, |committer, batch| committer.stage_expiries(batch))?;
        // One job is decided even if the expiries fill the batch, so that a failure completes it.
        while open_batch.job_count < max_job_count
            && (open_batch.job_count == 0 || !open_batch.batch.is_full())
        {
            self.decide_jobs(&mut open_batch, 0, max_job_count)?;
            if open_batch.job_count < max_job_count {
                tokio::task::yield_now().await;
            }
        }
        Ok(open_batch)
    }

    /// Awaits `append`, which holds the first `first_index` jobs. Meanwhile decides the later jobs
    /// into `next_batch`. Also returns whether `next_batch` is usable.
    pub(super) async fn decide_during_append<T>(
        &mut self,
        append: impl Future<Output = T>,
        next_batch: &mut OpenBatch,
        first_index: usize,
    ) -> (T, bool) {
        let mut append = pin!(append);
        // Under contention another node usually appends next, which invalidates the decisions.
        while !self.is_contended && next_batch.batch.can_resume() && !next_batch.batch.is_full() {
            tokio::select! {
                biased;
                output = &mut append => return (output, true),
                () = self.wait_for_job(first_index + next_batch.job_count) => {}
            }
            // An error recurs when the job is decided again, and is reported then.
            if self.decide_jobs(next_batch, first_index, self.pending_jobs.len()).is_err() {
                return (append.await, false);
            }
        }
        (append.await, true)
    }

    /// Waits until there is a pending job at `index`, and then for the jobs that arrive with it.
    async fn wait_for_job(&mut self, index: usize) {
        if self.pending_jobs.len() <= index {
            match self.job_receiver.recv().await {
                Some(job) => self.pending_jobs.push_back(job),
                None => std::future::pending().await,
            }
        }
        tokio::task::yield_now().await;
        self.receive_jobs();
    }

    /// Decides one slice of the pending jobs before `end_index`. The first job of `open_batch` is at
    /// `first_index`.
    fn decide_jobs(
        &mut self,
        open_batch: &mut OpenBatch,
        first_index: usize,
        end_index: usize,
    ) -> Result<()> {
        let OpenBatch { batch, job_count, .. } = open_batch;
        self.run_slice(batch, |committer, batch| {
            let max_event_count = batch.count_events() + MAX_SLICE_EVENTS;
            for job in committer.pending_jobs.range_mut(first_index + *job_count..end_index) {
                batch.set_credential(None);
                job.decide(batch)?;
                *job_count += 1;
                if batch.is_full() || batch.count_events() >= max_event_count {
                    break;
                }
            }
            Ok(())
        })
    }

    fn stage_expiries(&self, batch: &mut Batch) -> Result<()> {
        let epoch = batch.transaction().projection().epoch();
        if self.lease_cleanup_epoch != Some(epoch) {
            end_stale_leases(batch, epoch)?;
        }
        expire_leases(batch, self.due_leases.iter().copied())?;
        expire_messages(batch)
    }

    fn run_slice(
        &mut self,
        suspended: &mut SuspendedBatch,
        decide: impl FnOnce(&mut Self, &mut Batch) -> Result<()>,
    ) -> Result<()> {
        let workspace = self.workspace.clone();
        let mut projection = workspace.lock_projection();
        let mut batch =
            Batch::resume(&mut projection, std::mem::take(suspended), self.chain, workspace.now());
        let result = decide(self, &mut batch);
        *suspended = batch.suspend();
        MutexGuard::unlock_fair(projection);
        result
    }
}
