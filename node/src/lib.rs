//! The *node*: the process that holds a store's lock and serves the store. It is a background
//! process, a thread inside a sandboxed command, or a gateway.
//!
//! Invariant: a node holds the store lock until its last append has returned, and serves the
//! store's socket and FIFOs for as long as it holds the lock. Stopping or killing a node therefore
//! costs its clients only a retry.

pub mod background;
pub mod console;
pub mod gateway;

mod admin_client;
mod connections;
mod descriptors;
mod in_process_nodes;
mod local_node;
mod local_routes;
mod locked_store;
mod process;

pub use admin_client::{connect_admin_client, connect_credentials_client};
pub use in_process_nodes::InProcessNodes;
pub use process::{on_each_stop_signal, on_stop_signal, prepare_to_serve};
