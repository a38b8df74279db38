//! Replies to a message.
//!
//! Invariant: a reply under a lease and the ack of that lease are one commit. A worker that has
//! lost its lease publishes nothing, so the sender gets one reply however many workers attempt it.
//!
//! A *final* reply is one whose type is not interim. Its commit also marks the original message as
//! read and, if no lease is given, claims and acks a delivery that is due or suspended, so that the
//! work is not delivered again. Those are ordinary events, so replay and the console need no
//! special case.
//!
//! A *question* is a reply that suspends its delivery instead of acking it. The sender's final
//! reply to the question makes the delivery due, in the commit of that reply.

use std::sync::Arc;

use bridge_model::delivery::{Command, Delivery, DeliveryState, LeaseHolder};
use bridge_model::{
    BodyHash, DeliveryId, DomainError, LeaseMs, LeaseToken, Message, MessageId, MessageState, Name,
    NewMessage, is_interim_reply_type,
};
use bridge_protocol::operations::ReplyOutput;

use super::publish::{InsertOutcome, find_duplicate, publish_with, stage_message};
use super::receipts::stage_receipts;
use crate::runtime::Batch;
use crate::{Caller, IdempotencyToken, Result, Workspace, generate_id};

/// The length of the lease that a final reply takes and settles within one commit.
const IMPLICIT_LEASE: LeaseMs = LeaseMs::clamped(1000);

#[derive(Clone, Debug)]
pub struct ReplyRequest {
    /// The id of the original message, which must be in the caller's inbox.
    pub message_id: MessageId,
    pub lease_token: Option<LeaseToken>,
    pub reply: NewMessage,
    /// Whether the reply is a question. That requires `lease_token`.
    pub is_question: bool,
    /// Whether the caller is authorized to write receipts.
    pub can_mark_read: bool,
    /// Whether the caller is authorized both to claim and to ack a delivery.
    pub can_settle_unleased: bool,
}

/// Publishes the reply. If that acks or suspends a delivery, the output includes the delivery.
pub async fn send_reply(
    workspace: &Workspace,
    caller: &Caller,
    idempotency: IdempotencyToken,
    request: ReplyRequest,
) -> Result<ReplyOutput> {
    let ReplyRequest {
        message_id,
        lease_token,
        mut reply,
        is_question,
        can_mark_read,
        can_settle_unleased,
    } = request;
    let state = find_inbox_message(workspace, caller, message_id, lease_token.is_some()).await?;
    let original = workspace.load_message(state.sequence).await?;
    // A group job has one delivery, whose target is not the caller.
    let target = state.find_target_index(&caller.agent).unwrap_or(0);
    let delivery_id = Delivery::new(&state, target).map(|own| own.id());
    let is_final = is_question || !is_interim_reply_type(reply.kind.as_str());
    let settlement = match (lease_token, delivery_id) {
        (Some(_), None) => return Err(DomainError::NotLeased(message_id).into()),
        (Some(token), Some(id)) => {
            // A delivery is acked only once and a lease ends only once, so they can serve as the
            // idempotency key. The key is visible to the sender, who must not learn the token.
            let (kind, key) = if is_question {
                let digest = BodyHash::new(&token).to_uuid();
                (SettlementKind::Ask, format!("agent-bridge:question:{digest}"))
            } else {
                (SettlementKind::Ack, format!("agent-bridge:reply:{id}"))
            };
            reply.idempotency_key = key.parse().ok();
            Some(ReplySettlement { id, holder: caller.to_holder(token), kind })
        }
        (None, Some(id)) if is_final && can_settle_unleased => {
            let holder = caller.to_holder(LeaseToken(generate_id(workspace.now())));
            Some(ReplySettlement { id, holder, kind: SettlementKind::ClaimAndAck })
        }
        (None, _) => None,
    };
    let settled_id = settlement.as_ref().map(|settlement| settlement.id);
    let agent = caller.agent.clone();
    let stage = move |batch: &mut Batch, reply: &mut Arc<Message>| {
        let outcome = match &settlement {
            Some(settlement) => settlement.stage_with_reply(batch, reply)?,
            None => stage_message(batch, reply)?,
        };
        if !matches!(outcome, InsertOutcome::Inserted) || !is_final {
            return Ok(outcome);
        }
        if let Some(job) = state.conversation_of {
            let (question, answer) = (state.sequence, reply.sequence);
            batch.apply_by_id(job, &Command::Answer { agent: agent.clone(), question, answer })?;
        }
        if can_mark_read {
            let mut read_ids = list_received_answers(batch, delivery_id, &agent)?;
            read_ids.push(message_id);
            stage_receipts(batch, &agent, &read_ids)?;
        }
        Ok(outcome)
    };
    let reply = original.address_reply(reply);
    let published = publish_with(workspace, caller, idempotency, reply, stage).await?;
    let is_settled = |delivery: &Delivery| {
        delivery.status().state == DeliveryState::Acked
            || delivery.status().open_question() == Some(published.message.sequence)
    };
    // The reply is durable, so a read error must not report it as unsent.
    let delivery = settled_id
        .and_then(|id| workspace.read(|projection| projection.get_delivery(id)).unwrap_or_default())
        .filter(is_settled)
        .map(|delivery| delivery.to_view(workspace.name(), delivery.status(), None));
    Ok(ReplyOutput {
        attachments: published.message.list_attachments(),
        message: published.message,
        created: published.created,
        delivery,
    })
}

