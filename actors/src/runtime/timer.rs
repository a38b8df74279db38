//! A cancellable timer that sends a message to an actor.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bridge_model::Timestamp;
use ractor::ActorRef;
use tokio::task::AbortHandle;

use crate::Clock;

/// Dropping the timer cancels it.
pub(super) struct Timer(AbortHandle);

impl Timer {
    /// Sends `message` once the time of `clock` is outside `interval`, at either end.
    pub fn from_interval<M: ractor::Message>(
        clock: &Arc<dyn Clock>,
        interval: Range<Timestamp>,
        actor: &ActorRef<M>,
        message: M,
    ) -> Self {
        let clock = clock.clone();
        Self::from_future(async move { clock.sleep_during(interval).await }, actor, message)
    }

    /// Sends `message` after `delay` of real time, even if the engine's clock is stopped.
    pub fn from_delay<M: ractor::Message>(
        delay: Duration,
        actor: &ActorRef<M>,
        message: M,
    ) -> Self {
        Self::from_future(tokio::time::sleep(delay), actor, message)
    }

    /// Sends `message` when `trigger` completes.
    pub fn from_future<M: ractor::Message>(
        trigger: impl Future + Send + 'static,
        actor: &ActorRef<M>,
        message: M,
    ) -> Self {
        let actor = actor.clone();
        let task = tokio::spawn(async move {
            trigger.await;
            let _ = actor.cast(message);
        });
        Self(task.abort_handle())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.abort();
    }
}
