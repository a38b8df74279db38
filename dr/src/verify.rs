//! Verifies a workspace's hash chain.
//!
//! The chain detects accidental changes. Someone who can write to the journal could truncate it or
//! recompute every hash, which only an [`Anchor`] that is stored elsewhere detects.

use std::fmt;
use std::str::FromStr;

use bridge_journal::{Hash, Head, History, PrivatePart};
use bridge_model::{Name, Sequence};
use serde::{Serialize, Serializer};

use crate::{RecoveryError, Result};

/// One event's sequence and hash, which also covers all earlier events. The text form is
/// `SEQUENCE:HASH:WORKSPACE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub workspace: Name,
    pub sequence: Sequence,
    pub hash: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VerifiedWorkspace {
    pub workspace: Name,
    pub events: u64,
    /// The number of events whose payloads are erased. An `Erased` event references each of them.
    pub erased: u64,
    pub bytes: u64,
    pub anchor: Anchor,
}

/// Verifies the hash chain of `workspace`, and that it contains each of its `anchors`.
pub async fn verify_workspace(
    history: &History,
    workspace: &Name,
    anchors: &[Anchor],
) -> Result<VerifiedWorkspace> {
    let mut unmatched = Vec::from_iter(anchors);
    unmatched.retain(|anchor| anchor.workspace == *workspace && anchor.sequence > Sequence::ZERO);
    let mut events = 0;
    let mut erased = 0;
    let mut bytes = 0;
    let mut scan = history.scan(workspace, Head::default()).await?;
    while let Some(page) = scan.next_page().await? {
        for record in &page {
            events += 1;
            erased += u64::from(record.private() == PrivatePart::Erased);
            bytes += record.stored_bytes() as u64;
            unmatched.retain(|anchor| {
                anchor.sequence != record.sequence() || anchor.hash != record.hash()
            });
        }
    }
    if let Some(sequence) = unmatched.iter().map(|anchor| anchor.sequence).min() {
        return Err(RecoveryError::AnchorLost { sequence });
    }
    let Head { sequence, hash, .. } = scan.head();
    let anchor = Anchor { workspace: workspace.clone(), sequence, hash };
    Ok(VerifiedWorkspace { workspace: workspace.clone(), events, erased, bytes, anchor })
}

/// Verifies all of `workspaces`, and continues after a failure so that the error lists each one.
pub async fn verify_workspaces(
    history: &History,
    workspaces: impl IntoIterator<Item = Name>,
    anchors: &[Anchor],
) -> Result<Vec<VerifiedWorkspace>> {
    let mut verified = Vec::new();
    let mut errors = Vec::new();
    for workspace in workspaces {
        match verify_workspace(history, &workspace, anchors).await {
            Ok(result) => verified.push(result),
            Err(error) => errors.push((workspace, error)),
        }
    }
    if errors.is_empty() { Ok(verified) } else { Err(RecoveryError::Verification(errors)) }
}

impl fmt::Display for Anchor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.sequence, self.hash, self.workspace)
    }
}

impl Serialize for Anchor {
    fn serialize<S: Serializer>(&self, output: S) -> std::result::Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

impl FromStr for Anchor {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let mut parts = text.trim().splitn(3, ':');
        let mut parse = || {
            let sequence = parts.next()?.parse().ok()?;
            let hash = Hash(hex::FromHex::from_hex(parts.next()?).ok()?);
            Some(Self { sequence, hash, workspace: parts.next()?.parse().ok()? })
        };
        parse()
            .ok_or_else(|| "must be SEQUENCE:HASH:WORKSPACE, as `replay verify` prints it".into())
    }
}