/// Finds message `id` in the caller's inbox, or among the group jobs that it can reply to.
async fn find_inbox_message(
    workspace: &Workspace,
    caller: &Caller,
    id: MessageId,
    has_lease_token: bool,
) -> Result<Arc<MessageState>> {
    let find_state = || -> Result<_> {
        let state = workspace.read(|projection| projection.find_message_by_id(id))?;
        let groups = workspace.read(|projection| Ok(projection.groups().clone()))?;
        let can_reply = |state: &Arc<MessageState>| {
            state.is_in_inbox_of(&caller.agent)
                || groups.can_reply(state, &caller.agent, has_lease_token)
        };
        Ok(state.filter(|state| !state.erased && can_reply(state)))
    };
    let state = match find_state()? {
        // Another node may have committed the message.
        None => workspace.wait_for_catch_up().await.and_then(|()| find_state())?,
        state => state,
    };
    Ok(state.ok_or(DomainError::NotInInbox(id))?)
}

/// The ids of the messages that `agent` has received in the conversation of `delivery_id`. A claim
/// returns them, so an agent that replies to the job has read them.
fn list_received_answers(
    batch: &Batch,
    delivery_id: Option<DeliveryId>,
    agent: &Name,
) -> Result<Vec<MessageId>> {
    let transaction = batch.transaction();
    let delivery = delivery_id.map_or(Ok(None), |id| transaction.get_delivery(id))?;
    let mut ids = Vec::new();
    for &sequence in delivery.iter().flat_map(|delivery| &delivery.job().conversation) {
        let state = transaction.get_message(sequence)?;
        let is_received = |state: &Arc<MessageState>| {
            state.header.source != *agent && state.is_in_inbox_of(agent)
        };
        ids.extend(state.filter(is_received).map(|state| state.header.id));
    }
    Ok(ids)
}

/// The change to a delivery that is committed together with a reply.
struct ReplySettlement {
    id: DeliveryId,
    holder: LeaseHolder,
    kind: SettlementKind,
}

enum SettlementKind {
    Ack,
    Ask,
    /// `holder` has no lease yet.
    ClaimAndAck,
}

impl ReplySettlement {
    fn stage_with_reply(
        &self,
        batch: &mut Batch,
        reply: &mut Arc<Message>,
    ) -> Result<InsertOutcome> {
        match self.kind {
            SettlementKind::Ack => {
                self.stage_leased(batch, reply, &Command::Ack { holder: self.holder.clone() })
            }
            SettlementKind::Ask => self.stage_question(batch, reply),
            SettlementKind::ClaimAndAck => self.stage_unleased(batch, reply),
        }
    }

    /// A repeat of a question finds its lease ended, and so is recognized by its key alone.
    fn stage_question(&self, batch: &mut Batch, reply: &mut Arc<Message>) -> Result<InsertOutcome> {
        let question = batch.next_sequence();
        let ask = Command::Ask { holder: self.holder.clone(), question };
        match find_duplicate(batch, reply, question)? {
            Some(InsertOutcome::Duplicate { existing, conflict })
                if existing.conversation_of == Some(self.id) =>
            {
                Ok(InsertOutcome::Duplicate { existing, conflict })
            }
            _ => self.stage_leased(batch, reply, &ask),
        }
    }

    /// Stages `reply` and `command`, or rejects both if `holder` has lost its lease.
    fn stage_leased(
        &self,
        batch: &mut Batch,
        reply: &mut Arc<Message>,
        command: &Command,
    ) -> Result<InsertOutcome> {
        let (_, decision) = batch.decide_by_id(self.id, command)?;
        let outcome = stage_message(batch, reply)?;
        match (&outcome, decision) {
            (InsertOutcome::Inserted, Some(decision)) => batch.stage_decision(&decision)?,
            (InsertOutcome::Duplicate { conflict, .. }, Some(_)) => {
                return Err(conflict.clone().into());
            }
            (_, None) => {}
        }
        Ok(outcome)
    }

    /// Stages `reply`, and then a claim and an ack if the reply is new and the delivery is due or
    /// suspended.
    fn stage_unleased(&self, batch: &mut Batch, reply: &mut Arc<Message>) -> Result<InsertOutcome> {
        let outcome = stage_message(batch, reply)?;
        if matches!(outcome, InsertOutcome::Inserted) {
            batch.apply_by_id(self.id, &Command::Resume)?;
            let claim = Command::Claim { holder: self.holder.clone(), lease_ms: IMPLICIT_LEASE };
            if batch.apply_by_id(self.id, &claim)?.is_some() {
                batch.apply_by_id(self.id, &Command::Ack { holder: self.holder.clone() })?;
            }
        }
        Ok(outcome)
    }
}
