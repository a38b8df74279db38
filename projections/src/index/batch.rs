//! An atomic batch of index writes.
//!
//! For each row, sled searches every leaf that its batch touches, so a batch is split into small
//! *parts*. It is still atomic: only a flush makes rows durable, and one thread both writes and
//! flushes.

use sled::InlineArray;

const MAX_PART_ROWS: usize = 32;

/// Insertion is fastest in descending key order, because each part is a B-tree that searches its
/// nodes linearly from the smallest key.
#[derive(Default)]
pub struct Batch {
    parts: Vec<sled::Batch>,
    row_count: usize,
}

impl Batch {
    pub fn insert(&mut self, key: impl Into<InlineArray>, value: impl Into<InlineArray>) {
        self.reserve_row().insert(key, value);
    }

    pub fn remove(&mut self, key: impl Into<InlineArray>) {
        self.reserve_row().remove(key);
    }

    pub(super) fn row_count(&self) -> usize {
        self.row_count
    }

    pub(super) fn into_parts(self) -> impl Iterator<Item = sled::Batch> {
        self.parts.into_iter()
    }

    fn reserve_row(&mut self) -> &mut sled::Batch {
        let part_index = self.row_count / MAX_PART_ROWS;
        self.row_count += 1;
        self.parts.resize_with(part_index + 1, sled::Batch::default);
        &mut self.parts[part_index]
    }
}
