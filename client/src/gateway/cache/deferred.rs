//! Limits how often sends and receipts write to the cache.
//!
//! Each write lists the cache's directory, which can take longer than many sends. So in each
//! interval only the first changes are written at once, and the others are *deferred* to its end.
//!
//! Invariant: a client writes its deferred changes before it reads or modifies the cache, and when
//! it is dropped.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::time::Duration;

use bridge_model::MessageId;
use bridge_protocol::operations::PublishOutput;
use bytes::Bytes;
use tokio::time::Instant;

use super::{Cache, LockedCache, MAX_BYTES, MAX_MESSAGES, Page};

const THROTTLE_INTERVAL: Duration = Duration::from_secs(5);
pub(super) const MAX_IMMEDIATE_WRITES: usize = 32;
/// This many deferred receipts are written without waiting for the end of the interval.
const MAX_DEFERRED_RECEIPTS: usize = 65_536;

#[derive(Default)]
pub(super) struct WriteThrottle {
    pub deferred: CacheChanges,
    interval_end: Option<Instant>,
    /// The number of changes in the current interval.
    change_count: usize,
}

#[derive(Default)]
pub(super) struct CacheChanges {
    /// The outputs of the newest sends that fit in the cache, oldest first. They are decoded only
    /// when they are written, because a burst evicts most of them first.
    sent_messages: VecDeque<Bytes>,
    sent_bytes: usize,
    read_ids: HashSet<MessageId>,
}

impl Cache {
    /// Caches a message that this agent sent. `output_json` is the send's [`PublishOutput`].
    pub fn store_sent_message(&self, output_json: Bytes) {
        self.record_change(|changes| {
            changes.sent_bytes += output_json.len();
            changes.sent_messages.push_back(output_json);
            while (changes.sent_messages.len() > MAX_MESSAGES || changes.sent_bytes > MAX_BYTES)
                && let Some(oldest) = changes.sent_messages.pop_front()
            {
                changes.sent_bytes -= oldest.len();
            }
        });
    }

    pub fn mark_read(&self, ids: &[MessageId]) {
        self.record_change(|changes| {
            // The set stays full only if the cache cannot be written.
            if changes.read_ids.len() < MAX_DEFERRED_RECEIPTS {
                changes.read_ids.extend(ids);
            }
        });
    }

    pub fn write_deferred_changes(&self) {
        let is_empty = {
            let deferred = &self.throttle.lock().deferred;
            deferred.sent_messages.is_empty() && deferred.read_ids.is_empty()
        };
        if !is_empty {
            let _ = self.modify_locked(|_| Ok(()));
        }
    }

    fn record_change(&self, change: impl FnOnce(&mut CacheChanges)) {
        let mut throttle = self.throttle.lock();
        change(&mut throttle.deferred);
        let now = Instant::now();
        if throttle.interval_end.take_if(|end| *end <= now).is_some() {
            throttle.change_count = 0;
        }
        let interval_end = *throttle.interval_end.get_or_insert(now + THROTTLE_INTERVAL);
        throttle.change_count += 1;
        let change_count = throttle.change_count;
        let is_full = throttle.deferred.read_ids.len() >= MAX_DEFERRED_RECEIPTS;
        drop(throttle);
        if change_count <= MAX_IMMEDIATE_WRITES || is_full {
            self.write_deferred_changes();
        }
        if change_count == MAX_IMMEDIATE_WRITES + 1 {
            let cache = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep_until(interval_end).await;
                tokio::task::spawn_blocking(move || cache.write_deferred_changes());
            });
        }
    }
}

impl LockedCache<'_> {
    pub(super) fn apply_changes(&mut self, changes: CacheChanges) -> io::Result<()> {
        let (messages, attachments): (Vec<_>, _) = changes
            .sent_messages
            .iter()
            .filter_map(|json| serde_json::from_slice::<PublishOutput>(json).ok())
            .map(|output| (output.message.clone(), (output.message.id, output.attachments)))
            .collect();
        // The lowest sequence serves as the invalidation position, because any erasure of a message
        // has a later sequence than that message.
        let position = messages.iter().map(|message| message.sequence).min();
        let page = Page { messages: &messages, attachments: Some(&attachments), ..Page::default() };
        self.add_page(page, position)?;
        let mut entries =
            self.entries.values_mut().filter(|entry| changes.read_ids.contains(&entry.id));
        entries.try_for_each(|entry| self.cache.set_read(entry))
    }
}
