//! Handles `ask`, `reply` and `trail`.

use std::time::Duration;

use bridge_actors::commands::ReplyRequest;
use bridge_actors::queries::TrailQuery;
use bridge_actors::{IdempotencyToken, commands, generate_id, queries};
use bridge_model::delivery::DeliveryStates;
use bridge_model::{
    AskOutcome, AttachmentsByMessage, BodyHash, DeliveryMode, List, MessageId, Name, NewMessage,
    Outcome, Scope, validate_quorum,
};
use bridge_protocol::operations::{
    Ask, AskInput, AskOutput, DEFAULT_ASK_WAIT, GetTrail, ReplyInput, ReplyOutput, SendReply,
    Trail, TrailInput, View, to_timeout,
};
use bridge_protocol::{ApiError, Result};

use crate::{Call, Handler, RateCost};

/// How long a wait lasts if its message already needs input. A client that does not know about
/// questions sees the outcome `waiting` and polls again at once, so this bounds its request rate.
const OPEN_QUESTION_WAIT: Duration = Duration::from_secs(1);

impl Handler for Ask {
    async fn run(call: &Call, mut input: AskInput) -> Result<AskOutput> {
        let caller = call.caller()?;
        let workspace = &call.workspace;
        let targets = resolve_targets(&input)?;
        let is_fan_out = input.is_fan_out();
        // `wait_ms` is not hashed, because a retry has less time left.
        let timeout = to_timeout(input.wait_ms.take().or(Some(DEFAULT_ASK_WAIT)));
        let quorum = input.quorum.take();
        let allow_unknown = input.allow_unknown.take().unwrap_or(false);
        let idempotency = call.create_upload_token::<Self>(&input)?;
        let choices = std::mem::take(&mut input.choices);
        let mode = input.delivery_policy.as_ref().and_then(|policy| policy.mode);
        if !choices.is_empty() && mode == Some(DeliveryMode::Mailbox) {
            return Err(ApiError::invalid("choices", "needs the leased mode"));
        }
        let mut request = build_request(input, targets, generate_id(workspace.now()));
        let span = call.start_send_span(&mut request);
        let published = commands::publish_request(
            workspace,
            caller,
            idempotency,
            request,
            choices,
            allow_unknown,
        )
        .await?;
        span.finish(&published.message);
        let query = TrailQuery { message_id: published.message.id, quorum, progress_after: None };
        // The request is durable, so a later error must not report it as unsent.
        let trail = queries::wait_for_outcome(workspace, caller, query, timeout).await;
        let trail = trail.unwrap_or(Trail {
            outcome: Outcome::Waiting,
            needs_input: false,
            choices: published.message.extras.choices.clone(),
            choice: None,
            message: published.message,
            recipients: Vec::new(),
            replies: Vec::new(),
            reports: Vec::new(),
            delivery_states: DeliveryStates::new(),
            attachments: AttachmentsByMessage::new(),
        });
        let output = AskOutput::new(&trail, is_fan_out);
        // The caller receives the replies in this response, so mark them as read to prevent a later
        // notification. A question stays unread until it is answered.
        let reply_ids = Vec::from_iter(output.list_replies().map(|reply| reply.id));
        if !reply_ids.is_empty() && call.has_scope(Scope::ReceiptsWrite) {
            let receipt_idempotency = IdempotencyToken::generate(workspace.now());
            let _ =
                commands::record_receipts(workspace, caller, receipt_idempotency, reply_ids).await;
        }
        let mut unknown_targets = published.unknown_targets;
        unknown_targets.retain(|target| {
            let recipient =
                trail.recipients.iter().find(|recipient| recipient.agent == target.name);
            recipient.is_none_or(|recipient| {
                recipient.outcome == Outcome::Waiting && recipient.question.is_none()
            })
        });
        Ok(AskOutput { unknown_targets, ..output })
    }
}

/// Returns the agents to ask. There is at least one, so a request is never a broadcast.
fn resolve_targets(input: &AskInput) -> Result<List<Name>> {
    let targets = match (&input.target, input.targets.is_empty()) {
        (Some(target), true) => target.clone().into(),
        (None, false) => input.targets.clone(),
        (Some(_), false) => {
            return Err(ApiError::invalid("targets", "cannot be combined with target"));
        }
        (None, true) => {
            return Err(ApiError::invalid("target", "is required, unless targets is set"));
        }
    };
    validate_quorum(input.quorum, targets.len())?;
    Ok(targets)
}

