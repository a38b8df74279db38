//! Prevents `post_context`, which ignores unknown arguments, from broadcasting a private message.

use bridge_model::{Name, limits};
use bridge_protocol::json::{Object, parse_object, to_object};
use bridge_protocol::operations::{MatchAgents, MatchAgentsOutput};
use bridge_protocol::recipient_arguments::is_recipient_argument;
use bridge_protocol::{ApiError, Operation, Result};
use serde_json::{Value, json};

use super::Invoker;

/// Fails if one of `unknown_arguments` could be a recipient, by its name or by its value.
pub async fn reject_recipient_arguments(
    invoker: &impl Invoker,
    unknown_arguments: &Object,
) -> Result<()> {
    let caller = invoker.agent()?;
    let mut candidates: Vec<(&str, Name)> = Vec::new();
    for (argument, value) in unknown_arguments {
        if has_recipient_key(argument, value) {
            return Err(build_recipient_error(argument));
        }
        let mut names = Vec::new();
        collect_names(value, &mut names);
        // The caller's own name identifies the sender, as in `from: "lead"`.
        names.retain(|name| *name != caller);
        candidates.extend(names.into_iter().map(|name| (argument.as_str(), name)));
    }
    if candidates.is_empty() {
        return Ok(());
    }
    let names =
        Vec::from_iter(candidates.iter().map(|(_, name)| name).take(limits::MAX_LIST_ITEMS));
    let output = invoker.invoke(&MatchAgents::SPEC, &to_object(&json!({"names": names}))).await?;
    let MatchAgentsOutput { known, .. } = parse_object(&output)?;
    match candidates.iter().find(|(_, name)| known.contains(name)) {
        Some((argument, _)) => Err(build_recipient_error(argument)),
        None => Ok(()),
    }
}

pub fn build_recipient_error(argument: &str) -> ApiError {
    let reason = format!(
        "must list the recipients; the unknown argument {argument:?} could be one, so nothing was \
         sent. To broadcast, omit that argument"
    );
    ApiError::invalid("target_agents", reason)
}

/// Returns whether `key`, or a key nested in `value`, could hold a recipient.
fn has_recipient_key(key: &str, value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        _ if is_recipient_argument(key) => true,
        Value::Array(items) => items.iter().any(|item| has_recipient_key(key, item)),
        Value::Object(fields) => fields.iter().any(|(key, value)| has_recipient_key(key, value)),
        Value::Number(_) | Value::String(_) => false,
    }
}

/// Appends each string in `value` that is a valid name to `names`.
fn collect_names(value: &Value, names: &mut Vec<Name>) {
    match value {
        Value::String(text) => names.extend(text.parse::<Name>()),
        Value::Array(items) => items.iter().for_each(|item| collect_names(item, names)),
        Value::Object(fields) => fields.values().for_each(|field| collect_names(field, names)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
