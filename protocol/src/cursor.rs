//! Pagination cursors. A cursor encodes a position and a *scope*: the hash of the caller and the
//! filters for which it was issued. It is rejected in any other scope.
//!
//! The format of a history cursor is part of the protocol, because offline clients decode and
//! encode it. With the optional key `createdMs`, a node detects a cursor from lost history.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bridge_model::{Message, Name, Sequence, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::json::to_json;
use crate::operations::{HistoryQuery, Mailbox, ReceiptState};
use crate::{ApiError, Result};

const MAX_CURSOR_BYTES: usize = 256;

/// The hash of the caller and filters for which a cursor is valid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CursorScope(String);

/// The position in a history cursor. After a store is rolled back, the same sequence can belong to
/// another message, which `created_at` reveals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HistoryPosition {
    pub sequence: Sequence,
    /// When the message at `sequence` was created, if the cursor's issuer knew.
    pub created_at: Option<Timestamp>,
}

impl From<&Message> for HistoryPosition {
    fn from(message: &Message) -> Self {
        Self { sequence: message.sequence, created_at: Some(message.created_at) }
    }
}

impl From<Sequence> for HistoryPosition {
    fn from(sequence: Sequence) -> Self {
        Self { sequence, created_at: None }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HistoryCursor {
    #[serde(rename = "v")]
    version: u8,
    sequence: Sequence,
    scope: Option<CursorScope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_ms: Option<i64>,
    /// Only in the cursor of a wait: when it checked the inbox. History ignores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    checked_at: Option<Timestamp>,
}

/// The order of these fields is part of the protocol.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HistoryScope<'a> {
    workspace: &'a Name,
    principal: &'a Name,
    mailbox: Mailbox,
    receipt_state: ReceiptState,
    project: &'a Option<Name>,
    types: Vec<&'a Name>,
    include_expired: bool,
    source: &'a Option<Name>,
    since: Option<Timestamp>,
    thread_id: &'a Option<Name>,
}

impl CursorScope {
    pub fn new(filters: &impl Serialize) -> Self {
        Self(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(to_json(filters))))
    }

    pub fn for_history(workspace: &Name, principal: &Name, query: &HistoryQuery) -> Self {
        let mut types: Vec<_> = query.kinds.iter().collect();
        types
            .sort_by(|left, right| left.as_str().encode_utf16().cmp(right.as_str().encode_utf16()));
        Self::new(&HistoryScope {
            workspace,
            principal,
            mailbox: query.mailbox,
            receipt_state: query.receipt_state,
            project: &query.project,
            types,
            include_expired: query.include_expired,
            source: &query.source,
            since: query.since,
            thread_id: &query.thread,
        })
    }

    /// Encodes a history cursor that resumes after `position`.
    pub fn encode_history_cursor(&self, position: impl Into<HistoryPosition>) -> String {
        self.encode_with_position(position.into(), None)
    }

    /// Encodes a history cursor that also records when a `wait` last checked the workspace.
    pub fn encode_with_position(
        &self,
        position: HistoryPosition,
        checked_at: Option<Timestamp>,
    ) -> String {
        let HistoryPosition { sequence, created_at } = position;
        let created_ms = created_at.map(Timestamp::millis);
        encode_base64_json(&HistoryCursor {
            version: 2,
            sequence,
            scope: Some(self.clone()),
            created_ms,
            checked_at,
        })
    }

    /// Decodes the position in a history cursor. A version 1 cursor is valid in every scope.
    pub fn decode_history_cursor(&self, cursor: Option<&str>) -> Result<HistoryPosition> {
        match cursor.map(decode_base64_json).transpose()? {
            None => Ok(HistoryPosition::default()),
            Some(HistoryCursor { version: 1, sequence, .. }) => Ok(sequence.into()),
            Some(HistoryCursor {
                version: 2, sequence, scope: Some(scope), created_ms, ..
            }) => {
                let created_at = created_ms.map(Timestamp::from_millis);
                self.require_equal(&scope).map(|()| HistoryPosition { sequence, created_at })
            }
            Some(_) => Err(create_format_error()),
        }
    }

    /// Encodes a cursor for a listing other than history.
    pub fn encode_cursor(&self, position: &impl Serialize) -> String {
        encode_base64_json(&(position, self))
    }

    pub fn decode_cursor<Position: DeserializeOwned>(
        &self,
        cursor: Option<&str>,
    ) -> Result<Option<Position>> {
        let Some((position, scope)) = cursor.map(decode_base64_json).transpose()? else {
            return Ok(None);
        };
        self.require_equal(&scope).map(|()| Some(position))
    }

    fn require_equal(&self, cursor_scope: &Self) -> Result<()> {
        let reason =
            "belongs to another caller or other filters; repeat the filters that it came with";
        if self == cursor_scope { Ok(()) } else { Err(ApiError::invalid("cursor", reason)) }
    }
}

/// The `checked_at` of a wait's cursor. Other history cursors have none.
pub fn decode_check_time(cursor: &str) -> Option<Timestamp> {
    decode_base64_json::<HistoryCursor>(cursor).ok()?.checked_at
}

fn encode_base64_json(cursor: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(to_json(cursor))
}

fn decode_base64_json<T: DeserializeOwned>(cursor: &str) -> Result<T> {
    let trimmed = Some(cursor.trim()).filter(|cursor| cursor.len() <= MAX_CURSOR_BYTES);
    let json = trimmed.and_then(|cursor| BASE64_URL_SAFE_NO_PAD.decode(cursor).ok());
    json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(create_format_error)
}

fn create_format_error() -> ApiError {
    ApiError::invalid("cursor", "is malformed, or was issued by another listing")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_scope_matches_protocol_hash() {
        let query = HistoryQuery {
            mailbox: Mailbox::All,
            include_expired: true,
            ..HistoryQuery::default()
        };
        let scope = CursorScope::for_history(&Name::fixed("alpha"), &Name::fixed("bob"), &query);
        assert_eq!(scope.0, "QkNHQZbIUitaMWwOfRtBT-BsWw32PdiMIkWx0R2usmg");
    }

    #[test]
    fn cursor_is_bound_to_scope() {
        let scope = CursorScope::new(&1);
        let cursor = scope.encode_history_cursor(Sequence(7));
        assert_eq!(scope.decode_history_cursor(Some(&cursor)), Ok(Sequence(7).into()));
        let error = CursorScope::new(&2).decode_history_cursor(Some(&cursor)).unwrap_err();
        assert_eq!(error.code(), crate::ErrorCode::InvalidInput);
    }

    #[test]
    fn version_1_cursor_has_no_scope() {
        let cursor = BASE64_URL_SAFE_NO_PAD.encode(r#"{"v":1,"sequence":"9"}"#);
        assert_eq!(
            CursorScope::new(&1).decode_history_cursor(Some(&cursor)),
            Ok(Sequence(9).into())
        );
    }
}
