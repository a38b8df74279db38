//! Gives a distinct instance name to each MCP server that shares one configured instance.
//!
//! Invariant: each running server holds a kernel lock on a numbered file, its *slot*. No two
//! servers have the same name, and a name is released as soon as its server exits.

use std::fs::File;
use std::time::Duration;

use bridge_client::{ClientError, Result, Settings};
use bridge_model::{Name, limits};
use bridge_store::files;

/// The maximum length of an instance name before its slot suffix. The result fits `MAX_NAME_UNITS`
/// even if every character is a surrogate pair.
const MAX_STEM_CHARS: usize = limits::MAX_NAME_UNITS / 2 - 4;

pub struct InstanceSlot {
    pub instance: Name,
    _lock: Option<File>,
}

impl InstanceSlot {
    /// Slot 1 uses the configured instance, or else the agent's name. Slot N appends `-N`.
    pub fn acquire(settings: &Settings) -> Result<Self> {
        let base_name = settings.instance.as_ref().unwrap_or(settings.require_agent()?);
        // If no slot can be locked, as in a read-only home directory, the suffix is the process id.
        let (number, lock) = match lock_free_slot(settings) {
            Some((number, lock)) => (number, Some(lock)),
            None => (std::process::id() as usize, None),
        };
        if number == 1 {
            return Ok(Self { instance: base_name.clone(), _lock: lock });
        }
        let stem: String = base_name.as_str().chars().take(MAX_STEM_CHARS).collect();
        let instance = format!("{stem}-{number}").parse().map_err(ClientError::Settings)?;
        Ok(Self { instance, _lock: lock })
    }
}

fn lock_free_slot(settings: &Settings) -> Option<(usize, File)> {
    let directory = crate::install::get_state_directory(settings);
    files::create_directory(&directory).ok()?;
    (1..=limits::MAX_INSTANCES_PER_AGENT).find_map(|number| {
        let lock = files::lock(&directory.join(format!("window-{number}.lock")), Duration::ZERO);
        Some((number, lock.ok()??))
    })
}
