//! Replies and trails. A *trail* is a message's status for each recipient, with its replies.

use std::sync::Arc;

use bridge_model::delivery::{DeliveryEvent, DeliveryStates, DeliveryView};
use bridge_model::{
    Attachment, AttachmentsByMessage, Choices, Content, IdempotencyKey, Json, LeaseToken, Message,
    MessageId, Moment, Name, NewAttachments, Outcome, Quorum, Scope, Sequence, WaitMs,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Progress, View};
use crate::{EdgeRoute, Operation, SessionAction, Spec, ToolAdapter, ToolSpec};

pub struct SendReply;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReplyInput {
    /// The message to reply to.
    pub message_id: MessageId,
    /// The reply, up to 65536 bytes.
    pub content: Content,
    /// If you claimed the message, its lease token. The reply then acknowledges the delivery.
    pub lease_token: Option<LeaseToken>,
    /// Default reply. The types progress, status, ack and receipt do not count as an answer.
    #[serde(rename = "type")]
    pub kind: Option<Name>,
    pub content_type: Option<Name>,
    /// Any JSON value to attach.
    pub data: Option<Json>,
    /// Files to attach: up to 16, and 16 MiB in total.
    #[serde(default, skip_serializing_if = "NewAttachments::is_empty")]
    pub attachments: NewAttachments,
    /// Repeating the call with this key returns the first reply. Omit it if you pass leaseToken.
    pub idempotency_key: Option<IdempotencyKey>,
    /// With leaseToken: the reply is a question, and the work is due again once it is answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_input: Option<bool>,
}

impl ReplyInput {
    pub fn new(message_id: MessageId, content: Content) -> Self {
        Self {
            message_id,
            content,
            lease_token: None,
            kind: None,
            content_type: None,
            data: None,
            attachments: NewAttachments::default(),
            idempotency_key: None,
            needs_input: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReplyOutput {
    pub message: Arc<Message>,
    /// The files that are attached to the reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// False if this reply had already been sent.
    pub created: bool,
    /// The caller's delivery of the message, if it is now acknowledged or waiting for an answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryView>,
}

impl Operation for SendReply {
    const SPEC: Spec = Spec {
        scopes: &[Scope::MessagesWrite],
        tool: Some(ToolSpec::with_description(
            "reply",
            "Reply to a message, by its id. The reply goes to its sender, in its thread. This \
             also marks the message as read and settles its delivery, if that is due. If you \
             claimed the message, pass the leaseToken. To ask the sender a question instead, \
             also set needsInput: the work is released, and a later claim returns the answer.",
        )),
        session_action: SessionAction::ReleaseLease,
        edge_route: EdgeRoute::AfterOutbox,
        upload_path: Some("/v2/uploads/messages/{messageId}/reply"),
        has_variable_rate_cost: true,
        status: 201,
        is_in_console: true,
        is_batchable: true,
        ..Spec::post(
            "reply",
            "/v2/messages/{messageId}/reply",
            "Reply to a message. This also marks it as read and acknowledges its delivery.",
        )
    };
    type Input = ReplyInput;
    type Output = ReplyOutput;

    fn has_attachments(input: &ReplyInput) -> bool {
        !input.attachments.is_empty()
    }

    fn attachments_mut(input: &mut ReplyInput) -> Option<&mut NewAttachments> {
        Some(&mut input.attachments)
    }
}

pub struct GetTrail;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TrailInput {
    pub message_id: MessageId,
    /// If the outcome is waiting, wait this long for it to change or for a question. For the sender only.
    pub wait_ms: Option<WaitMs>,
    pub view: Option<View>,
    /// Read the trail as of this time or sequence.
    pub at: Option<Moment>,
    /// The outcome is replied once this many targets have replied. Default: every target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<Quorum>,
    /// Return the progress reports after this sequence, such as 0. Any of them ends a wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_after: Option<Sequence>,
}

impl TrailInput {
    pub fn new(message_id: MessageId) -> Self {
        Self { message_id, wait_ms: None, view: None, at: None, quorum: None, progress_after: None }
    }
}

impl Operation for GetTrail {
    const SPEC: Spec = Spec {
        scopes: &[Scope::MessagesRead, Scope::DeliveriesRead],
        tool: Some(ToolSpec {
            adapter: ToolAdapter::Trail,
            ..ToolSpec::with_description(
                "trail",
                "Get the status of a message: who has read, claimed, completed or replied to it, \
                 with the replies and progress. With waitMs, wait for an outcome or a question. If the result has more: \
                 true, later replies were omitted; read the thread with history.",
            )
        }),
        is_in_console: true,
        registers_agent: false,
        ..Spec::get(
            "trail",
            "/v2/messages/{messageId}/trail",
            "Get who has read, claimed, completed or replied to a message, or wait for an outcome.",
        )
    };
    type Input = TrailInput;
    type Output = Trail;

    fn wait_ms(input: &TrailInput) -> Option<WaitMs> {
        input.wait_ms
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Trail {
    pub outcome: Outcome,
    /// True if the outcome is waiting until the sender replies to a recipient's question.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_input: bool,
    pub message: Arc<Message>,
    /// The answers that the message offers.
    #[serde(default, skip_serializing_if = "Choices::is_empty")]
    pub choices: Choices,
    /// If the outcome is replied: the choice that every reply selects, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Name>,
    /// The targets, or for a broadcast the agents that have read or replied to it.
    pub recipients: Vec<RecipientTrail>,
    /// Oldest first. A question is not among them.
    pub replies: Vec<Arc<Message>>,
    /// With progressAfter: up to 200 later progress reports, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<Progress>,
    /// The state of the caller's delivery of each message that has one, by message id.
    #[serde(default, skip_serializing_if = "DeliveryStates::is_empty")]
    pub delivery_states: DeliveryStates,
    /// The attachments of each message that has any, by message id.
    #[serde(default, skip_serializing_if = "AttachmentsByMessage::is_empty")]
    pub attachments: AttachmentsByMessage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecipientTrail {
    pub agent: Name,
    pub outcome: Outcome,
    /// The choice that the agent's first final reply selects, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Name>,
    /// Omitted for a past point in time, for which it is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<bool>,
    /// Present while the recipient's hooks delay the turn that this message would start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<bridge_model::Hold>,
    /// Omitted if the message has no delivery to this agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryView>,
    /// The delivery's latest events, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<DeliveryEvent>,
    /// The latest progress report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// The question whose answer the recipient is waiting for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Arc<Message>>,
    /// The recipient's earlier questions and the sender's answers, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conversation: Vec<Arc<Message>>,
}
