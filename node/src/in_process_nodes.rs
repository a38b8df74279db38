//! Nodes that run inside a command, because its sandbox does not allow a background node.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use bridge_api::ServiceOptions;
use bridge_store::StoreLock;
use bridge_store::launch::InProcessNodeRunner;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::local_node::{LocalNode, NodeMode};

/// The nodes of this process. Each has its own thread, so that a command which blocks on its
/// output does not stall the other processes that the node serves.
#[derive(Default)]
pub struct InProcessNodes(Mutex<Vec<NodeThread>>);

struct NodeThread {
    shutdown: CancellationToken,
    thread: JoinHandle<()>,
}

impl InProcessNodes {
    /// Blocks until every node has finished its requests and closed its store.
    pub fn stop_all(&self) {
        for NodeThread { shutdown, thread } in std::mem::take(&mut *self.0.lock()) {
            shutdown.cancel();
            let _ = thread.join();
        }
    }
}

impl InProcessNodeRunner for InProcessNodes {
    fn start_node(&self, store_lock: StoreLock) -> Result<(), String> {
        let (sender, receiver) = mpsc::channel();
        let shutdown = CancellationToken::new();
        let thread_shutdown = shutdown.clone();
        let thread = thread::spawn(move || {
            let result = run_node(store_lock, thread_shutdown, || drop(sender.send(Ok(()))));
            let _ = sender.send(result.map_err(|error| error.to_string()));
        });
        self.0.lock().push(NodeThread { shutdown, thread });
        receiver.recv().map_err(|error| error.to_string())?
    }
}

fn run_node(
    lock: StoreLock,
    shutdown: CancellationToken,
    on_listening: impl FnOnce(),
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let options = ServiceOptions::default();
    let node = runtime.block_on(LocalNode::open(lock, NodeMode::InProcess, options, shutdown))?;
    on_listening();
    node.run(runtime, async {})
}
