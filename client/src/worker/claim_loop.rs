//! Claims deliveries while the worker has a free slot and is not backing off.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bridge_model::{MessageId, Name, PageLimit, WaitMs};
use bridge_protocol::operations::{
    ClaimBatch, ClaimBatchInput, Heartbeat, HeartbeatInput, Leave, NoInput,
};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::acks::{AckQueue, create_ack_queue};
use super::attempt::Attempt;
use super::backoff::WorkerBackoff;
use super::lease::get_retry_delay;
use super::receipts::{RECEIPT_QUEUE_CAPACITY, send_receipts};
use super::{CancellationToken, Handler, WorkOptions, WorkerError, WorkerEvent};
use crate::Client;

/// The duration of each long poll. A cancelled claim might still be granted and use up an attempt,
/// so the poll is short enough that a draining worker can wait for its response.
pub(super) const CLAIM_WAIT_MS: WaitMs = WaitMs::clamped(1000);
/// How long a draining worker waits for that response.
const CLAIM_DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a stopping worker waits for its last read receipts, and to leave presence.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// The state that the loop shares with its jobs.
pub(super) struct Worker {
    pub client: Client,
    pub options: WorkOptions,
    pub backoff: Mutex<WorkerBackoff>,
    /// One permit for each handler that may run. A job that succeeds releases its permit before it
    /// is settled, so that its settlement and the next claim share a request.
    pub slots: Arc<Semaphore>,
    pub ack_queue: AckQueue,
    pub receipt_queue: mpsc::Sender<MessageId>,
}

impl Worker {
    pub async fn run(
        client: Client,
        options: WorkOptions,
        handler: impl Handler,
    ) -> Result<(), WorkerError> {
        let (receipt_queue, receipt_receiver) = mpsc::channel(RECEIPT_QUEUE_CAPACITY);
        let (ack_queue, ack_receiver) = create_ack_queue();
        let worker = Arc::new(Self {
            client,
            backoff: Mutex::new(WorkerBackoff::new(Instant::now())),
            slots: Arc::new(Semaphore::new(options.concurrency.get().min(Semaphore::MAX_PERMITS))),
            ack_queue,
            receipt_queue,
            options,
        });
        let mut jobs = JoinSet::new();
        let process_jobs = async {
            let mut result = worker.run_claim_loop(Arc::new(handler), &mut jobs).await;
            while let Some(job_result) = jobs.join_next().await {
                result = result.and(job_result.expect("an attempt does not panic"));
            }
            result
        };
        let stop_token = CancellationToken::new();
        let mut receipts = pin!(send_receipts(&worker.client, receipt_receiver, &stop_token));
        // The calls of these futures share a request. An ack precedes the claim that it may unblock.
        let result = tokio::select! {
            biased;
            () = ack_receiver.send_acks(&worker.client) => unreachable!("`worker` holds the queue"),
            result = process_jobs => result,
            () = &mut receipts => unreachable!("`stop_token` has not been cancelled"),
            never = worker.send_heartbeats() => never,
        };
        stop_token.cancel();
        let leave = worker.client.call::<Leave>(&NoInput {});
        let _ = timeout(EXIT_TIMEOUT, async { tokio::join!(receipts, leave) }).await;
        result
    }

    pub fn emit_event(&self, event: WorkerEvent) {
        (self.options.on_event)(event);
    }

    fn is_stopping(&self) -> bool {
        self.options.drain_token.is_cancelled() || self.options.abort_token.is_cancelled()
    }

    pub async fn wait_for_stop(&self) {
        let WorkOptions { drain_token, abort_token, .. } = &self.options;
        abort_token.run_until_cancelled(drain_token.cancelled()).await;
    }

