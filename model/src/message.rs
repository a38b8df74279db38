//! A message as submitted ([`NewMessage`]) and as stored ([`Message`]).
//!
//! Invariant: a [`Message`] is immutable, and contains no receipt or delivery state. Clients cache
//! messages, and treat any difference between two reads as corruption.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::codec::{Decode, Encode, impl_extended_codec};
use crate::{
    AtribReceiptId, BodyHash, Content, DeliveryPolicy, DomainError, FutureTime, IdempotencyKey,
    Json, LabelDigest, List, MessageExtras, MessageId, Name, NewAttachments, PolicyRequest,
    RecordHash, Sequence, Timestamp, TraceParent,
};

/// Listed in claim order.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Encode,
    Decode,
)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    Urgent,
    High,
    #[default]
    Info,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub id: MessageId,
    pub workspace: Name,
    pub source: Name,
    pub sequence: Sequence,
    #[serde(rename = "type")]
    pub kind: Name,
    pub content: Content,
    pub content_type: Name,
    pub targets: Vec<Name>,
    pub priority: Priority,
    pub delivery_policy: DeliveryPolicy,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causation_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<IdempotencyKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub atrib_receipt_id: Option<AtribReceiptId>,
    #[serde(default)]
    pub informed_by: Vec<RecordHash>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Json>,
    /// Stored with the message, but absent from its JSON form, and so always empty in a client.
    #[serde(skip)]
    pub extras: MessageExtras,
}

impl_extended_codec!(Message {
    id, workspace, source, sequence, kind, content, content_type, targets, priority,
    delivery_policy, created_at, project, data, thread_id, reply_to_id, correlation_id,
    causation_id, expires_at, idempotency_key, atrib_receipt_id, informed_by;
    last: metadata, extension: extras
});

impl Message {
    /// Estimates the memory that the message occupies.
    pub fn estimate_bytes(&self) -> usize {
        /// About the maximum size of an attachment's name and digest.
        const ATTACHMENT_BYTES: usize = 384;
        let json_fields = [&self.data, &self.metadata].into_iter().flatten();
        let json_bytes: usize = json_fields.map(|json| json.as_str().len()).sum();
        let attachment_bytes = self.extras.attachments.len() * ATTACHMENT_BYTES;
        let choice_bytes: usize = self.extras.choices.iter().map(|text| text.as_str().len()).sum();
        let text_bytes = self.content.as_str().len() + json_bytes + choice_bytes;
        size_of::<Self>() + text_bytes + attachment_bytes
    }

    pub fn key_digest(&self) -> Option<LabelDigest> {
        self.idempotency_key.as_ref().map(IdempotencyKey::to_digest)
    }

    /// Hashes the fields that a retry must repeat. Two messages are duplicates if and only if their
    /// hashes are equal. A duration is hashed instead of the time that it was resolved to.
    pub fn body_hash(&self) -> BodyHash {
        let mut normalized = Self {
            id: MessageId(uuid::Uuid::nil()),
            sequence: Sequence::ZERO,
            created_at: Timestamp::default(),
            ..self.clone()
        };
        normalized.targets.sort_unstable();
        normalized.informed_by.sort_unstable();
        normalized.extras.traceparent = None;
        if normalized.extras == MessageExtras::default() {
            return BodyHash::new(&normalized);
        }
        // A group's members may have changed before a retry.
        normalized.targets.retain(|_| self.extras.group.is_none());
        normalized.expires_at.take_if(|_| self.extras.expires_after_ms.is_some());
        if let DeliveryPolicy::Leased(retries) = &mut normalized.delivery_policy {
            retries.not_before.take_if(|_| self.extras.not_before_after_ms.is_some());
        }
        BodyHash::new(&(normalized, &self.extras))
    }
}

