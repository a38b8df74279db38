//! Acknowledges a worker's finished jobs together. One call covers all the jobs that finished during
//! the previous call.
//!
//! Invariant: [`AckQueue::try_ack`] returns `true` only for a recorded ack. Otherwise the job
//! sends the ack itself, with retries. That is safe, because a repeated ack succeeds.

use std::time::Duration;

use bridge_model::DeliveryId;
use bridge_model::limits::MAX_PAGE_ROWS;
use bridge_protocol::operations::{SettleBatch, SettleBatchInput, Settlement};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::lease::Lease;
use crate::Client;
use crate::client::decode_output;

/// Limits a job's wait for its ack, and a call's delay of the next one.
const ACK_TIMEOUT: Duration = Duration::from_secs(2);
/// With less time left, a job could not send its own ack after [`ACK_TIMEOUT`].
const MIN_REMAINING_LEASE: Duration = Duration::from_secs(5);

/// The queue needs no bound of its own, because a job adds one ack, and each call removes a page.
pub(super) struct AckQueue(mpsc::UnboundedSender<QueuedAck>);

pub(super) struct AckReceiver(mpsc::UnboundedReceiver<QueuedAck>);

struct QueuedAck {
    settlement: Settlement,
    /// Dropped unless the ack is recorded.
    confirmation: oneshot::Sender<()>,
}

/// The part of a batch's output that tells which acks succeeded.
#[derive(Deserialize)]
struct AckResults {
    results: Vec<AckResult>,
}

#[derive(Deserialize)]
struct AckResult {
    delivery: Option<IgnoredAny>,
}

pub(super) fn create_ack_queue() -> (AckQueue, AckReceiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (AckQueue(sender), AckReceiver(receiver))
}

impl AckQueue {
    /// Returns whether the ack is known to be recorded.
    pub async fn try_ack(&self, delivery_id: DeliveryId, lease: &Lease) -> bool {
        if lease.get_expiry() < Instant::now() + MIN_REMAINING_LEASE {
            return false;
        }
        let lease_token = lease.token;
        let (confirmation, receiver) = oneshot::channel();
        let settlement = Settlement { delivery_id, lease_token, error: None, disposition: None };
        self.0.send(QueuedAck { settlement, confirmation }).is_ok()
            && timeout(ACK_TIMEOUT, receiver).await == Ok(Ok(()))
    }
}

impl AckReceiver {
    /// Returns once the queue has been dropped.
    pub async fn send_acks(mut self, client: &Client) {
        let mut acks = Vec::new();
        while self.0.recv_many(&mut acks, MAX_PAGE_ROWS).await > 0 {
            let (settlements, confirmations): (_, Vec<_>) =
                acks.drain(..).map(|ack| (ack.settlement, ack.confirmation)).unzip();
            let input = SettleBatchInput { settlements };
            let call = timeout(ACK_TIMEOUT, client.call_once_undecoded::<SettleBatch>(&input));
            let Ok(Ok(json)) = call.await else { continue };
            let Ok(AckResults { results }) = decode_output(&json) else { continue };
            for (result, confirmation) in results.into_iter().zip(confirmations) {
                if result.delivery.is_some() {
                    let _ = confirmation.send(());
                }
            }
        }
    }
}
