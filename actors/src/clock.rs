//! The engine's source of time, which tests replace.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bridge_journal::PostgresJournal;
use bridge_model::Timestamp;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use uuid::Uuid;

/// The longest sleep between two reads of the clock. Tokio's timers ignore changes to the wall
/// clock, and do not advance while the machine is suspended.
const CLOCK_POLL_INTERVAL_MS: i64 = 5000;

pub trait Clock: Send + Sync {
    /// The time in whole milliseconds. It may jump forwards or backwards.
    fn now(&self) -> Timestamp;

    /// Completes once the time is outside `interval`, at either end.
    fn sleep_during(&self, interval: Range<Timestamp>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            while let Some(now) = Some(self.now()).filter(|now| interval.contains(now)) {
                let remaining_ms =
                    (interval.end.millis() - now.millis()).clamp(1, CLOCK_POLL_INTERVAL_MS);
                tokio::time::sleep(Duration::from_millis(remaining_ms.cast_unsigned())).await;
            }
        })
    }

    fn sleep_until(&self, deadline: Timestamp) -> BoxFuture<'_, ()> {
        self.sleep_during(Timestamp::MIN..deadline)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
        )
    }
}

/// All nodes of a cluster use the database's clock, so clock skew between them has no effect.
impl Clock for PostgresJournal {
    fn now(&self) -> Timestamp {
        PostgresJournal::now(self)
    }
}

/// A clock that changes only through [`Self::advance_ms`].
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<watch::Sender<Timestamp>>);

impl ManualClock {
    pub fn new(now: Timestamp) -> Self {
        Self(Arc::new(watch::Sender::new(now)))
    }

    /// Moves the clock, backwards if `millis` is negative.
    pub fn advance_ms(&self, millis: i64) {
        self.0.send_modify(|now| *now = now.plus_ms(millis));
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.borrow()
    }

    fn sleep_during(&self, interval: Range<Timestamp>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _ = self.0.subscribe().wait_for(|now| !interval.contains(now)).await;
        })
    }
}

/// Generates a UUIDv7 whose timestamp is `now`.
pub fn generate_id<Id: From<Uuid>>(now: Timestamp) -> Id {
    let millis = now.millis().max(0).cast_unsigned();
    uuid::Builder::from_unix_timestamp_millis(millis, &rand::random()).into_uuid().into()
}