    async fn run_claim_loop(
        self: &Arc<Self>,
        handler: Arc<impl Handler>,
        jobs: &mut JoinSet<Result<(), WorkerError>>,
    ) -> Result<(), WorkerError> {
        // Bounds the jobs that are being settled, in addition to those that are running.
        let max_job_count = self.options.concurrency.get().saturating_mul(2);
        let mut failure_count = 0_u32;
        let mut claim_retry_at = Instant::now();
        let mut was_queue_empty = true;
        loop {
            while let Some(job_result) = jobs.try_join_next() {
                job_result.expect("an attempt does not panic")?;
            }
            if self.is_stopping() {
                return Ok(());
            }
            let free_slot_count = self.slots.available_permits();
            let capacity = free_slot_count.min(max_job_count.saturating_sub(jobs.len()));
            let has_free_slot = capacity > 0;
            let next_claim_at = self.backoff.lock().get_next_claim_time().max(claim_retry_at);
            if !has_free_slot || Instant::now() < next_claim_at {
                tokio::select! {
                    Some(job_result) = jobs.join_next() => {
                        job_result.expect("an attempt does not panic")?;
                    }
                    _ = self.slots.acquire(), if free_slot_count == 0 => {}
                    () = sleep_until(next_claim_at), if has_free_slot => {}
                    () = self.wait_for_stop() => {}
                }
                continue;
            }
            let is_backing_off = !self.backoff.lock().get_claim_delay().is_zero();
            let limit = if is_backing_off { 1 } else { capacity };
            // Only a claim without a long poll can share a request with the settlements.
            let is_settling = jobs.len() + free_slot_count > self.options.concurrency.get();
            let wait_ms = (was_queue_empty || !is_settling).then_some(CLAIM_WAIT_MS);
            match self.claim_jobs(limit, wait_ms).await {
                Ok(attempts) => {
                    was_queue_empty = attempts.is_empty();
                    if std::mem::take(&mut failure_count) > 0 {
                        self.emit_event(WorkerEvent::OutageEnded);
                    }
                    for attempt in attempts {
                        jobs.spawn(attempt.run(handler.clone()));
                    }
                }
                Err(error) if !error.is_outage() => return Err(error.into()),
                Err(error) => {
                    failure_count = failure_count.saturating_add(1);
                    if failure_count == 1 {
                        self.emit_event(WorkerEvent::OutageStarted(&error));
                    }
                    claim_retry_at = Instant::now() + get_retry_delay(&error, failure_count);
                }
            }
        }
    }

    /// Uses a batch claim even for one slot. A gateway that lacks batches also omits the message
    /// from a single claim, so the worker must fail there before it uses up a delivery's attempt.
    async fn claim_jobs(
        self: &Arc<Self>,
        limit: usize,
        wait_ms: Option<WaitMs>,
    ) -> crate::Result<Vec<Attempt>> {
        let input = ClaimBatchInput {
            limit: PageLimit::clamped(limit.try_into().unwrap_or(u32::MAX)),
            lease_ms: Some(self.options.lease_ms),
            project: None,
            wait_ms,
        };
        let drain_deadline = async {
            self.wait_for_stop().await;
            sleep(CLAIM_DRAIN_TIMEOUT).await;
        };
        let sent_at = Instant::now();
        let claims = tokio::select! {
            batch = self.client.call::<ClaimBatch>(&input) => batch?.claims,
            () = drain_deadline => Vec::new(),
        };
        Ok(claims.into_iter().filter_map(|claim| Attempt::new(self, claim, sent_at)).collect())
    }

    /// Presence is optional, so a rejection, as for a missing scope, only stops the heartbeats.
    async fn send_heartbeats(&self) -> ! {
        let input =
            HeartbeatInput { runtime_type: Some(Name::fixed("work")), ..HeartbeatInput::default() };
        loop {
            if self.client.call::<Heartbeat>(&input).await.is_err_and(|error| !error.is_outage()) {
                std::future::pending::<!>().await;
            }
            sleep(HEARTBEAT_INTERVAL).await;
        }
    }
}
