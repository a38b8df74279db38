//! Fields that a gateway's client adds to a response, to show whether it came from the gateway.

use bridge_model::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SendDisposition {
    Committed,
    /// Stored in the sender's outbox, and sent once the gateway is reachable. Do not send it again.
    Queued,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReadSource {
    Remote,
    Cache,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Acknowledgements {
    Authoritative,
    /// The messages may not match the receiptState filter.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Freshness {
    /// Added by a gateway's client, as are stale, degraded, acknowledgements and lastSyncedAt.
    pub source: ReadSource,
    /// Whether messages may be missing.
    pub stale: bool,
    /// Whether the gateway was unreachable.
    pub degraded: bool,
    pub acknowledgements: Acknowledgements,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_synced_at: Option<Timestamp>,
}
