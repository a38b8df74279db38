//! Implements [`Log`](crate::Log) on one workspace's rows.
//!
//! Invariant: a log reads only from the PostgreSQL timeline on which it was opened. A failover may
//! lose events without corrupting any, so after one every read returns [`JournalError::Rewound`].

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bridge_model::{EpochCause, Name, Sequence, Timestamp};
use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio_postgres::Row;

use super::append::{Appender, PostgresWriteLock};
use super::clock::now_column;
use super::connection::Parameters;
use super::pool::QueryResult;
use super::{SharedState, parse_name};
use crate::{
    Chain, Corruption, EphemeralEntry, EphemeralNamespace, EphemeralStore, Head, JournalError,
    LogCoordination, LogEnd, LogStorage, MAX_TAIL_RECORDS, Quota, Record, Result, Tail, WriteLock,
};

/// The connections that one workspace's reads may use, so that other workspaces can still write.
const MAX_CONCURRENT_READS: usize = 3;

/// A query for the events after `$2`, each joined with the head that `$function` returns.
macro_rules! tail_sql {
    ($function:literal) => {
        concat!(
            "select event.*, head.sequence as head, head.hash, head.now from (select *, ",
            now_column!(),
            " from agent_bridge.",
            $function,
            "($1) offset 0) head left join lateral (
               select * from agent_bridge.events_after($1, $2, $3) where head.sequence > $2 offset 0
             ) event on true"
        )
    };
}
const TAIL_SQL: &str = tail_sql!("head_of");
const LOCK_AND_TAIL_SQL: &str = tail_sql!("take_turn");

pub struct PostgresLog {
    appender: Appender,
    chain: Chain,
    timeline_id: Arc<str>,
    read_permits: Semaphore,
}

impl PostgresLog {
    pub(super) fn new(shared: Arc<SharedState>, workspace: Name, timeline_id: Arc<str>) -> Self {
        let chain = Chain::new(&workspace);
        let read_permits = Semaphore::new(MAX_CONCURRENT_READS);
        Self { appender: Appender { shared, workspace }, chain, timeline_id, read_permits }
    }

    fn shared(&self) -> &SharedState {
        &self.appender.shared
    }

    fn workspace(&self) -> &str {
        self.appender.workspace.as_str()
    }

    async fn query(&self, sql: &'static str, parameters: &Parameters<'_>) -> Result<Vec<Row>> {
        let _permit = self.read_permits.acquire().await;
        self.check_timeline(self.shared().pool.query(sql, parameters).await?)
    }

    fn check_timeline(&self, result: QueryResult) -> Result<Vec<Row>> {
        if result.timeline_id == self.timeline_id {
            Ok(result.rows)
        } else {
            Err(JournalError::Rewound)
        }
    }

    async fn read_page(
        &self,
        sql: &'static str,
        after: Sequence,
        limit: usize,
    ) -> Result<Vec<Record>> {
        let rows = self
            .query(sql, &[&self.workspace(), &to_bigint(after), &count_to_bigint(limit)])
            .await?;
        rows.iter().map(|row| self.decode_record(row)).collect()
    }

    /// Decodes a row whose first columns are the sequence, the public part and the private part.
    fn decode_record(&self, row: &Row) -> Result<Record> {
        let sequence = to_sequence(row.get(0));
        let read_column = |column| Bytes::copy_from_slice(row.get(column));
        self.chain.load(sequence, read_column(1), read_column(2), || self.format_location(sequence))
    }

    fn format_location(&self, sequence: Sequence) -> String {
        format!("row ({}, {sequence}) of agent_bridge.events", self.workspace())
    }

    fn build_corruption_error(&self, sequence: Sequence, cause: &str) -> JournalError {
        Corruption { sequence, location: self.format_location(sequence), cause: cause.into() }
            .into()
    }

