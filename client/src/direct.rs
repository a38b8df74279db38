//! Calls to a backend on this machine, retried across its restarts and handovers.

use std::time::Duration;

use async_trait::async_trait;
use bridge_journal::Backoff;
use bridge_model::{OperationId, WaitMs};
use bridge_protocol::operations::to_timeout;
use bridge_protocol::{Spec, WireRequest};
use bridge_store::connection::check_response;
use bridge_store::stopwatch::{Stopwatch, run_with_timeout};
use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;

use crate::batcher::{Batcher, CallResponse, OutgoingCall};
use crate::identity::Identity;
use crate::retry::{Failures, retry_operation};
use crate::{ClientError, Result};

/// Limits the total time of a call's failed attempts, excluding the long poll that it requested.
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
/// Limits one attempt, excluding the long poll that it requested.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_BACKOFF: Backoff =
    Backoff { initial_delay: Duration::from_millis(1), max_delay: Duration::from_millis(200) };

/// Sends one HTTP request to a backend, and returns its response.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>>;
}

pub(crate) struct DirectClient<'a> {
    pub batcher: &'a Batcher,
    pub identity: &'a Identity,
}

impl DirectClient<'_> {
    /// Retries transient errors. `build_request` returns each attempt's request and long-poll time.
    pub async fn call_with_retry(
        &self,
        spec: &Spec,
        build_request: impl Fn() -> Result<(WireRequest, Option<WaitMs>)>,
    ) -> Result<Bytes> {
        let failure_time = &Mutex::new(Duration::ZERO);
        let attempt = |operation_id| {
            let request = build_request();
            async move {
                let (request, wait_ms) = request?;
                let wait = to_timeout(wait_ms);
                let stopwatch = Stopwatch::start();
                let result =
                    stopwatch.measure(self.send_request(request, operation_id, wait)).await;
                result.inspect_err(|_| {
                    *failure_time.lock() += stopwatch.get_running_time().saturating_sub(wait);
                })
            }
        };
        let get_delay = |error: &ClientError, failures: Failures| {
            let delay = RETRY_BACKOFF.delay_after(failures.count);
            let mut failure_time = failure_time.lock();
            *failure_time += delay;
            (error.is_transient() && *failure_time <= RETRY_TIMEOUT).then_some(delay)
        };
        retry_operation(spec, attempt, get_delay).await
    }

    pub async fn send_request(
        &self,
        request: WireRequest,
        operation_id: Option<OperationId>,
        wait: Duration,
    ) -> Result<Bytes> {
        let timeout = wait + RESPONSE_TIMEOUT + request.get_transfer_time();
        let call = OutgoingCall::new(self.identity, request, operation_id);
        let result = run_with_timeout(timeout, self.batcher.send_call(call)).await;
        match result.map_err(ClientError::no_response)?? {
            CallResponse::Output(json) => Ok(json),
            CallResponse::Http(response) => {
                check_response(&response)?;
                Ok(response.into_body())
            }
        }
    }
}
