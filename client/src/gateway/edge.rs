//! [`Edge`], which routes one agent's calls through its outbox and its cache.

use std::path::Path;
use std::sync::Arc;

use bridge_model::{MessageId, Name};
use bridge_protocol::EdgeRoute;
use bridge_protocol::json::to_json;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::cache::Cache;
use super::directory::{EdgeDirectory, Owner};
use super::outbox::Outbox;
use super::{Call, RemoteClient};
use crate::{ClientError, Result};

type CallFuture<'a> = BoxFuture<'a, Result<Bytes>>;

/// One agent's outbox and cache for one gateway. Returned by [`crate::Client::edge`].
#[derive(Clone)]
pub struct Edge {
    pub(super) remote: RemoteClient,
    pub(super) directory: Arc<EdgeDirectory>,
    pub(super) outbox: Outbox,
    pub(super) cache: Cache,
    pub(super) uses_cache: bool,
}

impl Edge {
    pub(crate) fn new(remote: RemoteClient, agent: Name, uses_cache: bool) -> Self {
        let shared = &remote.shared;
        let create_cache = |agent: &Name| {
            let workspace = remote.identity.workspace.clone();
            let owner =
                Owner { url: shared.transport.url.clone(), workspace, agent: agent.clone() };
            Cache::new(EdgeDirectory::new(&shared.root_directory, owner))
        };
        let cache = shared.caches.lock().entry(agent).or_insert_with_key(create_cache).clone();
        let directory = cache.directory.clone();
        let outbox = Outbox::new(directory.clone(), shared.outbox_mutex.clone());
        Self { cache, outbox, directory, remote, uses_cache }
    }

    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    /// The directory that holds the outbox and the cache. It may not exist yet.
    pub fn path(&self) -> &Path {
        &self.directory.path
    }

    /// Updates the cache for receipts that the gateway has recorded as part of another call.
    pub(crate) fn cache_receipts(&self, ids: &[MessageId]) {
        self.cache.mark_read(ids);
    }

    pub(crate) async fn call(&self, call: Call<'_>) -> Result<Bytes> {
        let response = self.route_call(call)?;
        if call.wait.is_zero() {
            return response.await;
        }
        // A long poll is probably waiting for the reply to a queued message, so drain meanwhile.
        tokio::select! {
            biased;
            result = response => result,
            never = Box::pin(self.keep_draining()) => never,
        }
    }

    /// Each route's future is boxed, so that a call allocates only as much as its own route needs.
    fn route_call<'a>(&'a self, call: Call<'a>) -> Result<CallFuture<'a>> {
        Ok(match call.spec.edge_route {
            EdgeRoute::Send => Box::pin(self.send_message(call.get_input()?)),
            EdgeRoute::MatchAgents => encode_output(self.match_agents(call.get_input()?)),
            EdgeRoute::History => encode_output(self.read_history(call.get_input()?)),
            EdgeRoute::Wait => encode_output(self.wait_for_inbox(call.get_input()?)),
            EdgeRoute::Receipts => encode_output(self.record_receipts(call.get_input()?)),
            EdgeRoute::Direct => Box::pin(self.remote.call_with_retry(call)),
            EdgeRoute::AfterOutbox => Box::pin(self.call_after_outbox(call)),
        })
    }

    /// A message that cannot be queued must still arrive after those that are.
    async fn call_after_outbox(&self, call: Call<'_>) -> Result<Bytes> {
        self.drain_all().await.map_err(|error| match error {
            error if error.is_outage() => {
                ClientError::Unreachable(format!("earlier messages are still queued: {error}"))
            }
            error => error,
        })?;
        self.remote.call_with_retry(call).await
    }
}

fn encode_output<'a>(
    call: impl Future<Output = Result<impl Serialize>> + Send + 'a,
) -> CallFuture<'a> {
    Box::pin(call.map(|result| Ok(to_json(&result?).into())))
}
