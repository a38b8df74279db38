//! Queries for replies, dead letters and search candidates, on behalf of a [`Viewer`].
//!
//! Invariant: a query that takes a viewer intersects its result with the messages that the viewer
//! can read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bridge_model::delivery::{Delivery, DeliveryState, Remedy};
use bridge_model::{INTERIM_REPLY_TYPES, LabelDigest, MessageId, MessageState, Name, Sequence};
use bridge_protocol::operations::{DeadLetterFilter, HistoryQuery, Mailbox};

use crate::chunk::Chunk;
use crate::query::{build_filters, select_sent_by};
use crate::schema::LookupKey;
use crate::sets::{Direction, Selection, Set, break_if};
use crate::{Projection, Result};

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Viewer {
    /// Can read the messages that it sent or received, and broadcasts.
    Agent(Name),
    /// Can read the whole workspace.
    Auditor,
}

impl Viewer {
    pub fn is_agent(&self, agent: &Name) -> bool {
        matches!(self, Self::Agent(viewer) if viewer == agent)
    }

    /// Whether the viewer can read data that is private to `agent`.
    pub fn can_read_agent(&self, agent: &Name) -> bool {
        *self == Self::Auditor || self.is_agent(agent)
    }

    pub fn can_read_message(&self, message: &MessageState) -> bool {
        let is_addressed = || message.header.targets.iter().any(|target| self.is_agent(target));
        !message.erased
            && (self.can_read_agent(&message.header.source)
                || message.is_broadcast()
                || is_addressed()
                || message.get_holding_member().is_some_and(|member| self.is_agent(member)))
    }

    pub fn can_read_delivery(&self, delivery: &Delivery) -> bool {
        match self {
            Self::Agent(agent) => delivery.is_visible_to(agent),
            Self::Auditor => true,
        }
    }
}

/// The messages that `viewer` can read, up to and including `max_sequence`.
#[derive(Clone, Debug)]
pub struct ReadScope {
    pub viewer: Viewer,
    pub max_sequence: Sequence,
}

impl ReadScope {
    /// Whether this is a scope of the current state.
    pub fn is_live(&self) -> bool {
        self.max_sequence == Sequence::MAX
    }

    /// The part of this scope that precedes `before`.
    #[must_use]
    pub fn restrict_to_before(&self, before: Sequence) -> Self {
        let max_sequence = Sequence(before.0.saturating_sub(1)).min(self.max_sequence);
        Self { max_sequence, viewer: self.viewer.clone() }
    }
}

impl Projection {
    pub fn find_message_by_id(&self, id: MessageId) -> Result<Option<Arc<MessageState>>> {
        self.tables
            .find_sequence(&LookupKey::Id(id))?
            .map_or(Ok(None), |sequence| self.get_message(sequence))
    }

    pub fn has_read(&self, agent: &Name, message: Sequence) -> Result<bool> {
        self.tables.contains(&Set::Read(agent.clone()), message)
    }

    /// The oldest replies to `message`, except for its recipients' questions.
    pub fn list_replies(
        &self,
        scope: &ReadScope,
        message: &MessageState,
        limit: usize,
    ) -> Result<Vec<Sequence>> {
        let replies = Selection::Set(Set::RepliesTo(message.header.id_digest()));
        let selection = Selection::AllOf(vec![replies, self.select_in_scope(scope)]);
        let mut page = Vec::new();
        selection.walk(&self.tables, Direction::Ascending, |sequence| {
            page.extend((!message.is_in_conversation(sequence)).then_some(sequence));
            Ok(break_if(page.len() >= limit))
        })?;
        Ok(page)
    }

    /// The first reply by `replier` that answers `request`: it is not an interim reply or a
    /// question, and the sender of `request` can read it. An auditor therefore finds the same
    /// answer as the sender.
    pub fn find_final_reply(
        &self,
        scope: &ReadScope,
        request: &MessageState,
        replier: &Name,
    ) -> Result<Option<Sequence>> {
        let replies = Selection::AllOf(vec![
            Selection::Set(Set::RepliesTo(request.header.id_digest())),
            select_sent_by(replier, &build_unfiltered_query()),
            self.select_visible(&request.header.source, &build_unfiltered_query()),
            self.select_in_scope(scope),
        ]);
        let remove_interim = |chunk_number, chunk: &mut Chunk| {
            INTERIM_REPLY_TYPES.into_iter().try_for_each(|message_type| {
                let interim = Set::Kind(LabelDigest::new(message_type));
                interim.subtract_from(&self.tables, chunk_number, chunk)
            })
        };
        let mut final_reply = None;
        replies.walk_masked(&self.tables, Direction::Ascending, remove_interim, |sequence| {
            final_reply = (!request.is_in_conversation(sequence)).then_some(sequence);
            Ok(break_if(final_reply.is_some()))
        })?;
        Ok(final_reply)
    }

