//! The outbox: messages that are *pending*, which means queued for the gateway, or *blocked*.
//!
//! Invariant: a message leaves the queue only once the gateway has it, it is durably blocked, or
//! the user has discarded it. A crash between those steps repeats a send, which the gateway
//! deduplicates by the message's idempotency key.
//!
//! Any number of processes may share an outbox. Each access acquires a file lock and reopens the
//! queue. The lock is never held during a network request.

mod blocked;
mod queue;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bridge_journal::JournalError;
use bridge_model::{MessageId, NewMessage};
use bridge_store::files;
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use self::queue::Queue;
use super::directory::{EdgeDirectory, FORMAT};
use crate::{ClientError, Result};

pub use self::blocked::Blocked;
pub use self::queue::Queued;

const MAX_PENDING_MESSAGES: u64 = 100_000;
const LOCK_TIMEOUT: Duration = Duration::from_secs(20);

/// The outbox of one agent for one gateway.
#[derive(Clone)]
pub struct Outbox {
    directory: Arc<EdgeDirectory>,
    /// Orders this process's accesses, and keeps waiting ones from exhausting the blocking threads
    /// that the lock holder needs for its own I/O.
    mutex: Arc<Mutex<()>>,
}

#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// The number of pending messages.
    pub waiting: u64,
    /// The requested number of pending messages, oldest first.
    pub first: Vec<Queued>,
    pub blocked: Vec<Blocked>,
}

/// The gateway's result for a pending message.
pub(super) struct SendResult {
    pub queued: Queued,
    /// Set if the gateway rejected the message permanently.
    pub error: Option<String>,
}

impl Outbox {
    pub(super) fn new(directory: Arc<EdgeDirectory>, mutex: Arc<Mutex<()>>) -> Self {
        Self { directory, mutex }
    }

    /// Reads at most `max_pending` pending messages, and all blocked messages.
    pub async fn contents(&self, max_pending: usize) -> Result<Contents> {
        if !self.directory.exists()? {
            return Ok(Contents::default());
        }
        self.with_queue(async move |outbox, queue| {
            let first = read_oldest(queue, max_pending, usize::MAX).await?;
            let blocked = Blocked::list_all(&outbox.get_blocked_path())?;
            Ok(Contents { waiting: queue.len(), first, blocked })
        })
        .await
    }

    /// Moves the blocked messages with these `ids`, or all of them if `ids` is `None`, to the back
    /// of the queue. Returns their number.
    pub async fn retry(&self, ids: Option<Vec<MessageId>>) -> Result<usize> {
        self.with_queue(async move |outbox, queue| {
            let ids = ids.as_deref();
            let mut selected = Blocked::list_all(&outbox.get_blocked_path())?;
            selected.retain(|blocked| is_selected(&blocked.message, ids));
            check_ids_exist(ids, selected.iter().map(|blocked| &blocked.message), "blocked")?;
            for blocked in &selected {
                queue.push(&blocked.message).await?;
                blocked.remove_file()?;
            }
            Ok(selected.len())
        })
        .await
    }

    /// Deletes the pending or blocked messages with these `ids`, or all blocked messages if `ids`
    /// is `None`. Returns their number.
    pub async fn discard(&self, ids: Option<Vec<MessageId>>) -> Result<usize> {
        self.with_queue(async move |outbox, queue| {
            let ids = ids.as_deref();
            let mut blocked = Blocked::list_all(&outbox.get_blocked_path())?;
            blocked.retain(|blocked| is_selected(&blocked.message, ids));
            let mut pending = Vec::new();
            let collect_selected = |queued: Queued| {
                pending.extend(is_selected(&queued.message, ids).then_some(queued));
                true
            };
            if ids.is_some() {
                queue.visit_pending(collect_selected).await?;
            }
            let messages = blocked.iter().map(|blocked| &blocked.message);
            let messages = messages.chain(pending.iter().map(|queued| &queued.message));
            check_ids_exist(ids, messages, "in the outbox")?;
            blocked.iter().try_for_each(Blocked::remove_file)?;
            for queued in &pending {
                queue.erase_message(queued.head).await?;
            }
            Ok(blocked.len() + pending.len())
        })
        .await
    }

    /// Whether the queue's directory exists, which costs one system call. It may return true for an
    /// empty queue, but never returns false if a message is pending.
    pub(super) fn may_have_pending(&self) -> Result<bool> {
        self.get_queue_path().try_exists().map_err(|cause| self.directory.to_error(cause))
    }

    /// Queues `message`. If `may_be_duplicate` is true and a pending message has the same id or
    /// idempotency key, returns that message instead.
    pub(super) async fn push_message(
        &self,
        message: NewMessage,
        may_be_duplicate: bool,
    ) -> Result<Option<Queued>> {
        self.with_queue(async move |_, queue| {
            let mut existing = None;
            let find_duplicate = |queued: Queued| {
                let NewMessage { id, idempotency_key, .. } = &queued.message;
                let is_duplicate = *id == message.id || *idempotency_key == message.idempotency_key;
                existing = is_duplicate.then_some(queued);
                !is_duplicate
            };
            if may_be_duplicate {
                queue.visit_pending(find_duplicate).await?;
            }
            if existing.is_some() {
                return Ok(existing);
            }
            if queue.len() >= MAX_PENDING_MESSAGES {
                let reason =
                    format!("the outbox is full with {MAX_PENDING_MESSAGES} messages; run `sync`");
                return Err(ClientError::Settings(reason).into());
            }
            Ok(queue.push(&message).await.map(|()| None)?)
        })
        .await
    }

