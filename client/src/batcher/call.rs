//! The encoding of calls as one request, and the decoding of its response.

use bridge_model::OperationId;
use bridge_protocol::WireRequest;
use bridge_protocol::calls::{self, BatchedCall, CallsRequest, CallsResponse};
use bridge_protocol::json::{parse_borrowed, to_json};
use bytes::Bytes;
use http::{Request, Response, StatusCode};

use crate::Result;
use crate::gateway::has_current_protocol;
use crate::identity::Identity;

/// One attempt at a call. It becomes an HTTP request only if it is sent by itself.
pub struct OutgoingCall {
    identity: Identity,
    pub(super) request: WireRequest,
    operation_id: Option<OperationId>,
}

#[derive(Debug)]
pub enum CallResponse {
    /// The output of a call that succeeded in a batch, under the current protocol.
    Output(Bytes),
    /// The response of the call's own route, or the one that the route would have sent.
    Http(Response<Bytes>),
}

impl OutgoingCall {
    /// Records the calling task's `traceparent`, because another task may send the call.
    pub fn new(
        identity: &Identity,
        request: WireRequest,
        operation_id: Option<OperationId>,
    ) -> Self {
        let identity = Identity { traceparent: identity.get_traceparent(), ..identity.clone() };
        Self { identity, request, operation_id }
    }

    pub fn to_request(&self) -> Result<Request<Bytes>> {
        self.identity.build_request(self.request.clone(), self.operation_id)
    }

    /// Returns `None` if the call cannot be batched.
    fn to_batched_call(&self) -> Option<BatchedCall<'_>> {
        let input = self.request.batchable.as_ref()?;
        Some(BatchedCall {
            operation: input.operation.into(),
            input: parse_borrowed(&input.json).ok()?,
            operation_id: self.operation_id,
            agent: self.identity.agent.clone(),
            instance: self.identity.instance.clone(),
            traceparent: self.identity.traceparent,
        })
    }
}

/// Builds the request that carries `calls`, which have one workspace. Returns `None` if there is
/// no call, or one of them cannot be batched.
pub(super) fn encode_batch<'a>(
    calls: impl Iterator<Item = &'a OutgoingCall> + Clone,
) -> Option<Request<Bytes>> {
    let workspace = calls.clone().next()?.identity.workspace.clone();
    let calls = calls.map(OutgoingCall::to_batched_call).collect::<Option<_>>()?;
    let request = WireRequest {
        method: http::Method::POST,
        path_and_query: calls::PATH.into(),
        body: to_json(&CallsRequest { calls }).into(),
        boundary: None,
        batchable: None,
    };
    let identity = Identity { workspace, agent: None, instance: None, traceparent: None };
    identity.build_request(request, None).ok()
}

/// Splits the successful `response` to a batch of `call_count` calls. Returns `None` if it is
/// malformed.
pub(super) fn decode_batch(
    response: Response<Bytes>,
    call_count: usize,
) -> Option<Vec<CallResponse>> {
    let is_current_protocol = has_current_protocol(&response);
    let (head, body) = response.into_parts();
    let CallsResponse { results } = serde_json::from_slice(&body).ok()?;
    if results.len() != call_count {
        return None;
    }
    let responses = results.into_iter().map(|result| {
        let status = StatusCode::from_u16(result.status).ok()?;
        let json = body.slice_ref(result.body.get().as_bytes());
        if is_current_protocol && status.is_success() {
            return Some(CallResponse::Output(json));
        }
        let mut response = Response::from_parts(head.clone(), json);
        *response.status_mut() = status;
        Some(CallResponse::Http(response))
    });
    responses.collect()
}
