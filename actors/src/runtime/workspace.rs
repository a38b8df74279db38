//! The handle to an open workspace, which is the runtime's interface to commands and queries.
//!
//! Writes go through the workspace actor, which orders them. Reads lock the projection directly: it
//! contains only durable events, so they do not queue behind a sync.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use bridge_journal::{
    EphemeralEntry, EphemeralNamespace, JournalError, Log, PayloadFilter, Quota, Record,
};
use bridge_model::authority::AuthState;
use bridge_model::codec::{self, Decode};
use bridge_model::{DomainError, Message, Name, Sequence, Timestamp};
use bridge_projections::{IndexError, Projection, decode_private_payload, to_corruption_error};
use parking_lot::{Mutex, MutexGuard};
use ractor::ActorRef;
use tokio::sync::{SemaphorePermit, mpsc, oneshot};

use super::Batch;
use super::delivery_actor::DeliveryActorRegistry;
use super::job::{CommandJob, Job, ReadBarrier};
use super::read_budget::ReadBudget;
use super::state::{EngineState, MAX_CONCURRENT_FETCHES};
use super::waiters::Waiters;
use super::workspace_actor::WorkspaceMessage;
use crate::commands::CommandState;
use crate::{EngineConfig, Error, Result};

/// The limit on jobs that are queued for a commit, or in one.
const MAX_PENDING_JOBS: usize = 4096;

#[derive(Clone)]
pub struct Workspace {
    shared: Arc<Incarnation>,
    read_budget: Option<Weak<dyn ReadBudget>>,
}

struct Incarnation {
    id: u64,
    name: Name,
    engine: Arc<EngineState>,
    log: Arc<dyn Log>,
    actor: ActorRef<WorkspaceMessage>,
    job_sender: mpsc::UnboundedSender<Box<dyn Job>>,
    /// Whether the actor's mailbox has a message that will start a commit.
    is_commit_scheduled: AtomicBool,
    projection: Mutex<Projection>,
    delivery_actors: DeliveryActorRegistry,
    waiters: Waiters,
    command_state: CommandState,
    /// The error that every call returns once this incarnation is closed.
    close_error: OnceLock<Error>,
    pending_job_count: AtomicUsize,
    /// Whether the engine has returned this handle since the last idle check.
    was_used: AtomicBool,
}

/// The interface for other crates, commands and queries.
impl Workspace {
    pub fn name(&self) -> &Name {
        &self.shared.name
    }

    pub fn now(&self) -> Timestamp {
        self.config().clock.now()
    }

    /// Whether this incarnation has ended, so that the caller must get a new handle from the engine.
    pub fn is_closed(&self) -> bool {
        self.shared.close_error.get().is_some()
    }

    /// Charges `budget` for each message that a query loads through this handle, until `budget` is
    /// dropped.
    pub fn set_read_budget(&mut self, budget: &Arc<dyn ReadBudget>) {
        self.read_budget = Some(Arc::downgrade(budget));
    }

    /// Lists the files to which recovery has moved corrupt journal tails.
    pub fn list_quarantined_files(&self) -> Vec<String> {
        self.shared.log.list_quarantined_files()
    }

