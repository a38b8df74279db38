//! Tests of the journal: the contract of every back end, and each back end's behaviour under faults.

mod contract;
mod faults;
mod postgres;
mod read_only;

use std::sync::Arc;

use bridge_journal::*;
use bridge_model::{Name, Sequence, Timestamp, codec};
use uuid::Uuid;

const TEAM: Name = Name::fixed("team");
const OTHER: Name = Name::fixed("other");

/// Builds a chain of records, each with a text as its private part.
#[derive(Clone)]
struct RecordBuilder {
    chain: Chain,
    head: Head,
}

impl RecordBuilder {
    fn new(workspace: &Name) -> Self {
        Self { chain: Chain::new(workspace), head: Head::default() }
    }

    async fn from_log(log: &dyn Log) -> Self {
        Self { head: log.read_end().await.unwrap().head, ..Self::new(&TEAM) }
    }

    fn build_record(&mut self, text: &str, modify: impl FnOnce(&mut Envelope)) -> Record {
        let mut envelope = Envelope {
            sequence: self.head.sequence.next(),
            time: Timestamp::from_millis(1),
            event_id: Uuid::from_u128(1).into(),
            operation_id: Uuid::from_u128(2).into(),
            principal: Principal::SYSTEM,
            aggregate: Aggregate::default(),
            schema_version: 1,
            redaction: RedactionClass::METADATA,
            starts_epoch: false,
            aliases: Vec::new(),
            erases: Vec::new(),
        };
        modify(&mut envelope);
        let record = self.chain.seal(self.head.hash, envelope, &"payload", Some(([7; 32], &text)));
        self.head = record.head();
        record
    }

    fn build_commit(&mut self, texts: &[&str]) -> Arc<[Record]> {
        texts.iter().map(|text| self.build_record(text, |_| {})).collect()
    }

    fn build_erasure(&mut self, sequence: u64) -> Arc<[Record]> {
        [self.build_record("erasure", |envelope| envelope.erases.push(Sequence(sequence)))].into()
    }

    fn build_epoch(&mut self, sequence: u64) -> Arc<[Record]> {
        let start_epoch = |envelope: &mut Envelope| {
            envelope.sequence = Sequence(sequence);
            envelope.starts_epoch = true;
        };
        [self.build_record("epoch", start_epoch)].into()
    }
}

fn decode_text(record: &Record) -> String {
    match record.private() {
        PrivatePart::Present(bytes) => codec::decode(bytes).unwrap(),
        absent => format!("{absent:?}"),
    }
}

/// Verifies the whole chain, and returns every event's text.
async fn read_texts(log: &dyn Log) -> Result<Vec<String>> {
    let mut head = Head::default();
    let mut texts = Vec::new();
    loop {
        let records = log.read_after(head.sequence, 3).await?;
        if records.is_empty() {
            assert_eq!(head, log.read_end().await?.head);
            return Ok(texts);
        }
        for record in &records {
            head.advance(record)?;
            texts.push(decode_text(record));
        }
    }
}
