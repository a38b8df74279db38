//! Polling for a condition, with a timeout.

use std::time::{Duration, Instant};

/// The limit on any one wait. Only a failing test reaches it.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Calls `poll` until it returns a value.
#[track_caller]
pub fn wait_for<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started_at = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(
            started_at.elapsed() < TEST_TIMEOUT,
            "timed out after {TEST_TIMEOUT:?} waiting for {description}"
        );
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Calls `condition` until it returns true.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for(description, || condition().then_some(()));
}
