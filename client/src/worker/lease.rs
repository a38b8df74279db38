//! Renews one delivery's lease, for the worker and for the MCP session.
//!
//! Deadlines use this machine's monotonic clock, which need not agree with the server's clock.

use std::time::Duration;

use bridge_journal::Backoff;
use bridge_model::{DeliveryId, LeaseMs, LeaseToken};
use bridge_protocol::operations::{Extend, ExtendInput};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::{Client, ClientError, Result};

/// `max_delay` is low, so that several attempts fit in the shortest lease.
const RETRY_BACKOFF: Backoff =
    Backoff { initial_delay: Duration::from_millis(100), max_delay: Duration::from_millis(250) };

pub struct Lease {
    client: Client,
    delivery_id: DeliveryId,
    pub token: LeaseToken,
    /// The duration that each renewal requests.
    lease_ms: LeaseMs,
    /// When the last successful renewal was sent, or else when the claim returned.
    renewed_at: Mutex<Instant>,
    /// The expiry that the holder last requested itself. No renewal shortens the lease below it.
    min_expires_at: Mutex<Instant>,
}

impl Lease {
    /// Tracks a lease that has just been granted for `lease_ms`.
    pub fn new(
        client: Client,
        delivery_id: DeliveryId,
        token: LeaseToken,
        lease_ms: LeaseMs,
    ) -> Self {
        let now = Instant::now();
        Self {
            client,
            delivery_id,
            token,
            lease_ms,
            renewed_at: now.into(),
            min_expires_at: now.into(),
        }
    }

    pub(super) fn get_expiry(&self) -> Instant {
        (*self.renewed_at.lock() + to_duration(self.lease_ms)).max(*self.min_expires_at.lock())
    }

    /// Records that the holder is extending the lease to `lease_ms` from now.
    pub fn record_extension(&self, lease_ms: LeaseMs) {
        *self.min_expires_at.lock() = Instant::now() + to_duration(lease_ms);
    }

    /// Renews the lease periodically. Returns the error once a renewal is rejected, or the lease
    /// expires during an outage.
    pub async fn renew_until_error(&self) -> ClientError {
        loop {
            let due_at = *self.renewed_at.lock() + get_renewal_interval(self.lease_ms);
            sleep_until(due_at).await;
            if let Err(error) = self.renew_now().await {
                return error;
            }
        }
    }

    /// Renews the lease for `duration` in addition to its usual length.
    pub(super) async fn extend_by(&self, duration: Duration) -> Result<()> {
        let duration = to_duration(self.lease_ms) + duration;
        self.record_extension(LeaseMs::clamped(duration.as_millis() as u32));
        self.renew_now().await
    }

    pub async fn renew_now(&self) -> Result<()> {
        // Boxed, because most jobs end before their first renewal.
        Box::pin(self.retry_until_expiry(Duration::ZERO, || self.send_renewal())).await
    }

    /// Retries `send_request` through an outage, until `grace_period` after the lease's expiry.
    pub async fn retry_until_expiry<T, Request: Future<Output = Result<T>>>(
        &self,
        grace_period: Duration,
        send_request: impl Fn() -> Request,
    ) -> Result<T> {
        let retry_loop = async {
            let mut failure_count = 0;
            loop {
                failure_count += 1;
                let delay = match send_request().await {
                    Err(error) if error.is_outage() => get_retry_delay(&error, failure_count),
                    result => return result,
                };
                sleep(delay).await;
            }
        };
        let result = timeout_at(self.get_expiry() + grace_period, retry_loop).await;
        result.unwrap_or_else(|_| Err(ClientError::no_response("the lease expired during retries")))
    }

    /// Sends one renewal, even if the lease seems to have expired.
    pub async fn send_renewal(&self) -> Result<()> {
        let sent_at = Instant::now();
        let min_duration = self.min_expires_at.lock().saturating_duration_since(sent_at);
        let lease_ms = LeaseMs::clamped(min_duration.as_millis() as u32).max(self.lease_ms);
        let input =
            ExtendInput { delivery_id: self.delivery_id, lease_token: self.token, lease_ms };
        self.client.call::<Extend>(&input).await?;
        *self.renewed_at.lock() = sent_at;
        Ok(())
    }
}

/// Returns a third of the lease, which leaves two thirds for retries.
pub fn get_renewal_interval(lease_ms: LeaseMs) -> Duration {
    to_duration(lease_ms) / 3
}

/// Returns the delay after `failure_count` consecutive failures, or the server's `Retry-After` if
/// that is longer.
pub(super) fn get_retry_delay(error: &ClientError, failure_count: u32) -> Duration {
    error.retry_after().max(RETRY_BACKOFF.delay_after(failure_count))
}

fn to_duration(lease_ms: LeaseMs) -> Duration {
    Duration::from_millis(lease_ms.get().into())
}
