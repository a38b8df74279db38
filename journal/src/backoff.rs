//! Delays between retries.

use std::time::Duration;

/// Exponential backoff with jitter. The delay doubles up to `max_delay`, and is then reduced by a
/// random amount of up to half, so that callers that failed together do not retry together.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub initial_delay: Duration,
    pub max_delay: Duration,
}

impl Backoff {
    /// Returns the delay after this number of consecutive failures.
    pub fn delay_after(self, failures: u32) -> Duration {
        let doubled =
            self.initial_delay.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.max_delay).mul_f64(rand::random_range(0.5..=1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delay_doubles_with_jitter() {
        let backoff =
            Backoff { initial_delay: Duration::from_secs(1), max_delay: Duration::from_secs(30) };
        for (failures, max_seconds) in [(1, 1.0), (3, 4.0), (6, 30.0), (u32::MAX, 30.0)] {
            let delays = [(); 20].map(|()| backoff.delay_after(failures).as_secs_f64());
            assert!(
                delays.iter().all(|delay| (max_seconds / 2.0..=max_seconds).contains(delay)),
                "{delays:?}"
            );
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
