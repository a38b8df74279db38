//! The summaries of a bundle and of a restore, as `dr` prints them.

use bridge_model::{CredentialId, Name, RequestId, Sequence, Timestamp};
use serde::Serialize;

use crate::{Manifest, RestoredWorkspace};

const CONFIRM_INSTRUCTIONS: &str = "revoke any of heldCredentials that you revoked after the backup, \
    and then run `agent-bridge owner confirm`; until then they get 503";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BundleSummary {
    backup_id: RequestId,
    base_backup_id: Option<RequestId>,
    created_at: Timestamp,
    bundle_bytes: u64,
    bundle_sha256: String,
    pub workspaces: Vec<RangeSummary>,
}

#[derive(Debug, Serialize)]
pub struct RangeSummary {
    workspace: Name,
    events: u64,
    through: Sequence,
    /// The corruption at which a salvage stopped.
    #[serde(rename = "damage")]
    pub corruption: Option<String>,
}

#[derive(Serialize)]
pub struct RestoreSummary {
    workspaces: Vec<RestorePoint>,
    #[serde(rename = "next")]
    instructions: Option<&'static str>,
    #[serde(rename = "heldCredentials")]
    suspended_credentials: Vec<SuspendedCredential>,
}

#[derive(Serialize)]
struct RestorePoint {
    workspace: Name,
    through: Sequence,
    time: Timestamp,
    epoch: Sequence,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SuspendedCredential {
    credential_id: CredentialId,
    workspace_id: Name,
    principal: Option<Name>,
    label: Option<Name>,
}

impl BundleSummary {
    pub fn new(manifest: &Manifest, byte_count: u64, sha256: [u8; 32]) -> Self {
        let workspaces = manifest.ranges.iter().map(|range| RangeSummary {
            workspace: range.workspace.clone(),
            events: range.pages.iter().map(|page| u64::from(page.record_count)).sum(),
            through: range.head.sequence,
            corruption: range.corruption.clone(),
        });
        Self {
            backup_id: manifest.backup_id,
            base_backup_id: manifest.base_id,
            created_at: manifest.created_at,
            bundle_bytes: byte_count,
            bundle_sha256: hex::encode(sha256),
            workspaces: workspaces.collect(),
        }
    }
}

impl RestoreSummary {
    pub fn new(workspaces: &[RestoredWorkspace]) -> Self {
        let restore_points = workspaces.iter().map(|restored| RestorePoint {
            workspace: restored.workspace.clone(),
            through: restored.last_copied.sequence,
            time: restored.last_copied.time,
            epoch: restored.epoch,
        });
        let suspended_credentials = Vec::from_iter(workspaces.iter().flat_map(|restored| {
            restored.suspended_credentials.iter().map(|credential| SuspendedCredential {
                credential_id: credential.id,
                workspace_id: restored.workspace.clone(),
                principal: credential.agent.clone(),
                label: credential.label.clone(),
            })
        }));
        let instructions = (!suspended_credentials.is_empty()).then_some(CONFIRM_INSTRUCTIONS);
        Self { workspaces: restore_points.collect(), instructions, suspended_credentials }
    }
}
