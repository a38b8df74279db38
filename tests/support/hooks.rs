//! Runs installed hooks as their host does: in a shell, with an event on standard input.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{
    CommandExt, Home, Process, any_file_contains, as_str, read_json, wait_for, wait_until,
};

/// The index of each of an event's hooks in the installed configuration.
#[derive(Clone, Copy)]
pub enum HookKind {
    Foreground = 0,
    Background = 1,
}

/// One session of an agent host. No real host runs.
#[derive(Clone)]
pub struct HostSession<'a> {
    pub home: &'a Home,
    /// The `hooks` object of the host's configuration.
    pub hooks: Value,
    pub session_id: &'static str,
    pub working_directory: PathBuf,
}

impl<'a> HostSession<'a> {
    /// Installs `host` with the identity `me`.
    pub fn install(home: &'a Home, host: &str) -> Self {
        Self::new(home, &home.run(&format!("clients install {host} --identity me")))
    }

    /// `installation` is the output of `clients install`.
    pub fn new(home: &'a Home, installation: &Value) -> Self {
        let hooks = read_json(as_str(&installation["hooksPath"]))["hooks"].take();
        Self { home, hooks, session_id: "first", working_directory: home.path().into() }
    }

    pub fn build_hook_command(&self, event: &str, kind: HookKind, mut input: Value) -> Command {
        let entry = &self.hooks[event][0];
        let is_cursor = entry["hooks"].is_null();
        input["hook_event_name"] = event.into();
        if is_cursor {
            input["conversation_id"] = self.session_id.into();
            input["workspace_roots"] = json!([self.working_directory]);
        } else {
            input["session_id"] = self.session_id.into();
            input["transcript_path"] = Value::Null;
            input["cwd"] = json!(self.working_directory);
        }
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.to_string().as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let hook = if is_cursor { entry } else { &entry["hooks"][kind as usize] };
        let mut shell = self.home.build_program("/bin/sh", "-c");
        // This PATH prevents the hook from finding a real host.
        shell.arg(as_str(&hook["command"])).stdin(stdin).env("PATH", self.home.join("bin"));
        shell
    }

    /// Runs the foreground hook, which must succeed silently on standard error. Returns its output,
    /// or null if it prints nothing.
    #[track_caller]
    pub fn run_hook(&self, event: &str, input: Value) -> Value {
        let output = self.build_hook_command(event, HookKind::Foreground, input).expect_success();
        assert_eq!(output.stderr, "");
        if output.stdout.is_empty() { Value::Null } else { output.expect_json(0) }
    }

    /// Repeats the foreground hook until it prints a notification. A hook that exceeds its own
    /// timeout prints nothing, and leaves the notification to the next one.
    #[track_caller]
    pub fn wait_for_notification(&self, event: &str, input: Value) -> Value {
        wait_for("a notification", || {
            Some(self.run_hook(event, input.clone())).filter(|output| !output.is_null())
        })
    }

    /// Starts the background hook of an idle session, and waits until it has registered itself.
    #[track_caller]
    pub fn start_idle_waiter(&self) -> Process {
        let mut hook = self.build_hook_command("Stop", HookKind::Background, json!({}));
        let waiter = hook.env("CLAUDE_CODE_SESSION_ATTENDED", "1").stderr(Stdio::piped()).start();
        let registration = format!("\"waiter\":{},", waiter.pid());
        let sessions = self.home.join(".agent-bridge/sessions");
        wait_until("the waiter to register", || any_file_contains(&sessions, &registration));
        waiter
    }
}
