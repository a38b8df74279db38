//! Estimates the server's time from the last sample of it and the local monotonic clock.
//!
//! Invariant: directly after a server time is observed, the estimate is no earlier than that time.
//! Every tail query observes one, so a deadline that had passed on the node that wrote an event has
//! also passed on the node that reads it.

use std::time::Instant;

use bridge_model::Timestamp;
use parking_lot::Mutex;

use super::connection::{Connection, QueryError};

/// A SQL column named `now` that holds the server time in microseconds.
macro_rules! now_column {
    () => {
        "(extract(epoch from clock_timestamp()) * 1000000)::bigint as now"
    };
}
pub(super) use now_column;

pub struct ServerClock(Mutex<ClockSample>);

#[derive(Clone, Copy)]
struct ClockSample {
    micros: i64,
    instant: Instant,
}

impl ClockSample {
    fn extrapolate_to(self, later: Instant) -> i64 {
        self.micros + later.saturating_duration_since(self.instant).as_micros() as i64
    }
}

impl ServerClock {
    pub async fn read(connection: &Connection) -> Result<Self, QueryError> {
        let micros =
            connection.query_unprepared(concat!("select ", now_column!())).await?[0].get("now");
        Ok(Self(Mutex::new(ClockSample { micros, instant: Instant::now() })))
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.0.lock().extrapolate_to(Instant::now()).div_euclid(1000))
    }

    /// Records that the server time was `micros` at some instant since `started_at`. An estimate
    /// consistent with that is retained, so a slow response does not move the clock.
    pub fn observe(&self, micros: i64, started_at: Instant) {
        let mut sample = self.0.lock();
        let instant = Instant::now();
        let latest = ClockSample { micros, instant: started_at }.extrapolate_to(instant);
        if !(micros..=latest).contains(&sample.extrapolate_to(instant)) {
            *sample = ClockSample { micros, instant };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const HOUR_MICROS: i64 = 3_600_000_000;

    #[test]
    fn follows_clock_jumps_but_not_slow_responses() {
        let clock =
            ServerClock(Mutex::new(ClockSample { micros: HOUR_MICROS, instant: Instant::now() }));
        let hours = || clock.now().micros() / HOUR_MICROS;

        clock.observe(9 * HOUR_MICROS, Instant::now());
        assert_eq!(hours(), 9);
        clock.observe(2 * HOUR_MICROS, Instant::now());
        assert_eq!(hours(), 2);
        clock.observe(2 * HOUR_MICROS - 5_000_000, Instant::now() - Duration::from_secs(20));
        assert_eq!(hours(), 2);
    }
}