    /// Returns the next messages to send. The first is included even if it exceeds `max_bytes`.
    pub(super) async fn peek_batch(
        &self,
        max_count: usize,
        max_bytes: usize,
    ) -> Result<Vec<Queued>> {
        self.with_queue(async move |_, queue| {
            queue.delete_if_empty()?;
            Ok(read_oldest(queue, max_count, max_bytes).await?)
        })
        .await
    }

    /// Removes a sent batch from the queue, and blocks its rejected messages. Does nothing if
    /// another process has already removed the batch.
    pub(super) async fn dequeue_batch(
        &self,
        results: Vec<SendResult>,
        attempts: u32,
    ) -> Result<()> {
        let Some(last) = results.last().map(|result| result.queued.head) else { return Ok(()) };
        self.with_queue(async move |outbox, queue| {
            let Some(heads) = queue.list_heads_through(last).await? else { return Ok(()) };
            let blocked_path = outbox.get_blocked_path();
            for SendResult { queued, error } in results {
                if let Some(error) = error.filter(|_| heads.contains(&queued.head)) {
                    outbox.directory.create_subdirectory(&blocked_path)?;
                    Blocked::write_file(&blocked_path, queued, error, attempts)?;
                }
            }
            Ok(queue.remove_front(last.sequence, heads.len()).await?)
        })
        .await
    }

    /// The drain lock only avoids redundant requests, because a duplicate send is harmless.
    pub(super) fn try_lock_drain(&self) -> Result<Option<File>> {
        let path = self.directory.path.join("turn.lock");
        files::lock(&path, Duration::ZERO).map_err(ClientError::with_path(&path))
    }

    /// Runs `action` on the locked queue. One blocking thread owns both the action and the lock, so
    /// cancelling the caller cannot release the lock during a write.
    async fn with_queue<T: Send + 'static>(
        &self,
        action: impl AsyncFnOnce(&Self, &mut Queue) -> std::result::Result<T, QueueError>
        + Send
        + 'static,
    ) -> Result<T> {
        let outbox = self.clone();
        let guard = self.mutex.clone().lock_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _guard = guard;
            let _lock = outbox.lock_queue()?;
            let path = outbox.get_queue_path();
            Handle::current()
                .block_on(async { action(&outbox, &mut Queue::open(&path).await?).await })
        });
        let result = task.await.map_err(|cause| self.directory.to_error(cause))?;
        result.map_err(|error| match error {
            QueueError::Client(error) => error,
            QueueError::Journal(JournalError::Corrupted(corruption)) => {
                self.directory.to_error(format!(
                    "the queue is damaged at {} ({}), and was left as it is. To send again, move {} \
                     aside",
                    corruption.location,
                    corruption.cause,
                    self.get_queue_path().display()
                ))
            }
            QueueError::Journal(cause) => self.directory.to_error(cause),
        })
    }

    fn lock_queue(&self) -> Result<File> {
        self.directory.create_if_missing()?;
        let path = self.directory.path.join("queue.lock");
        files::lock(&path, LOCK_TIMEOUT).map_err(ClientError::with_path(&path))?.ok_or_else(|| {
            self.directory
                .to_error(format!("another process has held its lock for {LOCK_TIMEOUT:?}"))
        })
    }

    fn get_queue_path(&self) -> PathBuf {
        self.directory.path.join("queue")
    }

    fn get_blocked_path(&self) -> PathBuf {
        self.directory.path.join("blocked")
    }
}

#[derive(Debug, thiserror::Error)]
enum QueueError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Client(#[from] ClientError),
}

async fn read_oldest(
    queue: &Queue,
    max_count: usize,
    max_bytes: usize,
) -> bridge_journal::Result<Vec<Queued>> {
    let mut batch = Vec::new();
    let mut total_bytes = 0;
    let add_to_batch = |queued: Queued| {
        total_bytes += queued.size_bytes;
        let is_within_limits =
            batch.len() < max_count && (batch.is_empty() || total_bytes <= max_bytes);
        batch.extend(is_within_limits.then_some(queued));
        is_within_limits
    };
    queue.visit_pending(add_to_batch).await.map(|()| batch)
}

fn is_selected(message: &NewMessage, ids: Option<&[MessageId]>) -> bool {
    ids.is_none_or(|ids| message.id.is_some_and(|id| ids.contains(&id)))
}

/// Fails if one of `ids` is not in `messages`, so that a mistyped id does not appear to succeed.
fn check_ids_exist<'a>(
    ids: Option<&[MessageId]>,
    messages: impl Iterator<Item = &'a NewMessage>,
    expected_state: &str,
) -> Result<()> {
    let existing_ids: Vec<_> = messages.filter_map(|message| message.id).collect();
    match ids.unwrap_or_default().iter().find(|id| !existing_ids.contains(id)) {
        Some(id) => Err(ClientError::Settings(format!(
            "message {id} is not {expected_state}; see `outbox list`"
        ))),
        None => Ok(()),
    }
}
