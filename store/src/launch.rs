//! The contract between a client that starts a node and that node.

use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs, io};

use http::HeaderName;

use crate::StoreLock;

/// The hidden command that runs a background node. Its standard input is the store lock. It closes
/// its standard output once it is listening; if it cannot start, it first writes the error there.
pub const NODE_COMMAND: &str = "node";
pub const IDLE_EXIT_VARIABLE: &str = "AGENT_BRIDGE_IDLE_EXIT_SECONDS";

/// Runs a node in this process, for sandboxes that would kill or restrict a background node.
pub trait InProcessNodeRunner: Send + Sync {
    /// Returns once the node is listening.
    fn start_node(&self, store_lock: StoreLock) -> Result<(), String>;
}

/// Identifies an executable. Builds are ordered by version, and then by modification time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Build {
    version: semver::Version,
    modified_ms: u128,
}

impl Build {
    /// Carries the client's build, so that an older background node can ask to be replaced.
    pub const HEADER: HeaderName = HeaderName::from_static("x-agent-bridge-build");

    /// `executable` must be the running one, because the version is this crate's.
    pub fn from_executable(executable: &Path) -> io::Result<Self> {
        let modified = fs::metadata(executable)?.modified()?.duration_since(std::time::UNIX_EPOCH);
        let version = env!("CARGO_PKG_VERSION").parse().map_err(io::Error::other)?;
        Ok(Self { version, modified_ms: modified.unwrap_or_default().as_millis() })
    }
}

impl fmt::Display for Build {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.version, self.modified_ms)
    }
}

impl FromStr for Build {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let build = text.split_once(' ').and_then(|(version, modified_ms)| {
            Some(Self { version: version.parse().ok()?, modified_ms: modified_ms.parse().ok()? })
        });
        build.ok_or_else(|| "must be a version and a modification time in milliseconds".into())
    }
}
