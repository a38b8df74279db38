//! Local copies of the messages that this agent has read, sent or pulled.
//!
//! A *retraction* is the gateway's report that a message was erased, or that a restore started a
//! new *epoch* of history.
//!
//! Invariant: once the cache has applied a retraction, it holds no retracted message. Storing a
//! page that was fetched before the retraction rewinds the [`InvalidationCursor`], so the
//! retraction is fetched and applied again.
//!
//! The files are never synced, and a cache failure never fails a call. Deleting the cache costs
//! only a download.

mod deferred;
mod entry;
mod query;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bridge_model::delivery::DeliveryStates;
use bridge_model::{AttachmentsByMessage, Message, Sequence, Timestamp};
use bridge_protocol::cursor::HistoryPosition;
use bridge_protocol::operations::{HistoryOutput, Retractions};
use bridge_store::files;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::deferred::WriteThrottle;
use self::entry::Entry;
use super::directory::EdgeDirectory;

/// Both limits apply separately to sent and to received messages, so neither kind evicts the other.
const MAX_MESSAGES: usize = 2000;
const MAX_BYTES: usize = 32 << 20;
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);

/// The epoch and the position of the last retraction that was applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InvalidationCursor {
    pub epoch: Option<Sequence>,
    pub position: Option<Sequence>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CacheState {
    #[serde(rename = "mark")]
    pub invalidation_cursor: InvalidationCursor,
    /// The cache has every message after this sequence, up to and including `pulled_through`.
    pub evicted_through: Sequence,
    pub pulled_through: Sequence,
    /// When the message at `pulled_through` was created, if the gateway's cursor included that.
    pub pulled_created_at: Option<Timestamp>,
    pub last_synced_at: Option<Timestamp>,
}

impl CacheState {
    pub fn get_pulled_position(&self) -> HistoryPosition {
        HistoryPosition { sequence: self.pulled_through, created_at: self.pulled_created_at }
    }
}

/// Messages from the gateway, with what their query implies about them.
#[derive(Clone, Copy, Default)]
pub struct Page<'a> {
    pub messages: &'a [Arc<Message>],
    pub delivery_states: Option<&'a DeliveryStates>,
    pub attachments: Option<&'a AttachmentsByMessage>,
    pub are_read: bool,
    pub range: Option<PulledRange>,
}

/// A range of sequences in which a page has all of the agent's messages.
#[derive(Clone, Copy)]
pub struct PulledRange {
    pub after: Sequence,
    pub through: HistoryPosition,
}

impl<'a> From<&'a HistoryOutput> for Page<'a> {
    fn from(
        HistoryOutput { messages, delivery_states, attachments, .. }: &'a HistoryOutput,
    ) -> Self {
        Self {
            messages,
            delivery_states: Some(delivery_states),
            attachments: Some(attachments),
            ..Self::default()
        }
    }
}

#[derive(Clone)]
pub struct Cache {
    pub directory: Arc<EdgeDirectory>,
    path: Arc<Path>,
    throttle: Arc<Mutex<WriteThrottle>>,
}

/// The cache while its lock is held.
struct LockedCache<'a> {
    cache: &'a Cache,
    state: CacheState,
    entries: BTreeMap<Sequence, Entry>,
}

impl Cache {
    pub fn new(directory: EdgeDirectory) -> Self {
        let path = directory.path.join("cache-1").into();
        Self { path, directory: directory.into(), throttle: Arc::default() }
    }

    pub fn read_state(&self) -> CacheState {
        self.write_deferred_changes();
        self.read_state_file().unwrap_or_default()
    }

    pub fn count_messages(&self) -> usize {
        self.list_entries().len()
    }

