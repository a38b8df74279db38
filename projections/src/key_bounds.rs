//! Upper bounds on a workspace's keys in the index. Most lookups are for a key above its bound, and
//! so return "not found" without the cost of a sled read.
//!
//! Invariant: the bounds are raised before a memtable is flushed, so they are never too low.

use bridge_model::{MessageId, Sequence};
use uuid::Uuid;

use crate::Result;
use crate::chunk::Chunk;
use crate::index::Index;
use crate::memtable::Memtable;
use crate::schema::{Generation, LookupKey, OperationKey, OperationRow};

#[derive(Default)]
pub struct KeyUpperBounds {
    operation_ms: i64,
    message_id: Uuid,
    head: Sequence,
}

impl KeyUpperBounds {
    pub fn load(index: &Index, generation: Generation, head: Sequence) -> Result<Self> {
        let mut bounds = Self { head, ..Self::default() };
        index.scan_backward(
            &generation.operation_prefix(),
            &[u8::MAX],
            |key, _: OperationRow| {
                bounds.operation_ms =
                    key.first_chunk().map_or(i64::MAX, |ms| i64::from_be_bytes(*ms));
                false
            },
        )?;
        let max_key = generation.lookup_key(&LookupKey::Id(MessageId(Uuid::max())));
        let (prefix, max_id) = max_key.split_at(max_key.len() - size_of::<Uuid>());
        index.scan_backward(prefix, max_id, |id, _: Sequence| {
            bounds.message_id = Uuid::from_slice(id).unwrap_or(Uuid::max());
            false
        })?;
        Ok(bounds)
    }

    pub fn extend(&mut self, memtable: &Memtable, head: Sequence) {
        let operation_times = memtable.operations.keys().map(|key| key.created_at_ms);
        self.operation_ms = operation_times.fold(self.operation_ms, i64::max);
        let message_ids = memtable.lookup_keys.keys().filter_map(get_message_id);
        self.message_id = message_ids.fold(self.message_id, Ord::max);
        self.head = head;
    }

    pub fn covers_operation(&self, key: OperationKey) -> bool {
        key.created_at_ms <= self.operation_ms
    }

    pub fn covers_lookup_key(&self, key: &LookupKey) -> bool {
        get_message_id(key).is_none_or(|id| id <= self.message_id)
    }

    pub fn covers_event(&self, sequence: Sequence) -> bool {
        sequence <= self.head
    }

    pub fn covers_chunk(&self, chunk_number: u64) -> bool {
        chunk_number <= Chunk::get_number(self.head)
    }
}

fn get_message_id(key: &LookupKey) -> Option<Uuid> {
    match key {
        LookupKey::Id(id) => Some(id.0),
        LookupKey::Idempotency { .. } => None,
    }
}