    /// Returns once this node has applied every event that any node acknowledged before the call.
    pub async fn wait_for_catch_up(&self) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let (sender, receiver) = oneshot::channel();
        self.enqueue_job(Box::new(ReadBarrier(sender)))?;
        receiver.await.unwrap_or(Err(Error::Restarting))
    }

    pub fn auth_state(&self) -> Result<Arc<AuthState>> {
        self.read(|projection| Ok(projection.auth_state().clone()))
    }

    /// Whether other nodes append to the same journal.
    pub(crate) fn is_shared(&self) -> bool {
        self.config().journal.is_shared()
    }

    pub(crate) fn command_state(&self) -> &CommandState {
        &self.shared.command_state
    }

    /// Runs `query` on the durable state. An index error stops the workspace.
    pub(crate) fn read<T>(
        &self,
        query: impl FnOnce(&mut Projection) -> Result<T, IndexError>,
    ) -> Result<T> {
        let mut projection = self.lock_projection();
        self.check_open()?;
        let result = query(&mut projection);
        drop(projection);
        result.map_err(|error| self.stop_on_error(error.into()))
    }

    /// Runs `decide` in the actor's next batch, and returns its result once that batch is durable.
    /// `decide` runs again if its batch is dropped, as when another node appends first. If it rejects
    /// the command, it must do so before it stages an event.
    pub(crate) async fn submit<T: Send + 'static>(
        &self,
        decide: impl FnMut(&mut Batch) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.enqueue_job(Box::new(CommandJob::new(decide, Some(sender))))?;
        receiver.await.unwrap_or_else(|_| Err(Error::interrupted()))
    }

    /// Like [`Self::submit`], but does not wait. The command is lost if its commit fails.
    pub(crate) fn submit_detached(
        &self,
        decide: impl FnMut(&mut Batch) -> Result<()> + Send + 'static,
    ) {
        let _ = self.enqueue_job(Box::new(CommandJob::<(), _>::new(decide, None)));
    }

    pub(crate) async fn fetch_record(&self, sequence: Sequence) -> Result<Record> {
        self.fetch_records(&[sequence]).await?.pop().ok_or(Error::Restarting)
    }

    pub(crate) async fn fetch_records(&self, sequences: &[Sequence]) -> Result<Vec<Record>> {
        if sequences.is_empty() {
            return Ok(Vec::new());
        }
        self.shared.log.fetch(sequences).await.map_err(|error| self.handle_read_error(error))
    }

    pub(crate) async fn read_records(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        Ok(self.shared.log.read_after(after, limit).await?)
    }

    /// Returns those of the ascending `sequences` whose stored private payload passes `filter`.
    pub(crate) async fn filter_by_payload(
        &self,
        sequences: Vec<Sequence>,
        filter: PayloadFilter,
    ) -> Result<Vec<Sequence>> {
        Ok(self.shared.log.filter_by_payload(sequences, filter).await?)
    }

    /// Waits for the engine's single permit to run a CPU-bound scan.
    pub(crate) async fn acquire_scan_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.shared.engine.scan_permits.acquire().await.ok()
    }

    /// Loads the messages at `sequences`, in the same order. Erased messages are omitted.
    pub(crate) async fn load_messages(&self, sequences: &[Sequence]) -> Result<Vec<Arc<Message>>> {
        let cache = &self.shared.engine.message_cache;
        let mut messages: Vec<_> =
            sequences.iter().map(|sequence| cache.get(&(self.shared.id, *sequence))).collect();
        let miss_indexes: Vec<_> =
            (0..sequences.len()).filter(|&index| messages[index].is_none()).collect();
        if !miss_indexes.is_empty() {
            let misses: Vec<_> = miss_indexes.iter().map(|&index| sequences[index]).collect();
            let permit_count = misses.len().min(MAX_CONCURRENT_FETCHES) as u32;
            let _permits = self.shared.engine.fetch_permits.acquire_many(permit_count).await;
            for (index, record) in miss_indexes.into_iter().zip(self.fetch_records(&misses).await?)
            {
                let message = decode_private_payload(&record)?.and_then(|payload| payload.message);
                match &message {
                    Some(message) => self.cache_message(message),
                    None => self.verify_erased(&record).await?,
                }
                messages[index] = message;
            }
        }
        let messages = Vec::from_iter(messages.into_iter().flatten());
        self.charge_read_budget(&messages)?;
        Ok(messages)
    }

    /// Fails with [`Error::Overloaded`] if `messages` would exceed this handle's read budget.
    pub(crate) fn charge_read_budget(&self, messages: &[Arc<Message>]) -> Result<()> {
        let Some(budget) = self.read_budget.as_ref().and_then(Weak::upgrade) else { return Ok(()) };
        let byte_count = messages.iter().map(|message| message.estimate_bytes()).sum();
        if budget.try_charge(byte_count) { Ok(()) } else { Err(Error::Overloaded) }
    }

    pub(crate) async fn load_message(&self, sequence: Sequence) -> Result<Arc<Message>> {
        Ok(self.load_messages(&[sequence]).await?.pop().ok_or(DomainError::MessageErased)?)
    }

    /// Adds `message`, which must be durable, to the message cache.
    pub(crate) fn cache_message(&self, message: &Arc<Message>) {
        self.shared
            .engine
            .message_cache
            .insert((self.shared.id, message.sequence), message.clone());
    }

    /// Stores `entry` outside the journal's events. Returns `false` if that would exceed `quota`.
    pub(crate) async fn put_ephemeral_entry(
        &self,
        entry: EphemeralEntry,
        quota: Quota,
    ) -> Result<bool> {
        let is_stored = self.shared.log.put_entry(entry, quota, self.now()).await?;
        self.send_to_actor(WorkspaceMessage::EphemeralStateChanged);
        Ok(is_stored)
    }

    /// Decodes the unexpired entries of `namespace`, and skips any that cannot be decoded.
    pub(crate) async fn list_ephemeral_values<T: Decode<()>>(
        &self,
        namespace: EphemeralNamespace,
    ) -> Result<Vec<T>> {
        let entries = self.shared.log.list_entries(namespace, self.now()).await?;
        Ok(entries.iter().filter_map(|entry| codec::decode(&entry.value).ok()).collect())
    }
}

