//! The bundle: the backup file format, which is the same for a store and for PostgreSQL.
//!
//! A full bundle has all events. An incremental bundle has the events after those of its base.
//!
//! ```text
//! bundle:  "ABBUNDLE" | page... | manifest | manifest length u64 | BLAKE3 of the manifest
//! page:    record...
//! record:  public length u32 | private length u32 | public | private
//! ```
//!
//! Invariant: reading a whole bundle verifies every byte. Records are stored as in the journal,
//! with their hashes. The manifest gives each page's size and the head at which each hash chain
//! must end.

mod reader;
mod writer;

use bridge_journal::Head;
use bridge_model::codec::{Decode, Encode};
use bridge_model::{Name, RequestId, Sequence, Timestamp};

pub use self::reader::{Bundle, BundleChain};
pub use self::writer::Backup;

const MAGIC: &[u8; 8] = b"ABBUNDLE";
const TRAILER_BYTES: u64 = 8 + 32;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Manifest {
    pub backup_id: RequestId,
    pub(crate) created_at: Timestamp,
    /// The backup that this one continues, if it is incremental.
    pub(crate) base_id: Option<RequestId>,
    pub(crate) ranges: Vec<WorkspaceRange>,
}

/// One workspace's events in a bundle: those after `base_head`, up to and including `head`.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct WorkspaceRange {
    pub workspace: Name,
    base_head: Head,
    pub head: Head,
    /// The corruption at which a salvage stopped.
    pub corruption: Option<String>,
    /// The events whose payloads this range erases. A base bundle may still contain those payloads.
    erased_sequences: Vec<Sequence>,
    pub pages: Vec<Page>,
}

/// Records with consecutive sequences. Pages are stored contiguously, in the manifest's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Page {
    first_sequence: Sequence,
    pub record_count: u32,
    byte_count: u32,
}

impl Page {
    /// Returns the sequence that follows the page's last record.
    fn end_sequence(self) -> Sequence {
        Sequence(self.first_sequence.0.saturating_add(self.record_count.into()))
    }
}
