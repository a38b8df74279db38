//! The background thread that writes and flushes the index, so that no response waits for it.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::Index;
use crate::Result;

/// After a crash, the unflushed rows are rebuilt by a replay.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
/// Unflushed rows stay in memory, so this many trigger a flush before the interval elapses.
const MAX_UNFLUSHED_ROWS: usize = 200_000;
/// The number of flushed leaves, of about 25 kB each, at which the index is reopened to free them.
const EVICTION_THRESHOLD_LEAVES: u64 = 2048;
/// Reopening blocks readers, and takes longer as the index grows. The next eviction is delayed by
/// this multiple of the last one's duration.
const EVICTION_DELAY_FACTOR: u32 = 10;

type Write = Box<dyn FnOnce(&Index) -> Result<()> + Send>;

enum Task {
    Write(Write),
    /// The sender is dropped once all earlier tasks have completed.
    Barrier(Sender<()>),
    ShutDown(Sender<()>),
}

/// The queue needs no bound of its own: each projection has at most one write in it.
#[derive(Clone)]
pub struct Writer(Sender<Task>);

impl Writer {
    pub(super) fn start(index: Index) -> io::Result<Self> {
        let (sender, tasks) = mpsc::channel();
        std::thread::Builder::new()
            .name("index".into())
            .spawn(move || run_writer(index, &tasks))?;
        Ok(Self(sender))
    }

    /// Queues `write`. If it fails, the index is invalidated, so readers get the error.
    pub fn submit(&self, write: impl FnOnce(&Index) -> Result<()> + Send + 'static) {
        let _ = self.0.send(Task::Write(Box::new(write)));
    }

    pub fn wait_for_writes(&self) {
        let (sender, receiver) = mpsc::channel();
        let _ = self.0.send(Task::Barrier(sender));
        let _ = receiver.recv();
    }

    pub(super) fn shut_down(self) {
        let (sender, receiver) = mpsc::channel();
        let _ = self.0.send(Task::ShutDown(sender));
        let _ = receiver.recv();
    }
}

fn run_writer(index: Index, tasks: &Receiver<Task>) {
    let mut flush_at: Option<Instant> = None;
    let mut leaves = ResidentLeaves { count: 0, next_eviction_at: Instant::now() };
    let shutdown_sender = loop {
        let timeout = flush_at
            .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        match tasks.recv_timeout(timeout) {
            Ok(Task::Write(write)) => {
                let _ = write(&index);
                flush_at.get_or_insert_with(|| Instant::now() + FLUSH_INTERVAL);
            }
            Ok(Task::Barrier(sender)) => drop(sender),
            Ok(Task::ShutDown(sender)) => break Some(sender),
            Err(RecvTimeoutError::Disconnected) => break None,
            Err(RecvTimeoutError::Timeout) => {}
        }
        let is_over_limit = index.unflushed_row_count() >= MAX_UNFLUSHED_ROWS;
        if flush_at.take_if(|deadline| is_over_limit || *deadline <= Instant::now()).is_some() {
            if index.has_free_descriptors() {
                let _ = index.flush().and_then(|count| leaves.add_and_evict(count, &index));
            } else {
                flush_at = Some(Instant::now() + FLUSH_INTERVAL);
            }
        }
    };
    // Queued writes are dropped. Closing makes their projections fail instead of missing those
    // rows.
    index.close();
    drop(shutdown_sender);
}

/// The flushed leaves that sled still has in memory.
struct ResidentLeaves {
    count: u64,
    next_eviction_at: Instant,
}

impl ResidentLeaves {
    fn add_and_evict(&mut self, flushed_count: u64, index: &Index) -> Result<()> {
        self.count += flushed_count;
        let start = Instant::now();
        if self.count >= EVICTION_THRESHOLD_LEAVES && start >= self.next_eviction_at {
            index.evict_leaves()?;
            let elapsed = start.elapsed();
            tracing::debug!(leaves = self.count, ?elapsed, "reopened the index");
            *self = Self {
                count: 0,
                next_eviction_at: Instant::now() + elapsed * EVICTION_DELAY_FACTOR,
            };
        }
        Ok(())
    }
}