/// The interface for the rest of the runtime.
impl Workspace {
    pub(super) fn new(
        engine: Arc<EngineState>,
        name: Name,
        log: Arc<dyn Log>,
        actor: ActorRef<WorkspaceMessage>,
        job_sender: mpsc::UnboundedSender<Box<dyn Job>>,
        projection: Projection,
    ) -> Self {
        let shared = Arc::new(Incarnation {
            id: rand::random(),
            name,
            engine,
            log,
            actor,
            job_sender,
            is_commit_scheduled: AtomicBool::new(false),
            projection: Mutex::new(projection),
            delivery_actors: DeliveryActorRegistry::default(),
            waiters: Waiters::default(),
            command_state: CommandState::default(),
            close_error: OnceLock::new(),
            pending_job_count: AtomicUsize::new(0),
            was_used: AtomicBool::new(false),
        });
        Self { shared, read_budget: None }
    }

    pub(super) fn engine(&self) -> &EngineState {
        &self.shared.engine
    }

    pub(super) fn config(&self) -> &EngineConfig {
        &self.shared.engine.config
    }

    pub(super) fn log(&self) -> &dyn Log {
        &*self.shared.log
    }

    pub(super) fn actor(&self) -> &ActorRef<WorkspaceMessage> {
        &self.shared.actor
    }

    pub(super) fn delivery_actors(&self) -> &DeliveryActorRegistry {
        &self.shared.delivery_actors
    }

    pub(super) fn waiters(&self) -> &Waiters {
        &self.shared.waiters
    }

