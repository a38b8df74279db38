//! Group commit: all pending jobs are decided in one batch, which one sync makes durable.
//!
//! The steps are: decide, append, apply to the projection, respond. Until the append succeeds, the
//! decisions exist only in a write set. A full disk or a conflict with another node's append
//! therefore costs only a repeat of the decisions. The next batch is decided during the append, on
//! top of that write set, and is dropped unless the append succeeds.

mod catch_up;
mod decide;
mod expiry;
mod wake;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bridge_journal::{Chain, Head, JournalError, Record, WriteLock};
use bridge_model::{DeliveryId, Sequence};
use bridge_projections::{MessageChange, Projection};
use tokio::sync::mpsc::UnboundedReceiver;

use self::decide::OpenBatch;
use self::expiry::EXPIRY_BATCH_SIZE;
use self::wake::notify_change;
use super::job::Job;
use super::replay::apply_write_set;
use crate::{CommitStats, Error, Result, Workspace};

/// After this many append conflicts, a commit acquires the write lock.
const MAX_OPTIMISTIC_ATTEMPTS: u32 = 2;

pub(super) struct Committer {
    workspace: Workspace,
    /// Jobs do not arrive through the actor's mailbox, which is not read during a commit.
    job_receiver: UnboundedReceiver<Box<dyn Job>>,
    pending_jobs: VecDeque<Box<dyn Job>>,
    /// Holds the first pending jobs, if they were decided during the last append.
    next_batch: Option<OpenBatch>,
    /// Deliveries whose lease timers have fired, in order. Each commit expires the first
    /// [`EXPIRY_BATCH_SIZE`], and they stay here until that commit is durable.
    due_leases: VecDeque<DeliveryId>,
    chain: Chain,
    /// The epoch for which stale leases have been ended. `None` until the first commit.
    lease_cleanup_epoch: Option<Sequence>,
    /// `false` while the workspace is opening, when it has no waiters or delivery actors.
    is_serving: bool,
    /// Whether another node has reported an append that this one lacks, so an append would conflict.
    is_behind: bool,
    /// Whether other nodes append so often that this one acquires the write lock before it decides.
    is_contended: bool,
    write_lock: Option<Box<dyn WriteLock>>,
}

impl Committer {
    pub fn new(workspace: Workspace, job_receiver: UnboundedReceiver<Box<dyn Job>>) -> Self {
        Self {
            job_receiver,
            pending_jobs: VecDeque::new(),
            next_batch: None,
            due_leases: VecDeque::new(),
            chain: Chain::new(workspace.name()),
            lease_cleanup_epoch: None,
            is_serving: false,
            is_behind: false,
            is_contended: false,
            write_lock: None,
            workspace,
        }
    }

    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Spawns an actor for each live lease, and enables notifications for later changes.
    pub fn start_serving(&mut self) -> Result<()> {
        self.is_serving = true;
        let delivery_actors = self.workspace.delivery_actors();
        for delivery in self.workspace.read(|projection| projection.list_leased_deliveries())? {
            delivery_actors.update_delivery(delivery);
        }
        delivery_actors.spawn_pending(&self.workspace);
        Ok(())
    }

    /// Makes every later job fail. Those that have already arrived become pending.
    pub fn reject_new_jobs(&mut self) {
        self.job_receiver.close();
        self.receive_jobs();
    }

    fn receive_jobs(&mut self) {
        self.pending_jobs.extend(std::iter::from_fn(|| self.job_receiver.try_recv().ok()));
    }

    pub fn enqueue_due_lease(&mut self, id: DeliveryId) {
        self.due_leases.push_back(id);
    }

    pub fn has_pending_jobs(&self) -> bool {
        !self.pending_jobs.is_empty()
    }

    pub fn has_due_leases(&self) -> bool {
        !self.due_leases.is_empty()
    }

    fn head(&self) -> Head {
        self.workspace.lock_projection().head()
    }

    /// Acquires the write lock if the next commit needs it. Under contention most commands arrive
    /// during this wait, so it precedes the choice of the batch's jobs.
    pub async fn lock_if_contended(&mut self) {
        self.receive_jobs();
        if self.is_contended && !self.pending_jobs.iter().all(|job| job.is_read_barrier()) {
            // An error is ignored here. It recurs in the commit, which reports it to the callers.
            let _ = self.acquire_write_lock().await;
        }
    }

    async fn acquire_write_lock(&mut self) -> Result<()> {
        let (tail, write_lock) = self.workspace.log().acquire_write_lock(self.head()).await?;
        self.is_contended = self.catch_up_from(tail).await?;
        self.write_lock = write_lock;
        Ok(())
    }

    /// Commits the overdue expiries and one batch of jobs, and completes those jobs.
    pub async fn commit_batch(&mut self) -> Result<()> {
        self.receive_jobs();
        let mut job_count = self.pending_jobs.len();
        let commit_result = self.decide_and_append(&mut job_count).await;
        let commit_result = commit_result.map_err(|error| self.handle_commit_error(error));
        // After an error the jobs are completed, so a batch that was decided ahead must not be used.
        self.next_batch.take_if(|_| commit_result.is_err());
        // A read barrier can succeed even if the append failed.
        let barrier_result = if commit_result.is_err()
            && self.pending_jobs.iter().take(job_count).any(|job| job.is_read_barrier())
        {
            let result = self.catch_up().await.map_err(|error| self.handle_commit_error(error));
            result.and_then(|_| self.workspace.check_open())
        } else {
            Ok(())
        };
        self.workspace.release_job_slots(job_count);
        for job in self.pending_jobs.drain(..job_count) {
            let result = if job.is_read_barrier() { &barrier_result } else { &commit_result };
            job.complete(result.clone());
        }
        self.wait_for_index_capacity().await;
        commit_result
    }

