//! Sending a request to one or several agents, and waiting for their replies.

use std::sync::Arc;

use bridge_model::delivery::{DeliveryState, DeliveryView};
use bridge_model::{
    AskOutcome, Attachment, BlockReason, Choices, Content, FutureTime, IdempotencyKey, Json, List,
    Message, MessageId, Name, NewAttachments, Outcome, PolicyRequest, Priority, Quorum, Scope,
    UnknownTarget, WaitMs, is_interim_reply_type,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RecipientTrail, Trail};
use crate::{EdgeRoute, Operation, Spec, ToolAdapter, ToolSpec};

/// Below the 60-second timeout that agent hosts apply to a tool call.
pub const DEFAULT_ASK_WAIT: WaitMs = WaitMs::clamped(30_000);

pub struct Ask;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AskInput {
    /// The agent to ask, or group:NAME for any one member. Required unless targets is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Name>,
    /// Several agents to ask, instead of target. The result has one entry in answers for each.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub targets: List<Name>,
    /// Stop waiting once this many targets have replied. By default, wait for every target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<Quorum>,
    /// The request, up to 65536 bytes.
    pub content: Content,
    /// Up to 10 answers to offer, the approving one first. The result's choice is the one selected.
    #[serde(default, skip_serializing_if = "Choices::is_empty")]
    pub choices: Choices,
    /// How long to wait for the reply. Default 30000.
    pub wait_ms: Option<WaitMs>,
    /// Default request.
    #[serde(rename = "type")]
    pub kind: Option<Name>,
    /// The thread to continue. By default a new one starts.
    pub thread_id: Option<Name>,
    pub project: Option<Name>,
    pub priority: Option<Priority>,
    /// A target's jobs with the same key run one at a time, in the order sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_key: Option<Name>,
    pub content_type: Option<Name>,
    /// Any JSON value to attach.
    pub data: Option<Json>,
    /// Files to attach: up to 16, and 16 MiB in total.
    #[serde(default, skip_serializing_if = "NewAttachments::is_empty")]
    pub attachments: NewAttachments,
    /// The request expires if it is unclaimed at this time, or after a duration such as 2h.
    pub expires_at: Option<FutureTime>,
    /// Repeating the call with this key waits for the first request's reply.
    pub idempotency_key: Option<IdempotencyKey>,
    pub delivery_policy: Option<PolicyRequest>,
    /// Send even if the target is unknown and a known agent has a similar name. Default false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_unknown: Option<bool>,
}

impl AskInput {
    pub fn new(target: Name, content: Content) -> Self {
        Self { target: Some(target), ..Self::for_targets(List::default(), content) }
    }

    pub fn for_targets(targets: List<Name>, content: Content) -> Self {
        Self {
            target: None,
            targets,
            quorum: None,
            content,
            choices: Choices::default(),
            wait_ms: None,
            kind: None,
            thread_id: None,
            project: None,
            priority: None,
            order_key: None,
            content_type: None,
            data: None,
            attachments: NewAttachments::default(),
            expires_at: None,
            idempotency_key: None,
            delivery_policy: None,
            allow_unknown: None,
        }
    }

