//! Reads credentials across workspaces, without keeping those workspaces open.
//!
//! Invariant: a cached [`CredentialSummary`] is current. Summaries are cached only for a journal
//! with one writer, whose credentials change only through a handle from [`Engine::open_workspace`].
//! That method removes the cache entry before it returns. An entry is created before its workspace
//! starts, so no such handle is older than the entry.

use std::sync::{Arc, OnceLock};

use bridge_journal::EphemeralNamespace;
use bridge_model::authority::AuthState;
use bridge_model::{CredentialId, Name, Timestamp};
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::runtime::batch::OWNER_CHANGE_ALIAS;
use crate::runtime::workspace_actor::WorkspaceMessage;
use crate::{Engine, Result, Workspace};

/// A workspace's credentials, and when each was last used.
#[derive(Clone)]
pub struct CredentialSummary {
    pub auth_state: Arc<AuthState>,
    pub last_uses: Vec<(CredentialId, Timestamp)>,
}

/// Caches each workspace's summary, so that a paginated list of credentials does not reopen every
/// workspace for each page.
#[derive(Default)]
pub(super) struct SummaryCache(RwLock<HashMap<Name, Arc<OnceLock<CredentialSummary>>>>);

impl SummaryCache {
    fn get(&self, name: &Name) -> Option<CredentialSummary> {
        self.0.read().get(name)?.get().cloned()
    }

    /// Adds an empty entry. Setting it has no effect on the cache once it has been invalidated.
    fn create_entry(&self, name: &Name) -> Arc<OnceLock<CredentialSummary>> {
        let entry = Arc::new(OnceLock::new());
        self.0.write().insert(name.clone(), entry.clone());
        entry
    }

    pub fn invalidate(&self, name: &Name) {
        if self.0.read().contains_key(name) {
            self.0.write().remove(name);
        }
    }
}

impl Engine {
    /// The current credentials of the workspace `name`. If this call opens the workspace's segment
    /// files, it also closes them.
    pub async fn get_credential_summary(&self, name: &Name) -> Result<CredentialSummary> {
        if let Some(summary) = self.summaries.get(name) {
            return Ok(summary);
        }
        let entry = self.summaries.create_entry(name);
        let was_open = self.state.open_workspaces.read().contains_key(name);
        if was_open || self.journal().is_shared() {
            return read_summary(&self.open_workspace(name).await?).await;
        }
        let workspace = self.get_or_start_workspace(name).await?;
        let summary = read_summary(&workspace).await;
        // The actor stops only if no handle is left, and no other caller has used the workspace.
        let actor = workspace.actor().clone();
        drop(workspace);
        let _ = actor.cast(WorkspaceMessage::CheckIdle);
        summary.map(|summary| entry.get_or_init(|| summary).clone())
    }

    /// Whether any workspace has ever been issued a credential, including revoked and expired ones.
    /// The result is not cached, because a database can be replaced or restored while a node runs.
    pub(super) async fn has_credentials(&self) -> Result<bool> {
        let cached_token = self.token_workspaces.read().keys().next().copied();
        if let Some(token) = cached_token {
            if self.resolve_alias(&token.0).await?.is_some() {
                return Ok(true);
            }
            self.token_workspaces.write().remove(&token);
        }
        let Some(candidate) = self.resolve_alias(OWNER_CHANGE_ALIAS).await? else {
            return Ok(false);
        };
        // An owner's change need not issue a credential: it may only set a retention period.
        if self.has_credentials_in(&candidate).await? {
            return Ok(true);
        }
        for name in self.list_workspaces().await? {
            if self.has_credentials_in(&name).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Caches one of the workspace's tokens, so that the next check costs one lookup.
    async fn has_credentials_in(&self, name: &Name) -> Result<bool> {
        let summary = match self.get_credential_summary(name).await {
            // A corrupt workspace must not change the response for the others.
            Err(error) if error.is_permanent() => return Ok(true),
            summary => summary?,
        };
        let token =
            summary.auth_state.credentials.values().next().map(|credential| credential.token_hash);
        self.token_workspaces.write().extend(token.map(|token| (token, name.clone())));
        Ok(token.is_some())
    }
}

async fn read_summary(workspace: &Workspace) -> Result<CredentialSummary> {
    workspace.wait_for_catch_up().await?;
    let last_uses = workspace.list_ephemeral_values(EphemeralNamespace::CredentialUse).await?;
    Ok(CredentialSummary { auth_state: workspace.auth_state()?, last_uses })
}
