//! Compaction: rewrites a closed segment to reclaim the space of its erased private parts.
//!
//! Invariant: a closed segment and its compacted copy hold the same events, and one rename replaces
//! the first with the second. Erasure does not depend on compaction: it has already zeroed the text.

use bridge_model::Sequence;

use super::directory::WorkspaceDirectory;
use super::format::{Frame, SegmentHeader, parse_commit, write_record};
use crate::Result;
use crate::record::is_zeroed;

/// A segment is compacted if that frees at least its size divided by this.
const MIN_GAIN_DIVISOR: usize = 8;

/// Returns the closed segment at `first` without its erased parts, or `None` if it is corrupt or
/// would shrink too little. With `is_space_low`, any gain is enough.
pub fn build_compacted_segment(
    directory: &WorkspaceDirectory,
    first: Sequence,
    is_space_low: bool,
) -> Result<Option<Vec<u8>>> {
    let bytes = directory.disk().open(&directory.segment_path(first))?.read_all()?;
    let Ok((header, mut offset)) = SegmentHeader::parse(&bytes) else { return Ok(None) };
    let mut copy = bytes[..offset].to_vec();
    let mut next_sequence = first;
    while let Some(slots) = parse_commit(&header.salt, &mut &bytes[..], offset) {
        let mut records = Vec::new();
        for slot in &slots {
            let private = &bytes[slot.private_range()];
            let private = if is_zeroed(private) { &[] } else { private };
            write_record(&bytes[slot.public_range()], private, &mut records);
            offset = slot.range().end;
        }
        Frame { first: next_sequence, length: records.len() }.write(&header.salt, &mut copy);
        copy.extend(records);
        next_sequence = Sequence(next_sequence.0 + slots.len() as u64);
    }
    let is_intact = is_zeroed(bytes.get(offset + Frame::BYTES..).unwrap_or_default());
    let min_gain_bytes = if is_space_low { 1 } else { bytes.len() / MIN_GAIN_DIVISOR };
    Ok((is_intact && bytes.len() - copy.len() >= min_gain_bytes).then_some(copy))
}
