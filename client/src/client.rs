//! [`Client`], which calls operations by their types on a local store or a gateway.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bridge_model::{Name, WaitMs};
use bridge_protocol::json::parse_object;
use bridge_protocol::operations::Provider;
use bridge_protocol::{ApiError, ErrorCode, Operation, Spec, WireRequest};
use bridge_store::stopwatch::Stopwatch;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::batcher::Batcher;
use crate::direct::DirectClient;
use crate::gateway::{Call, Edge, Endpoint, RemoteClient, SharedState};
use crate::identity::Identity;
use crate::local::{Launcher, LocalTransport, Store};
use crate::retry::retry_call;
use crate::{ClientError, Result, Settings, Transport};

/// Prevents a busy loop against a stopping node, which ends every long poll at once.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// The maximum duration of one long poll to a gateway. Proxies and routers close a connection that
/// is idle for much longer.
const MAX_REMOTE_POLL: Duration = Duration::from_secs(25);

/// Clones share their connections, and concurrent calls share requests.
#[derive(Clone)]
pub struct Client {
    backend: Backend,
    identity: Identity,
    uses_cache: bool,
}

#[derive(Clone)]
enum Backend {
    Direct(Batcher),
    Gateway(Arc<SharedState>),
}

impl Client {
    /// Creates a client for the backend and identity in `settings`. It connects on first use,
    /// except as [`Settings::apply_token_identity`] describes.
    pub fn new(settings: &Settings, launcher: Launcher) -> Result<Self> {
        let mut settings = settings.clone();
        // A call reports any error that persists.
        let _ = settings.apply_token_identity();
        let workspace = settings.workspace.clone();
        let mut client = match settings.provider {
            Provider::Local => Self::local(settings.store(), workspace, launcher),
            Provider::Gateway => Self::gateway(&settings.endpoint()?, workspace)?,
        };
        client.identity.agent.clone_from(&settings.agent);
        client.identity.instance.clone_from(&settings.instance);
        client.identity.traceparent =
            std::env::var("TRACEPARENT").ok().and_then(|text| text.parse().ok());
        Ok(client)
    }

    /// Creates a client for a local store. `launcher` starts the store's node when none is running.
    pub fn local(store: Store, workspace: Name, launcher: Launcher) -> Self {
        Self::with_transport(Arc::new(LocalTransport::new(store, launcher)), workspace)
    }

    /// Creates a client for a gateway. Calls fail unless the token belongs to `workspace`. The
    /// client has an outbox and a cache only once it is [acting as](Self::acting_as) an agent.
    pub fn gateway(endpoint: &Endpoint, workspace: Name) -> Result<Self> {
        Ok(Self::from_backend(Backend::Gateway(SharedState::new(endpoint)?), workspace))
    }

    pub fn with_transport(transport: Arc<dyn Transport>, workspace: Name) -> Self {
        Self::from_backend(Backend::Direct(Batcher::new(transport)), workspace)
    }

    fn from_backend(backend: Backend, workspace: Name) -> Self {
        let identity = Identity { workspace, agent: None, instance: None, traceparent: None };
        Self { backend, identity, uses_cache: true }
    }

    #[must_use]
    pub fn acting_as(&self, agent: Name, instance: Option<Name>) -> Self {
        let identity = Identity { agent: Some(agent), instance, ..self.identity.clone() };
        Self { identity, ..self.clone() }
    }

    /// Returns a client that selects no agent, for a read of the whole workspace.
    #[must_use]
    pub fn without_agent(&self) -> Self {
        let identity = Identity { agent: None, instance: None, ..self.identity.clone() };
        Self { identity, ..self.clone() }
    }

    pub(crate) fn with_default_instance(&self, instance: Name) -> Self {
        let mut client = self.clone();
        client.identity.instance.get_or_insert(instance);
        client
    }

    /// Returns a client whose reads fail during an outage, for a caller that must miss no message.
    #[must_use]
    pub fn without_cache(&self) -> Self {
        Self { uses_cache: false, ..self.clone() }
    }

    /// Returns the acting agent's outbox and cache. Fails unless the backend is a gateway.
    pub fn edge(&self) -> Result<Edge> {
        let message = match (&self.backend, &self.identity.agent) {
            (Backend::Gateway(shared), Some(agent)) => {
                let remote = RemoteClient::new(shared, &self.identity);
                return Ok(Edge::new(remote, agent.clone(), self.uses_cache));
            }
            (Backend::Gateway(_), None) => "an outbox needs an agent's name",
            (Backend::Direct(_), _) => "only provider gateway has an outbox and a cache",
        };
        Err(ClientError::Settings(message.into()))
    }

    /// Checks that the gateway is ready, and accepts the token for this workspace and agent. Does
    /// nothing for another backend.
    pub async fn check_gateway(&self) -> Result<()> {
        let Backend::Gateway(shared) = &self.backend else { return Ok(()) };
        RemoteClient::new(shared, &self.identity).check_readiness().await
    }

    /// Calls operation `O`. A call takes effect at most once, however often it is retried.
    pub async fn call<O: Operation>(&self, input: &O::Input) -> Result<O::Output> {
        decode_output(&self.call_undecoded::<O>(input).await?)
    }