    fn decode_tail(&self, head: Head, result: QueryResult) -> Result<Tail> {
        self.shared().clock.observe(result.rows[0].get("now"), result.started_at);
        let rows = self.check_timeline(result)?;
        let end = rows[0].get::<_, Option<i64>>("head").map_or(Sequence::ZERO, to_sequence);
        let events = rows.iter().filter(|row| row.get::<_, Option<i64>>(0).is_some());
        let records: Vec<_> = events.map(|row| self.decode_record(row)).collect::<Result<_>>()?;
        let last = records.last().map_or(head, Record::head);
        let hash = rows[0].get::<_, Option<&[u8]>>("hash").unwrap_or(&[0; 32]);
        let is_continued = records.first().is_some_and(|first| first.previous_hash() == head.hash);
        let is_at_end = last.sequence == end && last.hash.0 == hash;
        if (records.is_empty() && !is_at_end) || (!records.is_empty() && !is_continued) {
            return Err(JournalError::Conflict);
        }
        Ok(Tail { records, is_complete: last.sequence >= end })
    }

    /// Classifies a tail that does not follow `head`: the log was rewound if the event at `head` is
    /// gone, and is corrupt otherwise. Errors other than `Conflict` are returned unchanged.
    async fn classify_conflict(&self, head: Head, error: JournalError) -> JournalError {
        if error != JournalError::Conflict {
            return error;
        }
        let records = match head.sequence.0.checked_sub(1) {
            Some(before) => self.read_after(Sequence(before), 1).await,
            None => Ok(Vec::new()),
        };
        match records.map(|records| records.first().map_or(Head::default(), Record::head)) {
            Ok(stored_head) if stored_head == head => self.build_corruption_error(
                head.sequence.next(),
                "the journal's tail does not follow the preceding event",
            ),
            Ok(_) => JournalError::Rewound,
            Err(error) => error,
        }
    }
}

#[async_trait]
impl LogStorage for PostgresLog {
    async fn read_end(&self) -> Result<LogEnd> {
        let sql = "select event.*, head.sequence as head, head.hash, head.lineage
            from agent_bridge.head_of($1) head
            left join agent_bridge.events_at($1, array[head.sequence]) event on true";
        let row = &self.query(sql, &[&self.workspace()]).await?[0];
        let Some(end) = row.get::<_, Option<i64>>("head").map(to_sequence) else {
            return Ok(LogEnd {
                head: Head::default(),
                needs_epoch: None,
                min_next_sequence: Sequence(1),
            });
        };
        if row.get::<_, Option<i64>>(0).is_none() {
            return Err(self.build_corruption_error(end, "the last event is missing"));
        }
        let head = self.decode_record(row)?.head();
        if head.hash.0 != row.get::<_, &[u8]>("hash") {
            return Err(
                self.build_corruption_error(end, "the event does not match agent_bridge.heads")
            );
        }
        let has_timeline_changed = row.get::<_, &str>("lineage") != &*self.timeline_id;
        Ok(LogEnd {
            head,
            needs_epoch: has_timeline_changed.then_some(EpochCause::Rewound),
            min_next_sequence: end.next(),
        })
    }

    async fn append(&self, records: Arc<[Record]>) -> Result<()> {
        self.appender.append(None, &records).await
    }

    async fn read_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        self.read_page("select * from agent_bridge.events_after($1, $2, $3)", after, limit).await
    }

    async fn read_auth_events_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        self.read_page("select * from agent_bridge.landmarks_after($1, $2, $3)", after, limit).await
    }

    async fn fetch(&self, sequences: &[Sequence]) -> Result<Vec<Record>> {
        let bigints: Vec<_> = sequences.iter().copied().map(to_bigint).collect();
        let sql = "select * from agent_bridge.events_at($1, $2)";
        let rows = self.query(sql, &[&self.workspace(), &bigints]).await?;
        let rows: HashMap<_, _> = rows.iter().map(|row| (to_sequence(row.get(0)), row)).collect();
        let find_row = |sequence| {
            rows.get(sequence)
                .ok_or_else(|| self.build_corruption_error(*sequence, "the event is missing"))
        };
        sequences.iter().map(|sequence| self.decode_record(find_row(sequence)?)).collect()
    }
}

