//! Copies each workspace's events to the sink, starting after its checkpoint.
//!
//! Invariant: a checkpoint is written only after all rows before it were acknowledged.
//!
//! A round polls every workspace once. After a sink error it is unknown which rows were stored, so
//! the relay discards its positions, verifies the schema and the fence again, and resumes from the
//! sink's checkpoints. A journal error stops only its workspace, which is retried periodically.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::time::{Duration, Instant};

use bridge_journal::{Backoff, Head, History, JournalError};
use bridge_model::{Name, Sequence};
use serde::Serialize;
use tokio::time::sleep;

use crate::evidence::{PoisonReason, classify_record};
use crate::journal_probe::{JournalId, skip_corrupt_events};
use crate::sink::{Batch, Stream, Writer};
use crate::{RelayError, Result, Sink};

/// The events read from one workspace in a round, so that a backlog cannot starve the others.
const MAX_EVENTS_PER_POLL: usize = 200_000;
const RETRY_BACKOFF: Backoff =
    Backoff { initial_delay: Duration::from_millis(100), max_delay: Duration::from_secs(30) };
const MAX_RUN_ONCE_RETRIES: u32 = 4;
const WORKSPACE_RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// After an idle round, the relay sleeps at least this multiple of the round's duration. That
/// bounds the journal load from polling thousands of idle workspaces.
const IDLE_SLEEP_FACTOR: u32 = 4;
/// Bounds that delay, because a round's duration includes any suspension of this process.
const MAX_POLL_DELAY: Duration = Duration::from_secs(30);

/// The rows that the sink acknowledged in one run, including duplicates.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct SentCounts {
    pub records: u64,
    pub poison: u64,
}

pub struct Relay {
    history: History,
    sink: Sink,
    ignores_checkpoints: bool,
    /// None until the sink has been prepared, and again after it fails.
    writer: Option<Writer>,
    batch: Batch,
    /// The position of each workspace, including the events in `batch`.
    positions: HashMap<Name, StreamPosition>,
    stopped: BTreeMap<Name, (JournalError, Instant)>,
    /// The number of consecutive failed rounds.
    failure_count: u32,
    sent: SentCounts,
}

struct StreamPosition {
    stream: Stream,
    head: Head,
}

/// The result of polling a workspace. A round's result is the maximum over its workspaces.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PollOutcome {
    Idle,
    CaughtUp,
    Backlogged,
}

impl Relay {
    pub fn new(history: History, sink: Sink) -> Self {
        Self {
            history,
            sink,
            ignores_checkpoints: false,
            writer: None,
            batch: Batch::default(),
            positions: HashMap::new(),
            stopped: BTreeMap::new(),
            failure_count: 0,
            sent: SentCounts::default(),
        }
    }

    /// Relays the events now in the journal. `from_start` ignores checkpoints, to restore lost
    /// rows.
    pub async fn run_once(mut self, from_start: bool) -> Result<SentCounts> {
        self.ignores_checkpoints = from_start;
        loop {
            match self.run_round().await {
                Ok(PollOutcome::Backlogged) => {}
                Ok(_) => break,
                Err(error) if self.failure_count == MAX_RUN_ONCE_RETRIES => return Err(error),
                Err(error) => self.back_off(error).await?,
            }
        }
        let stopped = self.stopped.iter();
        let errors: Vec<_> =
            stopped.map(|(name, (error, _))| format!("workspace {name}: {error}")).collect();
        if errors.is_empty() { Ok(self.sent) } else { Err(RelayError::Stopped(errors)) }
    }

    /// Polls for new events every `interval`, until the future is dropped or an error is permanent.
    pub async fn run(mut self, interval: Duration) -> Result<()> {
        loop {
            let started = Instant::now();
            match self.run_round().await {
                Ok(PollOutcome::Backlogged) => {}
                Ok(PollOutcome::CaughtUp) => sleep(interval).await,
                Ok(PollOutcome::Idle) => {
                    let delay = (started.elapsed() * IDLE_SLEEP_FACTOR).min(MAX_POLL_DELAY);
                    sleep(interval.max(delay)).await;
                }
                Err(error) => self.back_off(error).await?,
            }
        }
    }

    async fn back_off(&mut self, error: RelayError) -> Result<()> {
        if !error.is_transient() {
            return Err(error);
        }
        self.writer = None;
        self.batch = Batch::default();
        self.positions.clear();
        self.failure_count = self.failure_count.saturating_add(1);
        let delay = RETRY_BACKOFF.delay_after(self.failure_count);
        tracing::warn!(%error, retry_ms = delay.as_millis() as u64, "relaying is paused");
        sleep(delay).await;
        Ok(())
    }

    /// Polls each workspace, and writes the remaining rows in one batch.
    async fn run_round(&mut self) -> Result<PollOutcome> {
        let workspaces = self.history.list_workspaces().await?;
        if self.writer.is_none() {
            self.writer = Some(self.sink.prepare().await?);
        }
        let mut outcome = PollOutcome::Idle;
        for workspace in workspaces {
            let stopped = self.stopped.get(&workspace);
            if stopped.is_some_and(|(_, since)| since.elapsed() < WORKSPACE_RETRY_INTERVAL) {
                continue;
            }
            match self.poll_workspace(&workspace).await {
                Ok(workspace_outcome) => {
                    outcome = outcome.max(workspace_outcome);
                    self.stopped.remove(&workspace);
                }
                Err(RelayError::Journal(error)) => self.stop_workspace(workspace, error),
                Err(error) => return Err(error),
            }
        }
        self.flush_batch().await?;
        if mem::take(&mut self.failure_count) > 0 {
            tracing::info!("relaying again");
        }
        Ok(outcome)
    }

