//! A point in a workspace's history, given as a sequence or a timestamp.

use std::fmt;
use std::str::FromStr;

use crate::text::parsed_from_json_string;
use crate::{Sequence, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Just after this event.
    Sequence(Sequence),
    /// Just after the last event at or before this time.
    Time(Timestamp),
}

impl Moment {
    /// After every event.
    pub const END: Self = Self::Sequence(Sequence::MAX);

    /// Whether the event with this `sequence` and `time` is at or before this point.
    pub fn includes(self, sequence: Sequence, time: Timestamp) -> bool {
        match self {
            Self::Sequence(last) => sequence <= last,
            Self::Time(latest) => time <= latest,
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sequence = text.trim().parse().map(Self::Sequence);
        sequence.or_else(|_| text.parse().map(Self::Time)).map_err(|_| {
            "must be a sequence number, or a time with a zone such as 2030-01-31T09:00:00Z".into()
        })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sequence(sequence) => sequence.fmt(formatter),
            Self::Time(time) => time.fmt(formatter),
        }
    }
}

impl serde::Serialize for Moment {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

parsed_from_json_string!(Moment, {"type": "string", "minLength": 1});
