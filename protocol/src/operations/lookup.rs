//! Looking up an operation id, to resolve an unknown outcome.

use bridge_model::delivery::DeliveryState;
use bridge_model::{DeliveryId, MessageId, OperationId, Sequence, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Operation, Spec};

pub struct LookUpOperation;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OperationInput {
    pub operation_id: OperationId,
}

/// Contains only ids, so it needs no scope. For the full original response, repeat the request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationOutput {
    pub operation_id: OperationId,
    /// If false, nothing has been recorded under this id, and retrying with it is safe.
    pub committed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<Sequence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<Timestamp>,
    /// The message that the operation sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<MessageId>,
    /// The delivery that the operation changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_id: Option<DeliveryId>,
    /// That delivery's state after the operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_state: Option<DeliveryState>,
}

impl Operation for LookUpOperation {
    const SPEC: Spec = Spec::get(
        "get_operation",
        "/v2/operations/{operationId}",
        "Check whether one of the caller's changes was committed.",
    );
    type Input = OperationInput;
    type Output = OperationOutput;
}
