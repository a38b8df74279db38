//! Writes the lines of an archive, and accumulates the digest and counts for its footer.

use std::io::Write;

use bridge_model::{Message, Name, Receipt, RequestId};
use sha2::{Digest, Sha256};

use crate::line::{Line, PortableMessage};
use crate::{ArchiveError, MAX_FILE_BYTES, Result, Summary};

/// Consecutive serialized lines. A batch can be built on any thread.
#[derive(Default)]
pub struct LineBatch {
    bytes: Vec<u8>,
    message_count: u64,
    receipt_count: u64,
}

impl LineBatch {
    pub fn push_message(&mut self, message: Message) -> Result<()> {
        let id = message.id;
        let portable =
            PortableMessage::from_message(message).ok_or(ArchiveError::OutsideLimits(id))?;
        Line::message(portable).write(&mut self.bytes);
        self.message_count += 1;
        Ok(())
    }

    pub fn push_receipt(&mut self, receipt: Receipt) {
        Line::receipt(receipt.into()).write(&mut self.bytes);
        self.receipt_count += 1;
    }

    fn clear(&mut self) -> &mut Self {
        self.bytes.clear();
        self.message_count = 0;
        self.receipt_count = 0;
        self
    }
}

pub struct Writer<W> {
    output: W,
    hasher: Sha256,
    summary: Summary,
    byte_count: u64,
    last_batch: LineBatch,
}

impl<W: Write> Writer<W> {
    pub fn start(output: W, export_request: RequestId, workspace: &Name) -> Result<Self> {
        let workspace = workspace.clone();
        let header = Line::header(export_request, &workspace);
        let summary =
            Summary { export_request, workspace, digest: [0; 32], messages: 0, receipts: 0 };
        let mut writer = Self {
            output,
            hasher: Sha256::new(),
            summary,
            byte_count: 0,
            last_batch: LineBatch::default(),
        };
        header.write(&mut writer.last_batch.bytes);
        writer.write_last_batch()?;
        Ok(writer)
    }

    pub fn write_message(&mut self, message: Message) -> Result<()> {
        self.last_batch.clear().push_message(message)?;
        self.write_last_batch()
    }

    pub fn write_receipt(&mut self, receipt: Receipt) -> Result<()> {
        self.last_batch.clear().push_receipt(receipt);
        self.write_last_batch()
    }

    pub fn write_batch(&mut self, batch: LineBatch) -> Result<()> {
        self.last_batch = batch;
        self.write_last_batch()
    }

    /// The bytes that the last call wrote, including the line feed.
    pub fn last_written(&self) -> &[u8] {
        &self.last_batch.bytes
    }

    pub fn finish(&mut self) -> Result<Summary> {
        self.summary.digest = self.hasher.clone().finalize().into();
        Line::footer(&self.summary).write(&mut self.last_batch.clear().bytes);
        self.write_last_batch()?;
        self.output.flush()?;
        Ok(self.summary.clone())
    }

    fn write_last_batch(&mut self) -> Result<()> {
        self.byte_count += self.last_batch.bytes.len() as u64;
        if self.byte_count > MAX_FILE_BYTES {
            return Err(ArchiveError::TooLarge);
        }
        self.summary.messages += self.last_batch.message_count;
        self.summary.receipts += self.last_batch.receipt_count;
        self.hasher.update(&self.last_batch.bytes);
        Ok(self.output.write_all(&self.last_batch.bytes)?)
    }
}
