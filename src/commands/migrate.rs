//! `migrate`: creates or upgrades the schema of a cluster's database.

use std::process::ExitCode;

use anyhow::Result;
use bridge_client::settings::{DatabaseLogin, Sources};
use bridge_journal::MIGRATIONS;
use clap::Args;
use serde::Serialize;

use crate::output;

#[derive(Args)]
#[command(after_help = "\
The login must own the database and have CREATEROLE. Repeated and concurrent runs are safe.

Example:
  AGENT_BRIDGE_DATABASE_URL=postgresql://owner@db.example.com/bridge agent-bridge migrate")]
pub struct MigrateArgs;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MigrateOutput {
    status: &'static str,
    /// All migrations that the database now has.
    applied: Vec<MigrationRow>,
    /// The number of migrations that this run applied.
    added: usize,
    runtime_role: String,
}

#[derive(Serialize)]
struct MigrationRow {
    version: u32,
    name: &'static str,
    checksum: String,
}

impl MigrateArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let sources = Sources::without_file(None)?;
        let url = DatabaseLogin::SchemaOwner.require_url(&sources)?;
        let report = bridge_journal::migrate(url).await?;
        let rows = (1..).zip(MIGRATIONS).map(|(version, migration)| MigrationRow {
            version,
            name: migration.name,
            checksum: hex::encode(migration.checksum()),
        });
        output::print_result(&MigrateOutput {
            status: "ok",
            applied: rows.collect(),
            added: report.applied.len(),
            runtime_role: report.runtime_role,
        })
    }
}
