//! One node's connection to the journal. Every call has latency, and with several nodes its request
//! or its reply may be lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use async_trait::async_trait;
use bridge_journal::{
    Alias, EphemeralEntry, EphemeralNamespace, EphemeralStore, Head, Journal, JournalError, Log,
    LogCoordination, LogEnd, LogStorage, MAX_TAIL_RECORDS, Quota, Record, Result, Tail,
};
use bridge_model::{Name, Sequence, Timestamp};
use parking_lot::Mutex;

use crate::context::SimulationContext;
use crate::storage::{Storage, run_to_completion};

#[derive(Clone)]
pub struct Connection {
    pub context: Arc<SimulationContext>,
    pub storage: Arc<Mutex<Storage>>,
    pub is_shared: bool,
    pub loss_percent: Arc<AtomicU64>,
    pub is_killed: Arc<AtomicBool>,
}

impl Connection {
    /// Runs `operation` on the storage. `lost_reply` builds the error for a reply that is lost.
    async fn call<T>(
        &self,
        lost_reply: fn(String) -> JournalError,
        operation: impl FnOnce(&mut Storage) -> Result<T>,
    ) -> Result<T> {
        let was_killed = self.is_killed.load(Ordering::Relaxed);
        self.simulate_latency().await;
        // A database may still receive a request from a node that has since been killed. Local files
        // receive no writes after the kill.
        let is_killed =
            if self.is_shared { was_killed } else { self.is_killed.load(Ordering::Relaxed) };
        if is_killed || self.should_drop("request") {
            return Err(JournalError::Unavailable("the connection is down".into()));
        }
        let result = operation(&mut self.storage.lock());
        self.simulate_latency().await;
        if self.should_drop("reply") {
            Err(lost_reply("the connection is down".into()))
        } else {
            result
        }
    }

    async fn simulate_latency(&self) {
        let is_stalled =
            self.loss_percent.load(Ordering::Relaxed) > 0 && self.context.random_chance(1);
        self.context.sleep_random(if is_stalled { 100..1500 } else { 1..6 }).await;
    }

    fn should_drop(&self, message_kind: &str) -> bool {
        let is_lost = self.context.random_chance(self.loss_percent.load(Ordering::Relaxed));
        if is_lost {
            self.context.trace(format_args!("lost {message_kind}"));
        }
        is_lost
    }
}

#[async_trait]
impl Journal for Connection {
    async fn open(&self, workspace: &Name) -> Result<Arc<dyn Log>> {
        let open = |storage: &mut Storage| {
            let log = storage.open(workspace, self.is_shared)?;
            Ok(Arc::new(RemoteLog {
                connection: self.clone(),
                log,
                restart_count: storage.restart_count,
            }) as Arc<dyn Log>)
        };
        self.call(JournalError::Unavailable, open).await
    }

    async fn list_workspaces(&self) -> Result<Vec<Name>> {
        self.call(JournalError::Unavailable, |storage| {
            run_to_completion(storage.open_journal().list_workspaces())
        })
        .await
    }

    async fn resolve_alias(&self, alias: &Alias) -> Result<Option<Name>> {
        self.call(JournalError::Unavailable, |storage| {
            run_to_completion(storage.open_journal().resolve_alias(alias))
        })
        .await
    }

    async fn read_snapshot_part(&self, _: &Name, _: u32) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    async fn save_snapshot_part(&self, _: &Name, _: u32, _: Vec<u8>) -> Result<()> {
        unreachable!("only an operator takes snapshots")
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }
}

struct RemoteLog {
    connection: Connection,
    log: Arc<dyn Log>,
    restart_count: u64,
}

impl RemoteLog {
    fn run_on_storage<T>(
        &self,
        storage: &mut Storage,
        operation: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if storage.restart_count != self.restart_count {
            return Err(JournalError::Rewound);
        }
        let result = run_to_completion(operation);
        // The database restarts after a disk failure, as PostgreSQL does.
        if self.connection.is_shared
            && let Err(JournalError::OutcomeUnknown(_) | JournalError::Unavailable(_)) = result
        {
            storage.restart();
        }
        result
    }

    async fn call_idempotent<T>(&self, operation: impl Future<Output = Result<T>>) -> Result<T> {
        self.connection
            .call(JournalError::Unavailable, |storage| self.run_on_storage(storage, operation))
            .await
    }
}

#[async_trait]
impl LogStorage for RemoteLog {
    async fn read_end(&self) -> Result<LogEnd> {
        self.call_idempotent(self.log.read_end()).await
    }

    async fn append(&self, records: Arc<[Record]>) -> Result<()> {
        let append = self.log.append(records);
        self.connection
            .call(JournalError::OutcomeUnknown, |storage| self.run_on_storage(storage, append))
            .await
    }

    async fn read_after(&self, after: Sequence, limit: usize) -> Result<Vec<Record>> {
        self.call_idempotent(self.log.read_after(after, limit)).await
    }

    async fn fetch(&self, sequences: &[Sequence]) -> Result<Vec<Record>> {
        self.call_idempotent(self.log.fetch(sequences)).await
    }

    async fn flush_deferred_writes(&self) -> Result<()> {
        self.call_idempotent(self.log.flush_deferred_writes()).await
    }

    fn list_quarantined_files(&self) -> Vec<String> {
        self.log.list_quarantined_files()
    }
}

#[async_trait]
impl LogCoordination for RemoteLog {
    async fn read_tail(&self, head: Head) -> Result<Tail> {
        self.call_idempotent(async {
            let records = self.log.read_after(head.sequence, MAX_TAIL_RECORDS).await?;
            let is_complete =
                records.last().map_or(head, Record::head) == self.log.read_end().await?.head;
            Ok(Tail { records, is_complete })
        })
        .await
    }
}

#[async_trait]
impl EphemeralStore for RemoteLog {
    async fn put_entry(&self, _: EphemeralEntry, _: Quota, _: Timestamp) -> Result<bool> {
        Ok(true)
    }

    async fn list_entries(
        &self,
        _: EphemeralNamespace,
        _: Timestamp,
    ) -> Result<Vec<EphemeralEntry>> {
        Ok(Vec::new())
    }
}
