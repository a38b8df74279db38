//! Running a command to completion or in the background, and checking its output.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Token, as_str, wait_for, wait_until};

pub const EXECUTABLE: &str = env!("CARGO_BIN_EXE_agent-bridge");

#[derive(Debug, Default, PartialEq)]
pub struct Output {
    /// -1 if a signal ended the process.
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts that the exit code is `expected_exit_code`, and parses standard output.
    #[track_caller]
    pub fn expect_json(&self, expected_exit_code: i32) -> Value {
        assert_eq!(self.exit_code, expected_exit_code, "{self:?}");
        self.stdout.parse().unwrap_or_else(|_| panic!("stdout is not JSON: {self:?}"))
    }
}

pub trait CommandExt {
    /// Selects the gateway at `url` as the backend.
    fn use_gateway(&mut self, url: &str, token: &Token) -> &mut Self;

    fn capture_output(&mut self) -> Output;

    fn start(&mut self) -> Process;

    #[track_caller]
    fn expect_success(&mut self) -> Output {
        let output = self.capture_output();
        assert_eq!(output.exit_code, 0, "{output:?}");
        output
    }

    #[track_caller]
    fn expect_json(&mut self) -> Value {
        self.expect_json_with_code(0)
    }

    #[track_caller]
    fn expect_json_with_code(&mut self, expected_exit_code: i32) -> Value {
        self.capture_output().expect_json(expected_exit_code)
    }

    /// Asserts that the command succeeds, and parses each line that it prints.
    #[track_caller]
    fn expect_json_lines(&mut self) -> Vec<Value> {
        self.expect_success().stdout.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Asserts that the command exits 1 with empty standard output, and returns standard error.
    #[track_caller]
    fn expect_failure(&mut self) -> String {
        let output = self.capture_output();
        assert!(output.exit_code == 1 && output.stdout.is_empty(), "{output:?}");
        output.stderr
    }

    /// Asserts that an operator's command fails with `expected_code`, and returns the message.
    #[track_caller]
    fn expect_error(&mut self, expected_code: &str) -> String {
        let stderr = self.expect_failure();
        let report: Value = stderr.parse().unwrap_or_else(|_| panic!("not JSON: {stderr}"));
        assert_eq!(report["status"], "error", "{report}");
        assert_eq!(report["error"]["code"], expected_code, "{report}");
        as_str(&report["error"]["message"]).into()
    }
}

impl CommandExt for Command {
    fn use_gateway(&mut self, url: &str, token: &Token) -> &mut Self {
        self.env("AGENT_BRIDGE_URL", url).env("AGENT_BRIDGE_TOKEN", &token.secret)
    }

    fn capture_output(&mut self) -> Output {
        let output = self.output().unwrap();
        Output {
            exit_code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn start(&mut self) -> Process {
        let mut child = self.stdout(Stdio::piped()).spawn().unwrap();
        Process { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }
}

/// A background process, which is killed on drop.
pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Reads one line of standard output. Returns an empty string at the end of the output.
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    #[track_caller]
    pub fn read_json_line(&mut self) -> Value {
        let line = self.read_line();
        line.parse().unwrap_or_else(|_| panic!("expected a line of JSON, found {line:?}"))
    }

    pub fn write_stdin(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub fn send_signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Returns the exit code and the unread output. `stderr` is empty unless it was piped.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Output {
        let status = wait_for("the process to exit", || self.child.try_wait().unwrap());
        let stderr = self.child.stderr.take();
        Output {
            exit_code: status.code().unwrap_or(-1),
            stdout: io::read_to_string(&mut self.stdout).unwrap(),
            stderr: stderr.map_or_default(|stderr| io::read_to_string(stderr).unwrap()),
        }
    }

    /// Sends SIGTERM, and asserts that the process exits 0.
    #[track_caller]
    pub fn terminate(&mut self) {
        self.send_signal(Signal::TERM);
        assert_eq!(self.wait_for_exit().exit_code, 0);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs `action` while the process `pid` is suspended by SIGSTOP.
pub fn run_while_suspended<T>(pid: Pid, action: impl FnOnce() -> T) -> T {
    kill_process(pid, Signal::STOP).unwrap();
    let result = action();
    kill_process(pid, Signal::CONT).unwrap();
    result
}

/// Waits until a process that is not a child of the test has exited or is a zombie.
#[track_caller]
pub fn wait_for_pid_exit(pid: Pid) {
    wait_until(&format!("process {pid} to exit"), || {
        let mut ps = Command::new("ps");
        let state = ps.args(["-o", "stat=", "-p", &pid.to_string()]).capture_output().stdout;
        state.trim().is_empty() || state.trim().starts_with('Z')
    });
}

/// Returns a loopback port that was free during the call.
pub fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
