//! A *snapshot* is a copy of a workspace's index rows, split into parts. A node that loads it
//! replays only the events after its checkpoint.
//!
//! Invariant: loading is atomic. Each part has its own hash, its number and the checkpoint, and the
//! checkpoint is written to the index only with the last part. So parts can be stored without a
//! transaction: a part that is corrupt, missing or from another snapshot only causes a longer
//! replay. Like the index, a snapshot contains no private text.

use bridge_model::Name;
use bridge_model::codec::{self, Decode, Encode};

use crate::index::{Batch, OpenIndex};
use crate::schema::{CheckpointRow, Generation, encode_checkpoint_key};
use crate::tables::delete_generation;
use crate::{Checkpoint, IndexError, IndexStore, Result};

const MAX_PART_ROWS: usize = 8192;

#[derive(Encode, Decode)]
pub struct SnapshotPart {
    workspace: Name,
    /// The generation that the rows were copied from. It identifies the snapshot.
    source_generation: Generation,
    pub checkpoint: Checkpoint,
    pub number: u32,
    is_last: bool,
    /// Key-value pairs. The keys have no generation prefix.
    rows: Vec<(Vec<u8>, Vec<u8>)>,
}

impl SnapshotPart {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = codec::encode(self);
        bytes.extend(*blake3::hash(&bytes).as_bytes());
        bytes
    }

    /// Returns `None` if `bytes` are corrupt or in an unknown format.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (body, hash) = bytes.split_last_chunk::<32>()?;
        codec::decode((blake3::hash(body) == *hash).then_some(body)?).ok()
    }
}

impl IndexStore {
    /// Reads the workspace's rows as snapshot parts. No flush may run concurrently. Blocks.
    pub fn read_snapshot(&self, workspace: &Name) -> impl Iterator<Item = Result<SnapshotPart>> {
        let open_index = self.open_existing();
        let checkpoint_row = self.read_checkpoint_row(workspace);
        let mut next = Some((0, Vec::new()));
        std::iter::from_fn(move || {
            let CheckpointRow { generation, checkpoint } = checkpoint_row.clone()?;
            let (number, start) = next.take()?;
            let index = &open_index.as_ref()?.index;
            let rows = index.list_rows(&generation.prefix(), &start, MAX_PART_ROWS + 1);
            Some(rows.map(|mut rows| {
                let next_row = (rows.len() > MAX_PART_ROWS).then(|| rows.pop()).flatten();
                next = next_row.map(|(key, _)| (number + 1, key));
                let is_last = next.is_none();
                SnapshotPart {
                    workspace: workspace.clone(),
                    source_generation: generation,
                    checkpoint,
                    number,
                    is_last,
                    rows,
                }
            }))
        })
    }
}

/// Writes a snapshot's parts to the index, replacing the workspace's rows.
pub struct SnapshotLoader {
    workspace: Name,
    open_index: OpenIndex,
    generation: Generation,
    source_generation: Option<Generation>,
    next_number: u32,
    /// The generation to delete on drop: the new one until the last part is loaded, then the
    /// replaced one.
    garbage_generation: Option<Generation>,
}

impl SnapshotLoader {
    /// Returns `None` if the index cannot be opened or created. Blocks.
    pub fn new(store: &IndexStore, workspace: &Name) -> Option<Self> {
        let open_index = store.open_or_create()?;
        let generation = Generation::random();
        Some(Self {
            workspace: workspace.clone(),
            open_index,
            generation,
            source_generation: None,
            next_number: 0,
            garbage_generation: Some(generation),
        })
    }

    /// Loads the next part, and returns whether it was the last. Blocks.
    pub fn load_part(&mut self, part: SnapshotPart) -> Result<bool> {
        let expected = (
            &self.workspace,
            *self.source_generation.get_or_insert(part.source_generation),
            self.next_number,
        );
        if (&part.workspace, part.source_generation, part.number) != expected {
            let cause =
                format!("snapshot part {} is out of order or from another snapshot", part.number);
            return Err(IndexError::new(cause));
        }
        self.next_number += 1;
        let OpenIndex { index, writer } = &self.open_index;
        let mut batch = Batch::default();
        for (key, value) in part.rows {
            batch.insert([&self.generation.prefix()[..], &key].concat(), value);
        }
        if part.is_last {
            let key = encode_checkpoint_key(&self.workspace);
            self.garbage_generation = index.get::<CheckpointRow>(&key)?.map(|row| row.generation);
            let row = CheckpointRow { generation: self.generation, checkpoint: part.checkpoint };
            batch.insert(key, codec::encode(&row));
        }
        writer.submit(move |index| index.apply(batch));
        writer.wait_for_writes();
        index.check_valid().map(|()| part.is_last)
    }
}

impl Drop for SnapshotLoader {
    fn drop(&mut self) {
        if let Some(generation) = self.garbage_generation {
            self.open_index.writer.submit(move |index| delete_generation(index, generation));
        }
    }
}
