//! A workspace's inboxes, queues and credentials, derived from its journal.
//!
//! Invariant: a [`Projection`] reflects exactly the durable events up to its head, whether it was
//! built live, replayed from zero or loaded from a checkpoint. All three use the same code: a
//! [`Transaction`] collects events into a [`WriteSet`], which the projection then applies.
//!
//! Open deliveries are in memory. Other rows are buffered in a *memtable*, and flushed in the
//! background to the *index*, a sled database that a replay can rebuild.

mod chunk;
mod decode;
mod id_blocks;
mod inactive;
mod index;
mod key_bounds;
mod memtable;
mod projection;
mod query;
mod queue;
mod replay_buffer;
mod reports;
mod schema;
mod scoped_query;
mod sets;
mod snapshot;
mod tables;
mod thread;
mod timeline;
mod transaction;

pub use decode::{
    EventPayload, SCHEMA_VERSION, decode_authorized_event, decode_credential_id, decode_event,
    decode_private_payload, to_corruption_error,
};
pub use id_blocks::IdQuery;
pub use index::{IndexError, IndexStore};
pub use projection::directory::DirectoryRow;
pub use projection::{Checkpoint, Projection};
pub use query::{DeliveryPosition, DeliveryQuery};
pub use queue::QueueCounts;
pub use scoped_query::{ReadScope, Viewer};
pub use snapshot::{SnapshotLoader, SnapshotPart};
pub use thread::{MAX_CHAINED_MESSAGES, Thread};
pub use timeline::{
    EventPosition, QueueCheckpoint, QueueDelta, QueueSelection, QueueStats, QueueStatsByAgent,
    ReverseReplay,
};
pub use transaction::{MessageChange, StagedChanges, Transaction, WriteSet};

pub type Result<T> = std::result::Result<T, IndexError>;
