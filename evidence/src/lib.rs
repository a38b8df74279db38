//! Relays evidence, the audit metadata of each journal event, to a ClickHouse database: the sink.
//!
//! Invariant: no free text from a caller reaches the sink, and each relayed event is in exactly one
//! of three states. It is *visible* in the `evidence` view; or *fenced*, which means hidden because
//! all of its messages are erased; or *poison*, which means withheld and recorded only by its
//! sequence and a reason.
//!
//! The relay only reads the journal. All of its state is in the sink, where every write is
//! idempotent, so a relay may be killed at any time and several may run concurrently.
//!
//! | Module | Responsibility |
//! |---|---|
//! | `evidence` | The allow-list of fields for each event |
//! | `journal_probe` | A journal's id, its epoch ranges, and skipping corrupt events |
//! | `sink` | The schema, its fence, and batches of rows |
//! | `relay` | Copies the events after the checkpoint, with retries |
//! | `status`, `metrics` | Compares the sink's row counts with the journal |

mod error;
mod evidence;
mod journal_probe;
mod metrics;
mod relay;
mod sink;
mod status;

pub use error::RelayError;
pub use metrics::serve_metrics;
pub use relay::{Relay, SentCounts};
pub use sink::Sink;
pub use status::{Counts, WorkspaceStatus, read_status};

pub type Result<T> = std::result::Result<T, RelayError>;
