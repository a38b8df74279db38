//! Sending many messages in one commit, in request order.
//!
//! Invariant: the rate limit counts each message as one send, and admits or rejects the whole
//! batch.

use bridge_model::{MessageId, NewMessage, Scope, Sequence, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ErrorBody, Operation, Spec};

pub struct PublishBatch;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BatchInput {
    /// Each needs an id or an idempotency key, which makes a retry safe.
    #[schemars(length(min = 1, max = limits::MAX_PAGE_ROWS))]
    pub messages: Vec<NewMessage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchOutput {
    /// One result for each message, in request order.
    pub results: Vec<BatchResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum BatchResult {
    Sent { id: MessageId, sequence: Sequence, created: bool },
    Refused { error: Box<ErrorBody> },
}

impl Operation for PublishBatch {
    const SPEC: Spec = Spec {
        scopes: &[Scope::MessagesWrite],
        has_variable_rate_cost: true,
        can_broadcast: true,
        ..Spec::post(
            "publish_batch",
            "/v2/messages/batch",
            "Send several messages in order. A rejected message does not stop the rest.",
        )
    };
    type Input = BatchInput;
    type Output = BatchOutput;
}
