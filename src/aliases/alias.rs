//! Runs a subcommand of the `agent-bridge` executable in this executable's directory.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// Replaces this process, so it returns only on failure.
pub fn exec_subcommand(subcommand: &str) -> ExitCode {
    let error = match std::env::current_exe().and_then(std::fs::canonicalize) {
        Ok(alias_path) => Command::new(alias_path.with_file_name("agent-bridge"))
            .arg(subcommand)
            .args(std::env::args_os().skip(1))
            .exec(),
        Err(error) => error,
    };
    eprintln!("Error: cannot run agent-bridge from this program's directory: {error}");
    ExitCode::FAILURE
}
