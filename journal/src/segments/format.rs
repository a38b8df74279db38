//! The byte format of a segment file.
//!
//! ```text
//! segment: header | commit... | seal? | zeros
//! header:  "ABJOURNL" | length u32 | format, workspace, previous head, salt | BLAKE3 of all that
//! commit:  frame | record...
//! frame:   "\xABCMT" | first sequence u64 | length u32 | checksum
//! record:  public length u32 | private length u32 | public | private
//! ```
//!
//! A *frame* is the header of a commit. A *seal* is a frame of length zero, which records that the
//! preceding commit was synced; the next commit overwrites it. A frame's checksum is keyed by the
//! segment's random salt, so the text of a message cannot be mistaken for a frame.

use std::ops::Range;

use bridge_model::codec::{self, Decode, Encode};
use bridge_model::{Name, Sequence};
use bytes::{Buf, BufMut};

use crate::record::RecordDecodeError;
use crate::{Head, Record, Salt};

const SEGMENT_MAGIC: &[u8; 8] = b"ABJOURNL";
const FRAME_MAGIC: &[u8; 4] = b"\xABCMT";
const CHECKSUM_BYTES: usize = 8;
const LENGTHS_BYTES: usize = 8;

pub const INVALID_FRAME: RecordDecodeError =
    RecordDecodeError::Corrupted("the commit's frame is invalid");

/// Random access to the bytes of a segment, in memory or in a file.
pub trait SegmentBytes {
    fn length(&self) -> usize;

    fn read_range(&mut self, range: Range<usize>) -> Option<&[u8]>;
}

impl SegmentBytes for &[u8] {
    fn length(&self) -> usize {
        self.len()
    }

    fn read_range(&mut self, range: Range<usize>) -> Option<&[u8]> {
        self.get(range)
    }
}

#[derive(Encode, Decode)]
pub struct SegmentHeader {
    pub workspace: Name,
    /// The head at the end of the preceding segment.
    pub previous: Head,
    pub salt: Salt,
}

impl SegmentHeader {
    pub const MAX_BYTES: u64 = 1024;

    pub fn to_bytes(&self) -> Vec<u8> {
        let fields = codec::encode(self);
        let mut bytes = SEGMENT_MAGIC.to_vec();
        bytes.put_u32_le(fields.len() as u32);
        bytes.extend(fields);
        bytes.extend(*blake3::hash(&bytes).as_bytes());
        bytes
    }

    /// Returns the header at the start of `segment`, and its length in bytes.
    pub fn parse(segment: &[u8]) -> Result<(Self, usize), RecordDecodeError> {
        let verify = || {
            let mut remaining = segment.strip_prefix(SEGMENT_MAGIC)?;
            let length = remaining.try_get_u32_le().ok()? as usize;
            let (fields, remaining) = remaining.split_at_checked(length)?;
            let end = segment.len() - remaining.len();
            (blake3::hash(&segment[..end]) == *remaining.first_chunk::<32>()?)
                .then_some((fields, end + 32))
        };
        let (fields, length) =
            verify().ok_or(RecordDecodeError::Corrupted("the segment's header is invalid"))?;
        Ok((codec::decode(fields).map_err(RecordDecodeError::Unreadable)?, length))
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub first: Sequence,
    /// The total size of the commit's records, in bytes.
    pub length: usize,
}

impl Frame {
    pub const BYTES: usize = 24;

    pub fn write(self, salt: &Salt, output: &mut Vec<u8>) {
        let start = output.len();
        output.extend(FRAME_MAGIC);
        output.put_u64_le(self.first.0);
        output.put_u32_le(self.length as u32);
        let checksum = blake3::keyed_hash(salt, &output[start..]);
        output.extend(&checksum.as_bytes()[..CHECKSUM_BYTES]);
    }

    /// Whether the length field in `bytes` is zero, as it is in a seal or in unused space.
    pub fn has_zero_length(bytes: &[u8]) -> bool {
        bytes[..Self::BYTES - CHECKSUM_BYTES].ends_with(&[0; size_of::<u32>()])
    }

    pub fn parse(salt: &Salt, bytes: &[u8]) -> Option<Self> {
        let (fields, checksum) = bytes.get(..Self::BYTES)?.split_at(Self::BYTES - CHECKSUM_BYTES);
        let mut numbers = fields.strip_prefix(FRAME_MAGIC)?;
        blake3::keyed_hash(salt, fields).as_bytes().starts_with(checksum).then(|| Self {
            first: Sequence(numbers.get_u64_le()),
            length: numbers.get_u32_le() as usize,
        })
    }
}

/// The offset and size of one record in its segment.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Slot {
    start: u32,
    public_length: u32,
    private_length: u32,
}

impl Slot {
    /// Reads the lengths of the record at `start`, without validating them.
    fn parse(segment: &mut impl SegmentBytes, start: usize) -> Option<Self> {
        let mut lengths = segment.read_range(start..start + LENGTHS_BYTES)?;
        let public_length = lengths.get_u32_le();
        let private_length = lengths.get_u32_le();
        Some(Self { start: start.try_into().ok()?, public_length, private_length })
    }

    pub fn public_range(self) -> Range<usize> {
        let start = self.start as usize + LENGTHS_BYTES;
        start..start + self.public_length as usize
    }

    pub fn private_range(self) -> Range<usize> {
        self.public_range().end..self.public_range().end + self.private_length as usize
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.private_range().end
    }
}

/// Returns the bytes of a commit that will be written at `offset`, and the slots of its records.
pub fn encode_commit(salt: &Salt, offset: u64, records: &[Record]) -> (Vec<u8>, Vec<Slot>) {
    let length = measure_commit(records) - Frame::BYTES;
    let mut bytes = Vec::with_capacity(Frame::BYTES + length);
    Frame { first: records[0].sequence(), length }.write(salt, &mut bytes);
    let slots = records.iter().map(|record| {
        let (public, private) = record.stored_parts();
        let slot = Slot {
            start: (offset as usize + bytes.len()) as u32,
            public_length: public.len() as u32,
            private_length: private.len() as u32,
        };
        write_record(public, private, &mut bytes);
        slot
    });
    let slots = slots.collect();
    (bytes, slots)
}

pub fn write_record(public: &[u8], private: &[u8], output: &mut Vec<u8>) {
    output.put_u32_le(public.len() as u32);
    output.put_u32_le(private.len() as u32);
    output.extend_from_slice(public);
    output.extend_from_slice(private);
}

pub fn measure_commit(records: &[Record]) -> usize {
    Frame::BYTES + records.iter().map(|record| LENGTHS_BYTES + record.stored_bytes()).sum::<usize>()
}

/// Returns the slots of the commit at `offset`, if its frame is valid and its records fill it
/// exactly. Returns `None` for a seal.
pub fn parse_commit(
    salt: &Salt,
    segment: &mut impl SegmentBytes,
    offset: usize,
) -> Option<Vec<Slot>> {
    let mut position = offset + Frame::BYTES;
    let frame = Frame::parse(salt, segment.read_range(offset..position)?)?;
    let end = position + frame.length;
    if frame.length == 0 || end > segment.length() {
        return None;
    }
    let mut slots = Vec::new();
    while position < end {
        let slot = Slot::parse(segment, position)?;
        position = slot.range().end;
        slots.push(slot);
    }
    (position == end).then_some(slots)
}
