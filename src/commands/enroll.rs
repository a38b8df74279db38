//! `enroll`: converts an enrollment file into a private config, for a client with no agent host.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bridge_hosts::enrollment::write_enrolled_config;
use clap::Args;

use crate::output;

#[derive(Args)]
#[command(after_help = "\
The enrollment file is deleted once the config is durable.

Example:
  agent-bridge enroll --enrollment-file worker.json --config worker.config")]
pub struct Enroll {
    /// The file that `owner provision` or `owner rotate` wrote
    #[arg(long, value_name = "FILE")]
    enrollment_file: PathBuf,
    /// The config to write [default: ~/.agent-bridge/config]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Replace that file even if it holds an unrelated credential
    #[arg(long)]
    force: bool,
    /// Replace the stale lock of a command that crashed at least 60 seconds ago
    #[arg(long)]
    recover_lock: bool,
}

impl Enroll {
    pub fn run(self) -> Result<ExitCode> {
        let Self { enrollment_file, config, force, recover_lock } = self;
        output::print_result(&write_enrolled_config(
            &enrollment_file,
            config.as_deref(),
            force,
            recover_lock,
        )?)
    }
}
