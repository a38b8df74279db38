//! A temporary home directory, and the commands that run in it.
//!
//! A `line` is a command line without the program's name. It is split on whitespace, with no
//! quoting.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Claim, CommandExt, EXECUTABLE, as_str, get_contents, set_mode, wait_until};

/// Dropping a home deletes its store, which makes its background node exit.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("bridge-").tempdir().unwrap())
    }

    /// Creates a home with mode 0700, which archives and backups require of their directory.
    pub fn new_private() -> Self {
        let home = Self::new();
        set_mode(home.path(), 0o700);
        home
    }

    /// Creates a private home, and runs `init` in it.
    pub fn with_store() -> Self {
        let home = Self::new_private();
        home.run("init --provider local");
        home
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, relative_path: &str) -> PathBuf {
        self.path().join(relative_path)
    }

    pub fn store_path(&self) -> PathBuf {
        self.join(".agent-bridge/store")
    }

    pub fn count_entries(&self) -> usize {
        fs::read_dir(self.path()).unwrap().count()
    }

    /// Builds a command for any program. It inherits only `PATH` from the test's environment.
    pub fn build_program(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(line.split_whitespace()).current_dir(self.path()).stdin(Stdio::null());
        command.env_clear().env("HOME", self.path()).env("PATH", std::env::var_os("PATH").unwrap());
        command.env("AGENT_BRIDGE_IDLE_EXIT_SECONDS", "60");
        command
    }

    /// Builds an `agent-bridge` command.
    pub fn build_command(&self, line: &str) -> Command {
        self.build_program(EXECUTABLE, line)
    }

    /// Builds an `agent-bridge` command with `AGENT_BRIDGE_{role}_DATABASE_URL` set to `url`.
    pub fn build_database_command(&self, role: &str, url: &str, line: &str) -> Command {
        let mut command = self.build_command(line);
        command.env(format!("AGENT_BRIDGE_{role}_DATABASE_URL"), url);
        command
    }

    /// Runs a command that must succeed, and returns its JSON output.
    #[track_caller]
    pub fn run(&self, line: &str) -> Value {
        self.build_command(line).expect_json()
    }

    /// Runs a command that must exit with `expected_exit_code`, and returns its JSON output.
    #[track_caller]
    pub fn run_with_code(&self, line: &str, expected_exit_code: i32) -> Value {
        self.build_command(line).expect_json_with_code(expected_exit_code)
    }

    /// See [`CommandExt::expect_failure`].
    #[track_caller]
    pub fn expect_failure(&self, line: &str) -> String {
        self.build_command(line).expect_failure()
    }

    /// See [`CommandExt::expect_error`].
    #[track_caller]
    pub fn expect_error(&self, line: &str, expected_code: &str) -> String {
        self.build_command(line).expect_error(expected_code)
    }

    /// Runs a shell script that must succeed, with the store's path in `$0`.
    #[track_caller]
    pub fn run_script(&self, script: &str) {
        self.build_program("sh", "-ec").arg(script).arg(self.store_path()).expect_success();
    }

    /// Runs `send`, and returns the message's id.
    #[track_caller]
    pub fn send_message(&self, arguments: &str) -> String {
        as_str(&self.run(&format!("send {arguments}"))["message"]["id"]).into()
    }

    /// Runs `inbox`, and returns the contents of up to 200 messages.
    #[track_caller]
    pub fn read_inbox(&self, flags: &str) -> Vec<String> {
        get_contents(&self.run(&format!("inbox --limit 200 {flags}")))
    }

    /// Runs `replay log`, which reads the journal without starting a node.
    #[track_caller]
    pub fn read_journal(&self, flags: &str) -> Vec<Value> {
        self.build_command(&format!("replay log {flags}")).expect_json_lines()
    }

    /// Waits for the agent's next delivery, and claims it.
    #[track_caller]
    pub fn claim_next(&self, agent: &str) -> Claim {
        Claim::from_output(&self.run(&format!("claim --as {agent} --wait-ms 60000")))
    }

    /// Claims the agent's next delivery, and settles it with `line`, such as `nack --dead`.
    #[track_caller]
    pub fn settle_next(&self, agent: &str, line: &str) -> Value {
        let Claim { delivery_id, lease_token, .. } = self.claim_next(agent);
        let lease_flags = format!("--delivery-id {delivery_id} --lease-token {lease_token}");
        self.run(&format!("{line} --as {agent} {lease_flags}"))
    }

    /// Returns the process that listens on the store's socket, if any.
    pub fn find_node_pid(&self) -> Option<Pid> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let socket_path = self.store_path().join("node.sock");
        let socket = runtime.block_on(tokio::net::UnixStream::connect(socket_path));
        Pid::from_raw(socket.ok()?.peer_cred().ok()?.pid()?)
    }

    /// Whether a node holds the store's lock.
    pub fn is_store_locked(&self) -> bool {
        File::open(self.store_path().join("owner.lock")).unwrap().try_lock().is_err()
    }

    /// Signals the store's node, if there is one, and waits until it has released the store.
    pub fn stop_node(&self, signal: Signal) {
        let Some(pid) = self.find_node_pid() else { return };
        let _ = kill_process(pid, signal);
        wait_until("the node to release the store", || {
            !self.is_store_locked() || self.find_node_pid().is_some_and(|next_pid| next_pid != pid)
        });
    }

    /// Stops the node, and copies the store to `copy` in the home directory.
    pub fn copy_store(&self) {
        self.stop_node(Signal::TERM);
        // The delay puts the copy's ctimes beyond the tolerated skew, even if it is later moved.
        self.run_script(r#"sleep 0.05; rm -rf "$0/node.sock" "$0/pipes"; cp -a "$0" copy"#);
    }
}