    /// Stores a page, and returns the number of new messages. `cursor` is the cache's invalidation
    /// cursor from before the page was requested. Without one, nothing is stored.
    pub fn store_page(&self, page: Page, cursor: Option<InvalidationCursor>) -> usize {
        let Some(cursor) = cursor else { return 0 };
        let result = self.modify_locked(|cache| {
            if cache.state.invalidation_cursor.epoch != cursor.epoch {
                return Ok(0);
            }
            let added_count = cache.add_page(page, cursor.position)?;
            let state = &mut cache.state;
            if let Some(PulledRange { after, through }) = page.range
                && after <= state.pulled_through
                && through.sequence >= state.pulled_through
            {
                state.pulled_through = through.sequence;
                state.pulled_created_at = through.created_at;
            }
            state.last_synced_at = Some(crate::now());
            Ok(added_count)
        });
        result.unwrap_or(0)
    }

    /// Removes every message, and resets the pull position.
    pub fn clear(&self) -> io::Result<()> {
        self.modify_locked(|cache| cache.clear())
    }

    /// Applies the retractions that were requested at `request_cursor`, and returns the new cursor.
    pub fn apply_retractions(
        &self,
        request_cursor: InvalidationCursor,
        retractions: &Retractions,
    ) -> io::Result<InvalidationCursor> {
        self.modify_locked(|cache| {
            let is_new_epoch = cache
                .state
                .invalidation_cursor
                .epoch
                .is_some_and(|epoch| epoch != retractions.epoch);
            // The position decreases only if a different store is now served at this URL.
            if is_new_epoch || request_cursor.position > Some(retractions.position) {
                cache.clear()?;
            }
            let is_epoch_unknown = cache.state.invalidation_cursor.epoch.is_none();
            cache.remove_entries(|entry| {
                retractions.message_ids.contains(&entry.id)
                    || (is_epoch_unknown && entry.sequence < retractions.epoch)
            })?;
            // A concurrent `store_page` may have rewound the cursor since the request.
            let cursor = &mut cache.state.invalidation_cursor;
            let was_rewound = cursor.position.is_some_and(|current| {
                request_cursor.position.is_none_or(|requested| current < requested)
            });
            cursor.epoch = Some(retractions.epoch);
            cursor.position =
                if was_rewound { cursor.position } else { Some(retractions.position) };
            Ok(*cursor)
        })
    }

    /// Without the state file, the entries are ignored, because they may have been retracted.
    fn list_entries(&self) -> Vec<Entry> {
        self.write_deferred_changes();
        self.read_state_file().map_or_else(Vec::new, |_| Entry::list_all(&self.path))
    }

    fn read_state_file(&self) -> Option<CacheState> {
        serde_json::from_slice(&fs::read(self.get_state_path()).ok()?).ok()
    }

    fn get_state_path(&self) -> PathBuf {
        self.path.join("state.json")
    }

    fn save_state(&self, state: &CacheState) -> io::Result<()> {
        files::write_unsynced(&self.get_state_path(), &serde_json::to_vec(state)?)
    }

    fn set_read(&self, entry: &mut Entry) -> io::Result<()> {
        let unread_path = entry.get_path(&self.path);
        entry.is_read = true;
        fs::rename(unread_path, entry.get_path(&self.path))
    }

    /// Applies the deferred changes and `change` under the cache's lock, and then evicts and saves
    /// the state.
    fn modify_locked<T>(
        &self,
        change: impl FnOnce(&mut LockedCache) -> io::Result<T>,
    ) -> io::Result<T> {
        self.directory.create_if_missing().map_err(io::Error::other)?;
        files::create_directory(&self.path)?;
        let lock = files::lock(&self.directory.path.join("cache.lock"), LOCK_TIMEOUT)?;
        let _lock = lock.ok_or(io::ErrorKind::WouldBlock)?;
        let saved_state = self.read_state_file();
        let entries = Entry::list_all(&self.path).into_iter().map(|entry| (entry.sequence, entry));
        let mut cache = LockedCache {
            cache: self,
            state: saved_state.clone().unwrap_or_default(),
            entries: entries.collect(),
        };
        if saved_state.is_none() {
            cache.clear()?;
        }
        let deferred_changes = std::mem::take(&mut self.throttle.lock().deferred);
        cache.apply_changes(deferred_changes)?;
        let result = change(&mut cache)?;
        cache.evict_oldest()?;
        if saved_state.as_ref() != Some(&cache.state) {
            self.save_state(&cache.state)?;
        }
        Ok(result)
    }
}

