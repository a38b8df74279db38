//! Delivery actors: one for each lease that lasts longer than [`SPAWN_DELAY`].
//!
//! A delivery actor owns the timer of its lease. When the timer fires, the actor asks the workspace
//! actor to expire the lease. Like every other delivery command, the expiry is decided once, inside
//! the workspace's commit, so an extend or an ack that was committed first makes it a no-op. The
//! actor has no state that the journal lacks, so restarting it loses nothing.
//!
//! Starting and stopping an actor costs more than the rest of a short job. The actor therefore
//! starts shortly after the claim, well before the shortest lease can expire.

use std::time::Duration;

use bridge_model::DeliveryId;
use bridge_model::delivery::Delivery;
use foldhash::HashMap;
use parking_lot::Mutex;
use ractor::{Actor, ActorId, ActorRef, ActorRuntime};

use super::ActorResult;
use super::timer::Timer;
use super::workspace_actor::WorkspaceMessage;
use crate::Workspace;

/// The maximum time for which a lease has no actor. The shortest lease is one second.
pub(super) const SPAWN_DELAY: Duration = Duration::from_millis(200);

/// A workspace's live leases, and their actors.
#[derive(Default)]
pub(super) struct DeliveryActorRegistry(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    actors: HashMap<DeliveryId, ActorRef<DeliveryMessage>>,
    pending_spawn: HashMap<DeliveryId, Delivery>,
}

impl DeliveryActorRegistry {
    /// Notifies, stops or schedules the actor of `delivery`, to match its durable state.
    pub fn update_delivery(&self, delivery: Delivery) {
        if delivery.status().live_lease().is_none() {
            return self.remove_delivery(delivery.id());
        }
        let mut entries = self.0.lock();
        match entries.actors.get(&delivery.id()) {
            Some(actor) => drop(actor.cast(DeliveryMessage::Changed(delivery))),
            None => drop(entries.pending_spawn.insert(delivery.id(), delivery)),
        }
    }

    pub fn remove_delivery(&self, id: DeliveryId) {
        let mut entries = self.0.lock();
        if entries.pending_spawn.remove(&id).is_none() {
            entries.actors.remove(&id).map(|actor| actor.drain());
        }
    }

    pub fn has_pending_spawns(&self) -> bool {
        !self.0.lock().pending_spawn.is_empty()
    }

    /// Spawns an actor for every lease that has none, in journal order.
    pub fn spawn_pending(&self, workspace: &Workspace) {
        let Entries { actors, pending_spawn } = &mut *self.0.lock();
        let mut deliveries = Vec::from_iter(pending_spawn.drain());
        deliveries.sort_unstable_by_key(|(id, _)| (id.message(), id.target()));
        for (id, delivery) in deliveries {
            let actor = DeliveryActor { workspace: workspace.clone() };
            let supervisor = workspace.actor().get_cell();
            let spawned = ActorRuntime::spawn_linked_instant(None, actor, delivery, supervisor);
            actors.extend(spawned.map(|(actor, _)| (id, actor)));
        }
    }

    /// Replaces the actor `failed_id` with one that starts from the projection.
    pub fn restart_actor(&self, workspace: &Workspace, failed_id: ActorId) {
        let has_failed =
            |_: &DeliveryId, actor: &mut ActorRef<DeliveryMessage>| actor.get_id() == failed_id;
        let id = self.0.lock().actors.extract_if(has_failed).map(|(id, _)| id).next();
        if let Some(id) = id
            && let Ok(Some(delivery)) = workspace.read(|projection| projection.get_delivery(id))
        {
            self.update_delivery(delivery);
            self.spawn_pending(workspace);
        }
    }

    pub fn stop_all(&self) {
        std::mem::take(&mut *self.0.lock()).actors.into_values().for_each(|actor| actor.stop(None));
    }
}

struct DeliveryActor {
    workspace: Workspace,
}

enum DeliveryMessage {
    /// The delivery's durable state, from which the timer is restarted.
    Changed(Delivery),
    LeaseDue(DeliveryId),
}

impl Actor for DeliveryActor {
    type Msg = DeliveryMessage;
    /// The timer of the live lease.
    type State = Option<Timer>;
    type Arguments = Delivery;

    async fn pre_start(
        &self,
        myself: ActorRef<Self::Msg>,
        delivery: Delivery,
    ) -> ActorResult<Self::State> {
        Ok(self.start_timer(&myself, &delivery))
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        message: DeliveryMessage,
        timer: &mut Self::State,
    ) -> ActorResult {
        match message {
            DeliveryMessage::Changed(delivery) => *timer = self.start_timer(&myself, &delivery),
            // The workspace actor retries until the expiry is committed. It then stops this actor,
            // or sends `Changed` if the lease is still live.
            DeliveryMessage::LeaseDue(id) => {
                self.workspace.send_to_actor(WorkspaceMessage::LeaseDue(id));
            }
        }
        Ok(())
    }
}

impl DeliveryActor {
    fn start_timer(
        &self,
        myself: &ActorRef<DeliveryMessage>,
        delivery: &Delivery,
    ) -> Option<Timer> {
        let interval = delivery.status().live_lease()?.get_valid_interval();
        let message = DeliveryMessage::LeaseDue(delivery.id());
        Some(Timer::from_interval(&self.workspace.config().clock, interval, myself, message))
    }
}
