//! The background node, which a command starts when its store has no node.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, RawFd};
use std::time::Duration;

use anyhow::{Context, Result};
use bridge_api::ServiceOptions;
use bridge_store::launch::{Build, IDLE_EXIT_VARIABLE};
use bridge_store::{Store, StoreLock};
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use crate::local_node::{ListeningNode, LocalNode, NodeMode};
use crate::process;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// Implements [`bridge_store::launch::NODE_COMMAND`]. Returns when the node has stopped.
pub fn run(store: Store) -> Result<()> {
    let result = open_node(store).inspect_err(|error| drop(write!(io::stdout(), "{error:#}")));
    io::stdout().flush().ok();
    rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let (runtime, node) = result?;
    node.run(runtime, async {})
}

fn open_node(store: Store) -> Result<(Runtime, ListeningNode)> {
    detach_from_parent()?;
    let lock_file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let store_lock = StoreLock::from_lock_file(store, lock_file)?;
    let mode = NodeMode::Background {
        idle_timeout: read_idle_timeout()?,
        build: Build::from_executable(&std::env::current_exe()?)?,
    };
    let shutdown = CancellationToken::new();
    process::prepare_to_serve(Level::WARN, &shutdown)?;
    // One user's requests rarely overlap, and waking a second thread would add latency to each.
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let options = ServiceOptions::default();
    let node = runtime.block_on(LocalNode::open(store_lock, mode, options, shutdown))?;
    Ok((runtime, node))
}

/// Leaves the parent's session and working directory, and closes the inherited descriptors.
fn detach_from_parent() -> Result<()> {
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    let parse_descriptor =
        |entry: io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    let descriptors: Vec<RawFd> =
        fs::read_dir("/dev/fd").into_iter().flatten().filter_map(parse_descriptor).collect();
    for descriptor in descriptors.into_iter().filter(|descriptor| *descriptor > 2) {
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

fn read_idle_timeout() -> Result<Duration> {
    match std::env::var(IDLE_EXIT_VARIABLE).unwrap_or_default().trim() {
        "" => Ok(DEFAULT_IDLE_TIMEOUT),
        seconds => seconds
            .parse()
            .map(Duration::from_secs)
            .with_context(|| format!("{IDLE_EXIT_VARIABLE} must be a whole number")),
    }
}