/// Builds the request message. Without a `thread_id`, the thread is named by `id`, or by a hash of
/// the idempotency key if there is one, so that a retry builds the same message.
fn build_request(input: AskInput, targets: List<Name>, id: MessageId) -> NewMessage {
    // The order of the targets does not distinguish two requests.
    let first_target = targets.iter().min();
    let key_hash = input.idempotency_key.as_ref().map(|key| BodyHash::new(&(first_target, key)));
    let new_thread_id = key_hash.map_or(id, |hash| MessageId(hash.to_uuid()));
    NewMessage {
        id: Some(id),
        targets,
        thread_id: input.thread_id.or(Some(new_thread_id.into())),
        project: input.project,
        priority: input.priority,
        order_key: input.order_key,
        content_type: input.content_type,
        data: input.data,
        attachments: input.attachments,
        expires_at: input.expires_at,
        idempotency_key: input.idempotency_key,
        delivery_policy: input.delivery_policy,
        ..NewMessage::new(input.kind.unwrap_or(Name::fixed("request")), input.content)
    }
}

impl Handler for SendReply {
    fn get_rate_cost(call: &Call, input: &ReplyInput) -> Result<RateCost> {
        let default_cost = RateCost::for_call(call.spec);
        let Some(lease_token) = input.lease_token else { return Ok(default_cost) };
        let delivery_id =
            queries::find_delivery_id(&call.workspace, call.caller()?, input.message_id)?;
        call.exempt_live_leases(delivery_id.map(|id| (id, lease_token)), default_cost)
    }

    async fn run(call: &Call, input: ReplyInput) -> Result<ReplyOutput> {
        if input.lease_token.is_some() {
            call.require_scope(Scope::DeliveriesSettle).await?;
            if input.idempotency_key.is_some() {
                let reason = "cannot be combined with a lease, which already allows only one reply";
                return Err(ApiError::invalid("idempotencyKey", reason));
            }
        }
        let is_question = input.needs_input == Some(true);
        if is_question && input.lease_token.is_none() {
            let reason = "requires leaseToken; claim the message, and pass that claim's token";
            return Err(ApiError::invalid("needsInput", reason));
        }
        let default_type = Name::fixed(if is_question { "question" } else { "reply" });
        let idempotency = call.create_upload_token::<Self>(&input)?;
        let reply = NewMessage {
            content_type: input.content_type,
            data: input.data,
            attachments: input.attachments,
            idempotency_key: input.idempotency_key,
            traceparent: call.traceparent,
            ..NewMessage::new(input.kind.unwrap_or(default_type), input.content)
        };
        let request = ReplyRequest {
            message_id: input.message_id,
            lease_token: input.lease_token,
            reply,
            is_question,
            can_mark_read: call.has_scope(Scope::ReceiptsWrite),
            can_settle_unleased: call.has_scope(Scope::DeliveriesClaim)
                && call.has_scope(Scope::DeliveriesSettle),
        };
        let output =
            commands::send_reply(&call.workspace, call.caller()?, idempotency, request).await?;
        call.record_reply_span(&output.message);
        Ok(output)
    }
}

impl Handler for GetTrail {
    async fn run(call: &Call, input: TrailInput) -> Result<Trail> {
        let workspace = &call.workspace;
        let mut timeout = to_timeout(input.wait_ms);
        let TrailInput { message_id, quorum, progress_after, .. } = input;
        let query = TrailQuery { message_id, quorum, progress_after };
        if timeout.is_zero() {
            let as_of = call.resolve_view(input.view, input.at).await?;
            return Ok(queries::get_trail(workspace, &as_of, query).await?);
        }
        if input.at.is_some() || input.view == Some(View::Workspace) {
            return Err(ApiError::invalid(
                "waitMs",
                "cannot be combined with at or view workspace",
            ));
        }
        let caller = call.caller()?;
        let may_be_old_client = quorum.is_none() && progress_after.is_none();
        if may_be_old_client
            && queries::get_outcome(workspace, caller, query)? == AskOutcome::NeedsInput
        {
            let delay = timeout.min(OPEN_QUESTION_WAIT);
            tokio::time::sleep(delay).await;
            timeout -= delay;
        }
        Ok(queries::wait_for_outcome(workspace, caller, query, timeout).await?)
    }
}
