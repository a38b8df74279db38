//! A record, which is one event as the journal stores it, and the hash chain that links records.
//!
//! Invariant: a [`Record`] matches its hash, because only [`Chain::seal`], which computes the hash,
//! and [`Chain::load`], which verifies it, construct one.
//!
//! ```text
//! public:  format | envelope | previous hash | private digest | payload | hash
//! private: salt | bytes
//! ```
//!
//! The hash is BLAKE3 over the rest of the public part, keyed by the workspace. It covers only a
//! salted digest of the private part. That part can therefore be erased without breaking the chain,
//! and the remaining digest cannot be used to confirm a guess of its contents.

use std::fmt;

use bridge_model::codec::{self, CodecError, Decode, Encode};
use bridge_model::{Aggregate, EventId, Name, OperationId, Sequence, Timestamp};
use bytes::Bytes;

use crate::{Corruption, JournalError, Result};

pub type Salt = [u8; 32];

#[derive(Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct Hash(pub [u8; 32]);

impl From<blake3::Hash> for Hash {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// A lookup key that identifies a workspace without opening any log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Alias(pub [u8; 32]);

impl Alias {
    pub fn from_key(key: &[u8]) -> Self {
        Self(blake3::derive_key("agent-bridge alias 1", key))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Role {
    Agent,
    System,
    Owner,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Principal {
    pub role: Role,
    pub name: Name,
}

impl Principal {
    pub const SYSTEM: Self = Self { role: Role::System, name: Name::SYSTEM };
}

/// Whether the public part may be exported. Not an enum, because later releases may add classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct RedactionClass(pub u8);

impl RedactionClass {
    pub const UNCLASSIFIED: Self = Self(0);
    pub const METADATA: Self = Self(1);
    pub const PROHIBITED: Self = Self(2);
}

/// An event's metadata, which the journal can read.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Envelope {
    // These three fields come first, because `sql/` parses them to authorize the write.
    pub principal: Principal,
    pub aliases: Vec<Alias>,
    /// Earlier events whose private parts are erased once this one is durable.
    pub erases: Vec<Sequence>,
    pub sequence: Sequence,
    /// Never earlier than the previous event's.
    pub time: Timestamp,
    pub event_id: EventId,
    pub operation_id: OperationId,
    pub aggregate: Aggregate,
    pub schema_version: u16,
    pub redaction: RedactionClass,
    /// Only an event that starts an epoch may skip sequences. It must be the first in its commit.
    pub starts_epoch: bool,
}

/// The last event of a log. The default is that of an empty log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Head {
    pub sequence: Sequence,
    pub hash: Hash,
    pub time: Timestamp,
}

impl Head {
    /// Advances to `record`. Fails unless its sequence, previous hash and time follow this head.
    pub fn advance(&mut self, record: &Record) -> Result<(), Corruption> {
        let Envelope { sequence, time, starts_epoch, .. } = *record.envelope();
        let expected = self.sequence.next();
        let cause = if sequence != expected && !(starts_epoch && sequence > expected) {
            format!("expected sequence {expected}, but the next event has sequence {sequence}")
        } else if record.previous != self.hash {
            format!("the event's previous hash is {}", record.previous)
        } else if time < self.time {
            "the event's time is earlier than the preceding event's".into()
        } else {
            *self = record.head();
            return Ok(());
        };
        Err(Corruption { sequence: expected, location: format!("after hash {}", self.hash), cause })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrivatePart<'a> {
    /// The event never had a private part.
    None,
    Present(&'a [u8]),
    Erased,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    envelope: Envelope,
    previous: Hash,
    private_digest: Option<Hash>,
    public: Bytes,
    payload_start: usize,
    /// Empty if the event has no private part, or it was erased.
    private: Bytes,
}

impl Record {
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    pub fn sequence(&self) -> Sequence {
        self.envelope.sequence
    }

    pub fn previous_hash(&self) -> Hash {
        self.previous
    }

    pub fn hash(&self) -> Hash {
        Hash(*self.public.last_chunk().expect("a record ends with its hash"))
    }

    /// The head of a log that ends with this record.
    pub fn head(&self) -> Head {
        Head { sequence: self.sequence(), hash: self.hash(), time: self.envelope.time }
    }

    pub fn payload(&self) -> &[u8] {
        &self.public[self.payload_start..self.public.len() - size_of::<Hash>()]
    }

    pub fn private(&self) -> PrivatePart<'_> {
        match (self.private_digest, self.private.get(size_of::<Salt>()..)) {
            (None, _) => PrivatePart::None,
            (Some(_), Some(bytes)) => PrivatePart::Present(bytes),
            (Some(_), None) => PrivatePart::Erased,
        }
    }

    /// The public and private bytes to store.
    pub fn stored_parts(&self) -> (&Bytes, &Bytes) {
        (&self.public, &self.private)
    }

    pub fn stored_bytes(&self) -> usize {
        self.public.len() + self.private.len()
    }

    /// Removes the private part from this copy of the record.
    pub fn erase(&mut self) {
        self.private = Bytes::new();
    }

    /// Verifies and attaches the stored private part. Empty or zeroed bytes mean that it was erased.
    pub(crate) fn attach_private(&mut self, stored: Bytes) -> Result<(), RecordDecodeError> {
        if is_zeroed(&stored) {
            return Ok(());
        }
        let digest =
            stored.split_first_chunk().map(|(salt, bytes)| blake3::keyed_hash(salt, bytes));
        if digest.is_none() || digest.map(Hash::from) != self.private_digest {
            return Err(DIGEST_MISMATCH);
        }
        self.private = stored;
        Ok(())
    }
}

pub(crate) const DIGEST_MISMATCH: RecordDecodeError =
    RecordDecodeError::Corrupted("the private part does not match its digest");

/// Why stored bytes could not be decoded as a record.
#[derive(Debug)]
pub(crate) enum RecordDecodeError {
    Corrupted(&'static str),
    /// The bytes match their hash, so another release or program wrote them.
    Unreadable(CodecError),
}

impl RecordDecodeError {
    pub(crate) fn with_location(self, sequence: Sequence, location: String) -> JournalError {
        match self {
            Self::Corrupted(cause) => Corruption { sequence, location, cause: cause.into() }.into(),
            Self::Unreadable(cause) => JournalError::Unsupported(format!(
                "event {sequence} ({location}) cannot be read: {cause}"
            )),
        }
    }
}

/// Builds and verifies one workspace's records. Another workspace's records fail verification.
#[derive(Clone, Copy, Debug)]
pub struct Chain {
    key: [u8; 32],
}

impl Chain {
    pub fn new(workspace: &Name) -> Self {
        Self { key: blake3::derive_key("agent-bridge chain 1", workspace.as_str().as_bytes()) }
    }

