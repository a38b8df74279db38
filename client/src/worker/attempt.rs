//! Runs the handler for one claimed delivery, and converts its result to a settlement.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bridge_model::{DeliveryPolicy, FutureTime, NewAttachments, limits};
use bridge_protocol::ErrorCode;
use bridge_protocol::operations::ClaimOutput;
use bridge_protocol::trace::with_traceparent;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::backoff::Postponement;
use super::claim_loop::{CLAIM_WAIT_MS, Worker};
use super::lease::{Lease, get_renewal_interval};
use super::settlement::{LeaseHolder, Settlement, is_rejected_under_lease};
use super::{
    Handler, Job, JobError, JobOutcome, JobOutput, JobReport, JobResult, WorkerError, WorkerEvent,
};
use crate::Result;

/// How long a cancelled handler has to return before its future is dropped.
const CANCELLATION_TIMEOUT: Duration = Duration::from_secs(10);
/// How much later than a job's process the worker may handle the same stop signal.
const STOP_SIGNAL_TIMEOUT: Duration = Duration::from_millis(250);
/// The maximum deferral. It is one minute below the backend's limit, because the worker's and the
/// backend's clocks may differ.
const MAX_DEFERRAL_MS: i64 = limits::MAX_DEFERRAL_MS - 60_000;
const STOPPED_REASON: &str = "the worker was stopped";

pub(super) struct Attempt {
    worker: Arc<Worker>,
    job: Job,
    lease: Lease,
    /// See [`Worker::slots`].
    slot: Option<OwnedSemaphorePermit>,
    /// When the claim was requested. The lease cannot have started earlier.
    claim_sent_at: Instant,
    started_at: Instant,
    postponement: Option<Postponement>,
}

impl Attempt {
    /// Returns `None` if `claim` granted no delivery.
    pub fn new(worker: &Arc<Worker>, claim: ClaimOutput, claim_sent_at: Instant) -> Option<Self> {
        let token = claim.lease_token?;
        let job = Job::new(worker.client.clone(), claim)?;
        let delivery_id = job.delivery().id;
        let lease = Lease::new(worker.client.clone(), delivery_id, token, worker.options.lease_ms);
        let started_at = Instant::now();
        let mut backoff = worker.backoff.lock();
        // If the message would expire during the retry delay, run the job now instead of postponing
        // it.
        let postponement =
            backoff.take_postponement(delivery_id, started_at).filter(|postponement| {
                let due_at = to_future_time(postponement.delay).resolve(crate::now());
                job.message().expires_at.is_none_or(|expires_at| due_at < expires_at)
            });
        if postponement.is_none() {
            backoff.record_start(started_at);
        }
        let slot = worker.slots.clone().try_acquire_owned().ok();
        Some(Self {
            worker: worker.clone(),
            job,
            lease,
            slot,
            claim_sent_at,
            started_at,
            postponement,
        })
    }

    /// Runs the job and reports its outcome. Fails only with the handler's [`JobError::Fatal`].
    pub async fn run(mut self, handler: Arc<impl Handler>) -> std::result::Result<(), WorkerError> {
        if let Some(Postponement { delay, reason }) = &self.postponement {
            let result = self.to_holder().send_deferral(to_future_time(*delay), Some(reason)).await;
            // If the gateway rejects the deferral, as one without that operation does, this worker
            // still holds the lease and runs the job.
            if !result.is_err_and(|error| is_rejected_under_lease(&error)) {
                return Ok(());
            }
        }
        let result = self.run_under_lease(handler).await;
        let fatal_error = match &result {
            Ok(Err(JobError::Fatal(reason))) => Some(WorkerError::Handler(reason.clone())),
            _ => None,
        };
        // After a fatal error the slot is never released, so that no other job is claimed for it.
        if let Some(slot) = self.slot.take_if(|_| fatal_error.is_some()) {
            slot.forget();
        }
        let settlement = match result {
            Ok(job_result) => self.settle_delivery(job_result).await,
            Err(error) => Err(error),
        };
        let (outcome, error) = match settlement {
            Ok(settlement) => settlement.into_outcome(),
            Err(error) => (JobOutcome::Lost, Some(error.to_string())),
        };
        self.worker.emit_event(WorkerEvent::JobEnded(&JobReport {
            outcome,
            message_id: self.job.message().id,
            delivery_id: self.job.delivery().id,
            attempt: self.job.delivery().attempt,
            duration_ms: self.started_at.elapsed().as_millis(),
            error,
        }));
        let next_claim_at = self.worker.backoff.lock().get_next_claim_time();
        let pause = next_claim_at.saturating_duration_since(Instant::now());
        if !pause.is_zero() {
            self.worker.emit_event(WorkerEvent::ClaimsPaused(pause));
        }
        fatal_error.map_or(Ok(()), Err)
    }

