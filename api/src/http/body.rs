//! Reads a request body, up to a size limit.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bridge_protocol::{ApiError, ErrorCode, Result};
use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::IgnoredAny;
use tokio::runtime::Handle;

/// An oversized body up to this multiple of the limit is read and discarded, so that a client that
/// is still writing receives the error and not a connection reset.
const MAX_DRAIN_FACTOR: u64 = 4;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);

/// A request's body. If it is dropped unread, it is read and discarded in the background. Otherwise
/// the connection would close, and fail a client that is still writing or that reuses it.
pub struct RequestBody(pub Body);

impl Drop for RequestBody {
    fn drop(&mut self) {
        if !self.0.is_end_stream()
            && let Ok(runtime) = Handle::try_current()
        {
            let mut body = std::mem::take(&mut self.0);
            let discard = async move { while matches!(body.frame().await, Some(Ok(_))) {} };
            runtime.spawn(tokio::time::timeout(DISCARD_TIMEOUT, discard));
        }
    }
}

/// Reads the body and checks that it is a JSON object. An empty body counts as `{}`.
pub async fn read_object(
    headers: &HeaderMap,
    mut body: RequestBody,
    max_bytes: usize,
) -> Result<Bytes> {
    if !body.0.is_end_stream() && !is_json(headers) {
        return Err(ApiError::new(
            ErrorCode::UnsupportedMediaType,
            "the content type must be application/json",
        ));
    }
    validate_object(read_bytes(std::mem::take(&mut body.0), max_bytes).await?)
}

/// Returns the JSON object in `bytes`, without the whitespace around it.
pub fn validate_object(bytes: Bytes) -> Result<Bytes> {
    // A file saved by a Windows editor can start with a byte-order mark.
    let json = bytes.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
    match (json.first(), serde_json::from_slice::<IgnoredAny>(json)) {
        (None, _) => Ok(Bytes::from_static(b"{}")),
        (Some(b'{'), Ok(_)) => Ok(bytes.slice_ref(json)),
        (_, Ok(_)) => {
            Err(ApiError::new(ErrorCode::MalformedJson, "the body must be a JSON object"))
        }
        (_, Err(cause)) => {
            Err(ApiError::new(ErrorCode::MalformedJson, format!("the body is not JSON: {cause}")))
        }
    }
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

async fn read_bytes(mut body: Body, max_bytes: usize) -> Result<Bytes> {
    let declared_bytes = body.size_hint().lower();
    if declared_bytes > max_bytes as u64 {
        while declared_bytes <= MAX_DRAIN_FACTOR * max_bytes as u64
            && matches!(body.frame().await, Some(Ok(_)))
        {}
        return Err(create_size_error(max_bytes));
    }
    match Limited::new(body, max_bytes).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(create_size_error(max_bytes)),
        Err(_) => Err(create_truncation_error()),
    }
}

pub fn create_size_error(max_bytes: usize) -> ApiError {
    let message = format!(
        "the JSON body is over the limit of {max_bytes} bytes; send large data as an attachment, \
         in an upload (--attach FILE on the command line)"
    );
    ApiError::new(ErrorCode::BodyTooLarge, message)
}

pub fn create_truncation_error() -> ApiError {
    ApiError::new(ErrorCode::MalformedJson, "the body is truncated")
}
