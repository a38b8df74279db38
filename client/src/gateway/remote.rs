//! Calls that go to the gateway, without the outbox or the cache.
//!
//! Invariant: after an ambiguous failure, a commit is retried only under its operation id, and only
//! if the gateway supports operation ids. Otherwise the call fails with `OutcomeUnknown`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bridge_journal::Backoff;
use bridge_model::OperationId;
use bridge_protocol::{Effect, Operation, Spec, WireRequest};
use bridge_store::stopwatch::Stopwatch;
use bytes::Bytes;

use super::handshake::ServerKind;
use super::transport::WRITE_TIMEOUT;
use super::{Call, SharedState, response};
use crate::batcher::{CallResponse, OutgoingCall};
use crate::client::decode_output;
use crate::identity::Identity;
use crate::retry::{Failures, retry_operation};
use crate::{ClientError, Result};

// Each timeout is added to the long poll that the call requests.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Limits the retries while the gateway is reachable but failing.
const RETRY_TIMEOUT: Duration = Duration::from_secs(3);
/// Limits the retries after an ambiguous failure, which find out whether the commit happened.
const AMBIGUOUS_RETRY_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_BACKOFF: Backoff =
    Backoff { initial_delay: Duration::from_millis(20), max_delay: Duration::from_secs(2) };

#[derive(Clone)]
pub struct RemoteClient {
    pub(super) shared: Arc<SharedState>,
    pub(super) identity: Identity,
}

impl RemoteClient {
    pub fn new(shared: &Arc<SharedState>, identity: &Identity) -> Self {
        Self { shared: shared.clone(), identity: identity.clone() }
    }

    pub async fn call<O: Operation>(&self, input: &O::Input) -> Result<O::Output> {
        decode_output(&self.call_with_retry(Call::new::<O>(input)).await?)
    }

    /// Retries during an outage. A long poll keeps retrying for at least its requested duration.
    pub async fn call_with_retry(&self, call: Call<'_>) -> Result<Bytes> {
        // The long poll is measured in elapsed time, and the retry timeout in running time.
        let started_at = Instant::now();
        let stopwatch = Stopwatch::start();
        let is_idempotent = &AtomicBool::new(true);
        let attempt = |operation_id| async move {
            let wait = call.wait.saturating_sub(started_at.elapsed());
            if self.negotiate_protocol().await? == ServerKind::Basic {
                is_idempotent.store(false, Ordering::Relaxed);
                return Box::pin(self.call_basic_gateway(call, wait)).await;
            }
            self.send_request(call.spec, call.build_request(wait)?, operation_id, wait).await
        };
        let get_delay = |error: &ClientError, failures: Failures| {
            let retry_timeout = match error {
                _ if !error.is_outage() => return None,
                _ if failures.is_ambiguous && !is_idempotent.load(Ordering::Relaxed) => {
                    return None;
                }
                _ if failures.is_ambiguous => AMBIGUOUS_RETRY_TIMEOUT,
                // If this process was suspended, the connect timeout can expire although the
                // gateway is reachable.
                ClientError::Unreachable(_) if !stopwatch.was_suspended() => Duration::ZERO,
                _ => RETRY_TIMEOUT,
            };
            let remaining =
                (call.wait + retry_timeout).saturating_sub(stopwatch.get_running_time());
            let min_delay = error.retry_after();
            (remaining > min_delay)
                .then(|| RETRY_BACKOFF.delay_after(failures.count).clamp(min_delay, remaining))
        };
        stopwatch.measure(Box::pin(retry_operation(call.spec, attempt, get_delay))).await
    }

    /// Makes one attempt, without a long poll or an operation id. The protocol must have been
    /// negotiated.
    pub async fn call_once<O: Operation>(&self, input: &O::Input) -> Result<O::Output> {
        decode_output(&self.call_once_undecoded::<O>(input).await?)
    }

    /// Like [`Self::call_once`], but returns the output as JSON.
    pub async fn call_once_undecoded<O: Operation>(&self, input: &O::Input) -> Result<Bytes> {
        let request = WireRequest::from_input::<O>(input)?;
        self.send_request(&O::SPEC, request, None, Duration::ZERO).await
    }

    pub(super) async fn send_request(
        &self,
        spec: &Spec,
        request: WireRequest,
        operation_id: Option<OperationId>,
        wait: Duration,
    ) -> Result<Bytes> {
        let wait = wait + request.get_transfer_time();
        let result = if request.batchable.is_some() {
            let call = OutgoingCall::new(&self.identity, request, operation_id);
            match self.shared.batcher.send_call(call).await {
                Ok(CallResponse::Output(json)) => return Ok(json),
                Ok(CallResponse::Http(response)) => Ok(response),
                Err(error) => Err(error),
            }
        } else {
            let request = self.identity.build_request(request, operation_id)?;
            let timeout = if spec.effect == Effect::Read { READ_TIMEOUT } else { WRITE_TIMEOUT };
            Box::pin(self.shared.transport.send_with_token(request, wait + timeout)).await
        };
        if !result.as_ref().is_ok_and(response::has_current_protocol) {
            // The next response may come from a different server.
            *self.shared.negotiated_protocol.lock() = None;
        }
        response::extract_body(result?, spec.effect)
    }
}
