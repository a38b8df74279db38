//! Prepares the JSON-RPC envelope of an incoming message for rmcp, on both transports.
//!
//! Invariant: a tool's arguments reach [`super::arguments`] as the text that the host sent. rmcp
//! would drop duplicate keys, round large integers, and fail on an unpaired surrogate before the
//! request id is known. So the text is wrapped in a JSON string, which rmcp passes through intact.

use bridge_model::replace_unpaired_surrogates;
use bridge_protocol::json::Object;
use rmcp::ErrorData;
use rmcp::model::{JsonRpcError, RequestId};
use serde_json::{Value, json};

use super::members::Members;

/// The only key of wrapped arguments.
const WRAPPER_KEY: &str = "json";
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Returns `message` with the arguments of a `tools/call` wrapped. Unpaired surrogates outside the
/// arguments are replaced, because that text is never stored.
pub fn prepare_message(message: &[u8]) -> Result<String, ErrorData> {
    let message = str::from_utf8(message).map_err(|error| {
        ErrorData::parse_error(format!("the message is not valid UTF-8: {error}"), None)
    })?;
    let message = message.trim_start_matches(BYTE_ORDER_MARK);
    let mut prepared = message.to_owned();
    if let Some(arguments) = find_arguments(message).map_err(convert_json_error)? {
        let range = message.substr_range(arguments).expect("members are slices of the message");
        prepared.replace_range(range, &json!({WRAPPER_KEY: arguments}).to_string());
    }
    Ok(replace_unpaired_surrogates(&prepared).into_owned())
}

/// Returns the text that [`prepare_message`] wrapped, or an empty object if the call had none.
pub fn unwrap_arguments(wrapped: Option<&Object>) -> &str {
    wrapped.and_then(|wrapped| wrapped.get(WRAPPER_KEY)).and_then(Value::as_str).unwrap_or("{}")
}

fn find_arguments(message: &str) -> serde_json::Result<Option<&str>> {
    let members = Members::parse(message)?;
    // An id is returned to the host, so an unpaired surrogate in it must not be replaced.
    members.get("id").map(serde_json::from_str::<Value>).transpose()?;
    let method = members.get("method").and_then(|json| serde_json::from_str::<String>(json).ok());
    match (method.as_deref(), members.get("params")) {
        (Some("tools/call"), Some(parameters)) if parameters.starts_with('{') => {
            Ok(Members::parse(parameters)?.get("arguments"))
        }
        _ => Ok(None),
    }
}

pub fn convert_json_error(error: serde_json::Error) -> ErrorData {
    if error.is_data() {
        ErrorData::invalid_request(format!("the message is not valid JSON-RPC: {error}"), None)
    } else {
        ErrorData::parse_error(format!("the message cannot be parsed as JSON: {error}"), None)
    }
}

/// Returns the response to a rejected `message`, with its id if that precedes any syntax error.
/// Returns `None` for a notification or a response, to which JSON-RPC forbids a response.
pub fn build_error_response(message: &[u8], error: ErrorData) -> Option<JsonRpcError> {
    let message = String::from_utf8_lossy(message);
    // A number at the end of a truncated message may be the prefix of another request's id.
    let message = message
        .trim_start_matches(BYTE_ORDER_MARK)
        .trim_end()
        .trim_end_matches(|character: char| character.is_ascii_digit());
    let (members, syntax_result) = Members::parse_prefix(message);
    let has_key = |key| members.get(key).is_some();
    let is_notification = syntax_result.is_ok() && has_key("method") && !has_key("id");
    let is_response = !has_key("method") && (has_key("result") || has_key("error"));
    let id = members.get("id").and_then(|json| serde_json::from_str::<RequestId>(json).ok());
    (!is_notification && !is_response).then(|| JsonRpcError::new(id, error))
}