    /// Like [`Self::call`], but returns the output as JSON.
    pub async fn call_undecoded<O: Operation>(&self, input: &O::Input) -> Result<Bytes> {
        match &self.backend {
            Backend::Direct(batcher) => {
                let build_request =
                    || Ok((WireRequest::from_input::<O>(input)?, O::wait_ms(input)));
                // Boxed, because callers embed this future in their own, which they move.
                Box::pin(self.to_direct(batcher).call_with_retry(&O::SPEC, build_request)).await
            }
            Backend::Gateway(shared) => self.call_gateway(shared, Call::new::<O>(input)).await,
        }
    }

    /// Makes one attempt at `O`. It has no operation id, so the backend need not hash its input.
    pub(crate) async fn call_once_undecoded<O: Operation>(
        &self,
        input: &O::Input,
    ) -> Result<Bytes> {
        match &self.backend {
            Backend::Direct(batcher) => {
                let request = WireRequest::from_input::<O>(input)?;
                self.to_direct(batcher).send_request(request, None, Duration::ZERO).await
            }
            Backend::Gateway(shared) => {
                let remote = RemoteClient::new(shared, &self.identity);
                remote.negotiate_protocol().await?;
                remote.call_once_undecoded::<O>(input).await
            }
        }
    }

    /// Calls an operation that is known only at run time, and returns its output as JSON.
    pub async fn call_raw(&self, spec: &Spec, input: &(impl Serialize + Sync)) -> Result<Bytes> {
        match &self.backend {
            Backend::Direct(batcher) => {
                let request = match spec.upload_path {
                    Some(_) => WireRequest::from_object(spec, &parse_object(input)?)?,
                    None => WireRequest::new(spec, input)?,
                };
                let build_request = || Ok((request.clone(), Some(WaitMs::MAX)));
                self.to_direct(batcher).call_with_retry(spec, build_request).await
            }
            Backend::Gateway(shared) => {
                let input = parse_object(input)?;
                self.call_gateway(shared, Call::from_object(spec, &input)).await
            }
        }
    }

    /// Calls `O` until `is_complete` accepts its output or `timeout` expires, across restarts and
    /// outages of the backend. `build_input` receives the time for which each call should wait.
    pub async fn long_poll<O: Operation>(
        &self,
        timeout: Duration,
        build_input: impl Fn(WaitMs) -> O::Input + Sync,
        is_complete: impl Fn(&O::Output) -> bool,
    ) -> Result<O::Output> {
        let started_at = Instant::now();
        let get_remaining = || timeout.saturating_sub(started_at.elapsed());
        let attempt = || async {
            let stopwatch = Stopwatch::start();
            let output =
                stopwatch.measure(self.poll_once::<O>(&get_remaining, &build_input)).await?;
            Ok((output, stopwatch.was_suspended()))
        };
        // Only a gateway's errors are retried here. The other backends retry within each call.
        let is_gateway = matches!(self.backend, Backend::Gateway(_));
        let get_delay = |error: &ClientError| {
            let can_retry =
                is_gateway && error.is_outage() && error.retry_after() < get_remaining();
            can_retry.then(|| error.retry_after().max(MIN_POLL_INTERVAL))
        };
        loop {
            let (output, was_suspended) = retry_call(attempt, get_delay).await?;
            // If this process was suspended, an empty response may have been buffered since then,
            // and is stale.
            if is_complete(&output) || (get_remaining().is_zero() && !was_suspended) {
                return Ok(output);
            }
            tokio::time::sleep(MIN_POLL_INTERVAL).await;
        }
    }

    async fn poll_once<O: Operation>(
        &self,
        get_remaining: &impl Fn() -> Duration,
        build_input: &impl Fn(WaitMs) -> O::Input,
    ) -> Result<O::Output> {
        if let Backend::Direct(batcher) = &self.backend {
            let build_request = || {
                let wait_ms = to_wait_ms(get_remaining());
                Ok((WireRequest::from_input::<O>(&build_input(wait_ms))?, Some(wait_ms)))
            };
            let client = self.to_direct(batcher);
            return decode_output(&client.call_with_retry(&O::SPEC, build_request).await?);
        }
        // Only the last poll may fall back to the cache.
        let remaining = get_remaining();
        let client = if remaining <= MAX_REMOTE_POLL { self.clone() } else { self.without_cache() };
        client.call::<O>(&build_input(to_wait_ms(remaining.min(MAX_REMOTE_POLL)))).await
    }

    async fn call_gateway(&self, shared: &Arc<SharedState>, call: Call<'_>) -> Result<Bytes> {
        match self.edge() {
            Ok(edge) => edge.call(call).await,
            Err(_) => {
                Box::pin(RemoteClient::new(shared, &self.identity).call_with_retry(call)).await
            }
        }
    }

    fn to_direct<'a>(&'a self, batcher: &'a Batcher) -> DirectClient<'a> {
        DirectClient { batcher, identity: &self.identity }
    }
}

/// Rounds up, so that a long poll does not end before its deadline.
pub(crate) fn to_wait_ms(duration: Duration) -> WaitMs {
    WaitMs::clamped(duration.as_micros().div_ceil(1000).try_into().unwrap_or(u32::MAX))
}

pub(crate) fn decode_output<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| {
        let message = format!("this release cannot decode the response: {cause}");
        ApiError::new(ErrorCode::InternalError, message).into()
    })
}