impl LockedCache<'_> {
    /// `as_of` is the invalidation position at which the page was current.
    fn add_page(&mut self, page: Page, as_of: Option<Sequence>) -> io::Result<usize> {
        let has_sequence_conflict = |message: &Arc<Message>| {
            self.entries.get(&message.sequence).is_some_and(|entry| entry.id != message.id)
        };
        if page.messages.iter().any(has_sequence_conflict) {
            let cursor = self.state.invalidation_cursor;
            self.clear()?;
            self.state.invalidation_cursor = cursor;
        }
        let position = &mut self.state.invalidation_cursor.position;
        if as_of.is_some_and(|as_of| position.is_none_or(|position| as_of < position)) {
            // Save the rewound invalidation cursor before the entries. Otherwise a crash could
            // leave the new entries with the later cursor, and a retraction of one of them would be
            // missed.
            *position = as_of;
            self.cache.save_state(&self.state)?;
        }
        let initial_count = self.entries.len();
        let no_states = DeliveryStates::new();
        let states = page.delivery_states.unwrap_or(&no_states);
        for message in page.messages {
            let has_stale_state = |entry: &Entry| {
                let stored_state =
                    || entry.load_message(&self.cache.path).and_then(|(_, state, _)| state);
                states.get(&message.id).is_some_and(|state| stored_state().as_ref() != Some(state))
            };
            match self.entries.get_mut(&message.sequence) {
                Some(entry) if has_stale_state(entry) => {
                    let old_path = entry.get_path(&self.cache.path);
                    let was_read = entry.is_read;
                    self.write_entry(message, page, was_read || page.are_read, Some(&old_path))?;
                }
                Some(entry) if page.are_read && !entry.is_read => self.cache.set_read(entry)?,
                Some(_) => {}
                None => self.write_entry(message, page, page.are_read, None)?,
            }
        }
        Ok(self.entries.len() - initial_count)
    }

    /// Writes an entry. `old_path` is the file of the entry that it replaces.
    fn write_entry(
        &mut self,
        message: &Message,
        page: Page,
        is_read: bool,
        old_path: Option<&Path>,
    ) -> io::Result<()> {
        let contents = Entry::encode_message(message, page);
        let is_own = message.source == self.cache.directory.owner.agent;
        let Message { sequence, id, .. } = *message;
        let entry = Entry { sequence, id, size_bytes: contents.len(), is_own, is_read };
        // Renaming keeps exactly one file for the message, even after a crash.
        if let Some(old_path) = old_path {
            fs::rename(old_path, entry.get_path(&self.cache.path))?;
        }
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        options.open(entry.get_path(&self.cache.path))?.write_all(&contents)?;
        self.entries.insert(sequence, entry);
        Ok(())
    }

    fn evict_oldest(&mut self) -> io::Result<()> {
        for is_own in [true, false] {
            let mut count = 0;
            let mut total_bytes = 0;
            let mut newest_first =
                self.entries.values().rev().filter(|entry| entry.is_own == is_own);
            let newest_evicted = newest_first.find(|entry| {
                count += 1;
                total_bytes += entry.size_bytes;
                count > MAX_MESSAGES || total_bytes > MAX_BYTES
            });
            if let Some(&Entry { sequence, .. }) = newest_evicted {
                self.state.evicted_through = self.state.evicted_through.max(sequence);
                self.remove_entries(|entry| entry.is_own == is_own && entry.sequence <= sequence)?;
            }
        }
        Ok(())
    }

    fn clear(&mut self) -> io::Result<()> {
        self.state = CacheState::default();
        self.remove_entries(|_| true)
    }

    fn remove_entries(&mut self, should_remove: impl Fn(&Entry) -> bool) -> io::Result<()> {
        let mut removed = self.entries.extract_if(.., |_, entry| should_remove(entry));
        removed.try_for_each(|(_, entry)| fs::remove_file(entry.get_path(&self.cache.path)))
    }
}
