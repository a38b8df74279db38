//! Buffers rows for the sink, in ClickHouse's RowBinary format and `schema.sql`'s column order.

use bridge_journal::{Head, Record};
use bridge_model::{Name, Sequence};
use uuid::Uuid;

use crate::evidence::{Classification, Evidence, PoisonReason, get_role_name};
use crate::journal_probe::JournalId;

/// About 45,000 records. ClickHouse performs best with few, large inserts.
const MAX_BATCH_BYTES: usize = 8 << 20;

/// One workspace of one journal.
#[derive(Clone)]
pub struct Stream {
    pub workspace: Name,
    pub journal_id: JournalId,
}

#[derive(Default)]
pub struct Batch {
    tombstones: Rows,
    records: Rows,
    poison: Rows,
    checkpoints: Rows,
}

impl Batch {
    pub fn add(&mut self, stream: &Stream, record: &Record, classification: Classification) {
        for message in classification.tombstones {
            self.tombstones.start_row().write_u64(stream.journal_id.0).write_u64(message.0);
        }
        match classification.evidence {
            Ok(evidence) => self.add_record(stream, record, &evidence),
            Err(poison) => self.add_poison(stream, record.sequence(), poison),
        }
    }

    pub fn add_poison(&mut self, stream: &Stream, sequence: Sequence, poison: PoisonReason) {
        self.poison.start_row().write_position(stream, sequence).write_string(poison.name());
    }

    /// Every event up to `head` must be in this batch or an earlier one.
    pub fn add_checkpoint(&mut self, stream: &Stream, head: Head) {
        self.checkpoints.start_row().write_position(stream, head.sequence).write_bytes(head.hash.0);
    }

    pub fn is_full(&self) -> bool {
        self.tombstones.bytes.len() + self.records.bytes.len() + self.poison.bytes.len()
            >= MAX_BATCH_BYTES
    }

    pub fn record_count(&self) -> u64 {
        self.records.count
    }

    pub fn poison_count(&self) -> u64 {
        self.poison.count
    }

    /// Returns each table's rows in insertion order. Tombstones precede the rows that they hide,
    /// and checkpoints follow the rows that they cover, so a crash between two inserts only causes
    /// rows to be sent again.
    pub(super) fn into_inserts(self) -> [(&'static str, Vec<u8>); 4] {
        [
            ("tombstones", self.tombstones.bytes),
            ("records", self.records.bytes),
            ("poison", self.poison.bytes),
            ("checkpoints", self.checkpoints.bytes),
        ]
    }

    fn add_record(&mut self, stream: &Stream, record: &Record, evidence: &Evidence) {
        let envelope = record.envelope();
        let seconds = (envelope.time.millis() / 1000).clamp(0, i32::MAX.into()) as u32;
        self.records
            .start_row()
            .write_position(stream, envelope.sequence)
            .write_bytes(seconds.to_le_bytes())
            .write_bytes(envelope.time.micros().to_le_bytes())
            .write_uuid(envelope.event_id.0)
            .write_uuid(envelope.operation_id.0)
            .write_uuid(Uuid::from_bytes(envelope.aggregate.id))
            .write_u64(envelope.aggregate.version)
            .write_bytes(envelope.schema_version.to_le_bytes())
            // Use the record's hash, which also covers the salted private part. A digest of the
            // public payload alone would let a reader brute-force a short type or project.
            .write_bytes(record.hash().0)
            .write_string(envelope.principal.name.as_str())
            .write_string(get_role_name(envelope.principal.role))
            .write_string(&evidence.kind)
            .write_string(evidence.action)
            .write_string(evidence.outcome)
            .write_sequences(&evidence.messages)
            .write_bytes(evidence.attempt.to_le_bytes())
            .write_u64(evidence.waited_us)
            .write_uuid(evidence.credential.map_or(Uuid::nil(), |credential| credential.0))
            .write_string(evidence.operation.as_ref().map_or("", Name::as_str))
            .write_u64(evidence.quantity);
    }
}

#[derive(Default)]
struct Rows {
    bytes: Vec<u8>,
    count: u64,
}

impl Rows {
    fn start_row(&mut self) -> &mut Self {
        self.count += 1;
        self
    }

    fn write_position(&mut self, stream: &Stream, sequence: Sequence) -> &mut Self {
        self.write_string(stream.workspace.as_str())
            .write_u64(stream.journal_id.0)
            .write_u64(sequence.0)
    }

    fn write_bytes<const BYTES: usize>(&mut self, bytes: [u8; BYTES]) -> &mut Self {
        self.bytes.extend_from_slice(&bytes);
        self
    }

    fn write_u64(&mut self, number: u64) -> &mut Self {
        self.write_bytes(number.to_le_bytes())
    }

    fn write_uuid(&mut self, uuid: Uuid) -> &mut Self {
        let (high, low) = uuid.as_u64_pair();
        self.write_u64(high).write_u64(low)
    }

    fn write_string(&mut self, text: &str) -> &mut Self {
        self.write_length(text.len()).bytes.extend_from_slice(text.as_bytes());
        self
    }

    fn write_sequences(&mut self, sequences: &[Sequence]) -> &mut Self {
        sequences
            .iter()
            .fold(self.write_length(sequences.len()), |rows, next| rows.write_u64(next.0))
    }

    /// Writes `length` as LEB128.
    fn write_length(&mut self, mut length: usize) -> &mut Self {
        while length >= 0x80 {
            self.bytes.push(length as u8 | 0x80);
            length >>= 7;
        }
        self.write_bytes([length as u8])
    }
}
