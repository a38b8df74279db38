//! Timeouts that exclude the time for which this process is suspended.
//!
//! The monotonic clock advances during SIGSTOP, a debugger's breakpoint or a container's freeze.
//! An ordinary timeout therefore expires on resumption, before the process reads a response that
//! is already in its socket. A [`Stopwatch`] samples the clock every [`SAMPLE_INTERVAL`] instead,
//! and treats a gap longer than [`MAX_SAMPLE_GAP`] as a suspension.

use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_SAMPLE_GAP: Duration = Duration::from_secs(2);

/// Measures running time. A wait longer than [`SAMPLE_INTERVAL`] must be inside [`Self::measure`],
/// or it counts as a suspension.
pub struct Stopwatch(Mutex<State>);

#[derive(Clone, Copy)]
struct State {
    sampled_at: Instant,
    running_time: Duration,
    was_suspended: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the timeout of {0:.1?} expired")]
pub struct TimeoutError(Duration);

impl Stopwatch {
    pub fn start() -> Self {
        let sampled_at = Instant::now();
        Self(Mutex::new(State { sampled_at, running_time: Duration::ZERO, was_suspended: false }))
    }

    pub fn get_running_time(&self) -> Duration {
        self.sample_clock().running_time
    }

    pub fn was_suspended(&self) -> bool {
        self.sample_clock().was_suspended
    }

    /// Awaits `future`, and samples the clock meanwhile.
    pub async fn measure<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            match tokio::time::timeout(SAMPLE_INTERVAL, &mut future).await {
                Ok(output) => return output,
                Err(_) => self.sample_clock(),
            };
        }
    }

    fn sample_clock(&self) -> State {
        let mut state = self.0.lock();
        let now = Instant::now();
        match now - std::mem::replace(&mut state.sampled_at, now) {
            gap if gap > MAX_SAMPLE_GAP => state.was_suspended = true,
            gap => state.running_time += gap,
        }
        *state
    }
}

/// Awaits `future` for at most `limit` of running time.
pub async fn run_with_timeout<T>(
    limit: Duration,
    future: impl Future<Output = T>,
) -> Result<T, TimeoutError> {
    let stopwatch = Stopwatch::start();
    let mut future = pin!(future);
    let mut remaining = limit;
    loop {
        if let Ok(output) = tokio::time::timeout(remaining.min(SAMPLE_INTERVAL), &mut future).await
        {
            return Ok(output);
        }
        remaining = limit.saturating_sub(stopwatch.get_running_time());
        if remaining.is_zero() {
            return Err(TimeoutError(limit));
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep};

    use super::*;

    const LIMIT: Duration = Duration::from_secs(5);
    const SUSPENSION: Duration = Duration::from_secs(70);

    #[tokio::test(start_paused = true)]
    async fn timeout_expires_after_limit() {
        assert_eq!(run_with_timeout(LIMIT, sleep(LIMIT * 2)).await, Err(TimeoutError(LIMIT)));
    }

    #[tokio::test(start_paused = true)]
    async fn timeout_excludes_suspension() {
        let suspend_then_wait = async {
            advance(SUSPENSION).await;
            sleep(LIMIT / 2).await;
        };
        assert_eq!(run_with_timeout(LIMIT, suspend_then_wait).await, Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn long_wait_is_not_a_suspension() {
        let stopwatch = Stopwatch::start();
        stopwatch.measure(sleep(SUSPENSION)).await;
        assert_eq!((stopwatch.get_running_time(), stopwatch.was_suspended()), (SUSPENSION, false));
    }
}
