//! Appends records, and determines the outcome of an append whose response was lost.
//!
//! Invariant: every error except [`JournalError::OutcomeUnknown`] means that nothing was stored.
//!
//! After a lost response the same records are sent again. If they are already stored, their hash,
//! which covers every operation id, proves it. If the head is unchanged, the retry stores them. If
//! another writer has advanced the head, the first attempt can never commit, however late it
//! arrives.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bridge_model::Name;
use tokio_postgres::error::SqlState;

use super::connection::{Connection, Parameters, QueryError};
use super::log::to_bigint;
use super::pool::PooledConnection;
use super::{DatabaseRole, SharedState};
use crate::record::continue_chain;
use crate::{Backoff, JournalError, Record, Result, WriteLock};

/// A commit larger than this is sent as several statements in one transaction.
const MAX_STATEMENT_BYTES: usize = 2 << 20;
/// How long to retry after a lost response before reporting an unknown outcome.
const RETRY_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_BACKOFF: Backoff =
    Backoff { initial_delay: Duration::from_millis(50), max_delay: Duration::from_millis(200) };
/// A gateway's append stores a provisional deadline this far ahead. If the gateway has not replaced
/// it with the real one by then, other nodes assume that it has crashed.
const PROVISIONAL_DEADLINE_MS: i64 = 1000;

const APPEND_SQL: &str = "select agent_bridge.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";

/// Terminates a stalled lock holder. No server timeout covers a client that stopped between two
/// protocol messages of one statement.
const TERMINATE_HOLDER_SQL: &str = "
    select pg_terminate_backend(pid) from pg_locks join pg_stat_activity using (pid)
    where locktype = 'advisory' and granted and objsubid = 1
      and (classid::bigint << 32 | objid::bigint) = agent_bridge.lock_key($1)
      and datname = current_database() and usename = session_user
      and wait_event_type = 'Client' and state_change < now() - interval '2s'";

#[derive(Clone)]
pub struct Appender {
    pub(super) shared: Arc<SharedState>,
    pub workspace: Name,
}

/// A transaction that holds the workspace's lock.
pub struct PostgresWriteLock {
    pub appender: Appender,
    pub connection: PooledConnection,
}

#[async_trait]
impl WriteLock for PostgresWriteLock {
    async fn append(self: Box<Self>, records: Arc<[Record]>) -> Result<()> {
        if records.is_empty() {
            let _ = self.connection.commit().await;
            return Ok(());
        }
        self.appender.append(Some(self.connection), &records).await
    }
}

impl Appender {
    pub async fn append(
        &self,
        locked_connection: Option<PooledConnection>,
        records: &Arc<[Record]>,
    ) -> Result<()> {
        let Some(last) = records.last() else { return Ok(()) };
        let chunks = split_commit(records)?;
        let mut outcome = match locked_connection {
            Some(connection) => self.try_append(Some(connection), &chunks).await,
            None => self.try_shared_append(records, &chunks).await,
        };
        let mut unknown_since: Option<Instant> = None;
        let mut has_retried_lock = false;
        let mut retry_count = 0;
        loop {
            let error = match outcome {
                AttemptOutcome::Stored => {
                    self.shared.notifier.notify_head(&self.workspace, last.sequence());
                    return Ok(());
                }
                AttemptOutcome::Conflict => return Err(JournalError::Conflict),
                AttemptOutcome::Unknown(error) => {
                    unknown_since.get_or_insert_with(Instant::now);
                    error
                }
                AttemptOutcome::NotStored(error) => error,
            };
            let is_lock_timeout = self.handle_lock_timeout(&error).await;
            match unknown_since {
                None if is_lock_timeout && !has_retried_lock => has_retried_lock = true,
                None => return Err(error.into()),
                Some(since) if since.elapsed() > RETRY_TIMEOUT => {
                    return Err(JournalError::OutcomeUnknown(error.into_cause()));
                }
                Some(_) => {
                    retry_count += 1;
                    tokio::time::sleep(RETRY_BACKOFF.delay_after(retry_count)).await;
                }
            }
            outcome = self.try_append(None, &chunks).await;
        }
    }

    /// If `error` is a lock timeout, terminates the holder's session if it is stalled. Returns
    /// whether `error` is a lock timeout.
    pub async fn handle_lock_timeout(&self, error: &QueryError) -> bool {
        let is_lock_timeout =
            matches!(error, QueryError::Rejected(SqlState::LOCK_NOT_AVAILABLE, _));
        if is_lock_timeout {
            let _ = self.shared.pool.query(TERMINATE_HOLDER_SQL, &[&self.workspace.as_str()]).await;
        }
        is_lock_timeout
    }