    /// Stops the workspace unless `error` is recoverable. `StorageFull` always is. With a shared
    /// journal `Unavailable` and `OutcomeUnknown` are too, because every request reads the log's
    /// tail first.
    fn handle_commit_error(&self, error: Error) -> Error {
        match error {
            Error::StorageFull => error,
            Error::Unavailable(_) | Error::OutcomeUnknown(_) if self.workspace.is_shared() => {
                tracing::warn!(workspace = %self.workspace.name(), %error, "the journal failed");
                error
            }
            _ => self.workspace.stop_on_error(error),
        }
    }

    async fn decide_and_append(&mut self, job_count: &mut usize) -> Result<()> {
        // Whether the tail has been read since these jobs arrived. One read is enough for a barrier
        // or a rejection, regardless of what other nodes append afterwards.
        let mut has_read_tail = !self.workspace.is_shared();
        let mut conflict_count = 0;
        loop {
            if conflict_count >= MAX_OPTIMISTIC_ATTEMPTS {
                self.acquire_write_lock().await?;
            }
            let write_lock = self.write_lock.take();
            if self.is_behind && write_lock.is_none() {
                self.catch_up().await?;
                has_read_tail = true;
            }
            let open_batch = self.decide_batch(*job_count).await?;
            *job_count = open_batch.job_count;
            let (records, successor) = open_batch.batch.into_records_and_successor();
            let new_head = records.last().map_or_else(|| self.head(), Record::head);
            let mut next_batch = OpenBatch::new(successor, new_head, self.workspace.now());
            let is_empty = records.is_empty();
            let event_count = records.len();
            let byte_count = records.iter().map(Record::stored_bytes).sum();
            let append_start = Instant::now();
            // After an empty batch, stop acquiring the lock in advance, so that claims that find no
            // delivery do not block other nodes' writes.
            self.is_contended &= write_lock.is_none() || !is_empty;
            let workspace = self.workspace.clone();
            let append = async move {
                match write_lock {
                    Some(write_lock) => write_lock.append(records.into()).await,
                    None if is_empty => Ok(()),
                    None => workspace.log().append(records.into()).await,
                }
            };
            let (append_result, is_next_usable) =
                self.decide_during_append(append, &mut next_batch, *job_count).await;
            let duration = append_start.elapsed();
            if is_empty && !std::mem::replace(&mut has_read_tail, true) && self.catch_up().await? {
                continue;
            }
            match append_result {
                Ok(()) => {
                    let epoch = self.workspace.lock_projection().epoch();
                    self.lease_cleanup_epoch = Some(epoch);
                    let write_set = next_batch.batch.take_previous_write_set();
                    let write_set = write_set.expect("`next_batch` follows the appended batch");
                    self.next_batch = is_next_usable.then_some(next_batch);
                    let now = self.workspace.now();
                    // The commit is durable, so it succeeds even if the projection fails.
                    let _ = self
                        .update_projection(|projection| {
                            Ok(apply_write_set(projection, write_set, now)?)
                        })
                        .map_err(|error| self.workspace.stop_on_error(error));
                    self.dequeue_due_leases();
                    if let Some(monitor) = self.workspace.engine().monitor.get()
                        && !is_empty
                    {
                        let stats = CommitStats { duration, event_count, byte_count };
                        monitor.record_commit(self.workspace.name(), stats);
                    }
                    return Ok(());
                }
                Err(JournalError::Conflict) if self.catch_up().await? => {
                    conflict_count += 1;
                    has_read_tail = true;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Removes the due leases that the last commit decided. A lease is still live if the clock
    /// moved back after its timer fired, so the timer of every live lease is restarted.
    fn dequeue_due_leases(&mut self) {
        let lease_count = self.due_leases.len().min(EXPIRY_BATCH_SIZE);
        for id in self.due_leases.drain(..lease_count) {
            if let Ok(Some(delivery)) =
                self.workspace.read(|projection| projection.get_delivery(id))
            {
                self.workspace.delivery_actors().update_delivery(delivery);
            }
        }
    }

    /// Runs `apply`, and notifies the waiters and delivery actors that its changes affect.
    fn update_projection(
        &self,
        apply: impl FnOnce(&mut Projection) -> Result<Vec<MessageChange>>,
    ) -> Result<()> {
        let mut projection = self.workspace.lock_projection();
        let previous_auth_state = projection.auth_state().clone();
        let previous_reservations = projection.reservations().clone();
        let changes = apply(&mut projection)?;
        if !Arc::ptr_eq(&previous_reservations, projection.reservations()) {
            self.workspace.command_state().reservation_changes.notify();
        }
        let has_auth_changed = !Arc::ptr_eq(&previous_auth_state, projection.auth_state());
        let unblocked_agents = projection.take_unblocked_agents();
        drop(projection);
        unblocked_agents.iter().for_each(|agent| self.workspace.waiters().wake_agent(agent));
        // This fails, and does no work, while there is no receiver.
        let _ = self.workspace.command_state().commits.send(());
        if has_auth_changed {
            self.workspace.waiters().revalidate_all();
        }
        if self.is_serving {
            changes.iter().for_each(|change| notify_change(&self.workspace, change));
        }
        Ok(())
    }

    /// Applies backpressure: waits for the current index flush if too many rows are unflushed.
    async fn wait_for_index_capacity(&mut self) {
        let flush = {
            let projection = self.workspace.lock_projection();
            projection.is_backlogged().then(|| projection.wait_for_flush())
        };
        if let Some(flush) = flush {
            flush.await;
        }
    }
}
