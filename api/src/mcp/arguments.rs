//! Parses and normalizes a tool's arguments, driven by its input schema.
//!
//! Invariants:
//! - `content`, `data` and `payload` keep the value that the host sent, or the call is rejected.
//! - An empty recipient is rejected. Treating it as absent would broadcast a private message.
//! - An argument that the schema does not declare is passed on, so the tool still rejects a
//!   misspelling. Only null values and [`HOST_ARGUMENTS`] are dropped.

use bridge_model::{Json, find_unpaired_surrogates};
use bridge_protocol::json::{Object, strip_json_position};
use bridge_protocol::{ApiError, Result, ToolSpec};
use serde_json::Value;
use serde_json::value::RawValue;

use super::members::Members;

/// Arguments that a host adds to every tool's schema for its own use, and then forwards.
/// Gemini CLI adds `wait_for_previous`.
const HOST_ARGUMENTS: [&str; 1] = ["wait_for_previous"];
const VERBATIM_ARGUMENTS: [&str; 3] = ["content", "data", "payload"];
/// The path of the whole arguments object in an error.
const ROOT_PATH: &str = "arguments";

/// Parses `json`, the text of a call's arguments, for a tool whose input schema is `schema`.
pub fn normalize_arguments(json: &str, schema: &Object, tool: &ToolSpec) -> Result<Object> {
    if matches!(json, "null" | r#""""#) {
        return Ok(Object::new());
    }
    match normalize_value(json, schema, tool, ROOT_PATH)? {
        Value::Object(arguments) => Ok(arguments),
        _ => Err(ApiError::invalid(ROOT_PATH, "must be a JSON object")),
    }
}

/// Parses `json`, and coerces a string to the type in `schema`. `path` names the value in errors.
/// The recursion depth is bounded by the depth of `schema`, not by the input.
fn normalize_value(json: &str, schema: &Object, tool: &ToolSpec, path: &str) -> Result<Value> {
    let schema_type = schema.get("type").and_then(Value::as_str);
    let get_subschema = |keyword| schema.get(keyword).and_then(Value::as_object);
    match (schema_type, json.as_bytes().first()) {
        (Some("object"), Some(b'{')) if let Some(properties) = get_subschema("properties") => {
            let required = schema.get("required").and_then(Value::as_array);
            let required = required.map_or_default(Vec::as_slice);
            normalize_object(json, properties, required, tool, path).map(Value::Object)
        }
        (Some("array"), Some(b'[')) if let Some(item_schema) = get_subschema("items") => {
            let items: Vec<&RawValue> = parse_json(json, path)?;
            items.iter().map(|item| normalize_value(item.get(), item_schema, tool, path)).collect()
        }
        // Free-form JSON gets the same validation as on the HTTP routes.
        (None, _) | (Some("object"), Some(b'{')) => match json.parse::<Json>() {
            Ok(validated) => Ok(validated.to_value()),
            Err(cause) => Err(build_parse_error(json, path, &cause)),
        },
        (Some(schema_type), Some(b'"')) => {
            let text: String = parse_json(json, path)?;
            if is_encoded_value(text.trim(), schema_type) {
                normalize_value(text.trim(), schema, tool, path)
            } else if schema_type == "array" {
                // A plain string is a list of one item, as it is in a query string.
                Ok(vec![text].into())
            } else {
                Ok(text.into())
            }
        }
        _ => parse_json(json, path),
    }
}

fn normalize_object(
    json: &str,
    properties: &Object,
    required: &[Value],
    tool: &ToolSpec,
    path: &str,
) -> Result<Object> {
    let members =
        Members::parse(json).map_err(|cause| build_parse_error(json, path, &cause.to_string()))?;
    let mut object = Object::new();
    for (key, json) in members.0 {
        // Some models send null or an empty string for every argument that they do not use.
        if json == "null" {
            continue;
        }
        let path = if path == ROOT_PATH { key.clone() } else { format!("{path}.{key}") };
        let Some((name, schema)) = find_property(properties, tool, &key) else {
            if !HOST_ARGUMENTS.contains(&key.as_str()) {
                object.insert(key, parse_json(json, &path)?);
            }
            continue;
        };
        if json == r#""""# {
            if tool.recipient_arguments.contains(&name) {
                return Err(ApiError::invalid(path, "must name an agent, but is an empty string"));
            }
            if !VERBATIM_ARGUMENTS.contains(&name) && !required.iter().any(|entry| entry == name) {
                continue;
            }
        }
        object.insert(key, normalize_value(json, schema, tool, &path)?);
    }
    Ok(object)
}

/// Returns the name and the schema of the property that `key` sets, directly or as an alias.
fn find_property<'a>(
    properties: &'a Object,
    tool: &ToolSpec,
    key: &str,
) -> Option<(&'a str, &'a Object)> {
    let (name, schema) = properties.get_key_value(key).or_else(|| {
        let (_, name) = tool.aliases.iter().find(|(alias, _)| *alias == key)?;
        properties.get_key_value(*name)
    })?;
    Some((name.as_str(), schema.as_object()?))
}

/// Whether `text` is meant as the JSON encoding of a value of `schema_type`. A malformed array or
/// object counts, so that it is reported as malformed and not used as a name.
fn is_encoded_value(text: &str, schema_type: &str) -> bool {
    match schema_type {
        "array" => text.starts_with('['),
        "object" => text.starts_with('{'),
        "boolean" => matches!(text, "true" | "false"),
        "integer" | "number" => text.parse::<serde_json::Number>().is_ok(),
        _ => false,
    }
}

fn parse_json<'a, T: serde::Deserialize<'a>>(json: &'a str, path: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|cause| build_parse_error(json, path, &format!("is not JSON: {cause}")))
}

fn build_parse_error(json: &str, path: &str, cause: &str) -> ApiError {
    // The parser reports most unpaired surrogates as "unexpected end of hex escape".
    if find_unpaired_surrogates(json).next().is_some() {
        let cause = "contains an unpaired UTF-16 surrogate; remove it, or send the whole character";
        return ApiError::invalid(path, cause);
    }
    ApiError::invalid(path, strip_json_position(cause))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::mcp::Tool;

    #[test]
    fn plain_string_is_list_of_one() {
        for (tool_name, argument) in
            [("history", "types"), ("history", "type"), ("send", "targets")]
        {
            let tool = Tool::list_common().find(|tool| tool.spec.name == tool_name).unwrap();
            let schema = tool.build_definition().input_schema;

            let arguments =
                normalize_arguments(&json!({argument: "item"}).to_string(), &schema, &tool.spec);

            assert_eq!(arguments.unwrap()[argument], json!(["item"]), "{tool_name}: {argument}");
        }
    }
}