    /// Whether the output has `answers`.
    pub fn is_fan_out(&self) -> bool {
        !self.targets.is_empty() || self.quorum.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", bound(deserialize = "O: Deserialize<'de>"))]
pub struct AskOutput<O = Outcome> {
    pub outcome: O,
    /// The request's id.
    pub message_id: MessageId,
    pub thread_id: Name,
    /// If the outcome is replied: the choice that every reply selects, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Arc<Message>>,
    /// A recipient's question. The request makes no progress until you reply to this message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Arc<Message>>,
    /// The files that are attached to the reply or the question.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// With targets or quorum: the outcome for each target, instead of reply and delivery.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answer<O>>,
    /// Unless the outcome is replied: the request's status, and what to do next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Unless the outcome is replied: the request's delivery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryView>,
    /// The targets that are not known agents. Check their spelling.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_targets: Vec<UnknownTarget>,
}

/// The outcome of a request for one of its targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answer<O = Outcome> {
    pub target: Name,
    pub outcome: O,
    /// The choice that the reply selects, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Arc<Message>>,
    /// The target's question, until you reply to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Arc<Message>>,
    /// The files that are attached to the reply or the question.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Unless the outcome is replied: the status of the target's work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Unless the outcome is replied: the target's delivery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryView>,
}

impl From<Trail> for AskOutput {
    fn from(trail: Trail) -> Self {
        Self::new(&trail, trail.message.targets.len() > 1)
    }
}

impl AskOutput {
    /// Summarizes the `trail` of a request. The result has `answers` only if `is_fan_out`.
    pub fn new(trail: &Trail, is_fan_out: bool) -> Self {
        let request = &trail.message;
        let mut answers =
            Vec::from_iter(request.targets.iter().map(|name| Answer::new(trail, name)));
        let mut questions = answers.iter().filter_map(|answer| answer.question.clone());
        let question = questions.next().filter(|_| trail.needs_input);
        let status = if is_fan_out {
            let reply_count =
                answers.iter().filter(|answer| answer.outcome == Outcome::Replied).count();
            Some(format!("{reply_count} of {} targets have replied.", answers.len()))
        } else {
            answers.first().and_then(|answer| answer.note.clone())
        };
        let next_step = describe_next_step(trail, question.as_deref());
        let note = Vec::from_iter(status.into_iter().chain(next_step)).join(" ");
        let (reply, delivery) = answers
            .pop_if(|_| !is_fan_out)
            .map_or_default(|answer| (answer.reply, answer.delivery));
        Self {
            outcome: trail.outcome,
            message_id: request.id,
            thread_id: request.thread(),
            choice: trail.choice.clone(),
            attachments: list_attachments(trail, question.as_deref().or(reply.as_deref())),
            reply,
            question,
            answers,
            note: (trail.outcome != Outcome::Replied).then_some(note),
            delivery,
            unknown_targets: Vec::new(),
        }
    }

    /// The replies that answer the request.
    pub fn list_replies(&self) -> impl Iterator<Item = &Arc<Message>> {
        self.reply.iter().chain(self.answers.iter().flat_map(|answer| &answer.reply))
    }

