//! The node's operations for archives and index rebuilds. Inputs carry data, never a file path.

use base64::prelude::{BASE64_STANDARD, Engine};
use bridge_model::codec::{self, Decode, Encode};
use bridge_model::{RequestId, WaitMs};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NoInput;
use crate::{ApiError, Audience, Effect, Operation, Result, Spec};

/// A value's storage encoding, in base64. Unlike the protocol's JSON, it keeps microseconds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Packed(String);

impl Packed {
    pub fn encode(value: &impl Encode) -> Self {
        Self(BASE64_STANDARD.encode(codec::encode(value)))
    }

    pub fn decode<T: Decode<()>>(&self, field: &str) -> Result<T> {
        let bytes =
            BASE64_STANDARD.decode(&self.0).map_err(|cause| ApiError::invalid(field, cause))?;
        codec::decode(&bytes).map_err(|cause| ApiError::invalid(field, cause))
    }
}

pub struct OfferImportPart;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImportPartInput {
    pub request_id: RequestId,
    /// The part's index, starting at 0.
    pub number: u32,
    pub part: Packed,
}

impl Operation for OfferImportPart {
    const SPEC: Spec = Spec {
        audience: Audience::Owner,
        effect: Effect::Ephemeral,
        ..Spec::post("offer_import_part", "/owner/import-parts", "Stage one part of an import.")
    };
    type Input = ImportPartInput;
    type Output = NoInput;
}

pub struct RecordArchive;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RecordArchiveInput {
    pub audit: Packed,
    /// The number of parts that were staged under the audit record's request id.
    pub parts: u32,
}

impl Operation for RecordArchive {
    const SPEC: Spec = Spec {
        audience: Audience::Owner,
        ..Spec::post("record_archive", "/owner/archives", "Commit an import, or audit an export.")
    };
    type Input = RecordArchiveInput;
    type Output = NoInput;

    /// Uses the maximum timeout, because a large import takes far longer than any other commit.
    fn wait_ms(_: &RecordArchiveInput) -> Option<WaitMs> {
        Some(WaitMs::clamped(u32::MAX))
    }
}

pub struct AdoptRebuiltIndex;

impl Operation for AdoptRebuiltIndex {
    const SPEC: Spec = Spec {
        audience: Audience::Owner,
        effect: Effect::Ephemeral,
        ..Spec::post("adopt_index", "/owner/index", "Switch to a rebuilt index.")
    };
    type Input = NoInput;
    type Output = NoInput;
}
