//! `work` with a command whose background process inherits its pipes.

use serde_json::Value;

use crate::support::*;

/// Holds stdin, stdout and stderr open until the test deletes its home directory.
const START_BACKGROUND_PROCESS: &str = r#"(while [ -d "$HOME" ]; do sleep 0.1; done) <&0 &"#;

/// Runs one job with one attempt, and returns the output of `ask`.
fn run_job(worker_flags: &str, script: &str, expected_exit_code: i32) -> Value {
    let home = Home::new();
    let mut work = home.build_command(&format!("work --as worker {worker_flags} -- sh -c"));
    let _worker = work.arg(format!("{START_BACKGROUND_PROCESS} {script}")).start();
    home.run_with_code(
        "ask --as lead --target worker --delivery-max-attempts 1 --timeout-ms 60000 job",
        expected_exit_code,
    )
}

#[test]
fn job_finishes_while_stdout_is_open() {
    assert_eq!(run_job("", "printf done", 0)["reply"]["content"], "done");
}

#[test]
fn timeout_does_not_apply_after_exit() {
    assert_eq!(run_job("--timeout-ms 900", "printf done", 0)["reply"]["content"], "done");
}

#[test]
fn output_written_just_after_exit_is_included() {
    let script = "printf one; (sleep 0.1; printf ' two') &";
    assert_eq!(run_job("", script, 0)["reply"]["content"], "one two");
}

#[test]
fn partial_character_is_truncated() {
    assert_eq!(run_job("", r"printf 'done\303'", 0)["reply"]["content"], "done");
}
