//! Commands that need no node: `init`, `capabilities` and `completions`.

use std::process::ExitCode;

use anyhow::Result;
use bridge_client::Overrides;
use bridge_hosts::config::init_config;
use bridge_model::Name;
use bridge_protocol::operations::{Capabilities, Surface};
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::arguments::Cli;
use crate::context::{AgentArgs, BackendArgs, Context};
use crate::output;

#[derive(Args)]
#[command(after_help = "\
The file holds no identity and no token, so that several agents can share it. For a gateway, the
token is first checked against the workspace and any identity.

Examples:
  agent-bridge init --provider local --workspace team
  AGENT_BRIDGE_TOKEN=... agent-bridge init --url https://bridge.example.com --workspace team")]
pub struct Init {
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// The agent that the token must be for [default: $AGENT_BRIDGE_AGENT]
    #[arg(long = "as", alias = "agent", value_name = "NAME")]
    identity: Option<Name>,
    #[command(flatten)]
    backend: BackendArgs,
}

#[derive(Args)]
#[command(after_help = "Example:\n  source <(agent-bridge completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Init {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let overrides = Overrides { agent: self.identity, ..self.backend.to_overrides() };
        output::print_result(&init_config(overrides, self.force, context.launcher()).await?)
    }
}

pub fn print_capabilities(flags: &AgentArgs) -> Result<ExitCode> {
    output::print_result(&Capabilities::new(Surface::Cli, flags.load_settings()?.provider))
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "agent-bridge", &mut script);
        output::write_stdout(str::from_utf8(&script)?).and(output::OK)
    }
}
