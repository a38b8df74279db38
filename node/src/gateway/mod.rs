//! The gateway: serves the operations on a TCP port, to clients with a bearer token.

mod certificate;
mod cluster;
mod metrics;
mod port;
mod span_export;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bridge_api::http::{BearerTokens, HttpOptions};
use bridge_api::{Service, ServiceOptions};
use bridge_store::Store;
use bridge_store::handover::acquire_store_lock;
use signal_hook::consts::SIGHUP;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use self::certificate::ReloadingCertificate;
use self::port::Port;
use self::span_export::SpanExport;
use crate::connections::Connections;
use crate::descriptors::DescriptorBudget;
use crate::local_node::{LocalNode, NodeMode};
use crate::process;

pub use tracing::Level;

pub use self::certificate::TlsFiles;
pub use self::port::ListenAddress;
pub use crate::connections::ConnectionLimits;

pub struct Gateway {
    pub address: ListenAddress,
    pub metrics_address: Option<ListenAddress>,
    pub tls: Option<TlsFiles>,
    pub connections: ConnectionLimits,
    pub http: HttpOptions,
    pub service: ServiceOptions,
    pub log_level: Level,
}

struct Ports {
    api: Port,
    metrics: Option<Port>,
}

impl Gateway {
    /// Serves `store` until a stop signal arrives. Fails if the store is deleted or replaced.
    /// `on_listening` receives the gateway's URL.
    pub fn serve_store(&self, store: &Store, on_listening: impl FnOnce(&str)) -> Result<()> {
        let shutdown = CancellationToken::new();
        process::prepare_to_serve(self.log_level, &shutdown)?;
        let _span_export = SpanExport::start()?;
        let runtime = build_runtime()?;
        // Binds first, so that a gateway which cannot start does not stop a running node.
        let ports = runtime.block_on(self.bind_ports())?;
        let is_new_store = !store.exists()?;
        let store_lock = runtime.block_on(acquire_store_lock(store))?;
        if is_new_store {
            tracing::warn!(
                store = %store.path().display(),
                "created a new store; tokens get 503 until `owner provision` or `dr restore` has run"
            );
        }
        let options = self.service.clone();
        let listening_node = runtime.block_on(LocalNode::open(
            store_lock,
            NodeMode::Gateway,
            options,
            shutdown.clone(),
        ))?;
        on_listening(&self.format_url(ports.api.get_address()?));
        let service = listening_node.node.service.clone();
        listening_node.run(runtime, self.serve_ports(ports, service, store.path(), shutdown))
    }

    async fn bind_ports(&self) -> Result<Ports> {
        // Without TLS the reload flag is unused, and the handler only prevents SIGHUP from
        // terminating the process.
        let is_reload_requested = Arc::default();
        signal_hook::flag::register(SIGHUP, Arc::clone(&is_reload_requested))?;
        let load = |files| ReloadingCertificate::load(files, is_reload_requested);
        let api = Port::bind(&self.address, self.tls.clone().map(load).transpose()?).await?;
        let Some(address) = &self.metrics_address else { return Ok(Ports { api, metrics: None }) };
        let metrics = Port::bind(address, None).await?;
        tracing::info!(address = %metrics.get_address()?, "serving metrics");
        Ok(Ports { api, metrics: Some(metrics) })
    }

    /// `directory` holds the node's files.
    async fn serve_ports(
        &self,
        ports: Ports,
        service: Service,
        directory: &Path,
        shutdown: CancellationToken,
    ) {
        if let Some(port) = ports.metrics {
            let directory = directory.to_owned();
            tokio::spawn(metrics::serve_metrics(
                port,
                service.clone(),
                directory,
                shutdown.clone(),
            ));
        }
        let router = bridge_api::http::build_router(service, BearerTokens, self.http.clone());
        ports.api.serve(&Connections::new(router, self.get_connection_limits(), shutdown)).await;
    }

    /// The configured limits, with no more connections than the descriptor limit allows.
    fn get_connection_limits(&self) -> ConnectionLimits {
        let budget = DescriptorBudget::read();
        let max_connections = self.connections.max_connections.min(budget.max_port_connections);
        if max_connections < self.connections.max_connections {
            tracing::warn!(
                max_connections,
                descriptor_limit = budget.limit,
                "the connection limit was lowered to fit the descriptor limit; see `ulimit -Hn`"
            );
        }
        ConnectionLimits { max_connections, ..self.connections }
    }

    fn format_url(&self, address: SocketAddr) -> String {
        if self.tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("tokens cross the network unencrypted, unless a reverse proxy adds TLS");
        }
        format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" })
    }
}

/// Leaves one core to the threads that sync the journal and write the index. On two cores, a second
/// runtime thread would only compete with them, and add a wake-up to most requests.
fn build_runtime() -> std::io::Result<Runtime> {
    let core_count = std::thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread().worker_threads((core_count - 1).max(1)).enable_all().build()
}
