//! Interprets a response from a gateway's URL, which the gateway or a proxy may have produced.

use bridge_protocol::{ApiError, Effect, ErrorCode, ErrorReply, Protocol, headers};
use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};

use crate::{ClientError, Result};

pub fn has_current_protocol(response: &Response<Bytes>) -> bool {
    response
        .headers()
        .get(headers::VERSION)
        .is_some_and(|version| version == Protocol::CURRENT.as_str())
}

/// Returns the body of a successful response, and otherwise the error. `effect` is the request's.
pub fn extract_body(response: Response<Bytes>, effect: Effect) -> Result<Bytes> {
    let status = response.status();
    let is_from_gateway = has_current_protocol(&response);
    if is_from_gateway && status.is_success() {
        return Ok(response.into_body());
    }
    let error = match serde_json::from_slice::<ErrorReply>(response.body()) {
        Ok(reply) if is_from_gateway => {
            ApiError { body: reply.error.into(), status: status.as_u16() }
        }
        _ => to_proxy_error(status, effect).ok_or_else(|| to_protocol_error(&response))?,
    };
    let seconds = parse_retry_after(&response).or(error.retry_after_seconds());
    let error = error.with(|body| {
        body.details.get_or_insert_default().retry_after_seconds = seconds;
    });
    Err(error.into())
}

fn to_proxy_error(status: StatusCode, effect: Effect) -> Option<ApiError> {
    let code = match status.as_u16() {
        413 => ErrorCode::BodyTooLarge,
        429 => ErrorCode::RateLimited,
        // The proxy may have forwarded the request before it failed.
        500.. if effect == Effect::Commit => ErrorCode::MutationOutcomeUnknown,
        408 | 425 | 500.. => ErrorCode::Unavailable,
        _ => return None,
    };
    Some(ApiError::new(code, format!("the gateway's URL responded with {status}")))
}

fn to_protocol_error(response: &Response<Bytes>) -> ClientError {
    let status = response.status();
    ClientError::Protocol(if status.is_redirection() {
        format!(
            "the server redirects ({status}), and the token is not sent to a redirect's target; set the final URL"
        )
    } else {
        format!(
            "the response ({status}) is in another protocol; check the URL, or upgrade the gateway"
        )
    })
}

/// Returns seconds. The header is a number of seconds or a date.
fn parse_retry_after(response: &Response<Bytes>) -> Option<u64> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        u64::try_from(date.as_second() - crate::now().millis() / 1000).ok()
    })
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn parse_proxy_response(status: u16, retry_after: &str, effect: Effect) -> ClientError {
        let response = Response::builder().status(status).header(RETRY_AFTER, retry_after);
        extract_body(response.body("<html>".into()).unwrap(), effect).unwrap_err()
    }

    #[test]
    fn proxy_failure_is_outage() {
        for status in [408, 425, 429, 500, 502, 503, 504] {
            let error = parse_proxy_response(status, "7", Effect::Commit);
            assert!(error.is_outage(), "{status}");
            assert_eq!(error.is_ambiguous(), status >= 500, "{status}");
            assert_eq!(error.retry_after().as_secs(), 7);
        }
    }

    #[test]
    fn other_proxy_response_is_protocol_mismatch() {
        for status in [200, 302, 401, 404] {
            assert_matches!(
                parse_proxy_response(status, "7", Effect::Read),
                ClientError::Protocol(_)
            );
        }
    }

    #[test]
    fn retry_after_date_is_relative_to_now() {
        let get_seconds =
            |date| parse_proxy_response(503, date, Effect::Read).retry_after().as_secs();
        assert_eq!(get_seconds("Wed, 21 Oct 2015 07:28:00 GMT"), 0);
        assert_eq!(get_seconds("Thu, 01 Jan 2099 00:00:00 GMT"), 3600);
    }
}
