//! Reconstructs inboxes and queues at an earlier point in history.
//!
//! The replay uses the same projection code as a node, so the same rules apply to past and current
//! state. A message that was erased after that point is counted, but its text is unavailable.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bridge_journal::{Head, History};
use bridge_model::delivery::{
    Delivery, DeliveryState, DeliveryStates, DeliverySummary, DeliveryView,
};
use bridge_model::{Message, MessageId, Name, Sequence, Timestamp};
use bridge_projections::{DeliveryQuery, Projection, decode_private_payload};
use bridge_protocol::operations::{HistoryQuery, ReceiptState, Side};
use serde::Serialize;

use crate::projector::{OwnedIndex, Projector};
use crate::{Moment, Result};

const COUNT_BATCH_SIZE: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkspaceState {
    pub workspace: Name,
    /// The last event that was replayed.
    pub sequence: Sequence,
    pub time: Timestamp,
    pub agents: Vec<AgentState>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AgentState {
    pub agent: Name,
    pub inbox: usize,
    pub unread: usize,
    /// The number of the agent's deliveries in each state.
    pub queue: BTreeMap<DeliveryState, u64>,
    #[serde(flatten)]
    pub detail: Option<AgentDetail>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentDetail {
    /// Newest first.
    pub messages: Vec<InboxEntry>,
    /// The state of the agent's delivery of each of those messages, by message id.
    #[serde(skip_serializing_if = "DeliveryStates::is_empty")]
    pub delivery_states: DeliveryStates,
    /// Oldest first.
    pub open_deliveries: Vec<DeliveryView>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InboxEntry {
    pub id: MessageId,
    pub read: bool,
    /// `None` if the message has been erased.
    pub message: Option<Arc<Message>>,
}

/// Selects one agent, with at most `limit` of its messages and `limit` of its open deliveries.
pub struct AgentQuery {
    pub agent: Name,
    pub limit: usize,
}

/// Returns every agent's counts as of `until`, or with `query`, one agent's counts and details.
pub async fn replay_state(
    history: &History,
    workspace: &Name,
    until: Moment,
    query: Option<AgentQuery>,
) -> Result<WorkspaceState> {
    let index = OwnedIndex::create_temporary()?;
    let projection =
        Projector::replay_history(history, workspace, &index.store, until).await?.projection;
    let Head { sequence, time: last_event_time, .. } = projection.head();
    let time = if let Moment::Time(time) = until { time } else { last_event_time };
    let mut view = AsOfView { projection, time };
    let agents = match query {
        Some(AgentQuery { agent, limit }) => {
            let detail = view.load_detail(history, workspace, &agent, limit).await?;
            vec![AgentState { detail: Some(detail), ..view.load_counts(&agent)? }]
        }
        None => {
            view.list_agents().iter().map(|agent| view.load_counts(agent)).collect::<Result<_>>()?
        }
    };
    Ok(WorkspaceState { workspace: workspace.clone(), sequence, time, agents })
}

struct AsOfView {
    projection: Projection,
    time: Timestamp,
}

impl AsOfView {
    fn list_agents(&self) -> BTreeSet<Name> {
        self.projection.list_agents().cloned().collect()
    }

    fn load_counts(&mut self, agent: &Name) -> Result<AgentState> {
        let queue = self.projection.count_queue(agent, self.time);
        Ok(AgentState {
            agent: agent.clone(),
            inbox: self.count_messages(agent, ReceiptState::Any)?,
            unread: self.count_messages(agent, ReceiptState::Unread)?,
            queue: DeliveryState::ALL.map(|state| (state, queue.count_in_state(state))).into(),
            detail: None,
        })
    }

    fn count_messages(&self, agent: &Name, receipt_state: ReceiptState) -> Result<usize> {
        let mut query =
            HistoryQuery { receipt_state, limit: COUNT_BATCH_SIZE, ..Default::default() };
        let mut count = 0;
        loop {
            let page = self.projection.query_history(agent, &query, self.time)?;
            let Some(&last) = page.last() else { return Ok(count) };
            count += page.len();
            query.after = last;
        }
    }

    async fn load_detail(
        &mut self,
        history: &History,
        workspace: &Name,
        agent: &Name,
        limit: usize,
    ) -> Result<AgentDetail> {
        let query_newest = |receipt_state| {
            let query =
                HistoryQuery { receipt_state, newest_first: true, limit, ..Default::default() };
            self.projection.query_history(agent, &query, self.time)
        };
        let inbox = query_newest(ReceiptState::Any)?;
        let read = query_newest(ReceiptState::Read)?;
        let mut messages = Vec::new();
        for record in history.open_reader(workspace).await?.fetch(&inbox).await? {
            messages.push(InboxEntry {
                id: uuid::Uuid::from_bytes(record.envelope().aggregate.id).into(),
                read: read.contains(&record.sequence()),
                message: decode_private_payload(&record)?.and_then(|private| private.message),
            });
        }
        let mut delivery_states = DeliveryStates::new();
        for message in messages.iter().filter_map(|entry| entry.message.as_ref()) {
            let message_state = self.projection.get_message(message.sequence)?;
            let delivery = message_state.and_then(|message_state| {
                Delivery::new(&message_state, message_state.find_target_index(agent)?)
            });
            if let Some(state) = delivery.map(|delivery| delivery.status().state) {
                delivery_states.insert(message.id, DeliverySummary::new(message, state));
            }
        }
        let states = DeliveryState::ALL.into_iter().filter(|state| state.is_open()).collect();
        let query = DeliveryQuery { role: Side::Recipient, states, limit, ..Default::default() };
        let deliveries = self.projection.query_deliveries(agent, &query)?;
        let views =
            deliveries.iter().map(|delivery| delivery.to_view(workspace, delivery.status(), None));
        Ok(AgentDetail { messages, delivery_states, open_deliveries: views.collect() })
    }
}
