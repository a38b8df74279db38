//! Claiming and settling work in fewer round trips.
//!
//! Invariant: each request is one command with one recorded result, which a retry with the same
//! operation id returns. The rate limit admits or rejects the whole request.

use bridge_model::delivery::{DeliveryView, Disposition};
use bridge_model::{
    DeliveryId, DomainError, ErrorText, LeaseMs, LeaseToken, PageLimit, Scope, WaitMs, limits,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ack, Claim, ClaimOutput};
use crate::{ApiError, ErrorBody, Operation, Spec};

pub struct ClaimBatch;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClaimBatchInput {
    /// The maximum number of deliveries to lease.
    pub limit: PageLimit,
    /// The duration of each lease. Default 30000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_ms: Option<LeaseMs>,
    /// Claim only deliveries of this project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<bridge_model::Name>,
    /// If nothing is due, wait this long for at least one delivery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<WaitMs>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimBatchOutput {
    /// In claim order.
    pub claims: Vec<ClaimOutput>,
}

impl Operation for ClaimBatch {
    const SPEC: Spec = Spec {
        scopes: Claim::SPEC.scopes,
        has_variable_rate_cost: true,
        is_batchable: true,
        ..Spec::post("claim_batch", "/v2/deliveries/claim-batch", "Lease several due deliveries.")
    };
    type Input = ClaimBatchInput;
    type Output = ClaimBatchOutput;

    fn wait_ms(input: &ClaimBatchInput) -> Option<WaitMs> {
        input.wait_ms
    }
}

pub struct SettleBatch;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SettleBatchInput {
    #[schemars(length(min = 1, max = limits::MAX_PAGE_ROWS))]
    pub settlements: Vec<Settlement>,
}

/// An ack, or a nack if error is set.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settlement {
    pub delivery_id: DeliveryId,
    pub lease_token: LeaseToken,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disposition: Option<Disposition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SettleBatchOutput {
    /// One result for each settlement, in request order.
    pub results: Vec<Settled>,
}

/// The delivery after its settlement, or the error that rejected the settlement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Settled {
    Delivery(Box<DeliveryView>),
    Error(Box<ErrorBody>),
}

impl Operation for SettleBatch {
    const SPEC: Spec = Spec {
        scopes: Ack::SPEC.scopes,
        has_variable_rate_cost: true,
        is_batchable: true,
        ..Spec::post(
            "settle_batch",
            "/v2/deliveries/settle-batch",
            "Ack or nack several leases. A rejected settlement does not stop the rest.",
        )
    };
    type Input = SettleBatchInput;
    type Output = SettleBatchOutput;
}

impl From<std::result::Result<DeliveryView, DomainError>> for Settled {
    fn from(result: std::result::Result<DeliveryView, DomainError>) -> Self {
        match result {
            Ok(delivery) => Self::Delivery(delivery.into()),
            Err(error) => Self::Error(ApiError::from(error).body),
        }
    }
}

pub struct AckAndClaim;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AckAndClaimInput {
    pub delivery_id: DeliveryId,
    pub lease_token: LeaseToken,
    /// The duration of the next lease. Default 30000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_ms: Option<LeaseMs>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AckAndClaimOutput {
    pub acked: Settled,
    /// Claimed even if the ack was rejected.
    pub next: ClaimOutput,
}

impl Operation for AckAndClaim {
    const SPEC: Spec = Spec {
        scopes: &[Scope::DeliveriesSettle, Scope::DeliveriesClaim],
        has_variable_rate_cost: true,
        ..Spec::post(
            "ack_and_claim",
            "/v2/deliveries/{deliveryId}/ack-and-claim",
            "Acknowledge a leased delivery, and lease the caller's next due delivery.",
        )
    };
    type Input = AckAndClaimInput;
    type Output = AckAndClaimOutput;
}