    /// Builds the record that follows the one whose hash is `previous`.
    pub fn seal(
        &self,
        previous: Hash,
        envelope: Envelope,
        payload: &impl Encode,
        private: Option<(Salt, &impl Encode)>,
    ) -> Record {
        let mut bytes = Vec::with_capacity(if private.is_some() { 1024 } else { 320 });
        let private_digest = private.map(|(salt, private)| {
            bytes.extend(salt);
            codec::encode_into(private, &mut bytes);
            Hash::from(blake3::keyed_hash(&salt, &bytes[salt.len()..]))
        });
        let public_start = bytes.len();
        codec::encode_into(&(&envelope, previous, private_digest), &mut bytes);
        let payload_start = bytes.len() - public_start;
        codec::encode_into(payload, &mut bytes);
        let hash = blake3::keyed_hash(&self.key, &bytes[public_start..]);
        bytes.extend(hash.as_bytes());
        let mut private = Bytes::from(bytes);
        let public = private.split_off(public_start);
        Record { envelope, previous, private_digest, public, payload_start, private }
    }

    /// Verifies and decodes the stored parts of the event at `sequence`. `location` is for errors.
    pub fn load(
        &self,
        sequence: Sequence,
        public: Bytes,
        private: Bytes,
        location: impl FnOnce() -> String,
    ) -> Result<Record> {
        let result = self.load_public(public).and_then(|mut record| {
            if record.sequence() != sequence {
                return Err(RecordDecodeError::Corrupted(
                    "the stored event has a different sequence",
                ));
            }
            record.attach_private(private).map(|()| record)
        });
        result.map_err(|error| error.with_location(sequence, location()))
    }

    pub(crate) fn load_public(&self, public: Bytes) -> Result<Record, RecordDecodeError> {
        let (body, _) = public
            .split_last_chunk::<32>()
            .filter(|(body, hash)| blake3::keyed_hash(&self.key, body) == **hash)
            .ok_or(RecordDecodeError::Corrupted("the event does not match its hash"))?;
        let ((envelope, previous, private_digest), payload) =
            codec::decode_prefix(body).map_err(RecordDecodeError::Unreadable)?;
        let payload_start = body.len() - payload.len();
        Ok(Record {
            envelope,
            previous,
            private_digest,
            public,
            payload_start,
            private: Bytes::new(),
        })
    }
}

pub(crate) fn is_zeroed(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// Checks that `records` continue the chain from `head`, and returns the new head.
pub(crate) fn continue_chain(mut head: Head, records: &[Record]) -> Result<Head> {
    for (index, record) in records.iter().enumerate() {
        let is_misplaced_epoch = index > 0 && record.envelope.starts_epoch;
        if is_misplaced_epoch || head.advance(record).is_err() {
            return Err(JournalError::Conflict);
        }
    }
    Ok(head)
}
