//! Lets the appends of several workspaces share one statement, and therefore one commit.
//!
//! A node has a few *slots* for small appends. An append that finds a free slot is sent by itself.
//! The others form a *group*, which is sent when a slot is released.
//!
//! Invariant: no workspace delays or fails another. The shared statement skips a workspace whose
//! lock is held, so it cannot wait or deadlock. An append that it skips or rolls back is then sent
//! by itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::SharedState;
use super::append::{Appender, AttemptOutcome, unzip_parts};
use super::connection::{Connection, Parameters, QueryError};
use super::log::to_bigint;
use crate::Record;

const SLOT_COUNT: usize = 2;
/// After this time a group is sent without a slot, because the slots' appends may be blocked.
const SLOT_TIMEOUT: Duration = Duration::from_millis(10);
/// Bounds the advisory locks of one transaction.
const MAX_GROUP_SIZE: usize = 32;
/// For a larger append, the commit is a small part of the cost.
const MAX_APPEND_BYTES: usize = 64 << 10;

/// Returns a row for each append, in order. It is null if the workspace's lock is held.
const SHARED_APPEND_SQL: &str = "
    select case when pg_try_advisory_xact_lock(agent_bridge.lock_key(target)) then
      agent_bridge.append(target, $1, previous, first, false,
        ($2::bytea[])[low_index:high_index], ($3::bytea[])[low_index:high_index], '{}', '{}', $4) end
    from unnest($5::text[], $6::bytea[], $7::bigint[], $8::bigint[], $9::bigint[])
      with ordinality as appends (target, previous, first, low_index, high_index, ordinal)
    order by ordinal";

pub struct AppendQueue {
    slots: Semaphore,
    /// Oldest first. Each group has a task that waits for a slot.
    groups: Mutex<VecDeque<Vec<QueuedAppend>>>,
}

struct QueuedAppend {
    appender: Appender,
    records: Arc<[Record]>,
    /// Receives `None` if the append must be sent by itself.
    sender: oneshot::Sender<Option<AttemptOutcome>>,
}

impl Default for AppendQueue {
    fn default() -> Self {
        Self { slots: Semaphore::new(SLOT_COUNT), groups: Mutex::default() }
    }
}

impl Appender {
    /// Makes one attempt to append `records`, which were split into `chunks`. It sends them in a
    /// group, unless they cannot share a commit or a slot is free.
    pub(super) async fn try_shared_append(
        &self,
        records: &Arc<[Record]>,
        chunks: &[&[Record]],
    ) -> AttemptOutcome {
        let queue = &self.shared.append_queue;
        if !can_share_commit(records) {
            return self.try_append(None, chunks).await;
        }
        if let Ok(_slot) = queue.slots.try_acquire() {
            return self.try_append(None, chunks).await;
        }
        let (sender, receiver) = oneshot::channel();
        let append = QueuedAppend { appender: self.clone(), records: records.clone(), sender };
        {
            let mut groups = queue.groups.lock();
            match groups.back_mut().filter(|group| group.len() < MAX_GROUP_SIZE) {
                Some(group) => group.push(append),
                None => {
                    groups.push_back(vec![append]);
                    tokio::spawn(send_oldest_group(self.shared.clone()));
                }
            }
        }
        match receiver.await {
            Ok(Some(outcome)) => outcome,
            Ok(None) => self.try_append(None, chunks).await,
            Err(_) => {
                AttemptOutcome::Unknown(QueryError::ConnectionLost("the node is stopping".into()))
            }
        }
    }
}

fn can_share_commit(records: &[Record]) -> bool {
    let has_effects = records.iter().map(Record::envelope).any(|envelope| {
        envelope.starts_epoch || !envelope.aliases.is_empty() || !envelope.erases.is_empty()
    });
    !has_effects && records.iter().map(Record::stored_bytes).sum::<usize>() <= MAX_APPEND_BYTES
}

async fn send_oldest_group(shared: Arc<SharedState>) {
    let _slot = timeout(SLOT_TIMEOUT, shared.append_queue.slots.acquire()).await;
    let group = shared.append_queue.groups.lock().pop_front().unwrap_or_default();
    let result = match shared.pool.acquire().await {
        Ok(connection) => match insert_group(&shared, &connection, &group).await {
            Ok(results) => Ok(results),
            Err(QueryError::Rejected(..)) => Ok(vec![None; group.len()]),
            Err(error) => Err(AttemptOutcome::Unknown(error)),
        },
        Err(error) => Err(AttemptOutcome::NotStored(error)),
    };
    for (index, append) in group.into_iter().enumerate() {
        let _ = append.sender.send(match &result {
            Ok(results) => results[index].map(AttemptOutcome::from_is_stored),
            Err(outcome) => Some(outcome.clone()),
        });
    }
}

/// Returns for each append whether it is stored, or `None` if it was skipped.
async fn insert_group(
    shared: &SharedState,
    connection: &Connection,
    group: &[QueuedAppend],
) -> Result<Vec<Option<bool>>, QueryError> {
    let (public_parts, private_parts) =
        unzip_parts(group.iter().flat_map(|append| &*append.records));
    let workspaces = Vec::from_iter(group.iter().map(|append| append.appender.workspace.as_str()));
    let first_records = || group.iter().map(|append| &append.records[0]);
    let previous_hashes =
        Vec::from_iter(first_records().map(|first| first.previous_hash().0.to_vec()));
    let first_sequences = Vec::from_iter(first_records().map(|first| to_bigint(first.sequence())));
    // The inclusive, one-based range of each append's parts.
    let (low_indexes, high_indexes): (Vec<i64>, Vec<i64>) = group
        .iter()
        .scan(0, |high_index, append| {
            let low_index = *high_index + 1;
            *high_index += append.records.len() as i64;
            Some((low_index, *high_index))
        })
        .unzip();
    let parameters: &Parameters = &[
        &&**connection.timeline_id(),
        &public_parts,
        &private_parts,
        &shared.get_provisional_deadline(),
        &workspaces,
        &previous_hashes,
        &first_sequences,
        &low_indexes,
        &high_indexes,
    ];
    let rows = connection.query(SHARED_APPEND_SQL, parameters).await?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}
