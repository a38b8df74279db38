//! One command that publishes several messages in order.
//!
//! Invariant: the command is decided once, and a repeat returns the first result. Its events are
//! one for each message that it created, in request order.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bridge_model::{DomainError, Message, NewMessage, Sequence};

use super::groups::find_group_rejection;
use super::publish::{InsertOutcome, find_duplicate, resolve_insert, stage_message};
use crate::runtime::{Batch, Execution, execute_batch_once};
use crate::{Caller, Error, IdempotencyToken, Result, Workspace, generate_id};

/// The stored message and whether the batch created it, or the reason why it was rejected.
pub type BatchMessageResult = Result<(Arc<Message>, bool), DomainError>;

/// A message with its defaults filled in, or the reason why it is invalid.
type ValidatedMessage = Result<Arc<Message>, DomainError>;

/// What the command decided for one message.
enum PartDecision {
    Rejected(DomainError),
    /// The message of this request, which is either new or a duplicate.
    Submitted(InsertOutcome, Arc<Message>),
    /// A previous attempt of this command created the message at this sequence.
    Recorded(Sequence),
}

/// Publishes `messages` in one commit, so that their sequences are in request order. A rejected
/// message does not affect the others.
pub async fn publish_batch(
    workspace: &Workspace,
    caller: &Caller,
    idempotency: IdempotencyToken,
    messages: Vec<NewMessage>,
) -> Result<Vec<BatchMessageResult>> {
    let now = workspace.now();
    let validate = |message: NewMessage| {
        message.complete(workspace.name(), &caller.agent, generate_id(now), now).map(Arc::new)
    };
    let messages: Arc<[ValidatedMessage]> = messages.into_iter().map(validate).collect();
    let decide = {
        let caller = caller.clone();
        let messages = messages.clone();
        move |batch: &mut Batch| decide_parts(batch, &caller, idempotency, &messages)
    };
    let decisions = match execute_batch_once(workspace, caller, idempotency, decide).await? {
        Execution::Decided(decisions) => decisions,
        Execution::Repeated(records) => {
            let recorded = records[0].sequence()..=records[records.len() - 1].sequence();
            workspace
                .submit(move |batch| rebuild_decisions(batch, idempotency, &messages, &recorded))
                .await?
        }
    };
    let mut results = Vec::with_capacity(decisions.len());
    for decision in decisions {
        let result = match decision {
            PartDecision::Rejected(error) => Err(error.into()),
            PartDecision::Submitted(outcome, message) => {
                resolve_insert(workspace, outcome, message).await
            }
            PartDecision::Recorded(sequence) => {
                workspace.load_message(sequence).await.map(|message| (message, true))
            }
        };
        results.push(Error::split_rejection(result).map_err(Error::into_post_commit)?);
    }
    Ok(results)
}

fn decide_parts(
    batch: &mut Batch,
    caller: &Caller,
    idempotency: IdempotencyToken,
    messages: &[ValidatedMessage],
) -> Result<Vec<PartDecision>> {
    let decide_part = |message: ValidatedMessage| match message {
        Err(error) => Ok(PartDecision::Rejected(error)),
        Ok(mut message) => {
            batch.begin_operation(caller.to_principal(), idempotency);
            Ok(match Error::split_rejection(stage_message(batch, &mut message))? {
                Ok(outcome) => PartDecision::Submitted(outcome, message),
                Err(error) => PartDecision::Rejected(error),
            })
        }
    };
    messages.iter().cloned().map(decide_part).collect()
}

/// Rebuilds the first result, given the sequences of the `recorded` events. Each message is compared
/// only with those that preceded it in the first attempt. Nothing is staged.
fn rebuild_decisions(
    batch: &Batch,
    idempotency: IdempotencyToken,
    messages: &[ValidatedMessage],
    recorded: &RangeInclusive<Sequence>,
) -> Result<Vec<PartDecision>> {
    let mut next_sequence = *recorded.start();
    let rebuild_part = |message: ValidatedMessage| {
        let message = match message {
            Ok(message) => message,
            Err(error) => return Ok(PartDecision::Rejected(error)),
        };
        Ok(match find_duplicate(batch, &message, next_sequence)? {
            Some(duplicate) => PartDecision::Submitted(duplicate, message),
            None if let Some(error) = find_group_rejection(
                batch,
                &message,
                recorded.contains(&next_sequence).then_some(next_sequence),
            )? =>
            {
                PartDecision::Rejected(error)
            }
            None if recorded.contains(&next_sequence) => {
                let sequence = next_sequence;
                next_sequence = sequence.next();
                PartDecision::Recorded(sequence)
            }
            // A restore to an earlier sequence removed the end of the batch.
            None => PartDecision::Rejected(DomainError::OperationIdReused(idempotency.id)),
        })
    };
    messages.iter().cloned().map(rebuild_part).collect()
}
