//! Messages and receipts that are imported from an archive.

use crate::codec::{Decode, Encode};
use crate::{Message, MessageId, Name, Timestamp};

/// Records when an agent first read a message.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Receipt {
    pub message: MessageId,
    pub reader: Name,
    pub read_at: Timestamp,
}

/// The part of an import that fits in one request. The workspace must contain none of it yet.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ImportPart {
    /// Sequences are assigned in this order.
    pub messages: Vec<Message>,
    pub receipts: Vec<Receipt>,
}
