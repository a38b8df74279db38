//! `join` and `presence`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use bridge_model::{LeaseMs, Name};
use bridge_protocol::operations::{Heartbeat, HeartbeatInput, ListPresence, NoInput};
use clap::Args;

use crate::context::{AgentArgs, Context};
use crate::{arguments, output};

#[derive(Args)]
#[command(
    after_help = "Example:\n  agent-bridge join --as worker --instance laptop --capability rust,sql"
)]
pub struct JoinArgs {
    /// How long this instance is listed as running
    #[arg(long, value_name = "MS", default_value = "60000")]
    lease_ms: LeaseMs,
    /// The host program that runs this instance
    #[arg(long, value_name = "NAME")]
    runtime: Option<Name>,
    /// Application-defined capabilities of this instance
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    capability: Vec<Name>,
    #[command(flatten)]
    agent: AgentArgs,
}

impl JoinArgs {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let settings = self.agent.load_settings()?;
        ensure!(settings.instance.is_some(), "give --instance, or set AGENT_BRIDGE_INSTANCE");
        let input = HeartbeatInput {
            lease_ms: Some(self.lease_ms),
            runtime_type: self.runtime,
            capabilities: arguments::to_list("--capability", self.capability)?,
        };
        output::print_result(
            &context.create_client_with_settings(&settings)?.call::<Heartbeat>(&input).await?,
        )
    }
}

pub async fn list_instances(context: &Context, flags: &AgentArgs) -> Result<ExitCode> {
    output::print_result(&context.create_client(flags)?.call::<ListPresence>(&NoInput {}).await?)
}
