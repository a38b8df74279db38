//! Matches names against the workspace's known agents.

use bridge_actors::queries;
use bridge_protocol::Result;
use bridge_protocol::operations::{MatchAgents, MatchAgentsInput, MatchAgentsOutput};

use crate::{Call, Handler};

impl Handler for MatchAgents {
    async fn run(call: &Call, input: MatchAgentsInput) -> Result<MatchAgentsOutput> {
        let names = input.names.into_vec();
        let known = queries::filter_known_agents(&call.workspace, call.caller()?, names).await?;
        Ok(MatchAgentsOutput { known, authoritative: true })
    }
}
