//! The workspace actor: the only writer of a workspace on this node.
//!
//! Commands that arrive during a sync form the next batch. After a transient error the actor stops,
//! and the next incarnation recovers from the journal. After a permanent error it keeps running, and
//! returns that error to every request.

use std::sync::Arc;
use std::time::Duration;

use bridge_journal::Head;
use bridge_model::{DeliveryId, Name, Sequence, Timestamp};
use ractor::{Actor, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;

use super::ActorResult;
use super::commit::Committer;
use super::delivery_actor::SPAWN_DELAY;
use super::open::open_workspace;
use super::state::EngineState;
use super::supervisor::SupervisorMessage;
use super::timer::Timer;
use crate::{Error, ProjectionMode, Result, Workspace, commands};

/// The delay between a write and the flush of the journal's deferred writes and the index.
const FLUSH_DELAY: Duration = Duration::from_millis(250);
/// The delay before an expiry whose commit failed is retried.
const EXPIRY_RETRY_DELAY_MS: i64 = 1000;
/// How often a stopped workspace with a retention period is started to erase old messages.
const RETENTION_INTERVAL_MS: i64 = 60 * 60 * 1000;

pub(super) struct WorkspaceActor {
    engine: Arc<EngineState>,
    supervisor: ActorRef<SupervisorMessage>,
    name: Name,
}

pub(super) enum WorkspaceMessage {
    /// The actor drops the sender only if it is about to exit.
    GetWorkspace(oneshot::Sender<Result<Workspace>>),
    Commit,
    ExpiryDue,
    /// A delivery actor's timer has fired. This does not count towards the limit on pending jobs.
    LeaseDue(DeliveryId),
    SpawnDeliveryActors,
    /// Another node has appended events up to this sequence.
    RemoteAppend(Sequence),
    /// The deadline that was published for other nodes has passed, so it must be published again.
    PublishedDeadlineDue,
    /// An ephemeral entry has changed, and needs a flush.
    EphemeralStateChanged,
    Flush,
    CheckIdle,
    /// The workspace was closed, or failed to open.
    Closed,
}

/// The actor's state while its workspace is open.
pub(super) struct OpenState {
    committer: Committer,
    expiry_timer: Option<(Timestamp, Timer)>,
    flush_timer: Option<Timer>,
    spawn_timer: Option<Timer>,
    idle_timer: Option<Timer>,
    /// The head for which the next deadline was last published to other nodes.
    published_head: Option<Head>,
}

impl Actor for WorkspaceActor {
    type Msg = WorkspaceMessage;
    type State = Result<OpenState>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Self::Msg>, (): ()) -> ActorResult<Self::State> {
        Ok(Err(Error::Restarting))
    }

    /// Opens the workspace here rather than in `pre_start`, so that a panic reaches the supervisor.
    async fn post_start(
        &self,
        myself: ActorRef<Self::Msg>,
        state: &mut Self::State,
    ) -> ActorResult {
        let result = open_workspace(&self.engine, &self.name, myself.clone()).await;
        *state = result.map(OpenState::start).inspect_err(|error| {
            tracing::error!(workspace = %self.name, %error, "the workspace cannot open");
            let _ = myself.cast(WorkspaceMessage::Closed);
        });
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        message: WorkspaceMessage,
        state: &mut Self::State,
    ) -> ActorResult {
        match (message, &mut *state) {
            (WorkspaceMessage::GetWorkspace(sender), Err(error)) => {
                let _ = sender.send(Err(error.clone()));
            }
            (WorkspaceMessage::Closed, _) => handle_close(&myself, state),
            (message, Ok(open_state)) => open_state.handle_message(message).await,
            (_, Err(_)) => {}
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Self::Msg>,
        event: SupervisionEvent,
        state: &mut Self::State,
    ) -> ActorResult {
        if let (SupervisionEvent::ActorFailed(child, _), Ok(open_state)) = (event, state) {
            let workspace = open_state.workspace();
            workspace.delivery_actors().restart_actor(workspace, child.get_id());
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Self::Msg>, state: &mut Self::State) -> ActorResult {
        if let Ok(open_state) = state {
            open_state.committer.reject_new_jobs();
            while open_state.committer.has_pending_jobs() {
                let _ = open_state.committer.commit_batch().await;
            }
            open_state.publish_deadline().await;
            open_state.workspace().close(Error::Restarting);
            self.persist_state(open_state.workspace().clone()).await;
        }
        // The supervisor receives this state when the actor exits. Replace it first, so that the
        // supervisor does not keep the workspace's files open.
        *state = Err(Error::Restarting);
        Ok(())
    }
}

impl WorkspaceActor {
    pub fn new(
        engine: Arc<EngineState>,
        supervisor: ActorRef<SupervisorMessage>,
        name: Name,
    ) -> Self {
        Self { engine, supervisor, name }
    }

    /// Flushes the journal and the index, so that the next incarnation replays little, and schedules
    /// that incarnation for the next deadline.
    async fn persist_state(&self, workspace: Workspace) {
        let _ = workspace.log().flush_deferred_writes().await;
        workspace.delivery_actors().stop_all();
        let previous_flush = workspace.lock_projection().wait_for_flush();
        previous_flush.await;
        let mut projection = workspace.lock_projection();
        projection.start_flush(workspace.now());
        let has_retention =
            projection.auth_state().retention_days.is_some() && !workspace.is_shared();
        let retention_time = has_retention.then(|| workspace.now().plus_ms(RETENTION_INTERVAL_MS));
        if let Some(deadline) = projection.next_deadline().into_iter().chain(retention_time).min() {
            let message = SupervisorMessage::ScheduleStart(self.name.clone(), deadline);
            let _ = self.supervisor.cast(message);
        }
    }
}

/// Keeps a permanent error as the actor's state. After any other error, the actor drains its
/// mailbox and exits, so that a new incarnation can start.
fn handle_close(myself: &ActorRef<WorkspaceMessage>, state: &mut Result<OpenState>) {
    let status = match state {
        Ok(open_state) => open_state.workspace().check_open(),
        Err(error) => Err(error.clone()),
    };
    match status {
        Err(error) if error.is_permanent() => {
            myself.stop_children(None);
            *state = Err(error);
        }
        _ => drop(myself.drain()),
    }
}

impl OpenState {
    /// Registers the workspace with the engine, and starts its timers.
    fn start(committer: Committer) -> Self {
        let workspace = committer.workspace();
        let name = workspace.name().clone();
        workspace.engine().open_workspaces.write().insert(name, workspace.clone());
        commands::enforce_retention(workspace);
        let mut state = Self {
            committer,
            expiry_timer: None,
            flush_timer: None,
            spawn_timer: None,
            idle_timer: None,
            published_head: None,
        };
        state.restart_idle_timer();
        state.update_timers(Timestamp::MIN);
        state
    }

    fn workspace(&self) -> &Workspace {
        self.committer.workspace()
    }

    async fn handle_message(&mut self, message: WorkspaceMessage) {
        match message {
            WorkspaceMessage::GetWorkspace(sender) => match self.workspace().check_open() {
                // The actor is about to exit, and the engine retries after that.
                Err(error) if !error.is_permanent() => {}
                status => drop(sender.send(status.map(|()| self.workspace().clone()))),
            },
            WorkspaceMessage::ExpiryDue => {
                self.expiry_timer = None;
                self.workspace().schedule_commit();
            }
            WorkspaceMessage::LeaseDue(id) => {
                self.committer.enqueue_due_lease(id);
                self.workspace().schedule_commit();
            }
            WorkspaceMessage::SpawnDeliveryActors => {
                self.spawn_timer = None;
                self.workspace().delivery_actors().spawn_pending(self.workspace());
            }
            WorkspaceMessage::Commit => self.commit_batch().await,
            WorkspaceMessage::RemoteAppend(sequence) => {
                if self.committer.record_remote_append(sequence) {
                    self.workspace().schedule_commit();
                }
            }
            WorkspaceMessage::PublishedDeadlineDue => {
                self.published_head = None;
                self.update_timers(Timestamp::MIN);
            }
            WorkspaceMessage::EphemeralStateChanged => self.update_timers(Timestamp::MIN),
            WorkspaceMessage::Flush => self.flush_state().await,
            WorkspaceMessage::CheckIdle => self.stop_if_idle(),
            WorkspaceMessage::Closed => {}
        }
    }

    fn stop_if_idle(&mut self) {
        let workspace = self.workspace();
        let had_pending_denials = commands::flush_denials(workspace);
        workspace.waiters().remove_empty_queues();
        if !had_pending_denials && workspace.close_if_idle() {
            let _ = workspace.actor().drain();
        } else {
            self.restart_idle_timer();
            commands::enforce_retention(self.workspace());
        }
    }

    fn restart_idle_timer(&mut self) {
        let timeout = self.workspace().config().idle_timeout;
        let actor = self.committer.workspace().actor();
        self.idle_timer = Some(Timer::from_delay(timeout, actor, WorkspaceMessage::CheckIdle));
    }

    async fn commit_batch(&mut self) {
        // Lets requests that have arrived but are not yet parsed join the batch.
        tokio::task::yield_now().await;
        self.committer.lock_if_contended().await;
        self.workspace().clear_scheduled_commit();
        let min_expiry_time = match self.committer.commit_batch().await {
            Ok(()) => Timestamp::MIN,
            Err(_) => self.workspace().now().plus_ms(EXPIRY_RETRY_DELAY_MS),
        };
        self.update_timers(min_expiry_time);
        if self.committer.has_pending_jobs() {
            self.workspace().schedule_commit();
        }
    }

    /// Starts the timers that the current state needs. No expiry fires before `min_expiry_time`.
    fn update_timers(&mut self, min_expiry_time: Timestamp) {
        let workspace = self.committer.workspace();
        let actor = workspace.actor();
        let clock = &workspace.config().clock;
        self.flush_timer
            .get_or_insert_with(|| Timer::from_delay(FLUSH_DELAY, actor, WorkspaceMessage::Flush));
        if self.spawn_timer.is_none() && workspace.delivery_actors().has_pending_spawns() {
            // Fires after `SPAWN_DELAY` in real time or on the engine's clock, whichever is first.
            let clock = clock.clone();
            let deadline = clock.now().plus_ms(SPAWN_DELAY.as_millis() as i64);
            let trigger =
                async move { tokio::time::timeout(SPAWN_DELAY, clock.sleep_until(deadline)).await };
            self.spawn_timer =
                Some(Timer::from_future(trigger, actor, WorkspaceMessage::SpawnDeliveryActors));
        }
        let next_deadline = if self.committer.has_due_leases() {
            Some(min_expiry_time)
        } else {
            let next_expiry = workspace.lock_projection().list_expiries().next();
            next_expiry.map(|(deadline, _)| deadline.max(min_expiry_time))
        };
        if next_deadline != self.expiry_timer.as_ref().map(|(deadline, _)| *deadline) {
            self.expiry_timer = next_deadline.map(|deadline| {
                let message = WorkspaceMessage::ExpiryDue;
                (deadline, Timer::from_interval(clock, Timestamp::MIN..deadline, actor, message))
            });
        }
    }

    /// Publishes the next deadline, so that another node commits the expiry if this one stops.
    async fn publish_deadline(&mut self) {
        let workspace = self.committer.workspace();
        let result =
            workspace.read(|projection| Ok((projection.head(), projection.next_deadline())));
        if let Ok((head, deadline)) = result
            && self.published_head != Some(head)
            && workspace.config().projection_mode == ProjectionMode::Full
            && workspace.log().publish_deadline(head, deadline).await.is_ok()
        {
            self.published_head = Some(head);
        }
    }

    /// Publishes the next deadline, flushes the journal's deferred writes and starts an index flush.
    async fn flush_state(&mut self) {
        self.publish_deadline().await;
        let workspace = self.committer.workspace();
        if let Err(error) = workspace.log().flush_deferred_writes().await {
            tracing::warn!(
                workspace = %workspace.name(), %error,
                "could not flush the journal's deferred writes"
            );
        }
        let needs_retry = workspace.read(|projection| {
            projection.start_flush(workspace.now());
            projection.check_index()?;
            Ok(projection.has_unflushed_rows() && projection.is_flushing())
        });
        self.flush_timer = (needs_retry == Ok(true))
            .then(|| Timer::from_delay(FLUSH_DELAY, workspace.actor(), WorkspaceMessage::Flush));
    }
}
