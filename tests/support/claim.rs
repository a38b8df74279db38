//! A claimed delivery, in the forms that the command line, HTTP and MCP take.

use serde_json::{Value, json};

use super::as_str;

pub struct Claim {
    pub message_id: String,
    pub delivery_id: String,
    pub lease_token: String,
}

impl Claim {
    /// Reads the output of a claim that returned a delivery.
    #[track_caller]
    pub fn from_output(output: &Value) -> Self {
        Self {
            message_id: as_str(&output["delivery"]["messageId"]).into(),
            delivery_id: as_str(&output["delivery"]["id"]).into(),
            lease_token: as_str(&output["leaseToken"]).into(),
        }
    }

    /// The positional arguments of `ack`, `nack` and `extend`.
    pub fn to_arguments(&self) -> String {
        format!("{} {}", self.delivery_id, self.lease_token)
    }

    /// The arguments of an MCP tool, or one entry of a settlement batch.
    pub fn to_json(&self) -> Value {
        json!({"deliveryId": self.delivery_id, "leaseToken": self.lease_token})
    }

    /// The HTTP route that applies `action` to the delivery.
    pub fn to_path(&self, action: &str) -> String {
        format!("/v2/deliveries/{}/{action}", self.delivery_id)
    }
}