    pub(super) async fn try_append(
        &self,
        locked_connection: Option<PooledConnection>,
        chunks: &[&[Record]],
    ) -> AttemptOutcome {
        let connection = match locked_connection.filter(|connection| !connection.is_lost()) {
            Some(connection) => connection,
            None => match self.shared.pool.acquire().await {
                Ok(connection) => connection,
                Err(error) => return AttemptOutcome::NotStored(error),
            },
        };
        match self.send_chunks(&connection, chunks).await {
            Ok(is_stored) => AttemptOutcome::from_is_stored(is_stored),
            Err(error @ QueryError::ConnectionLost(_)) => AttemptOutcome::Unknown(error),
            Err(error) => AttemptOutcome::NotStored(error),
        }
    }

    async fn send_chunks(
        &self,
        connection: &Connection,
        chunks: &[&[Record]],
    ) -> std::result::Result<bool, QueryError> {
        let [leading_chunks @ .., last] = chunks else { return Ok(true) };
        if !connection.is_in_transaction() {
            if leading_chunks.is_empty() {
                return self.insert(connection, last).await;
            }
            connection.begin().await?;
        }
        for chunk in leading_chunks {
            if !self.insert(connection, chunk).await? {
                return Ok(false);
            }
        }
        connection.prepare(APPEND_SQL).await?;
        let (is_stored, committed) =
            tokio::join!(biased; self.insert(connection, last), connection.commit());
        is_stored.and_then(|is_stored| committed.map(|()| is_stored))
    }

    /// Returns false if `records` do not follow the stored head.
    pub async fn insert(
        &self,
        connection: &Connection,
        records: &[Record],
    ) -> std::result::Result<bool, QueryError> {
        let first = &records[0];
        let envelopes = || records.iter().map(Record::envelope);
        let (public_parts, private_parts) = unzip_parts(records.iter());
        let aliases: Vec<&[u8]> =
            envelopes().flat_map(|envelope| &envelope.aliases).map(|alias| &alias.0[..]).collect();
        let erasures: Vec<_> =
            envelopes().flat_map(|envelope| &envelope.erases).copied().map(to_bigint).collect();
        let previous = first.previous_hash();
        let parameters: &Parameters = &[
            &self.workspace.as_str(),
            &&**connection.timeline_id(),
            &&previous.0[..],
            &to_bigint(first.sequence()),
            &first.envelope().starts_epoch,
            &public_parts,
            &private_parts,
            &aliases,
            &erasures,
            &self.shared.get_provisional_deadline(),
        ];
        Ok(connection.query(APPEND_SQL, parameters).await?[0].get(0))
    }
}

impl SharedState {
    /// See [`PROVISIONAL_DEADLINE_MS`]. The result is in microseconds.
    pub(super) fn get_provisional_deadline(&self) -> Option<i64> {
        (self.role == DatabaseRole::Runtime)
            .then(|| self.clock.now().plus_ms(PROVISIONAL_DEADLINE_MS).micros())
    }
}

#[derive(Clone)]
pub enum AttemptOutcome {
    Stored,
    Conflict,
    /// No connection was available, or the server rolled the statement back.
    NotStored(QueryError),
    /// The connection was lost after the records may have been sent.
    Unknown(QueryError),
}

impl AttemptOutcome {
    pub fn from_is_stored(is_stored: bool) -> Self {
        if is_stored { Self::Stored } else { Self::Conflict }
    }
}

/// Returns the public parts and the private parts of `records`.
pub fn unzip_parts<'a>(
    records: impl Iterator<Item = &'a Record>,
) -> (Vec<&'a [u8]>, Vec<&'a [u8]>) {
    records.map(Record::stored_parts).map(|(public, private)| (&public[..], &private[..])).unzip()
}

/// Verifies the hash chain within a commit, which the database cannot do, and splits the commit
/// into one chunk per statement.
pub fn split_commit(records: &[Record]) -> Result<Vec<&[Record]>> {
    let [first, rest @ ..] = records else { return Ok(Vec::new()) };
    if rest.first().is_some_and(|second| second.envelope().starts_epoch) {
        return Err(JournalError::Conflict);
    }
    continue_chain(first.head(), rest)?;
    let mut chunks = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (index, record) in records.iter().enumerate() {
        bytes += record.stored_bytes();
        if bytes >= MAX_STATEMENT_BYTES || index + 1 == records.len() {
            chunks.push(&records[start..=index]);
            start = index + 1;
            bytes = 0;
        }
    }
    Ok(chunks)
}
