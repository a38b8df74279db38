//! Background senders that retry through any fault, and record which sends were acknowledged.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};

use super::Node;
use crate::support::*;

const SENDERS_PER_NODE: usize = 2;
/// The number of further sends that shows that a node is making progress.
const PROGRESS_SEND_COUNT: usize = 15;

#[derive(Default)]
pub struct Load {
    should_stop: Arc<AtomicBool>,
    /// The number of sends that each node has acknowledged.
    counts: Vec<Arc<AtomicUsize>>,
    senders: Vec<JoinHandle<Vec<String>>>,
}

impl Load {
    pub fn start(nodes: &[Node]) -> Self {
        let mut load = Self::default();
        for node in nodes {
            let count = Arc::<AtomicUsize>::default();
            for _ in 0..SENDERS_PER_NODE {
                let client = node.ann.clone();
                let count = count.clone();
                let should_stop = load.should_stop.clone();
                load.senders.push(thread::spawn(move || run_sender(&client, &count, &should_stop)));
            }
            load.counts.push(count);
        }
        load
    }

    /// Returns the lowest number of sends that any node has acknowledged.
    pub fn get_min_count(&self) -> usize {
        self.counts.iter().map(|count| count.load(Relaxed)).min().unwrap()
    }

    #[track_caller]
    pub fn wait_for_progress(&self, node_indexes: Range<usize>) {
        for count in &self.counts[node_indexes] {
            let target_count = count.load(Relaxed) + PROGRESS_SEND_COUNT;
            wait_until("a node to acknowledge sends", || count.load(Relaxed) >= target_count);
        }
    }

    /// Stops the senders, and returns the content of each acknowledged message.
    pub fn stop(self) -> Vec<String> {
        self.should_stop.store(true, Relaxed);
        self.senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    }
}

/// Retries each send with one operation id until it is acknowledged, as a real client does.
fn run_sender(client: &HttpClient, count: &AtomicUsize, should_stop: &AtomicBool) -> Vec<String> {
    let mut acknowledged = Vec::new();
    while !should_stop.load(Relaxed) {
        let id = generate_id();
        let client = client.with_operation_id(&id);
        let try_send = || {
            Some(client.post_message(build_job("bob", &id)))
                .filter(|response| response.status < 500)
        };
        wait_for("a send to be acknowledged", try_send).expect_success();
        count.fetch_add(1, Relaxed);
        acknowledged.push(id);
    }
    acknowledged
}

#[track_caller]
pub fn assert_contains_each_once(inbox: &[String], acknowledged: &[String]) {
    assert_eq!(inbox.len(), acknowledged.len());
    assert_eq!(inbox.iter().collect::<HashSet<_>>(), acknowledged.iter().collect());
}
