//! History as server-sent events.

use bridge_model::Scope;
use bridge_model::delivery::MessageWithState;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use super::HistoryInput;
use crate::json::parse_to_object;
use crate::{Define, Definition, Media, Spec};

/// The response is a stream and not one value, so this is not an [`crate::Operation`].
pub struct StreamMessages;

impl Define for StreamMessages {
    const DEFINITION: Definition = Definition {
        spec: Spec {
            scopes: &[Scope::MessagesRead],
            media: Media::Events,
            query_name: Some(("types", "type")),
            ..Spec::get(
                "stream_messages",
                "/v2/stream",
                "Stream the caller's messages as server-sent events.",
            )
        },
        input_schema: generate_input_schema,
        output_schema: MessageWithState::json_schema,
        parse_input: parse_to_object::<HistoryInput>,
    };
}

/// The schema of [`HistoryInput`] without the fields that a stream rejects.
fn generate_input_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = HistoryInput::json_schema(generator);
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        fields.retain(|name, _| !["latest", "excludeInactive", "waitMs"].contains(&name.as_str()));
    }
    schema
}
