//! The worker loop, which claims an agent's deliveries and runs a [`Handler`] for each. A *job* is
//! one claimed delivery.
//!
//! Invariant: a handler starts only while the worker holds the job's lease, and is cancelled when
//! the lease is lost. Its reply is sent atomically, in the commit that finishes the job.
//!
//! ```no_run
//! use bridge_client::Client;
//! use bridge_client::worker::{Job, JobOutput, JobResult, WorkOptions, WorkerError};
//!
//! async fn convert_to_uppercase(job: Job) -> JobResult {
//!     job.report_progress("Converting");
//!     JobOutput::from_text(&job.message().content.as_str().to_uppercase())
//! }
//!
//! async fn run_worker(client: &Client) -> Result<(), WorkerError> {
//!     client.work(convert_to_uppercase, WorkOptions::default()).await
//! }
//! ```

pub mod lease;

mod acks;
mod attempt;
mod backoff;
mod claim_loop;
mod handler;
mod job;
mod progress;
mod receipts;
mod settlement;

use std::num::NonZeroUsize;
use std::time::Duration;

use bridge_model::{DeliveryId, LeaseMs, MessageId};
use serde::Serialize;

use self::claim_loop::Worker;
use crate::{Client, ClientError};

pub use self::handler::{Handler, JobError, JobOutput, JobResult};
pub use self::job::Job;
pub use self::progress::ProgressReport;
pub use tokio_util::sync::CancellationToken;

pub struct WorkOptions {
    /// How many handlers may run at once. Default 1.
    pub concurrency: NonZeroUsize,
    /// The duration of each lease, which bounds how long a job waits for another worker if this one
    /// crashes. Default 30000.
    pub lease_ms: LeaseMs,
    /// A job that runs longer is cancelled, and fails. By default there is no limit.
    pub job_timeout: Option<Duration>,
    /// When cancelled, the worker stops claiming, and returns once the running jobs have ended.
    pub drain_token: CancellationToken,
    /// When cancelled, the worker also cancels the running jobs, which uses none of their attempts.
    pub abort_token: CancellationToken,
    /// Receives events for logging. It must not block.
    pub on_event: Box<dyn Fn(WorkerEvent) + Send + Sync>,
}

impl Default for WorkOptions {
    fn default() -> Self {
        Self {
            concurrency: NonZeroUsize::MIN,
            lease_ms: LeaseMs::clamped(30_000),
            job_timeout: None,
            drain_token: CancellationToken::new(),
            abort_token: CancellationToken::new(),
            on_event: Box::new(|_| ()),
        }
    }
}

#[derive(Debug)]
pub enum WorkerEvent<'a> {
    JobEnded(&'a JobReport),
    /// The worker claims nothing for this long, because jobs failed or were deferred.
    ClaimsPaused(Duration),
    /// A job's progress was not recorded. The job continues. Sent at most once for each attempt.
    ProgressRejected(&'a ClientError),
    /// Claims are failing, and the worker is retrying.
    OutageStarted(&'a ClientError),
    OutageEnded,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobReport {
    #[serde(rename = "ending")]
    pub outcome: JobOutcome,
    pub message_id: MessageId,
    pub delivery_id: DeliveryId,
    pub attempt: u32,
    #[serde(rename = "tookMs")]
    pub duration_ms: u128,
    /// Why the job failed, was deferred or was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobOutcome {
    Replied,
    /// Acknowledged, with no output to send.
    Finished,
    /// A question was sent to the job's sender.
    NeedsInput,
    /// The lease was released without using an attempt.
    Deferred,
    Failed,
    /// The lease was lost before this worker could settle the delivery.
    Lost,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    /// A claim was rejected, for example because the token was revoked.
    #[error(transparent)]
    Client(#[from] ClientError),
    /// The handler returned [`JobError::Fatal`] with this reason.
    #[error("{0}")]
    Handler(String),
}

impl Client {
    /// Runs `handler` for each of the acting agent's deliveries, until a token in `options` is
    /// cancelled. Outages are retried. A client without an instance name gets a generated one.
    pub async fn work(
        &self,
        handler: impl Handler,
        options: WorkOptions,
    ) -> Result<(), WorkerError> {
        let instance = format!("work-{:08x}", rand::random::<u32>());
        let client = self.with_default_instance(instance.parse().map_err(ClientError::Settings)?);
        Worker::run(client, options, handler).await
    }
}
