//! Checks the scopes that depend on an input, and resolves the `view` and `at` inputs.

use bridge_actors::{QueueCheckpoint, QueueSelection, Viewer, commands, queries};
use bridge_model::{DenialReason, Moment, Scope};
use bridge_protocol::Result;
use bridge_protocol::operations::View;

use crate::Call;
use crate::service::{create_scope_error, create_security_error};

impl Call {
    /// The operating-system user has every scope.
    pub(super) fn has_scope(&self, scope: Scope) -> bool {
        self.credential.as_ref().is_none_or(|credential| credential.scopes.contains(&scope))
    }

    /// Checks a scope that only some of an operation's inputs need, and audits a denial.
    pub(super) async fn require_scope(&self, scope: Scope) -> Result<()> {
        let Some(credential) = self.credential.as_ref().filter(|_| !self.has_scope(scope)) else {
            return Ok(());
        };
        let reason = DenialReason::Scope;
        let result = commands::record_denial(&self.workspace, credential.id, self.spec.id, reason);
        result
            .await
            .map_err(|error| create_security_error("the audit trail cannot be written", &error))?;
        Err(create_scope_error([self.spec.scopes, &[scope]].concat()))
    }

    pub(super) async fn resolve_viewer(&self, view: Option<View>) -> Result<Viewer> {
        match view.unwrap_or_default() {
            View::Own => Ok(Viewer::Agent(self.caller()?.agent.clone())),
            View::Workspace => {
                self.require_scope(Scope::WorkspaceAudit).await.map(|()| Viewer::Auditor)
            }
        }
    }

    pub(super) async fn resolve_view(
        &self,
        view: Option<View>,
        point: Option<Moment>,
    ) -> Result<queries::AsOfView> {
        Ok(self.resolve_queues(view, point, QueueSelection::NONE).await?.0)
    }

    /// Like [`Self::resolve_view`], with the statistics of the visible queues in `selection`.
    pub(super) async fn resolve_queues(
        &self,
        view: Option<View>,
        point: Option<Moment>,
        selection: QueueSelection<'_>,
    ) -> Result<(queries::AsOfView, QueueCheckpoint)> {
        let viewer = self.resolve_viewer(view).await?;
        Ok(queries::resolve_view(&self.workspace, viewer, point, selection).await?)
    }
}
