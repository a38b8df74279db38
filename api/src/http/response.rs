//! Builds HTTP responses.

use axum::body::Body;
use axum::response::Response;
use bridge_protocol::json::to_json;
use bridge_protocol::{ApiError, ErrorCode, ErrorReply, Media, Protocol, headers};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use uuid::Uuid;

/// Builds a response that caches must not store.
pub fn build_response(status: u16, media: Media, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let headers = response.headers_mut();
    *headers = HeaderMap::with_capacity(8);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media.content_type()));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub fn build_error_response(error: ApiError) -> Response {
    let status = error.status;
    let retry_after_seconds = error.retry_after_seconds();
    let body = to_json(&ErrorReply { error: *error.body });
    let mut response = build_response(status, Media::Json, body.into());
    if let Some(seconds) = retry_after_seconds {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    } else if status == 401 {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// Builds the response to a health probe: 200 with `status`, or 503 if it is `None`.
pub(super) fn build_probe_response(status: Option<&str>) -> Response {
    let body = to_json(&serde_json::json!({"status": status.unwrap_or("not_ready")}));
    let http_status = if status.is_some() { 200 } else { 503 };
    let mut response = build_response(http_status, Media::Json, body.into());
    add_protocol_headers(&mut response, Protocol::CURRENT, generate_request_id());
    response.headers_mut().insert(headers::EXTENSIONS, HeaderValue::from_static("1"));
    response
}

/// Replaces an error message that can contain a path or a database error with a generic one. The
/// original appears only in the gateway's log.
pub(crate) fn redact_error(error: ApiError) -> ApiError {
    let message = match error.code() {
        ErrorCode::WorkspaceStopped => {
            "this workspace is stopped; the gateway's operator can find the cause in its log"
        }
        ErrorCode::Unavailable => {
            "the gateway is temporarily unavailable, and nothing was written; try again shortly"
        }
        ErrorCode::MutationOutcomeUnknown => {
            "the change may or may not have been recorded; look up its operation id, or retry with \
             the same id"
        }
        _ => return error,
    };
    error.with(|body| body.message = message.into())
}

pub(super) fn add_protocol_headers(response: &mut Response, protocol: Protocol, request_id: Uuid) {
    let headers = response.headers_mut();
    headers.insert(headers::VERSION, HeaderValue::from_static(protocol.as_str()));
    headers.insert(headers::SUPPORTED_VERSIONS, HeaderValue::from_static("2.0,2.1"));
    headers.insert(headers::REQUEST_ID, to_header_value(request_id));
}

pub(super) fn generate_request_id() -> Uuid {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid()
}

pub(super) fn to_header_value(id: Uuid) -> HeaderValue {
    HeaderValue::from_str(id.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
        .expect("a UUID is ASCII")
}