#[async_trait]
impl LogCoordination for PostgresLog {
    async fn read_tail(&self, head: Head) -> Result<Tail> {
        let parameters: &Parameters =
            &[&self.workspace(), &to_bigint(head.sequence), &count_to_bigint(MAX_TAIL_RECORDS)];
        match self.decode_tail(head, self.shared().pool.query(TAIL_SQL, parameters).await?) {
            Err(error) => Err(self.classify_conflict(head, error).await),
            tail => tail,
        }
    }

    async fn acquire_write_lock(&self, head: Head) -> Result<(Tail, Option<Box<dyn WriteLock>>)> {
        let connection = self.shared().pool.acquire().await?;
        let parameters: &Parameters =
            &[&self.workspace(), &to_bigint(head.sequence), &count_to_bigint(MAX_TAIL_RECORDS)];
        let (begun, result) = tokio::join!(biased; connection.begin(), connection.query_with_metadata(LOCK_AND_TAIL_SQL, parameters));
        match begun.and(result).map(|result| self.decode_tail(head, result)) {
            Ok(Ok(tail)) => Ok((
                tail,
                Some(Box::new(PostgresWriteLock { appender: self.appender.clone(), connection })),
            )),
            // The lock only reduces conflicts, so continue without it. The tail query and the
            // append report a persistent error.
            failed => {
                drop(connection);
                if let Err(error) = failed {
                    self.appender.handle_lock_timeout(&error).await;
                }
                Ok((self.read_tail(head).await?, None))
            }
        }
    }

    async fn publish_deadline(&self, head: Head, deadline: Option<Timestamp>) -> Result<()> {
        let parameters: &Parameters =
            &[&self.workspace(), &to_bigint(head.sequence), &deadline.map(Timestamp::micros)];
        self.shared().pool.query("select agent_bridge.set_due($1, $2, $3)", parameters).await?;
        Ok(())
    }
}

#[async_trait]
impl EphemeralStore for PostgresLog {
    async fn put_entry(&self, entry: EphemeralEntry, quota: Quota, now: Timestamp) -> Result<bool> {
        let sql = "select agent_bridge.post_notice(
            ($1::text, $2::smallint, $3::text, $4::text, $5::bigint, $6::bytea), $7, $8, $9)";
        let parameters: &Parameters = &[
            &self.workspace(),
            &(entry.namespace as i16),
            &entry.group.as_str(),
            &entry.key.as_str(),
            &entry.expires_at.micros(),
            &entry.value,
            &now.micros(),
            &count_to_bigint(quota.per_group),
            &count_to_bigint(quota.total),
        ];
        Ok(self.query(sql, parameters).await?[0].get(0))
    }

    async fn list_entries(
        &self,
        namespace: EphemeralNamespace,
        now: Timestamp,
    ) -> Result<Vec<EphemeralEntry>> {
        let sql = "select * from agent_bridge.live_notices($1, $2, $3)";
        let rows =
            self.query(sql, &[&self.workspace(), &(namespace as i16), &now.micros()]).await?;
        let decode_entry = |row: &Row| {
            Ok(EphemeralEntry {
                namespace,
                group: parse_name(row.get("group_name"))?,
                key: parse_name(row.get("key"))?,
                expires_at: Timestamp::from_micros(row.get("expires_at")),
                value: row.get("value"),
            })
        };
        rows.iter().map(decode_entry).collect()
    }
}

pub fn to_bigint(sequence: Sequence) -> i64 {
    sequence.0.try_into().unwrap_or(i64::MAX)
}

pub fn to_sequence(bigint: i64) -> Sequence {
    Sequence(bigint.cast_unsigned())
}

fn count_to_bigint(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
