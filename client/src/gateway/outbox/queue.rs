//! The outbox's pending messages, stored as a log in the journal's segment format.
//!
//! Invariant: the last record holds the whole [`QueueState`], so the cost of a push does not depend
//! on the size of the backlog.
//!
//! A record with a private part is a message; one without only updates the state. Discarding a
//! message erases its private part. The log is never trimmed, but is deleted when the queue empties.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use bridge_journal::disk::RealDisk;
use bridge_journal::{
    Aggregate, Chain, Envelope, Head, Journal, JournalError, Log, Principal, PrivatePart, Record,
    RedactionClass, Result, SegmentJournal,
};
use bridge_model::codec::{self, Decode, Encode};
use bridge_model::{Name, NewMessage, Sequence, Timestamp};
use uuid::Uuid;

const LOG_NAME: Name = Name::fixed("outbox");
const SCHEMA_VERSION: u16 = 1;
/// Small, because every access opens the log, which verifies its whole last segment.
const SEGMENT_BYTES: u64 = 64 << 10;
const READ_BATCH_SIZE: usize = 256;

#[derive(Clone, Copy, Default, Encode, Decode)]
struct QueueState {
    /// Every message up to this sequence has been sent, blocked or discarded.
    removed_through: Sequence,
    pending_count: u64,
}

/// A pending message in the outbox.
#[derive(Clone, Debug)]
pub struct Queued {
    pub message: NewMessage,
    /// Identifies its record. The hash distinguishes it from the same sequence in a later queue.
    pub(super) head: Head,
    pub(super) size_bytes: usize,
}

/// Only one process at a time may have a queue open.
pub struct Queue {
    path: PathBuf,
    log: Arc<dyn Log>,
    head: Head,
    state: QueueState,
}

impl Queue {
    /// A queue that does not exist is empty, and the first message creates it.
    pub async fn open(path: &Path) -> Result<Self> {
        let journal = SegmentJournal::new(Arc::new(RealDisk), path);
        let log = journal.with_segment_bytes(SEGMENT_BYTES).open(&LOG_NAME).await?;
        let head = log.read_end().await?.head;
        let mut state = QueueState::default();
        if head.sequence > Sequence::ZERO {
            for last in log.fetch(&[head.sequence]).await? {
                state = codec::decode(last.payload()).map_err(to_decode_error)?;
            }
        }
        Ok(Self { path: path.into(), log, head, state })
    }

    pub fn len(&self) -> u64 {
        self.state.pending_count
    }

    /// Returns once the message is durable.
    pub async fn push(&mut self, message: &NewMessage) -> Result<()> {
        let json = serde_json::to_string(message).map_err(to_decode_error)?;
        self.append_record(
            QueueState { pending_count: self.len() + 1, ..self.state },
            Some(json),
            None,
        )
        .await
    }

    /// Calls `visitor` with each pending message in order, until it returns false.
    pub async fn visit_pending(&self, mut visitor: impl FnMut(Queued) -> bool) -> Result<()> {
        let mut after = self.state.removed_through;
        while after < self.head.sequence {
            let records = self.log.read_after(after, READ_BATCH_SIZE).await?;
            after = records.last().map_or(self.head.sequence, Record::sequence);
            for record in &records {
                if decode_message(record)?.is_some_and(|queued| !visitor(queued)) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Lists the pending messages up to `last`. Returns `None` if `last` is no longer pending.
    pub async fn list_heads_through(&self, last: Head) -> Result<Option<Vec<Head>>> {
        if last.sequence <= self.state.removed_through || last.sequence > self.head.sequence {
            return Ok(None);
        }
        let mut records = Vec::new();
        let mut after = self.state.removed_through;
        while after < last.sequence {
            let record_count = (last.sequence.0 - after.0) as usize;
            records.extend(self.log.read_after(after, record_count).await?);
            after = records
                .last()
                .map(Record::sequence)
                .filter(|end| *end > after)
                .unwrap_or(last.sequence);
        }
        let is_same_queue = records.last().is_some_and(|record| record.head() == last);
        records.retain(|record| matches!(record.private(), PrivatePart::Present(_)));
        Ok(is_same_queue.then(|| records.iter().map(Record::head).collect()))
    }

    /// Removes the first `count` messages, which are those up to sequence `through`.
    pub async fn remove_front(&mut self, through: Sequence, count: usize) -> Result<()> {
        let pending_count = self.len() - count as u64;
        self.save_removal(QueueState { removed_through: through, pending_count }, None).await
    }

    /// Removes one pending message from any position, and erases its content.
    pub async fn erase_message(&mut self, head: Head) -> Result<()> {
        self.save_removal(
            QueueState { pending_count: self.len() - 1, ..self.state },
            Some(head.sequence),
        )
        .await
    }

    /// The rename makes the deletion atomic. It needs no sync: a queue that reappears after a power
    /// failure is sent again, and the gateway deduplicates by idempotency key.
    pub fn delete_if_empty(&self) -> Result<()> {
        if self.len() > 0 || !self.path.exists() {
            return Ok(());
        }
        let renamed_path = self.path.with_extension("spent");
        remove_if_exists(&renamed_path)?;
        fs::rename(&self.path, &renamed_path)?;
        Ok(remove_if_exists(&renamed_path)?)
    }

    async fn save_removal(&mut self, state: QueueState, erases: Option<Sequence>) -> Result<()> {
        if state.pending_count == 0 && erases.is_none() {
            self.state = state;
        } else {
            self.append_record(state, None, erases).await?;
        }
        self.delete_if_empty()
    }

    async fn append_record(
        &mut self,
        state: QueueState,
        json: Option<String>,
        erases: Option<Sequence>,
    ) -> Result<()> {
        let envelope = Envelope {
            principal: Principal::SYSTEM,
            aliases: Vec::new(),
            erases: erases.into_iter().collect(),
            sequence: self.head.sequence.next(),
            time: self.head.time.max(crate::now()),
            event_id: Uuid::now_v7().into(),
            operation_id: Uuid::now_v7().into(),
            aggregate: Aggregate::default(),
            schema_version: SCHEMA_VERSION,
            redaction: RedactionClass::PROHIBITED,
            starts_epoch: false,
        };
        let private = json.as_ref().map(|json| (rand::random(), json));
        let record = Chain::new(&LOG_NAME).seal(self.head.hash, envelope, &state, private);
        let head = record.head();
        self.log.append([record].into()).await?;
        self.head = head;
        self.state = state;
        // Writes the seal frame, so that later corruption is not mistaken for a torn write.
        let _ = self.log.flush_deferred_writes().await;
        Ok(())
    }
}

impl Queued {
    pub fn queued_at(&self) -> Timestamp {
        self.head.time
    }
}

fn decode_message(record: &Record) -> Result<Option<Queued>> {
    let PrivatePart::Present(bytes) = record.private() else { return Ok(None) };
    let json: String = codec::decode(bytes).map_err(to_decode_error)?;
    let message = serde_json::from_str(&json).map_err(to_decode_error)?;
    Ok(Some(Queued { message, head: record.head(), size_bytes: json.len() }))
}

fn remove_if_exists(directory: &Path) -> io::Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn to_decode_error(cause: impl ToString) -> JournalError {
    JournalError::Unsupported(format!("a message cannot be read: {}", cause.to_string()))
}
