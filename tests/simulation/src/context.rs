//! The random number generator, clock and trace of one run, all determined by its seed.
//!
//! The runtime has one thread and a paused clock that advances to the next timer. No two sleeps end
//! at the same instant, so nothing depends on the order in which the runtime wakes tasks.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use bridge_actors::Clock;
use bridge_model::Timestamp;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

pub struct SimulationContext {
    rng: Mutex<StdRng>,
    started_at: Instant,
    wake_times_ms: Mutex<BTreeSet<u64>>,
    /// The wall-clock time at the start of the run, plus all clock jumps since.
    origin_ms: AtomicI64,
    trace: Mutex<String>,
    is_printing: bool,
}

impl SimulationContext {
    pub fn new(seed: u64, is_printing: bool) -> Self {
        Self {
            rng: Mutex::new(StdRng::seed_from_u64(seed)),
            started_at: Instant::now(),
            wake_times_ms: Mutex::default(),
            origin_ms: AtomicI64::new(1_800_000_000_000),
            trace: Mutex::default(),
            is_printing,
        }
    }

    pub fn random_range(&self, range: Range<u64>) -> u64 {
        self.rng.lock().random_range(range)
    }

    pub fn random_chance(&self, percent: u64) -> bool {
        self.random_range(0..100) < percent
    }

    pub fn choose<'a, T>(&self, choices: &'a [T]) -> Option<&'a T> {
        choices.get(self.random_range(0..choices.len().max(1) as u64) as usize)
    }

    /// Chooses one of the last two elements, which are the most likely to be still valid.
    pub fn choose_recent<'a, T>(&self, choices: &'a [T]) -> Option<&'a T> {
        self.choose(&choices[choices.len().saturating_sub(2)..])
    }

    /// Monotonic time, which clock jumps do not affect.
    pub fn elapsed_ms(&self) -> u64 {
        self.started_at.elapsed().as_millis() as u64
    }

    pub async fn sleep_random(&self, range_ms: Range<u64>) {
        let earliest_ms = self.elapsed_ms() + self.random_range(range_ms);
        let wake_ms =
            (earliest_ms..).find(|time_ms| self.wake_times_ms.lock().insert(*time_ms)).unwrap();
        tokio::time::sleep_until(self.started_at + Duration::from_millis(wake_ms)).await;
    }

    pub fn jump_clock(&self, offset_ms: i64) {
        self.trace(format_args!("clock jump of {offset_ms} ms"));
        self.origin_ms.fetch_add(offset_ms, Ordering::Relaxed);
    }

    /// Appends `event` to the trace. It must not contain ids, which the seed does not determine.
    pub fn trace(&self, event: impl Display) {
        let line = format!("{:6} {event}", self.elapsed_ms());
        if self.is_printing {
            println!("{line}");
        }
        writeln!(self.trace.lock(), "{line}").unwrap();
    }

    pub fn get_trace(&self) -> String {
        self.trace.lock().clone()
    }
}

impl Clock for SimulationContext {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.origin_ms.load(Ordering::Relaxed) + self.elapsed_ms() as i64)
    }
}