    /// The newest messages, newest first.
    pub fn list_latest_messages(&self, scope: &ReadScope, limit: usize) -> Result<Vec<Sequence>> {
        self.select_in_scope(scope).collect_page(&self.tables, Direction::Descending, limit)
    }

    /// The messages in `range` that may match `query`, in its order. The caller must check creation
    /// time and expiry exactly, so that this reads no row for each candidate.
    pub fn list_search_candidates(
        &self,
        viewer: &Viewer,
        query: &HistoryQuery,
        range: RangeInclusive<Sequence>,
        limit: usize,
    ) -> Result<Vec<Sequence>> {
        let start = query.since.map_or(Ok(Sequence::ZERO), |since| self.find_last_before(since))?;
        let range = start.next().max(*range.start())..=*range.end();
        let mut parts = vec![Selection::Between(range), self.select_for_viewer(viewer, query)];
        parts.extend(build_filters(query));
        let direction =
            if query.newest_first { Direction::Descending } else { Direction::Ascending };
        Selection::AllOf(parts).collect_page(&self.tables, direction, limit)
    }

    /// The newest messages before `before` that may have had a dead delivery as of `scope`.
    pub fn list_latest_dead(
        &self,
        scope: &ReadScope,
        recipient: Option<&Name>,
        before: Sequence,
        limit: usize,
    ) -> Result<Vec<Sequence>> {
        let visible = self.select_in_scope(&scope.restrict_to_before(before));
        let selection = Selection::AllOf(vec![self.select_dead(scope, recipient), visible]);
        selection.collect_page(&self.tables, Direction::Descending, limit)
    }

    /// For a past `scope`, this includes the deliveries that have been requeued or dismissed.
    pub(crate) fn select_dead(&self, scope: &ReadScope, recipient: Option<&Name>) -> Selection {
        let mut dead = match (recipient, &scope.viewer) {
            (Some(recipient), _) => vec![Set::DeliveredTo(recipient.clone(), DeliveryState::Dead)],
            (None, Viewer::Auditor) => self.list_dead_sets(),
            (None, Viewer::Agent(agent)) => [Set::DeliveredTo, Set::DeliveredBy]
                .map(|set| set(agent.clone(), DeliveryState::Dead))
                .into(),
        };
        dead.extend((!scope.is_live()).then_some(Set::RequeuedOrDismissed));
        Selection::any_of(dead)
    }

    /// The oldest messages after `after` that may have a delivery to which `remedy` applies, with
    /// the recipient and the source of `filter`. Its other fields are ignored.
    pub fn list_remedy_candidates(
        &self,
        remedy: Remedy,
        filter: &DeadLetterFilter,
        after: Sequence,
        limit: usize,
    ) -> Result<Vec<Sequence>> {
        let select_states = |set: fn(Name, DeliveryState) -> Set, agent: &Name| {
            let states = DeliveryState::ALL.into_iter().filter(|state| remedy.applies_to(*state));
            Selection::any_of(states.map(|state| set(agent.clone(), state)))
        };
        let candidates = match (&filter.recipient, &filter.source) {
            (Some(recipient), Some(source)) => Selection::AllOf(vec![
                select_states(Set::DeliveredTo, recipient),
                select_states(Set::DeliveredBy, source),
            ]),
            (Some(recipient), None) => select_states(Set::DeliveredTo, recipient),
            (None, Some(source)) => select_states(Set::DeliveredBy, source),
            (None, None) if remedy == Remedy::Cancel => Selection::Set(Set::Live),
            (None, None) => Selection::any_of(self.list_dead_sets()),
        };
        let parts = vec![Selection::after(after), candidates];
        Selection::AllOf(parts).collect_page(&self.tables, Direction::Ascending, limit)
    }

    fn list_dead_sets(&self) -> Vec<Set> {
        let recipients = self.agent_index.queues_with_dead.iter();
        recipients.map(|name| Set::DeliveredTo(name.clone(), DeliveryState::Dead)).collect()
    }

    pub(crate) fn select_in_scope(
        &self,
        ReadScope { viewer, max_sequence }: &ReadScope,
    ) -> Selection {
        let range = Selection::Between(Sequence::ZERO..=*max_sequence);
        Selection::AllOf(vec![range, self.select_for_viewer(viewer, &build_unfiltered_query())])
    }

    fn select_for_viewer(&self, viewer: &Viewer, query: &HistoryQuery) -> Selection {
        match viewer {
            Viewer::Agent(agent) => self.select_visible(agent, query),
            Viewer::Auditor => Selection::Set(Set::Messages),
        }
    }
}

fn build_unfiltered_query() -> HistoryQuery {
    HistoryQuery { mailbox: Mailbox::All, include_expired: true, ..HistoryQuery::default() }
}
