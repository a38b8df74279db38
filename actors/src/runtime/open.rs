//! Opens a workspace: loads its checkpoint or snapshot, replays its journal and commits expiries.
//!
//! Invariant: a checkpoint is used only if the journal contains its head event, with the same hash.

use std::sync::Arc;

use bridge_journal::{Chain, JournalError, Log};
use bridge_model::{EpochCause, Event, Name, PrivatePayload, Sequence, Timestamp};
use bridge_projections::{Checkpoint, IndexStore, Projection, SnapshotLoader, SnapshotPart};
use ractor::ActorRef;

use super::commit::Committer;
use super::state::EngineState;
use super::workspace_actor::WorkspaceMessage;
use crate::{EngineConfig, Error, ProjectionMode, RecordBuilder, Result, Workspace};

/// The minimum sequence gap before a new epoch. It exceeds the length of any lost history.
const EPOCH_GAP: u64 = 1 << 32;

pub(super) async fn open_workspace(
    engine: &Arc<EngineState>,
    name: &Name,
    actor: ActorRef<WorkspaceMessage>,
) -> Result<Committer> {
    engine.evict_idle_workspaces();
    let config = &engine.config;
    let log = config.journal.open(name).await?;
    let projection = ProjectionLoader { config, name, log: &*log }.load_projection().await?;
    let (job_sender, job_receiver) = tokio::sync::mpsc::unbounded_channel();
    let workspace =
        Workspace::new(engine.clone(), name.clone(), log, actor, job_sender, projection);
    let mut committer = Committer::new(workspace, job_receiver);
    if config.projection_mode == ProjectionMode::CredentialsOnly {
        committer.replay_auth_events().await?;
    }
    committer.catch_up().await?;
    commit_overdue_expiries(&mut committer).await?;
    committer.start_serving()?;
    Ok(committer)
}

/// How a checkpoint relates to the log.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CheckpointStatus {
    Valid,
    /// The checkpoint includes events that this log has since lost.
    AheadOfLog,
    /// Like `AheadOfLog`, but a new epoch has already skipped the lost sequences.
    Superseded,
    /// The checkpoint is empty, or belongs to another log.
    Unrelated,
}

struct ProjectionLoader<'a> {
    config: &'a EngineConfig,
    name: &'a Name,
    log: &'a dyn Log,
}