    fn stop_workspace(&mut self, workspace: Name, error: JournalError) {
        if self.stopped.get(&workspace).is_none_or(|(previous, _)| *previous != error) {
            tracing::error!(%workspace, %error, "a workspace cannot be relayed");
        }
        self.stopped.insert(workspace, (error, Instant::now()));
    }

    async fn poll_workspace(&mut self, workspace: &Name) -> Result<PollOutcome> {
        let end = self.history.read_head(workspace).await;
        // If the journal does not continue from the cached position, its history was replaced, so
        // the position is read from the sink again.
        if let Some(position) = self.positions.remove(workspace) {
            match end {
                Ok(end) if end == position.head => {
                    self.positions.insert(workspace.clone(), position);
                    return Ok(PollOutcome::Idle);
                }
                Ok(end) if end.sequence <= position.head.sequence => {}
                _ => match self.relay_from(position).await {
                    Err(RelayError::Journal(_)) => {}
                    result => return result,
                },
            }
        }
        match self.load_position(workspace).await? {
            Some(position) => self.relay_from(position).await,
            None => Ok(PollOutcome::Idle),
        }
    }

    async fn load_position(&self, workspace: &Name) -> Result<Option<StreamPosition>> {
        let reader = self.history.open_reader(workspace).await?;
        let Some(journal_id) = JournalId::read(&*reader).await? else { return Ok(None) };
        let stream = Stream { workspace: workspace.clone(), journal_id };
        let head = match self.ignores_checkpoints {
            true => Head::default(),
            false => self.sink.read_checkpoint(&stream, &*reader).await?,
        };
        tracing::debug!(%workspace, checkpoint = %head.sequence, "resuming");
        Ok(Some(StreamPosition { stream, head }))
    }

    /// Batches the events after `position`, and caches the new position unless an error occurred.
    async fn relay_from(&mut self, mut position: StreamPosition) -> Result<PollOutcome> {
        let start = position.head;
        let scanned = self.scan(&mut position).await;
        // Events read before a journal error can be checkpointed. After a sink error none can.
        if position.head != start && matches!(scanned, Ok(_) | Err(RelayError::Journal(_))) {
            self.batch.add_checkpoint(&position.stream, position.head);
        }
        let outcome = scanned?;
        self.positions.insert(position.stream.workspace.clone(), position);
        Ok(outcome)
    }

    async fn scan(
        &mut self,
        StreamPosition { stream, head }: &mut StreamPosition,
    ) -> Result<PollOutcome> {
        let mut scan = self.history.scan(&stream.workspace, *head).await?;
        let mut events = 0;
        while events < MAX_EVENTS_PER_POLL {
            let page = match scan.next_page().await {
                Ok(Some(page)) => page,
                Ok(None) => {
                    return Ok(if events == 0 { PollOutcome::Idle } else { PollOutcome::CaughtUp });
                }
                Err(error) => {
                    let resume_head = self.mark_corrupt_events(stream, scan.head(), error).await?;
                    scan = self.history.scan(&stream.workspace, resume_head).await?;
                    continue;
                }
            };
            for record in &page {
                self.batch.add(stream, record, classify_record(record)?);
                *head = record.head();
            }
            events += page.len();
            if self.batch.is_full() {
                self.batch.add_checkpoint(stream, *head);
                self.flush_batch().await?;
            }
        }
        Ok(PollOutcome::Backlogged)
    }

    /// Marks the corrupt events directly after `head` as poison, and returns the head after them.
    async fn mark_corrupt_events(
        &mut self,
        stream: &Stream,
        head: Head,
        error: JournalError,
    ) -> Result<Head> {
        let JournalError::Corrupted(corruption) = &error else { return Err(error.into()) };
        let reader = self.history.open_reader(&stream.workspace).await?;
        let Ok(Some(resume_head)) = skip_corrupt_events(&*reader, head).await else {
            return Err(error.into());
        };
        for sequence in head.sequence.next().0..=resume_head.sequence.0 {
            self.batch.add_poison(stream, Sequence(sequence), PoisonReason::WrongDigest);
        }
        tracing::error!(
            workspace = %stream.workspace, from = %corruption.sequence, through = %resume_head.sequence,
            place = corruption.location, cause = corruption.cause,
            "damaged events were marked poison; restore the journal, and relay it from the start"
        );
        Ok(resume_head)
    }

    async fn flush_batch(&mut self) -> Result<()> {
        let records = self.batch.record_count();
        let poison = self.batch.poison_count();
        let writer = self.writer.as_ref().expect("a round begins by preparing the sink");
        writer.write(mem::take(&mut self.batch)).await?;
        self.sent.records += records;
        self.sent.poison += poison;
        if poison > 0 {
            tracing::warn!(events = poison, "events were marked poison; see `relay status`");
        }
        Ok(())
    }
}
