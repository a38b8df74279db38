//! Looks up known agents before a send.
//!
//! Invariant: the lookup never prevents an offline send. It uses the same timeout as a send. During
//! an outage, in which a send is queued in the outbox, it returns no agents and `authoritative:
//! false` instead of an error.

use bridge_protocol::ErrorCode;
use bridge_protocol::operations::{MatchAgents, MatchAgentsInput, MatchAgentsOutput};

use super::Edge;
use super::handshake::ServerKind;
use super::send::{MAX_SEND_DELAY, is_short_rate_limit};
use super::sync_state::SyncState;
use crate::retry::retry_call;
use crate::{ClientError, Result};

impl Edge {
    pub(super) async fn match_agents(&self, input: MatchAgentsInput) -> Result<MatchAgentsOutput> {
        // Retries after a short rate limit, as a send does. Otherwise the send could commit without
        // the result of this lookup.
        let get_delay = |error: &ClientError| is_short_rate_limit(error).then_some(MAX_SEND_DELAY);
        let result = tokio::select! {
            biased;
            result = retry_call(|| self.request_agent_matches(&input), get_delay) => result,
            error = self.wait_for_send_timeout() => Err(error),
        };
        match result {
            // A gateway of release 1.0.0 does not have the route.
            Err(error) if error.is_outage() || error.code() == Some(ErrorCode::NotFound) => {
                Ok(MatchAgentsOutput::default())
            }
            result => result,
        }
    }

    async fn request_agent_matches(&self, input: &MatchAgentsInput) -> Result<MatchAgentsOutput> {
        SyncState::read(&self.directory).check_retry_after()?;
        match self.remote.negotiate_protocol().await {
            Ok(ServerKind::Extended) => self.remote.call_once::<MatchAgents>(input).await,
            Err(error) if !error.is_outage() => Err(error),
            _ => Ok(MatchAgentsOutput::default()),
        }
    }
}