/// A message to send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewMessage {
    /// A free-form message type, such as request, result or context.
    #[serde(rename = "type")]
    pub kind: Name,
    /// The text, up to 65536 bytes.
    pub content: Content,
    /// The recipient agents, or group:NAME for any one member. If empty, the message is a broadcast.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub targets: List<Name>,
    /// Instead of targets: sends to every member of this group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<crate::GroupName>,
    /// A recipient's jobs with the same key run one at a time, in the order sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_key: Option<Name>,
    /// The message id, preferably a UUIDv7. Generated if omitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<MessageId>,
    /// Must be the caller, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Name>,
    /// A label that readers can filter by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Name>,
    /// Default text/plain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<Name>,
    /// Any JSON payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    /// Files to attach: up to 16, and 16 MiB in total.
    #[serde(default, skip_serializing_if = "NewAttachments::is_empty")]
    pub attachments: NewAttachments,
    /// The thread that this message belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<Name>,
    /// The id of the message that this replies to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causation_id: Option<Name>,
    /// Claim order: urgent, high, info. Default info.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    /// A time, or a duration such as 2h. The message is then hidden, and its queued deliveries die.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<FutureTime>,
    /// A W3C traceparent. Default: that of the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<TraceParent>,
    /// When the durations in this message start. Default: when it is received.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durations_from: Option<Timestamp>,
    /// Resending the same message with this key returns the original.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<IdempotencyKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub atrib_receipt_id: Option<AtribReceiptId>,
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub informed_by: List<RecordHash>,
    /// Any JSON about the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_policy: Option<PolicyRequest>,
}

impl NewMessage {
    /// Creates a broadcast with all optional fields unset.
    pub fn new(kind: Name, content: Content) -> Self {
        Self {
            kind,
            content,
            targets: List::default(),
            group: None,
            order_key: None,
            id: None,
            source: None,
            project: None,
            content_type: None,
            data: None,
            attachments: NewAttachments::default(),
            thread_id: None,
            reply_to_id: None,
            correlation_id: None,
            causation_id: None,
            priority: None,
            expires_at: None,
            traceparent: None,
            durations_from: None,
            idempotency_key: None,
            atrib_receipt_id: None,
            informed_by: List::default(),
            metadata: None,
            delivery_policy: None,
        }
    }

    pub fn has_durations(&self) -> bool {
        let not_before = self.delivery_policy.as_ref().and_then(|policy| policy.not_before);
        self.expires_at.into_iter().chain(not_before).any(|time| time.duration_ms().is_some())
    }

    /// Replaces each duration with a time, for a gateway that does not accept durations.
    pub fn resolve_durations(&mut self, now: Timestamp) {
        let start = self.durations_from.take().unwrap_or(now);
        let not_before = self.delivery_policy.iter_mut().flat_map(|policy| &mut policy.not_before);
        for time in self.expires_at.iter_mut().chain(not_before) {
            *time = time.resolve(start).into();
        }
    }

    fn check_routing(&self) -> Result<(), crate::ValidationError> {
        let mode = self.delivery_policy.as_ref().and_then(|policy| policy.mode);
        let is_mailbox = mode == Some(crate::DeliveryMode::Mailbox)
            || (self.targets.is_empty() && self.group.is_none());
        if self.group.is_some() && !self.targets.is_empty() {
            Err(crate::ValidationError::new("group", "cannot be combined with targets"))
        } else if self.order_key.is_some() && is_mailbox {
            Err(crate::ValidationError::new("orderKey", "needs a target and the leased mode"))
        } else {
            Ok(())
        }
    }

    /// Validates the message and applies defaults. The sequence is zero until the message is
    /// appended.
    pub fn complete(
        self,
        workspace: &Name,
        sender: &Name,
        default_id: MessageId,
        now: Timestamp,
    ) -> Result<Message, DomainError> {
        self.check_routing()?;
        if self.source.is_some_and(|source| source != *sender) {
            return Err(DomainError::PrincipalMismatch { field: "source" });
        }
        // The commit replaces a group's address with its members.
        let targets = match &self.group {
            Some(group) => vec![group.address().clone()],
            None => self.targets.into_vec(),
        };
        let policy = self.delivery_policy.unwrap_or_default();
        let durations_from = self.durations_from.unwrap_or(now);
        let expires_at = self.expires_at.map(|time| time.resolve(durations_from));
        let extras = MessageExtras {
            attachments: self.attachments.list_descriptions(),
            traceparent: self.traceparent,
            expires_after_ms: self.expires_at.and_then(FutureTime::duration_ms),
            not_before_after_ms: policy.not_before.and_then(FutureTime::duration_ms),
            order_key: self.order_key,
            group: self.group,
            ..MessageExtras::default()
        };
        Ok(Message {
            id: self.id.unwrap_or(default_id),
            workspace: workspace.clone(),
            source: sender.clone(),
            sequence: Sequence::ZERO,
            kind: self.kind,
            content: self.content,
            content_type: self.content_type.unwrap_or(Name::fixed("text/plain")),
            delivery_policy: policy.resolve(!targets.is_empty(), expires_at, durations_from)?,
            targets,
            priority: self.priority.unwrap_or_default(),
            created_at: now,
            project: self.project,
            data: self.data.filter(|json| !json.is_null()),
            thread_id: self.thread_id,
            reply_to_id: self.reply_to_id,
            correlation_id: self.correlation_id,
            causation_id: self.causation_id,
            expires_at,
            idempotency_key: self.idempotency_key,
            atrib_receipt_id: self.atrib_receipt_id,
            informed_by: self.informed_by.into_vec(),
            metadata: self.metadata.filter(|json| !json.is_null()),
            extras,
        })
    }
}