    /// Unlike [`Self::read`], this also works after the workspace is closed.
    pub(super) fn lock_projection(&self) -> MutexGuard<'_, Projection> {
        self.shared.projection.lock()
    }

    /// Drops `message` if the actor has stopped.
    pub(super) fn send_to_actor(&self, message: WorkspaceMessage) {
        let _ = self.shared.actor.cast(message);
    }

    pub(super) fn evict_message(&self, sequence: Sequence) {
        self.shared.engine.message_cache.remove(&(self.shared.id, sequence));
    }

    /// Stops the workspace unless the missing payload of `record` is due to an erasure. The check
    /// runs in the actor, because the projection may not have applied that erasure yet.
    async fn verify_erased(&self, record: &Record) -> Result<()> {
        let sequence = record.sequence();
        let state =
            self.submit(move |batch| Ok(batch.transaction().get_message(sequence)?)).await?;
        if state.is_some_and(|state| state.erased) {
            return Ok(());
        }
        let cause = "the event has no message payload, and no Erased event references it";
        Err(self.stop_on_error(to_corruption_error(record, cause).into()))
    }

    fn enqueue_job(&self, job: Box<dyn Job>) -> Result<()> {
        self.check_open()?;
        let increment = |count| (count < MAX_PENDING_JOBS).then_some(count + 1);
        let pending_count = &self.shared.pending_job_count;
        pending_count
            .try_update(Ordering::Relaxed, Ordering::Relaxed, increment)
            .map_err(|_| Error::Overloaded)?;
        self.shared.job_sender.send(job).map_err(|_| Error::Restarting)?;
        self.schedule_commit();
        Ok(())
    }

    pub(super) fn schedule_commit(&self) {
        if !self.shared.is_commit_scheduled.swap(true, Ordering::AcqRel) {
            self.send_to_actor(WorkspaceMessage::Commit);
        }
    }

    /// Call it before a commit receives its jobs, so that each later job schedules another commit.
    pub(super) fn clear_scheduled_commit(&self) {
        self.shared.is_commit_scheduled.swap(false, Ordering::AcqRel);
    }

    /// Subtracts `job_count` completed jobs from the number that counts towards the limit.
    pub(super) fn release_job_slots(&self, job_count: usize) {
        self.shared.pending_job_count.fetch_sub(job_count, Ordering::Relaxed);
    }

    pub(super) fn set_used_flag(&self) {
        self.shared.was_used.store(true, Ordering::Relaxed);
    }

    pub(super) fn take_used_flag(&self) -> bool {
        self.shared.was_used.swap(false, Ordering::Relaxed)
    }

    /// Whether a handle exists besides those of the workspace actor and the engine's map.
    pub(super) fn is_referenced(&self) -> bool {
        Arc::strong_count(&self.shared) > 2
    }

    pub(super) fn check_open(&self) -> Result<()> {
        self.shared.close_error.get().cloned().map_or(Ok(()), Err)
    }

    /// Converts `error`, and stops the workspace if the journal is corrupt, unsupported or rewound.
    pub(super) fn handle_read_error(&self, error: JournalError) -> Error {
        let is_rewound = matches!(error, JournalError::Rewound);
        let error = Error::from(error);
        if is_rewound || error.is_permanent() { self.stop_on_error(error) } else { error }
    }

    /// Ends this incarnation because of `error`, and returns `error`.
    pub(super) fn stop_on_error(&self, error: Error) -> Error {
        if !self.is_closed() {
            tracing::error!(workspace = %self.name(), %error, "stopping the workspace");
            self.stop(if error.is_permanent() { error.clone() } else { Error::Restarting });
        }
        error
    }

    /// Closes this incarnation with `error`, and notifies its actor.
    pub(super) fn stop(&self, error: Error) {
        self.close(error);
        self.send_to_actor(WorkspaceMessage::Closed);
    }

    /// Makes every later call return `error`, and unregisters this incarnation from the engine.
    pub(super) fn close(&self, error: Error) {
        let _ = self.shared.close_error.set(error);
        let mut workspaces = self.shared.engine.open_workspaces.write();
        if workspaces
            .get(self.name())
            .is_some_and(|current| Arc::ptr_eq(&current.shared, &self.shared))
        {
            workspaces.remove(self.name());
        }
        drop(workspaces);
        self.shared.waiters.revalidate_all();
        self.shared.command_state.commits.send_replace(());
    }

    /// Closes this incarnation if it is unreferenced and has not been used since the last call.
    /// Returns whether it did.
    pub(super) fn close_if_idle(&self) -> bool {
        // The engine cannot return a new handle while this lock is held.
        let mut workspaces = self.shared.engine.open_workspaces.write();
        let is_idle = !self.is_referenced() && !self.take_used_flag();
        if is_idle {
            workspaces.remove(self.name());
            let _ = self.shared.close_error.set(Error::Restarting);
        }
        is_idle
    }
}
