//! Checks which names are known agents, so that a client can detect an unintended broadcast.

use bridge_model::{List, Name, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EdgeRoute, Effect, Operation, Spec};

pub struct MatchAgents;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchAgentsInput {
    /// The names to look up.
    #[serde(default)]
    pub names: List<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MatchAgentsOutput {
    /// The requested names that match a known agent, ignoring case and Unicode normalization.
    pub known: Vec<Name>,
    /// False if a gateway's client could not reach the gateway. `known` is then empty.
    pub authoritative: bool,
}

impl Operation for MatchAgents {
    const SPEC: Spec = Spec {
        // The scope of a send suffices, because its `unknownTargets` reveals the same information.
        scopes: &[Scope::MessagesWrite],
        // A POST, because the names can come from a message's text, and proxies log URLs.
        effect: Effect::Read,
        edge_route: EdgeRoute::MatchAgents,
        ..Spec::post("match_agents", "/v2/agents/match", "Check which names are known agents.")
    };
    type Input = MatchAgentsInput;
    type Output = MatchAgentsOutput;
}