/// A target that may be misspelled: it is not a known agent, or it differs from an earlier known
/// agent only by case or Unicode normalization.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnknownTarget {
    pub name: Name,
    /// Known agents with a similar name, nearest first.
    pub near_matches: Vec<Name>,
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn build_message(json: &str) -> Message {
        let new: NewMessage = serde_json::from_str(json).unwrap();
        let id = MessageId::from_v1_number(json.len() as i64);
        new.complete(&Name::fixed("team"), &Name::fixed("lead"), id, Timestamp::default()).unwrap()
    }

    #[test]
    fn defaults_do_not_change_hash() {
        let implicit = build_message(r#"{"type":"t","content":"c","targets":["a","b"]}"#);
        let explicit = build_message(
            r#"{"content":"c","type":" t ","targets":["b","a","b"],"priority":"info","data":null,
                "contentType":"text/plain","informedBy":[],"source":"lead",
                "deliveryPolicy":{"mode":"leased","maxAttempts":5.0}}"#,
        );
        assert_eq!(implicit.body_hash(), explicit.body_hash());
    }

    #[test]
    fn retry_has_same_hash_and_key() {
        let first =
            build_message(r#"{"type":"t","content":"c","idempotencyKey":"k","metadata":[]}"#);
        let sequence = Sequence(9);
        let created_at = Timestamp::from_millis(9);
        assert_eq!(
            Message { sequence, created_at, ..first.clone() }.body_hash(),
            first.body_hash()
        );
        assert_eq!(first.key_digest(), Some(LabelDigest::new("k")));
        assert!(first.metadata.is_some() && first.delivery_policy == DeliveryPolicy::Mailbox);
    }

    const WITH_DURATIONS: &str = r#"{"type":"t","content":"c","targets":["a"],"metadata":1,
        "expiresAt":"2h","deliveryPolicy":{"notBefore":"10m"}}"#;

    #[test]
    fn durations_are_hashed_unresolved() {
        let first = build_message(WITH_DURATIONS);
        let retry = WITH_DURATIONS.replacen('{', r#"{"durationsFrom":"2030-01-01","#, 1);
        let retry = build_message(&retry);
        assert_eq!(retry.expires_at.unwrap().to_string(), "2030-01-01T02:00:00.000Z");
        assert_eq!(retry.body_hash(), first.body_hash());
        for (old, new) in [("2h", "3h"), ("10m", "11m"), ("2h", "1970-01-01T02:00:00Z")] {
            let different = build_message(&WITH_DURATIONS.replace(old, new));
            assert_ne!(different.body_hash(), first.body_hash(), "{new}");
        }
    }

    #[test]
    fn extras_are_stored() {
        let message = build_message(WITH_DURATIONS);
        assert_ne!(message.extras, MessageExtras::default());
        assert_eq!(crate::codec::decode(&crate::codec::encode(&message)), Ok(message));
    }

    #[test]
    fn empty_data_differs_from_absent() {
        let absent = build_message(r#"{"type":"t","content":"c"}"#);
        let empty = build_message(r#"{"type":"t","content":"c","data":{}}"#);
        assert_ne!(absent.body_hash(), empty.body_hash());
    }
}
