//! The real segment journal on a simulated disk. With several nodes, it acts as the database.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::thread;

use bridge_dr::{Restore, RestoredWorkspace};
use bridge_journal::disk::SimulatedDisk;
use bridge_journal::{Head, History, Journal, Log, Record, Result, SegmentJournal};
use bridge_model::Name;
use futures_util::FutureExt;
use tokio::task::coop::unconstrained;

#[derive(Default)]
pub struct Storage {
    pub disk: SimulatedDisk,
    /// The number of restarts. A restart invalidates open logs, as a database failover does.
    pub restart_count: u64,
    shared_logs: BTreeMap<Name, Arc<dyn Log>>,
}

/// Busy-waits for `future`, so that no simulated task runs while the journal's threads do.
pub fn run_to_completion<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(unconstrained(future));
    loop {
        match future.as_mut().now_or_never() {
            Some(output) => return output,
            None => thread::yield_now(),
        }
    }
}

impl Storage {
    /// Segments are small, so that faults often occur during a rotation.
    pub fn open_journal(&self) -> SegmentJournal {
        SegmentJournal::new(Arc::new(self.disk.clone()), "/journal").with_segment_bytes(6000)
    }

    pub fn open(&mut self, workspace: &Name, is_shared: bool) -> Result<Arc<dyn Log>> {
        if let Some(log) = self.shared_logs.get(workspace) {
            return Ok(log.clone());
        }
        let log = run_to_completion(self.open_journal().open(workspace))?;
        self.shared_logs.extend(is_shared.then(|| (workspace.clone(), log.clone())));
        Ok(log)
    }

    pub fn restart(&mut self) {
        self.restart_count += 1;
        self.shared_logs.clear();
    }

    pub fn lose_power(&mut self, seed: u64) {
        self.disk = self.disk.reboot(seed);
        self.restart();
    }

    /// Switches to a new disk that holds the restored history. No node may be running.
    pub fn restore(&mut self, restore: &Restore) -> Vec<RestoredWorkspace> {
        let history = History::from_journal(Arc::new(self.open_journal()));
        self.disk = SimulatedDisk::default();
        self.restart();
        let mut destination = self.open_journal().into_destination();
        // A restore waits for its index in real time, which must not advance the simulated clock.
        let run_restore = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            runtime.unwrap().block_on(restore.write_to_destination(&history, &mut destination))
        };
        thread::scope(|scope| scope.spawn(run_restore).join()).unwrap().unwrap()
    }
}

/// Returns every record, with its hash and link verified. No node may be running.
pub async fn read_records(journal: SegmentJournal, workspace: &Name) -> Vec<Record> {
    let history = History::from_journal(Arc::new(journal));
    let mut scan = history.scan(workspace, Head::default()).await.unwrap();
    let mut records = Vec::new();
    while let Some(page) = scan.next_page().await.unwrap() {
        records.extend(page);
    }
    records
}
