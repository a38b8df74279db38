//! Clients for operator commands on PostgreSQL, backed by a temporary engine in this process.
//!
//! The command acts as one more cluster node: it projects the workspace, from its snapshot if there
//! is one, and appends events. The privileges of its database login limit what it may write.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use axum::Router;
use axum::body::{Body, Bytes};
use bridge_actors::{Engine, EngineConfig, ProjectionMode};
use bridge_api::http::{HttpOptions, LocalUser, build_router};
use bridge_api::{Service, ServiceOptions};
use bridge_client::{Client, ClientError, Transport};
use bridge_journal::PostgresJournal;
use bridge_model::Name;
use bridge_projections::IndexStore;
use http::{Request, Response};
use hyper::service::Service as _;
use hyper_util::service::TowerToHyperService;
use tempfile::TempDir;

/// Returns a client with the owner role, whose agent name is the journal's login name.
pub async fn connect_admin_client(journal: PostgresJournal, workspace: Name) -> Result<Client> {
    let index_directory = TempDir::with_prefix("agent-bridge-")?;
    connect_client(journal, workspace, ProjectionMode::Full, Some(index_directory)).await
}

/// Like [`connect_admin_client`], but projects only credentials, so it reads no messages.
pub async fn connect_credentials_client(
    journal: PostgresJournal,
    workspace: Name,
) -> Result<Client> {
    connect_client(journal, workspace, ProjectionMode::CredentialsOnly, None).await
}

/// Without `index_directory`, the index is in memory.
async fn connect_client(
    journal: PostgresJournal,
    workspace: Name,
    projection_mode: ProjectionMode,
    index_directory: Option<TempDir>,
) -> Result<Client> {
    let index = match &index_directory {
        Some(directory) => IndexStore::new(directory.path().join("index")),
        None => IndexStore::in_memory(),
    };
    let login = journal.login_name().clone();
    let journal = Arc::new(journal);
    let config = EngineConfig::new(journal.clone(), index.clone(), journal);
    let engine = Engine::start(EngineConfig { projection_mode, ..config }).await?;
    // Opened before the first request, because the replay can exceed the request timeout.
    engine.open_workspace(&workspace).await?;
    let service = Service::new(engine, ServiceOptions::default());
    let router = TowerToHyperService::new(build_router(service, LocalUser, HttpOptions::default()));
    let transport = InProcessTransport { router, index, _index_directory: index_directory };
    Ok(Client::with_transport(Arc::new(transport), workspace).acting_as(login, None))
}

struct InProcessTransport {
    router: TowerToHyperService<Router>,
    index: IndexStore,
    _index_directory: Option<TempDir>,
}

#[async_trait]
impl Transport for InProcessTransport {
    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ClientError> {
        let Ok(response) = self.router.call(request.map(Body::from)).await;
        let (head, body) = response.into_parts();
        let body =
            axum::body::to_bytes(body, usize::MAX).await.map_err(ClientError::no_response)?;
        Ok(Response::from_parts(head, body))
    }
}

impl Drop for InProcessTransport {
    fn drop(&mut self) {
        self.index.close();
    }
}
