//! Sending messages, and marking them read.

use std::sync::Arc;

use bridge_model::{
    Attachment, List, Message, MessageId, NewAttachments, NewMessage, Scope, UnknownTarget, limits,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SendDisposition;
use crate::{EdgeRoute, Operation, Protocol, Spec, ToolSpec};

pub struct Publish;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PublishOutput {
    pub message: Arc<Message>,
    /// The files that are attached to the message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// False if the idempotency key or id had already sent this message.
    pub created: bool,
    /// Targets that are not known agents. The message is stored for them, but check the spelling.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_targets: Vec<UnknownTarget>,
    /// Added by a gateway's client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disposition: Option<SendDisposition>,
    /// Added by a gateway's client. False while the message is queued, and its sequence is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authoritative: Option<bool>,
}

impl Operation for Publish {
    const SPEC: Spec = Spec {
        scopes: &[Scope::MessagesWrite],
        tool: Some(ToolSpec {
            recipient_arguments: &["targets", "group"],
            ..ToolSpec::with_description(
                "send",
                "Send a message. Each of its targets is notified and gets a delivery to claim; \
                 add deliveryPolicy {\"mode\":\"mailbox\"} if it only needs to be read. Without \
                 targets it is a broadcast, which every agent can read and which notifies nobody. \
                 To wait for a reply use ask, and to send one use reply. If the result has \
                 unknownTargets, check their spelling.",
            )
        }),
        can_broadcast: true,
        upload_path: Some("/v2/uploads/messages"),
        edge_route: EdgeRoute::Send,
        since: Protocol::V2_0,
        status: 201,
        is_in_console: true,
        is_batchable: true,
        ..Spec::post("publish_message", "/v2/messages", "Send a message to some agents, or to all.")
    };
    type Input = NewMessage;
    type Output = PublishOutput;

    fn has_attachments(input: &NewMessage) -> bool {
        !input.attachments.is_empty()
    }

    fn attachments_mut(input: &mut NewMessage) -> Option<&mut NewAttachments> {
        Some(&mut input.attachments)
    }
}

pub struct RecordReceipts;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReceiptsInput {
    /// Ids outside the caller's inbox are skipped.
    #[schemars(length(min = 1))]
    pub message_ids: List<MessageId, { limits::MAX_PAGE_ROWS }>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptsOutput {
    /// The number of messages that were unread before this call.
    pub recorded: usize,
}

impl Operation for RecordReceipts {
    const SPEC: Spec = Spec {
        scopes: &[Scope::ReceiptsWrite],
        since: Protocol::V2_0,
        is_idempotent: true,
        edge_route: EdgeRoute::Receipts,
        is_batchable: true,
        ..Spec::post(
            "record_receipt",
            "/v2/receipts",
            "Mark messages as read. This settles no work.",
        )
    };
    type Input = ReceiptsInput;
    type Output = ReceiptsOutput;
}