    /// Reports each question as the outcome `needs_input`, with the question as `reply`.
    pub fn into_ask_result(self) -> AskOutput<AskOutcome> {
        let convert_answer = |answer: Answer| Answer {
            target: answer.target,
            outcome: AskOutcome::new(answer.outcome, answer.question.is_some()),
            choice: answer.choice,
            reply: answer.question.or(answer.reply),
            question: None,
            attachments: answer.attachments,
            note: answer.note,
            delivery: answer.delivery,
        };
        AskOutput {
            outcome: AskOutcome::new(self.outcome, self.question.is_some()),
            message_id: self.message_id,
            thread_id: self.thread_id,
            choice: self.choice,
            reply: self.question.or(self.reply),
            question: None,
            answers: self.answers.into_iter().map(convert_answer).collect(),
            attachments: self.attachments,
            note: self.note,
            delivery: self.delivery,
            unknown_targets: self.unknown_targets,
        }
    }
}

impl Answer {
    /// `trail` lacks `target` if the wait for it failed.
    fn new(trail: &Trail, target: &Name) -> Self {
        let recipient = trail.recipients.iter().find(|recipient| recipient.agent == *target);
        let outcome = recipient.map_or(Outcome::Waiting, |recipient| recipient.outcome);
        // The reply to a group job is that of the member that last claimed it.
        let claimant =
            recipient.and_then(|recipient| recipient.delivery.as_ref()?.claimed_by.as_ref());
        let is_final_reply = |reply: &&Arc<Message>| {
            reply.source == *claimant.unwrap_or(target)
                && !is_interim_reply_type(reply.kind.as_str())
        };
        let is_replied = outcome == Outcome::Replied;
        let describe = || recipient.map_or("The wait was interrupted.".into(), describe_status);
        let unanswered = recipient.filter(|_| !is_replied);
        let reply = trail.replies.iter().find(is_final_reply).cloned();
        let question = unanswered.and_then(|recipient| recipient.question.clone());
        Self {
            target: target.clone(),
            outcome,
            choice: recipient.and_then(|recipient| recipient.choice.clone()),
            attachments: list_attachments(trail, question.as_deref().or(reply.as_deref())),
            reply,
            question,
            note: (!is_replied).then(describe),
            delivery: unanswered.and_then(|recipient| recipient.delivery.clone()),
        }
    }
}

fn list_attachments(trail: &Trail, message: Option<&Message>) -> Vec<Attachment> {
    message.and_then(|message| trail.attachments.get(&message.id)).cloned().unwrap_or_default()
}

fn describe_next_step(trail: &Trail, question: Option<&Message>) -> Option<String> {
    let keep_waiting = format!("use trail with message id {} and a wait time.", trail.message.id);
    match question {
        Some(question) => Some(format!(
            "Do not send the request again. Reply to the question, whose message id is {}, and \
             then {keep_waiting}",
            question.id
        )),
        None => (trail.outcome == Outcome::Waiting).then(|| {
            format!(
                "The request is still open, so do not send it again. To keep waiting, {keep_waiting}"
            )
        }),
    }
}

fn describe_status(
    RecipientTrail { agent, outcome, read, held, delivery, conversation, .. }: &RecipientTrail,
) -> String {
    use DeliveryState::*;
    let attempt = delivery.as_ref().map_or(0, |delivery| delivery.attempt);
    let error = delivery.as_ref().and_then(|delivery| delivery.last_error.as_ref());
    let error = error.map_or("", |error| error.as_str());
    let deferral = delivery.as_ref().and_then(|delivery| delivery.deferral.as_ref());
    let blocked_by = delivery.as_ref().and_then(|delivery| delivery.blocked_by);
    match delivery.as_ref().map(|delivery| delivery.state) {
        Some(Pending) if let Some(reason) = blocked_by => describe_block(agent, reason),
        None if *outcome == Outcome::Expired => "The request expired without a reply.".into(),
        None | Some(Pending) if let Some(hold) = held => hold.describe_delay(agent),
        Some(Pending) if !conversation.is_empty() => {
            format!("{agent} has not claimed the request again since its question.")
        }
        None | Some(Pending) if *read == Some(true) => {
            format!("{agent} has read the request, but has not claimed it.")
        }
        None | Some(Pending) => format!("{agent} has not read or claimed the request yet."),
        Some(Claimed) => format!("{agent} is working on the request (attempt {attempt})."),
        Some(Retrying) if let Some(deferral) = deferral => {
            let reason = deferral.reason.as_ref().map_or_default(|reason| format!(" ({reason})"));
            format!("{agent} has deferred the request until {}{reason}.", deferral.until)
        }
        Some(Retrying) if delivery.as_ref().is_some_and(|delivery| delivery.needs_input) => {
            format!("{agent} is waiting for the answer to a question.")
        }
        Some(Retrying) => {
            format!("Attempt {attempt} by {agent} failed ({error}) and will be retried.")
        }
        Some(Acked) => format!("{agent} finished the work without a reply."),
        Some(Dead) => format!("The request to {agent} is dead: {error}"),
        Some(Cancelled) => format!("The request to {agent} was cancelled."),
    }
}

fn describe_block(agent: &Name, reason: BlockReason) -> String {
    match reason {
        BlockReason::OrderKey => format!("{agent} has another open job with this order key."),
        BlockReason::Pause => format!("The queue of {agent} is paused."),
        BlockReason::MaxActive => format!("{agent} holds as many jobs as its maxActive allows."),
    }
}

impl Operation for Ask {
    const SPEC: Spec = Spec {
        scopes: &[Scope::MessagesWrite, Scope::MessagesRead, Scope::DeliveriesRead],
        tool: Some(ToolSpec {
            adapter: ToolAdapter::Ask,
            recipient_arguments: &["target"],
            ..ToolSpec::with_description(
                "ask",
                "Send a request to one agent, or with targets to several, and wait for the reply, \
                 for at most 50 seconds. If the outcome is waiting, the request is still open: do \
                 not ask again, but call trail with its messageId and a waitMs, or continue until \
                 you are notified of the reply. If the result has a question, first reply to \
                 that. After unknown_target, correct the name; set allowUnknown only for an agent \
                 that has not started yet.",
            )
        }),
        edge_route: EdgeRoute::AfterOutbox,
        default_wait_ms: Some(DEFAULT_ASK_WAIT),
        upload_path: Some("/v2/uploads/ask"),
        ..Spec::post("ask", "/v2/ask", "Send a request to one or more agents and wait for replies.")
    };
    type Input = AskInput;
    type Output = AskOutput;

    fn has_attachments(input: &AskInput) -> bool {
        !input.attachments.is_empty()
    }

    fn attachments_mut(input: &mut AskInput) -> Option<&mut NewAttachments> {
        Some(&mut input.attachments)
    }

    fn wait_ms(input: &AskInput) -> Option<WaitMs> {
        input.wait_ms.or(Some(DEFAULT_ASK_WAIT))
    }
}
