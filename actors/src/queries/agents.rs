//! Checks names against the workspace's known agents, and lists the running instances.

use bridge_journal::EphemeralNamespace;
use bridge_model::{Name, Presence, UnknownTarget};

use crate::{Caller, Result, Workspace, commands};

/// Returns those of `names` that match a known agent, ignoring case and Unicode normalization.
/// `caller` becomes known before this returns.
pub async fn filter_known_agents(
    workspace: &Workspace,
    caller: &Caller,
    mut names: Vec<Name>,
) -> Result<Vec<Name>> {
    commands::register_agent(workspace, &caller.agent);
    wait_for_registrations(workspace).await;
    workspace.read(|projection| {
        names.retain(|name| projection.matches_known_agent(name));
        Ok(names)
    })
}

pub async fn list_presence(workspace: &Workspace) -> Result<Vec<Presence>> {
    workspace.list_ephemeral_values(EphemeralNamespace::Presence).await
}

/// Finds the first of `targets` that is unknown and has a near match.
pub(crate) async fn find_misspelled_target(
    workspace: &Workspace,
    targets: &[Name],
) -> Result<Option<UnknownTarget>> {
    if list_unknown_targets(workspace, targets)?.is_empty() {
        return Ok(None);
    }
    wait_for_registrations(workspace).await;
    let unknown_targets = list_unknown_targets(workspace, targets)?;
    Ok(unknown_targets.into_iter().find(|target| !target.near_matches.is_empty()))
}

/// Returns those of `targets` that are flagged as probable misspellings.
pub(crate) fn list_unknown_targets(
    workspace: &Workspace,
    targets: &[Name],
) -> Result<Vec<UnknownTarget>> {
    workspace.read(|projection| {
        targets.iter().filter_map(|name| projection.check_target(name).transpose()).collect()
    })
}

/// Waits for the commits of previous [`commands::register_agent`] calls, and in a cluster for the
/// tail of the journal. If that fails, as on a full disk, the durable state is still a valid result.
async fn wait_for_registrations(workspace: &Workspace) {
    let _ = workspace.submit(|_| Ok(())).await;
}
