//! The presence of a running agent instance. It expires with its lease, and is never journaled.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::codec::{Decode, Encode};
use crate::{Name, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Encode, Decode)]
#[serde(rename_all = "camelCase")]
pub struct Presence {
    pub workspace: Name,
    pub agent: Name,
    pub instance: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_type: Option<Name>,
    pub capabilities: Vec<Name>,
    pub lease_expires_at: Timestamp,
    pub last_seen_at: Timestamp,
}
