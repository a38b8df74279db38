//! Scans a closed segment for the offsets of its records. Their hashes are verified on each read.
//!
//! An import is a single commit, so a segment may be too large to hold in memory.

use std::io;
use std::ops::Range;

use bridge_model::Sequence;

use super::catalog::Segment;
use super::directory::WorkspaceDirectory;
use super::format::{Frame, INVALID_FRAME, SegmentBytes, SegmentHeader, Slot, parse_commit};
use crate::Result;
use crate::disk::DiskFile;
use crate::record::is_zeroed;

const BUFFER_BYTES: usize = 128 << 10;

pub fn scan_closed_segment(directory: &WorkspaceDirectory, first: Sequence) -> Result<Segment> {
    let file = directory.disk().open(&directory.segment_path(first))?;
    let mut reader = BufferedFile::new(&*file)?;
    let (header, mut offset) = SegmentHeader::parse(&reader.buffer)
        .map_err(|error| error.with_location(first, directory.format_location(first, 0)))?;
    let mut slots: Vec<Slot> = Vec::new();
    while let Some(commit) = parse_commit(&header.salt, &mut reader, offset) {
        slots.extend(commit);
        offset = slots.last().map_or(offset, |slot| slot.range().end);
    }
    reader.error.take().map_or(Ok(()), Err)?;
    // Only a seal and then zeros may follow the last commit.
    let error = (!reader.is_zeroed_from(offset + Frame::BYTES)?).then(|| {
        let sequence = Sequence(first.0 + slots.len() as u64);
        INVALID_FRAME.with_location(sequence, directory.format_location(first, offset))
    });
    Ok(Segment { first, file, slots, error })
}

struct BufferedFile<'a> {
    file: &'a dyn DiskFile,
    length: usize,
    /// The file offset of `buffer`.
    start: usize,
    buffer: Vec<u8>,
    /// The I/O error, if there was one, for which `read_range` returned `None`.
    error: Option<io::Error>,
}

impl<'a> BufferedFile<'a> {
    fn new(file: &'a dyn DiskFile) -> io::Result<Self> {
        let length = file.length()? as usize;
        let mut reader = Self { file, length, start: 0, buffer: Vec::new(), error: None };
        reader.fill_buffer(0)?;
        Ok(reader)
    }

    fn fill_buffer(&mut self, start: usize) -> io::Result<()> {
        self.buffer = self.file.read_at(start as u64, BUFFER_BYTES.min(self.length - start))?;
        self.start = start;
        Ok(())
    }

    fn is_zeroed_from(&mut self, offset: usize) -> io::Result<bool> {
        for start in (offset..self.length).step_by(BUFFER_BYTES) {
            self.fill_buffer(start)?;
            if !is_zeroed(&self.buffer) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl SegmentBytes for BufferedFile<'_> {
    fn length(&self) -> usize {
        self.length
    }

    fn read_range(&mut self, range: Range<usize>) -> Option<&[u8]> {
        let is_buffered = self.start <= range.start && range.end <= self.start + self.buffer.len();
        if !is_buffered {
            self.error = self.fill_buffer(range.start.min(self.length)).err();
        }
        self.buffer.get(range.start.checked_sub(self.start)?..range.end - self.start)
    }
}
