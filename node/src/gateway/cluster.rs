//! A gateway whose journal is in PostgreSQL, shared with any number of other gateways.
//!
//! Invariant: a node stores nothing that it could not rebuild from the database, so it can be
//! killed or added, or have its directory deleted, at any time.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bridge_actors::{Engine, EngineConfig};
use bridge_api::Service;
use bridge_journal::{DatabaseRole, DatabaseSetupError, Health, Journal, PostgresJournal};
use bridge_projections::IndexStore;
use bridge_store::files;
use tokio_util::sync::CancellationToken;

use super::{Gateway, SpanExport};
use crate::process;

const MIGRATION_POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Gateway {
    /// Serves the database at `url` until a stop signal arrives, with projections under `directory`.
    pub fn serve_database(
        &self,
        url: &str,
        directory: &Path,
        on_listening: impl FnOnce(&str),
    ) -> Result<()> {
        let shutdown = CancellationToken::new();
        process::prepare_to_serve(self.log_level, &shutdown)?;
        let _span_export = SpanExport::start()?;
        super::build_runtime()?.block_on(async {
            let Some(journal) = shutdown.run_until_cancelled(connect_journal(url)).await else {
                return Ok(());
            };
            let journal = Arc::new(journal?);
            let ports = self.bind_ports().await?;
            let (index_path, _lock) = lock_index_directory(directory).with_context(|| {
                format!("{} cannot hold projections; name another --db", directory.display())
            })?;
            if journal.check_health().await == (Health { error: None, has_row_isolation: false }) {
                tracing::warn!("this login can do more than a gateway should; see docs/cluster.md");
            }
            let config = EngineConfig::new(journal.clone(), IndexStore::new(index_path), journal);
            let engine = Engine::start(config).await?;
            on_listening(&self.format_url(ports.api.get_address()?));
            let service = Service::new(engine.clone(), self.service.clone());
            tokio::join!(self.serve_ports(ports, service, directory, shutdown.clone()), async {
                shutdown.cancelled().await;
                engine.release_waiters();
            });
            engine.stop().await;
            Ok(())
        })
    }
}

/// Waits for pending migrations, so that a new release starts to serve as soon as `migrate` ends.
async fn connect_journal(url: &str) -> Result<PostgresJournal, DatabaseSetupError> {
    let mut has_warned = false;
    loop {
        match PostgresJournal::connect(url, DatabaseRole::Runtime).await {
            Err(cause @ DatabaseSetupError::PendingMigrations { .. }) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%cause, "waiting to start");
                }
                tokio::time::sleep(MIGRATION_POLL_INTERVAL).await;
            }
            result => return result,
        }
    }
}

/// Locks the first unused index directory, so that nodes on one machine need no separate setting.
fn lock_index_directory(directory: &Path) -> io::Result<(PathBuf, File)> {
    let mut node_number = 1;
    loop {
        let node_directory = directory.join(format!("node-{node_number}"));
        files::create_directory(&node_directory)?;
        match files::lock(&node_directory.join("lock"), Duration::ZERO)? {
            Some(lock) => return Ok((node_directory.join("index"), lock)),
            None => node_number += 1,
        }
    }
}
