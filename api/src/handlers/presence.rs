//! Handles presence heartbeats, and lists the running instances.

use bridge_actors::{commands, queries};
use bridge_model::Presence;
use bridge_protocol::operations::{
    DEFAULT_LEASE, Heartbeat, HeartbeatInput, Leave, ListPresence, NoInput, PresenceOutput,
};
use bridge_protocol::{ApiError, Result, headers};

use crate::{Call, Handler};

impl Handler for Heartbeat {
    async fn run(call: &Call, input: HeartbeatInput) -> Result<Presence> {
        let lease_ms = input.lease_ms.unwrap_or(DEFAULT_LEASE).get();
        update_presence(call, input, lease_ms).await
    }
}

impl Handler for Leave {
    async fn run(call: &Call, _: NoInput) -> Result<Presence> {
        update_presence(call, HeartbeatInput::default(), 0).await
    }
}

async fn update_presence(call: &Call, input: HeartbeatInput, lease_ms: u32) -> Result<Presence> {
    let caller = call.caller()?;
    let now = call.workspace.now();
    let create_error =
        || ApiError::invalid(headers::INSTANCE, "must name the instance that is present");
    let presence = Presence {
        workspace: call.workspace.name().clone(),
        agent: caller.agent.clone(),
        instance: caller.instance.clone().ok_or_else(create_error)?,
        runtime_type: input.runtime_type,
        capabilities: input.capabilities.into_vec(),
        lease_expires_at: now.plus_ms(lease_ms.into()),
        last_seen_at: now,
    };
    commands::update_presence(&call.workspace, &presence).await?;
    Ok(presence)
}

impl Handler for ListPresence {
    async fn run(call: &Call, _: NoInput) -> Result<PresenceOutput> {
        Ok(PresenceOutput { agents: queries::list_presence(&call.workspace).await? })
    }
}