    fn to_holder(&self) -> LeaseHolder<'_> {
        LeaseHolder { job: &self.job, lease: &self.lease, ack_queue: &self.worker.ack_queue }
    }

    /// Renews the lease immediately if the claim's response was delayed, as by a suspension of this
    /// process. The lease may have expired since, and another worker may be running the job.
    async fn confirm_lease(&self) -> Result<()> {
        let max_delay = Duration::from_millis(CLAIM_WAIT_MS.get().into())
            + get_renewal_interval(self.worker.options.lease_ms);
        if self.claim_sent_at.elapsed() > max_delay { self.lease.renew_now().await } else { Ok(()) }
    }

    /// Renews the lease until the handler has returned and its progress has been sent, so that no
    /// other worker claims the delivery earlier. Fails if the lease is lost.
    async fn run_under_lease(&self, handler: Arc<impl Handler>) -> Result<JobResult> {
        self.confirm_lease().await?;
        let mut handler_and_progress = pin!(async {
            let run_handler = async {
                let result = self.run_handler(handler).await;
                self.job.0.progress.close();
                result
            };
            let (result, progress_result) = tokio::join!(run_handler, self.send_progress());
            progress_result.map(|()| result)
        });
        let error = tokio::select! {
            result = &mut handler_and_progress => return result,
            error = self.lease.renew_until_error() => error,
        };
        self.job.0.cancellation.cancel();
        let _ = handler_and_progress.await;
        Err(error)
    }

    /// Runs the handler on its own task, and cancels it on a timeout or an abort.
    async fn run_handler(&self, handler: Arc<impl Handler>) -> JobResult {
        let job = self.job.clone();
        let run = with_traceparent(job.traceparent(), async move { handler.handle_job(job).await });
        let task = AbortOnDropHandle::new(tokio::spawn(run));
        let mut result = pin!(async {
            task.await.unwrap_or_else(|error| {
                Err(JobError::Retryable(format!("the handler failed: {error}")))
            })
        });
        let job_timeout = self.worker.options.job_timeout.unwrap_or(Duration::MAX);
        let interruption = tokio::select! {
            biased;
            () = self.job.wait_for_cancellation() => JobError::Retryable("the lease was lost".into()),
            result = &mut result => return result,
            () = self.worker.options.abort_token.cancelled() => {
                JobError::Terminated(STOPPED_REASON.into())
            }
            () = sleep(job_timeout) => {
                JobError::Retryable(format!("the job timed out after {} ms", job_timeout.as_millis()))
            }
        };
        self.job.0.cancellation.cancel();
        match timeout(CANCELLATION_TIMEOUT, result).await {
            Ok(result) if self.job.0.is_cancellation_ignored.load(Ordering::Relaxed) => result,
            _ => Err(interruption),
        }
    }

    /// Sends the job's reports until its queue is closed and empty. Fails if the lease is lost.
    async fn send_progress(&self) -> Result<()> {
        let mut was_rejected = false;
        while let Some(progress) = self.job.0.progress.pop().await {
            match self.to_holder().send_progress(progress).await {
                Ok(()) => {}
                Err(error) if error.code() == Some(ErrorCode::LeaseConflict) => {
                    self.job.0.cancellation.cancel();
                    return Err(error);
                }
                Err(_) if std::mem::replace(&mut was_rejected, true) => {}
                Err(error) => self.worker.emit_event(WorkerEvent::ProgressRejected(&error)),
            }
        }
        Ok(())
    }

    async fn settle_delivery(&mut self, result: JobResult) -> Result<Settlement> {
        let settlement = self.decide_settlement(result).await;
        let is_success = matches!(settlement, Settlement::Reply(..) | Settlement::Ack);
        self.slot.take_if(|_| is_success);
        let settlement = self.to_holder().send_settlement(settlement).await?;
        // If the backend rejected the reply, count the job as failed, because the same rejection
        // may affect every other job.
        if is_success && let Settlement::Nack { reason, .. } = &settlement {
            self.record_failure(reason);
        }
        self.mark_messages_read(&settlement);
        Ok(settlement)
    }

    /// Marks the job's message and the answers to its questions as read. A reply has already done so
    /// in the journal.
    fn mark_messages_read(&self, settlement: &Settlement) {
        let message = self.job.message();
        let answers = self.job.conversation().iter().filter(|reply| reply.source == message.source);
        let ids = Vec::from_iter(answers.map(|answer| answer.id).chain([message.id]));
        if !matches!(settlement, Settlement::Reply(..)) {
            for id in ids {
                let _ = self.worker.receipt_queue.try_send(id);
            }
        } else if let Ok(edge) = self.job.client().edge() {
            edge.cache_receipts(&ids);
        }
    }

    /// Also updates the backoff, which must happen before the settlement makes the job due again.
    async fn decide_settlement(&self, result: JobResult) -> Settlement {
        let reason = match result {
            Ok(output) => return self.convert_output(output),
            Err(JobError::Permanent(reason)) => {
                return Settlement::Nack { reason, is_permanent: true };
            }
            Err(JobError::Unavailable { reason, until }) => {
                return self.pause_claims(reason, until);
            }
            Err(JobError::Terminated(reason)) => {
                if timeout(STOP_SIGNAL_TIMEOUT, self.worker.wait_for_stop()).await.is_ok() {
                    let until = to_future_time(Duration::ZERO);
                    return Settlement::Defer { until, reason: Some(STOPPED_REASON.into()) };
                }
                reason
            }
            Err(JobError::Retryable(reason) | JobError::Fatal(reason)) => reason,
        };
        self.record_failure(&reason);
        Settlement::Nack { reason, is_permanent: false }
    }

    fn convert_output(&self, output: JobOutput) -> Settlement {
        self.worker.backoff.lock().record_success(self.job.delivery().id, Instant::now());
        match output {
            JobOutput::Reply(content) => Settlement::Reply(content, NewAttachments::default()),
            JobOutput::ReplyWithAttachments(content, files) => Settlement::Reply(content, files),
            JobOutput::Finished => Settlement::Ack,
            JobOutput::Question(content) => Settlement::Question(content),
            JobOutput::Deferred { until, reason } => Settlement::Defer { until, reason },
        }
    }

    fn record_failure(&self, reason: &str) {
        let delivery = self.job.delivery();
        let has_attempts_left = matches!(
            &self.job.message().delivery_policy,
            DeliveryPolicy::Leased(retries) if delivery.cycle_attempt < retries.max_attempts
        );
        let error = has_attempts_left.then_some(reason);
        self.worker.backoff.lock().record_failure(
            delivery.id,
            error,
            self.started_at,
            Instant::now(),
        );
    }

    /// If `until` is in the past, the backoff delay is used instead, to prevent a busy loop. A time
    /// beyond the limit of a deferral is clamped to that limit.
    fn pause_claims(&self, reason: String, until: Option<FutureTime>) -> Settlement {
        let now = crate::now();
        let delay_ms = until.map(|until| until.resolve(now).millis() - now.millis());
        let delay = delay_ms
            .filter(|delay_ms| *delay_ms > 0)
            .map(|delay_ms| Duration::from_millis(delay_ms.min(MAX_DEFERRAL_MS).cast_unsigned()));
        let delay = self.worker.backoff.lock().record_deferral(delay, Instant::now());
        let is_unchanged = delay_ms == Some(delay.as_millis() as i64);
        let until = until.filter(|_| is_unchanged).unwrap_or(to_future_time(delay));
        Settlement::Defer { until, reason: Some(reason) }
    }
}

fn to_future_time(delay: Duration) -> FutureTime {
    FutureTime::After { duration_ms: delay.as_millis() as i64 }
}
