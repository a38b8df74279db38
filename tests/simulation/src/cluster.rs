//! The nodes of one run, and fault injection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use bridge_actors::{Engine, EngineConfig};
use bridge_api::{Service, ServiceOptions};
use bridge_projections::IndexStore;
use parking_lot::Mutex;

use crate::connection::Connection;
use crate::context::SimulationContext;
use crate::storage::Storage;

pub struct Cluster {
    pub context: Arc<SimulationContext>,
    pub storage: Arc<Mutex<Storage>>,
    node_count: usize,
    has_faults: AtomicBool,
    loss_percent: Arc<AtomicU64>,
    nodes: Mutex<Vec<Node>>,
}

#[derive(Clone)]
pub struct Node {
    pub service: Service,
    connection: Connection,
}

impl Node {
    /// A killed node's tasks keep running until they stop, but they cannot reach the journal, and
    /// their responses are discarded.
    pub fn is_killed(&self) -> bool {
        self.connection.is_killed.load(Ordering::Relaxed)
    }

    fn kill(self) {
        self.connection.is_killed.store(true, Ordering::Relaxed);
        tokio::spawn(async move { self.service.engine().stop().await });
    }
}

impl Cluster {
    pub fn new(context: SimulationContext) -> Self {
        let node_count = if context.random_chance(50) { 1 } else { 3 };
        context.trace(format_args!("nodes: {node_count}"));
        Self {
            context: Arc::new(context),
            storage: Arc::default(),
            node_count,
            has_faults: AtomicBool::default(),
            loss_percent: Arc::default(),
            nodes: Mutex::default(),
        }
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.nodes.lock().clone()
    }

    pub fn choose_node(&self) -> Option<Node> {
        self.context.choose(&self.nodes.lock()).cloned()
    }

    pub async fn start_nodes(&self) {
        while self.nodes.lock().len() < self.node_count {
            let connection = Connection {
                context: self.context.clone(),
                storage: self.storage.clone(),
                is_shared: self.node_count > 1,
                loss_percent: self.loss_percent.clone(),
                is_killed: Arc::default(),
            };
            // The index is in memory, because sled's background threads are not deterministic.
            let config = EngineConfig::new(
                Arc::new(connection.clone()),
                IndexStore::in_memory(),
                self.context.clone(),
            );
            let options = ServiceOptions { rate_limits: None, ..ServiceOptions::default() };
            let service = Service::new(Engine::start(config).await.unwrap(), options);
            self.nodes.lock().push(Node { service, connection });
        }
    }

    /// Kills every node, waits for their in-flight requests, and simulates power loss.
    pub async fn crash_all(&self) {
        self.nodes.lock().drain(..).for_each(Node::kill);
        self.context.sleep_random(1600..1601).await;
        self.storage.lock().lose_power(self.context.random_range(0..u64::MAX));
    }

    /// Injects one random fault, and returns once any stopped node or storage has restarted.
    pub async fn inject_fault(&self) {
        let context = &self.context;
        let disk = self.storage.lock().disk.clone();
        match context.random_range(0..11) {
            0..2 => self.crash_process().await,
            2..6 => self.lose_power().await,
            6..8 => {
                context.trace("failed sync");
                disk.fail_next_sync();
            }
            8 => {
                context.trace("full disk");
                disk.set_full(true);
                context.sleep_random(20..400).await;
                disk.set_full(false);
            }
            9 => context.jump_clock(context.random_range(0..6000) as i64 - 3000),
            _ => context.jump_clock(*context.choose(&[-3_600_000, 3_600_000]).unwrap()),
        }
    }

    pub fn has_faults(&self) -> bool {
        self.has_faults.load(Ordering::Relaxed)
    }

    pub fn set_faults_enabled(&self, has_faults: bool) {
        self.has_faults.store(has_faults, Ordering::Relaxed);
        // Only a database is reached over a network.
        let percent =
            if has_faults && self.node_count > 1 { self.context.random_range(1..8) } else { 0 };
        self.loss_percent.store(percent, Ordering::Relaxed);
    }

    async fn crash_process(&self) {
        self.context.trace("process crash");
        self.nodes
            .lock()
            .remove(self.context.random_range(0..self.node_count as u64) as usize)
            .kill();
        self.context.sleep_random(1..100).await;
        self.start_nodes().await;
    }

    /// The power fails between any two writes. With several nodes, only the database restarts.
    async fn lose_power(&self) {
        self.context.trace("power loss");
        self.storage.lock().disk.lose_power_after(self.context.random_range(0..8));
        self.context.sleep_random(1..120).await;
        self.storage.lock().lose_power(self.context.random_range(0..u64::MAX));
        if self.node_count == 1 {
            self.crash_process().await;
        }
    }
}
