//! `relay`: copies event metadata from the journal to ClickHouse, or reports the relay's progress.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use bridge_client::settings::{DatabaseLogin, PREFIX};
use bridge_client::{Settings, now};
use bridge_evidence::{Relay, SentCounts, Sink, WorkspaceStatus, serve_metrics};
use bridge_model::Bounded;
use bridge_node::gateway::Level;
use clap::{Args, ValueEnum};
use serde::Serialize;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::context::StoreArgs;
use crate::storage::ResolvedStorage;
use crate::{output, report};

#[derive(Args)]
#[command(after_help = "\
Writes to AGENT_BRIDGE_CLICKHOUSE_URL. Reads PostgreSQL if AGENT_BRIDGE_AUDITOR_DATABASE_URL is set,
and otherwise the store. --db always selects a store.

Examples:
  export AGENT_BRIDGE_CLICKHOUSE_URL=https://relay:PASSWORD@clickhouse.example.com:8443
  agent-bridge relay --metrics 127.0.0.1:9464
  agent-bridge relay --once
  agent-bridge relay status")]
pub struct RelayArgs {
    #[arg(value_name = "COMMAND", conflicts_with_all = ["once", "from_start", "interval_ms", "metrics"])]
    subcommand: Option<RelaySubcommand>,
    /// Send the events that the journal has now, and exit
    #[arg(long)]
    once: bool,
    /// Send every event again, to replace rows that ClickHouse has lost
    #[arg(long, requires = "once")]
    from_start: bool,
    /// How often to poll for new events
    #[arg(long, value_name = "MS", default_value = "1000", conflicts_with = "once")]
    interval_ms: Bounded<10, 3_600_000>,
    /// Serve Prometheus /metrics on this address, without authentication
    #[arg(long, value_name = "IP:PORT", conflicts_with = "once")]
    metrics: Option<SocketAddr>,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum RelaySubcommand {
    /// Compare ClickHouse's row counts with the journal, without sending events
    Status,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum RelayOutput {
    Workspaces(Vec<WorkspaceStatus>),
    Sent(SentCounts),
}

impl RelayArgs {
    pub fn run(self) -> Result<ExitCode> {
        let storage = self.store.resolve_storage(DatabaseLogin::Auditor, None)?;
        let shutdown = CancellationToken::new();
        bridge_node::prepare_to_serve(self.log_level, &shutdown)?;
        let runtime = Runtime::new()?;
        let runs_until_signal = self.subcommand.is_none() && !self.once;
        // Cancellation is safe at any point, because checkpoints are written last.
        let result = runtime.block_on(shutdown.run_until_cancelled(self.run_relay(&storage)));
        runtime.shutdown_background();
        result.or(runs_until_signal.then_some(output::OK)).context("stopped by a signal")?
    }

    async fn run_relay(&self, storage: &ResolvedStorage) -> Result<ExitCode> {
        let sink = create_sink(&storage.settings)?;
        let history = storage.open_existing_journal().await?.to_history();
        if let Some(RelaySubcommand::Status) = self.subcommand {
            let workspaces = bridge_evidence::read_status(&history, &sink, now()).await?;
            return report::print_success("status", RelayOutput::Workspaces(workspaces));
        }
        let relay = Relay::new(history.clone(), sink.clone());
        if self.once {
            let sent = relay.run_once(self.from_start).await?;
            return report::print_success("relay", RelayOutput::Sent(sent));
        }
        if let Some(address) = self.metrics {
            let listener = TcpListener::bind(address).await;
            let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
            let _ =
                output::write_stdout(&format!("metrics on http://{}\n", listener.local_addr()?));
            tokio::spawn(serve_metrics(listener, history, sink, now));
        }
        relay.run(Duration::from_millis(self.interval_ms.get().into())).await?;
        output::OK
    }
}

/// Reads the URL only from the environment, because it may contain a password: other users can see
/// arguments, and agents share the config file.
fn create_sink(settings: &Settings) -> Result<Sink> {
    let format_error = || {
        format!("set {PREFIX}CLICKHOUSE_URL in the environment, such as to http://127.0.0.1:8123")
    };
    Ok(Sink::new(
        settings.sources.get_from_environment("CLICKHOUSE_URL").with_context(format_error)?,
    )?)
}
