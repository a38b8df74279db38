//! Lets a client's concurrent calls share requests.
//!
//! One batchable request is *in flight* at a time. A call that finds none is sent as soon as its
//! task yields. The calls that arrive meanwhile are queued, and the next request carries them in
//! order.
//!
//! Invariant: a caller cannot tell whether its call was batched. It receives the response of its
//! own call, and its retries keep their operation id.

mod call;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bridge_model::limits::MAX_PAGE_ROWS;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;

pub use self::call::{CallResponse, OutgoingCall};
use self::call::{decode_batch, encode_batch};
use crate::{ClientError, Result, Transport};

/// Less than the smallest default body limit of gateways and proxies.
pub const MAX_BATCH_BYTES: usize = 96 << 10;
/// After this time a request no longer delays the queue, because its connection may have stalled.
const MAX_QUEUE_DELAY: Duration = Duration::from_secs(1);
/// A larger input gains little from a batch, so it does not wait for one.
const MAX_INPUT_BYTES: usize = 16 << 10;
/// About the size of a call's fields other than its input.
const CALL_OVERHEAD_BYTES: usize = 192;

#[derive(Clone)]
pub struct Batcher(Arc<SharedState>);

struct SharedState {
    transport: Arc<dyn Transport>,
    queue: Mutex<CallQueue>,
}

#[derive(Default)]
struct CallQueue {
    calls: VecDeque<QueuedCall>,
    has_request_in_flight: bool,
    /// Whether the backend lacks the route for batches.
    is_unsupported: bool,
}

struct QueuedCall {
    call: OutgoingCall,
    byte_count: usize,
    sender: oneshot::Sender<CallOutcome>,
}

enum CallOutcome {
    Completed(Result<CallResponse>),
    /// The batch was rejected before any call ran, so the caller sends this call itself.
    NotRun(Box<OutgoingCall>),
}

/// Held for the request that is in flight. Dropping it starts the next request.
struct InFlightGuard {
    shared: Arc<SharedState>,
    /// Stays `false` if the runtime stops before it polls the request's task.
    has_started: bool,
}

impl Batcher {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self(Arc::new(SharedState { transport, queue: Mutex::default() }))
    }

    pub async fn send_call(&self, mut call: OutgoingCall) -> Result<CallResponse> {
        if let Some(input_bytes) = call.request.batchable.as_ref().map(|input| input.json.len())
            && input_bytes <= MAX_INPUT_BYTES
            && !self.0.queue.lock().is_unsupported
        {
            let (sender, receiver) = oneshot::channel();
            let byte_count = input_bytes + CALL_OVERHEAD_BYTES;
            self.enqueue_call(QueuedCall { call, byte_count, sender });
            call = match receiver.await {
                Ok(CallOutcome::Completed(result)) => return result,
                Ok(CallOutcome::NotRun(call)) => *call,
                Err(_) => return Err(ClientError::no_response("the batch's runtime has stopped")),
            };
        }
        let request = call.to_request()?;
        self.0.transport.exchange(request).await.map(CallResponse::Http)
    }

    fn enqueue_call(&self, call: QueuedCall) {
        let mut queue = self.0.queue.lock();
        queue.calls.push_back(call);
        if !std::mem::replace(&mut queue.has_request_in_flight, true) {
            drop(queue);
            start_next_request(&self.0);
        }
    }
}

/// The request has a task of its own, so a caller that is cancelled or no longer polled affects no
/// other.
fn start_next_request(shared: &Arc<SharedState>) {
    let guard = InFlightGuard { shared: shared.clone(), has_started: false };
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(guard.send_next_batch());
    }
}

impl CallQueue {
    /// Removes the calls of the next request, and skips those that were cancelled.
    fn take_batch(&mut self) -> Vec<QueuedCall> {
        let mut batch = Vec::with_capacity(self.calls.len().min(MAX_PAGE_ROWS));
        let mut byte_count = 0;
        while batch.len() < MAX_PAGE_ROWS
            && let Some(call) =
                self.calls.pop_front_if(|call| byte_count + call.byte_count <= MAX_BATCH_BYTES)
        {
            if !call.sender.is_closed() {
                byte_count += call.byte_count;
                batch.push(call);
            }
        }
        batch
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        let mut queue = self.shared.queue.lock();
        if !self.has_started {
            queue.calls.clear();
        }
        queue.has_request_in_flight = !queue.calls.is_empty();
        if queue.has_request_in_flight {
            drop(queue);
            start_next_request(&self.shared);
        }
    }
}

impl InFlightGuard {
    async fn send_request(self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let transport = self.shared.transport.clone();
        let mut response = pin!(transport.exchange(request));
        if let Ok(result) = timeout(MAX_QUEUE_DELAY, &mut response).await {
            return result;
        }
        drop(self);
        response.await
    }

    async fn send_next_batch(mut self) {
        self.has_started = true;
        let shared = self.shared.clone();
        let mut batch = shared.queue.lock().take_batch();
        let request = match &batch[..] {
            [single_call] => single_call.call.to_request().ok(),
            batch => encode_batch(batch.iter().map(|queued| &queued.call)),
        };
        let Some(request) = request else { return return_calls(batch) };
        let wait_for_cancellations = async {
            for call in &mut batch {
                call.sender.closed().await;
            }
        };
        let result = tokio::select! {
            biased;
            result = self.send_request(request) => result,
            () = wait_for_cancellations => return,
        };
        match result {
            result if batch.len() == 1 => complete_calls(batch, [result.map(CallResponse::Http)]),
            Ok(response) if response.status() == StatusCode::OK => {
                match decode_batch(response, batch.len()) {
                    Some(responses) => complete_calls(batch, responses.into_iter().map(Ok)),
                    None => fail_calls(batch, || {
                        Err(ClientError::no_response("the response to a batch is malformed"))
                    }),
                }
            }
            Ok(response) if response.status().is_server_error() => {
                fail_calls(batch, || Ok(CallResponse::Http(response.clone())));
            }
            Ok(response) => {
                shared.queue.lock().is_unsupported |= response.status() == StatusCode::NOT_FOUND;
                return_calls(batch);
            }
            Err(ClientError::Unanswered(cause)) => {
                fail_calls(batch, || Err(ClientError::Unanswered(cause.clone())));
            }
            // Every other error means that nothing was sent.
            Err(_) => return_calls(batch),
        }
    }
}

fn complete_calls(batch: Vec<QueuedCall>, results: impl IntoIterator<Item = Result<CallResponse>>) {
    for (call, result) in batch.into_iter().zip(results) {
        let _ = call.sender.send(CallOutcome::Completed(result));
    }
}

fn fail_calls(batch: Vec<QueuedCall>, create_failure: impl Fn() -> Result<CallResponse>) {
    complete_calls(batch, std::iter::repeat_with(create_failure));
}

fn return_calls(batch: Vec<QueuedCall>) {
    for QueuedCall { call, sender, .. } in batch {
        let _ = sender.send(CallOutcome::NotRun(call.into()));
    }
}