impl ProjectionLoader<'_> {
    /// Loads the projection from a valid checkpoint or snapshot, or else creates an empty one.
    async fn load_projection(&self) -> Result<Projection> {
        let checkpoint = self.run_on_index(|index, name| match index.read_checkpoint(name) {
            Some(checkpoint) => Ok(checkpoint),
            None => index.check_available().map(|()| Checkpoint::default()),
        });
        let checkpoint = checkpoint.await?.map_err(Error::Unavailable)?;
        let is_full_mode = self.config.projection_mode == ProjectionMode::Full;
        let status = loop {
            match self.start_epoch_if_needed(&checkpoint).await {
                // Another node appended first, and may have started the epoch itself.
                Err(JournalError::Conflict) if self.config.journal.is_shared() => {}
                // A read-only database login cannot start the epoch. A gateway will.
                Err(JournalError::Denied(_)) if !is_full_mode => break CheckpointStatus::Unrelated,
                result => break result?,
            }
        };
        let is_index_valid = status == CheckpointStatus::Valid
            || (is_full_mode && self.load_snapshot().await.is_some());
        self.run_on_index(move |index, name| {
            let projection = is_index_valid.then(|| Projection::load(index, name).ok());
            projection.flatten().unwrap_or_else(|| Projection::empty(index, name))
        })
        .await
    }

    /// Starts an epoch if the log may have lost events. Returns the status of `checkpoint`.
    async fn start_epoch_if_needed(
        &self,
        checkpoint: &Checkpoint,
    ) -> Result<CheckpointStatus, JournalError> {
        let log_end = self.log.read_end().await?;
        let status = self.classify_checkpoint(checkpoint).await?;
        let rewind_cause = (status == CheckpointStatus::AheadOfLog).then_some(EpochCause::Rewound);
        let Some(cause) = log_end.needs_epoch.or(rewind_cause) else { return Ok(status) };
        let highest_sequence = match status {
            CheckpointStatus::Unrelated => log_end.min_next_sequence,
            _ => checkpoint.head.sequence.max(log_end.min_next_sequence),
        };
        let now = self.config.clock.now();
        let sequence = compute_epoch_start(highest_sequence, now);
        tracing::warn!(
            workspace = %self.name, ?cause, %sequence,
            "starting a new epoch, which ends all leases"
        );
        let event = Event::EpochStarted(cause);
        let mut builder = RecordBuilder::for_system(Chain::new(self.name), now);
        let record = builder.build(log_end.head, sequence, &event, PrivatePayload::default());
        self.log.append([record].into()).await?;
        Ok(status)
    }

    /// Loads the workspace's snapshot into the index. Returns `None` if the snapshot is missing,
    /// incomplete or not on this log's hash chain.
    async fn load_snapshot(&self) -> Option<()> {
        let mut part = self.read_snapshot_part(0).await?;
        if self.classify_checkpoint(&part.checkpoint).await != Ok(CheckpointStatus::Valid) {
            return None;
        }
        let mut loader = self.run_on_index(SnapshotLoader::new).await.ok()??;
        loop {
            let part_count = part.number + 1;
            let is_complete;
            (is_complete, loader) =
                run_blocking(move || (loader.load_part(part), loader)).await.ok()?;
            if is_complete.ok()? {
                tracing::info!(workspace = %self.name, parts = part_count, "loaded a snapshot");
                return Some(());
            }
            part = self.read_snapshot_part(part_count).await?;
        }
    }

    async fn read_snapshot_part(&self, number: u32) -> Option<SnapshotPart> {
        let bytes = self.config.journal.read_snapshot_part(self.name, number).await.ok()??;
        run_blocking(move || SnapshotPart::from_bytes(&bytes)).await.ok()?
    }

    async fn classify_checkpoint(
        &self,
        checkpoint: &Checkpoint,
    ) -> Result<CheckpointStatus, JournalError> {
        let head = checkpoint.head;
        let Some(previous_sequence) = head.sequence.0.checked_sub(1).map(Sequence) else {
            return Ok(CheckpointStatus::Unrelated);
        };
        match self.log.read_after(previous_sequence, 1).await?.first() {
            Some(record) if record.head() == head => return Ok(CheckpointStatus::Valid),
            Some(record) if record.envelope().starts_epoch && record.sequence() > head.sequence => {
                return Ok(CheckpointStatus::Superseded);
            }
            _ => {}
        }
        let records = self.log.read_after(Sequence::ZERO, 1).await?;
        let is_same_log =
            records.first().is_none_or(|first| first.hash() == checkpoint.first_event_hash);
        Ok(if is_same_log { CheckpointStatus::AheadOfLog } else { CheckpointStatus::Unrelated })
    }

    async fn run_on_index<T: Send + 'static>(
        &self,
        task: impl FnOnce(&IndexStore, &Name) -> T + Send + 'static,
    ) -> Result<T> {
        let index = self.config.index.clone();
        let name = self.name.clone();
        run_blocking(move || task(&index, &name)).await
    }
}

/// Returns a sequence above any that lost history could have used, so old cursors skip no event.
pub fn compute_epoch_start(highest_sequence: Sequence, now: Timestamp) -> Sequence {
    Sequence((highest_sequence.0 + EPOCH_GAP).max(now.micros().max(0).cast_unsigned()))
}

async fn commit_overdue_expiries(committer: &mut Committer) -> Result<()> {
    loop {
        match committer.commit_batch().await {
            // The workspace still serves reads, and its timers retry the expiries.
            Err(Error::StorageFull) => return Ok(()),
            result => result?,
        }
        let now = committer.workspace().now();
        let next_expiry =
            committer.workspace().read(|projection| Ok(projection.list_expiries().next()));
        if next_expiry?.is_none_or(|(deadline, _)| now < deadline) {
            return Ok(());
        }
    }
}

async fn run_blocking<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(task).await.map_err(|error| Error::Unavailable(error.to_string()))
}
