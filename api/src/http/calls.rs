//! Serves a request that carries several independent calls. See [`bridge_protocol::calls`].
//!
//! Invariant: a status other than 200 means that no call ran, unless its code is
//! `mutation_outcome_unknown`. The calls start in request order, so they usually share one commit.

use std::io::Write;
use std::time::Instant;

use axum::extract::Request;
use axum::response::Response;
use bridge_protocol::calls::{BatchedCall, CallsRequest, has_long_poll};
use bridge_protocol::json::{parse_borrowed, to_json};
use bridge_protocol::{ApiError, Effect, ErrorCode, ErrorReply, Media, Protocol, RawInput, Result};
use bytes::Bytes;
use futures_util::future::join_all;

use super::body::RequestBody;
use super::request::{RequestContext, create_route_error};
use super::response::build_response;
use super::{ListenerState, Verifier};
use crate::input::require_batch_size;
use crate::{Attempt, Entry, Identity, Reply};

/// The status and the JSON body of one call.
type CallResponse = (u16, Bytes);

pub(super) async fn handle_request<V: Verifier>(
    listener: &ListenerState<V>,
    request: Request,
) -> Response {
    let start_time = Instant::now();
    let mut context = RequestContext::new(listener, None);
    let result = run_calls(&mut context, request).await;
    if let Err(error) = &result {
        context.record_request(start_time, Some(error));
    }
    context.finish_response(result, Protocol::CURRENT)
}

async fn run_calls<V: Verifier>(
    context: &mut RequestContext<'_, V>,
    request: Request,
) -> Result<Response> {
    let (request, body) = request.map(RequestBody).into_parts();
    let service = &context.listener.service;
    let admission = async {
        let identity = context.authenticate_request(&request).await?;
        Ok((identity, context.read_body(&request, body).await?))
    };
    let (identity, body) = service.apply_timeout(Effect::Read, None, admission).await?;
    if request.method != http::Method::POST {
        return Err(create_route_error());
    }
    let CallsRequest { calls } = parse_borrowed(&body)?;
    require_batch_size("calls", calls.len())?;
    let responses = calls.into_iter().map(|call| respond_to_call(context, &identity, call, &body));
    let json = encode_responses(&join_all(responses).await);
    let json = context.track_response_body(json);
    let json = json.map_err(|error| ApiError::new(ErrorCode::MutationOutcomeUnknown, error))?;
    Ok(build_response(200, Media::Json, json.into()))
}

/// `request_body` is the buffer from which `call` borrows.
async fn respond_to_call<V: Verifier>(
    request_context: &RequestContext<'_, V>,
    identity: &Identity,
    call: BatchedCall<'_>,
    request_body: &Bytes,
) -> CallResponse {
    let start_time = Instant::now();
    let entry = Entry::find_by_id(&call.operation).filter(|entry| entry.spec.is_batchable);
    let mut context = request_context.for_batched_call(entry);
    let result = async {
        let entry = entry.ok_or_else(|| {
            ApiError::invalid("operation", "must be the id of an operation that can be batched")
        })?;
        let service = &context.listener.service;
        let admission = service.admit_request(identity, &entry.spec);
        service.apply_timeout(Effect::Read, None, admission).await?;
        let input = request_body.slice_ref(call.input.get().as_bytes());
        if !input.starts_with(b"{") || has_long_poll(&input) {
            return Err(ApiError::invalid("input", "must be an object without waitMs"));
        }
        let attempt = Attempt {
            input: RawInput::Json(input),
            protocol: Protocol::CURRENT,
            agent: call.agent,
            instance: call.instance,
            operation: context.select_operation_id(call.operation_id),
            traceparent: call.traceparent,
        };
        context.operation = Some(attempt.operation);
        match service.run_operation(identity.clone(), entry, &attempt).await? {
            Reply::Buffered(json) => Ok((entry.spec.status, context.track_response_body(json)?)),
            Reply::Stream(_) | Reply::Download(_) => unreachable!("a commit returns JSON"),
        }
    };
    let result = result.await;
    context.record_request(start_time, result.as_ref().err());
    result.unwrap_or_else(|error| {
        let error = context.prepare_error(error);
        (error.status, to_json(&ErrorReply { error: *error.body }).into())
    })
}

/// Encodes a [`CallsResponse`](bridge_protocol::calls::CallsResponse) without parsing the bodies,
/// which serde would require.
fn encode_responses(responses: &[CallResponse]) -> Vec<u8> {
    /// More than the bytes that surround one body.
    const OVERHEAD_BYTES: usize = 48;
    let byte_count = responses.iter().map(|(_, body)| body.len() + OVERHEAD_BYTES).sum();
    let mut json = Vec::with_capacity(byte_count);
    json.extend(br#"{"results":["#);
    for (index, (status, body)) in responses.iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        let _ = write!(json, r#"{separator}{{"status":{status},"body":"#);
        json.extend_from_slice(body);
        json.push(b'}');
    }
    json.extend(b"]}");
    json
}
