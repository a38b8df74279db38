//! The directory's part of a projection: profiles, removed agents and reservations.
//!
//! *Agent text* is the private payload of a profile update or of a grant. It belongs to no message,
//! so two sets record where it is, for erasure.

use std::sync::Arc;

use bridge_journal::Record;
use bridge_model::delivery::DeliveryState;
use bridge_model::reservation::{ReservationEvent, ReservationTable};
use bridge_model::{Event, Name, ProfileSources, Sequence, Timestamp};
use foldhash::{HashMap, HashSet};

use super::Projection;
use crate::Result;
use crate::sets::{Direction, Selection, Set};

/// A known agent, without its private text.
#[derive(Clone, Debug)]
pub struct DirectoryRow {
    pub name: Name,
    pub profile: ProfileSources,
    /// The time of the agent's last event.
    pub last_event_at: Option<Timestamp>,
}

/// The uncommitted changes to the directory.
#[derive(Default)]
pub(crate) struct DirectoryChanges {
    /// The agents that were removed. One that acted afterwards is among the new agents too.
    pub removed_agents: HashSet<Name>,
    pub reservations: Option<Arc<ReservationTable>>,
    profiles: HashMap<Name, ProfileSources>,
    last_event_times: HashMap<Name, Timestamp>,
    added_texts: Vec<(Name, Sequence)>,
    erased_sequences: Vec<Sequence>,
}

impl DirectoryChanges {
    pub fn has_only_event_times(&self) -> bool {
        let Self {
            last_event_times: _,
            removed_agents,
            reservations,
            profiles,
            added_texts,
            erased_sequences,
        } = self;
        removed_agents.is_empty()
            && reservations.is_none()
            && profiles.is_empty()
            && added_texts.is_empty()
            && erased_sequences.is_empty()
    }

    pub fn record_event_time(&mut self, agent: &Name, time: Timestamp) {
        match self.last_event_times.get_mut(agent) {
            Some(last_time) => *last_time = time,
            None => drop(self.last_event_times.insert(agent.clone(), time)),
        }
    }

    fn get_profile_sources(&self, committed: &Projection, agent: &Name) -> ProfileSources {
        self.profiles.get(agent).copied().unwrap_or_else(|| committed.get_profile_sources(agent))
    }

    /// Applies the directory's part of `event`.
    pub fn evolve(&mut self, committed: &Projection, record: &Record, event: &Event) {
        let sequence = record.sequence();
        match event {
            Event::ProfileUpdated(update) => {
                let mut sources = self.get_profile_sources(committed, &update.agent);
                sources.evolve(sequence, update);
                self.profiles.insert(update.agent.clone(), sources);
                self.added_texts.push((update.agent.clone(), sequence));
            }
            Event::AgentRemoved { agent } => {
                self.profiles.insert(agent.clone(), ProfileSources::default());
                self.removed_agents.insert(agent.clone());
            }
            Event::Reservation(change) => {
                self.reservations_mut(committed).evolve(sequence, change);
                if let ReservationEvent::Granted(grant) = change {
                    self.added_texts.push((grant.holder.clone(), sequence));
                }
            }
            Event::Erased(_) => {
                let erased_sequences = &record.envelope().erases;
                self.reservations_mut(committed).remove_erased(erased_sequences);
                self.erased_sequences.extend(erased_sequences);
            }
            _ => {}
        }
    }

    fn reservations_mut(&mut self, committed: &Projection) -> &mut ReservationTable {
        Arc::make_mut(self.reservations.get_or_insert_with(|| committed.reservations.clone()))
    }
}

impl Projection {
    pub fn reservations(&self) -> &Arc<ReservationTable> {
        &self.reservations
    }

    pub fn get_profile_sources(&self, agent: &Name) -> ProfileSources {
        self.agents.get(agent).map_or_default(|agent| agent.row.profile)
    }

    pub(crate) fn count_open_deliveries(&self, recipient: &Name) -> u64 {
        let Some(agent) = self.agents.get(recipient) else { return 0 };
        let open_states = DeliveryState::ALL.into_iter().filter(|state| state.is_open());
        open_states.map(|state| agent.row.counts[state as usize]).sum::<u64>()
            + agent.group_lease_count as u64
    }

    /// The first `limit` known agents after the name `after`, in case-insensitive order.
    pub fn list_directory(&self, after: Option<&Name>, limit: usize) -> Vec<DirectoryRow> {
        let to_row = |name: &Name| {
            let row = &self.agents.get(name).filter(|agent| agent.row.has_acted)?.row;
            let last_event_at = row.last_event_at;
            Some(DirectoryRow { name: name.clone(), profile: row.profile, last_event_at })
        };
        self.known_names.list_after(after).filter_map(to_row).take(limit).collect()
    }

    /// The first `limit` events after `after` that have unerased agent text, of `agent` if it is set.
    pub fn list_agent_texts(
        &self,
        agent: Option<&Name>,
        after: Sequence,
        limit: usize,
    ) -> Result<Vec<Sequence>> {
        let mut parts = vec![Selection::Set(Set::UnerasedAgentTexts), Selection::after(after)];
        parts.extend(agent.map(|agent| Selection::Set(Set::AgentTexts(agent.clone()))));
        Selection::AllOf(parts).collect_page(&self.tables, Direction::Ascending, limit)
    }

    /// Must run before the write set's new agents are added, because one of them may have the name
    /// of a removed agent.
    pub(super) fn apply_directory_changes(&mut self, changes: DirectoryChanges) -> Result<()> {
        for agent in &changes.removed_agents {
            self.known_names.remove(agent);
            self.agent_mut(agent).row.has_acted = false;
        }
        for (agent, sources) in changes.profiles {
            self.agent_mut(&agent).row.profile = sources;
        }
        for (agent, time) in changes.last_event_times {
            self.agent_mut(&agent).row.last_event_at = Some(time);
        }
        if let Some(reservations) = changes.reservations {
            self.reservations = self.tables.active.reservations.insert(reservations).clone();
        }
        for (agent, sequence) in changes.added_texts {
            self.tables.set_membership(Set::AgentTexts(agent), sequence, true)?;
            self.tables.set_membership(Set::UnerasedAgentTexts, sequence, true)?;
        }
        self.remove_erased_texts(changes.erased_sequences)
    }

    /// Most of `erased_sequences` are usually messages, so the set is read once, over their range.
    fn remove_erased_texts(&mut self, mut erased_sequences: Vec<Sequence>) -> Result<()> {
        erased_sequences.sort_unstable();
        let Some((first, last)) = erased_sequences.first().zip(erased_sequences.last()) else {
            return Ok(());
        };
        let texts = Selection::Set(Set::UnerasedAgentTexts);
        let candidates = Selection::AllOf(vec![texts, Selection::Between(*first..=*last)]);
        for sequence in candidates.collect_page(&self.tables, Direction::Ascending, usize::MAX)? {
            if erased_sequences.binary_search(&sequence).is_ok() {
                self.tables.set_membership(Set::UnerasedAgentTexts, sequence, false)?;
            }
        }
        Ok(())
    }
}
