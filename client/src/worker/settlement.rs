//! The calls that the worker makes under a job's lease. Each is retried until the lease expires.

use std::time::Duration;

use bridge_model::delivery::Disposition;
use bridge_model::{Content, FutureTime, NewAttachments, ProgressText};
use bridge_protocol::operations::{
    Ack, AckInput, DEFAULT_NACK_ERROR, Defer, DeferInput, Nack, NackInput, ProgressInput,
    ReplyInput, ReportProgress, SendReply,
};
use bridge_protocol::upload::compute_transfer_time;
use bridge_protocol::{ErrorCode, Operation};

use super::acks::AckQueue;
use super::lease::Lease;
use super::{Job, JobOutcome, ProgressReport};
use crate::{ClientError, Result};

/// How long a call is awaited after the lease's expiry. A request sent before the expiry may have
/// been committed, with its response still in flight.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The text of a report that has only a percentage or a checkpoint.
const DEFAULT_PROGRESS_TEXT: &str = "In progress";

/// How a lease ends.
pub(super) enum Settlement {
    Reply(Content, NewAttachments),
    Ack,
    Question(Content),
    Defer { until: FutureTime, reason: Option<String> },
    Nack { reason: String, is_permanent: bool },
}

impl Settlement {
    /// Returns the outcome, and the reason if there is one.
    pub fn into_outcome(self) -> (JobOutcome, Option<String>) {
        match self {
            Self::Reply(..) => (JobOutcome::Replied, None),
            Self::Ack => (JobOutcome::Finished, None),
            Self::Question(_) => (JobOutcome::NeedsInput, None),
            Self::Defer { reason, .. } => (JobOutcome::Deferred, reason),
            Self::Nack { reason, .. } => (JobOutcome::Failed, Some(reason)),
        }
    }
}

pub(super) struct LeaseHolder<'a> {
    pub job: &'a Job,
    pub lease: &'a Lease,
    pub ack_queue: &'a AckQueue,
}

impl LeaseHolder<'_> {
    /// Returns the settlement that was recorded. One that the backend rejects, for example because
    /// it lacks the operation, becomes a nack. Otherwise the sender would see only expired leases.
    pub async fn send_settlement(&self, settlement: Settlement) -> Result<Settlement> {
        let (description, result) = match &settlement {
            Settlement::Reply(content, files) => {
                ("reply".into(), self.send_reply(content, files.clone(), false).await)
            }
            Settlement::Question(content) => {
                ("question".into(), self.send_reply(content, NewAttachments::default(), true).await)
            }
            Settlement::Defer { until, reason } => (
                reason.as_ref().map_or("deferral".into(), |reason| format!("deferral ({reason})")),
                self.send_deferral(*until, reason.as_deref()).await,
            ),
            Settlement::Ack => return self.send_ack().await.map(|()| settlement),
            Settlement::Nack { reason, is_permanent } => {
                return self.send_nack(reason, *is_permanent).await.map(|()| settlement);
            }
        };
        match result {
            Err(error) if is_rejected_under_lease(&error) => {
                let reason = format!("the {description} was refused: {error}");
                self.send_nack(&reason, false).await?;
                Ok(Settlement::Nack { reason, is_permanent: false })
            }
            result => result.map(|()| settlement),
        }
    }

    pub async fn send_progress(&self, progress: ProgressReport) -> Result<()> {
        let text = [sanitize_text(&progress.text).as_str(), DEFAULT_PROGRESS_TEXT]
            .into_iter()
            .find_map(ProgressText::truncate)
            .expect("DEFAULT_PROGRESS_TEXT is not blank");
        let input = ProgressInput {
            delivery_id: self.job.delivery().id,
            lease_token: self.lease.token,
            text,
            percent: progress.percent,
            checkpoint: progress.checkpoint,
        };
        self.call_with_retry::<ReportProgress>(&input).await
    }

    pub async fn send_deferral(&self, until: FutureTime, reason: Option<&str>) -> Result<()> {
        let input = DeferInput {
            delivery_id: self.job.delivery().id,
            lease_token: self.lease.token,
            until,
            reason: reason.and_then(|reason| sanitize_text(reason).parse().ok()),
        };
        self.call_with_retry::<Defer>(&input).await
    }

    async fn send_reply(
        &self,
        content: &Content,
        attachments: NewAttachments,
        needs_input: bool,
    ) -> Result<()> {
        if !attachments.is_empty() {
            // Renewals have stopped, and an upload on a slow link would take longer than the
            // lease's remaining time.
            self.lease.extend_by(compute_transfer_time(attachments.count_bytes())).await?;
        }
        let input = ReplyInput {
            attachments,
            lease_token: Some(self.lease.token),
            needs_input: needs_input.then_some(true),
            ..ReplyInput::new(self.job.message().id, content.clone())
        };
        self.call_with_retry::<SendReply>(&input).await
    }

    async fn send_ack(&self) -> Result<()> {
        let input = AckInput { delivery_id: self.job.delivery().id, lease_token: self.lease.token };
        if self.ack_queue.try_ack(input.delivery_id, self.lease).await {
            return Ok(());
        }
        self.call_with_retry::<Ack>(&input).await
    }

    async fn send_nack(&self, reason: &str, is_permanent: bool) -> Result<()> {
        let input = NackInput {
            delivery_id: self.job.delivery().id,
            lease_token: self.lease.token,
            error: Some(sanitize_text(reason).parse().unwrap_or(DEFAULT_NACK_ERROR)),
            disposition: is_permanent.then_some(Disposition::Dead),
            dead: None,
            retry_policy: None,
        };
        self.call_with_retry::<Nack>(&input).await
    }

    async fn call_with_retry<O: Operation>(&self, input: &O::Input) -> Result<()> {
        let client = self.job.client();
        // Boxed, so that it does not increase the size of each job's future.
        let call =
            Box::pin(self.lease.retry_until_expiry(GRACE_PERIOD, || client.call::<O>(input)));
        call.await.map(drop)
    }
}

/// Whether the backend rejected a call although the caller still holds the lease.
pub(super) fn is_rejected_under_lease(error: &ClientError) -> bool {
    error.code().is_some_and(|code| code != ErrorCode::LeaseConflict)
}

/// Replaces U+0000, which no stored text may contain.
fn sanitize_text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
