//! The README's examples, run as written.

use serde_json::Value;

use crate::support::*;

const README: &str = include_str!("../../README.md");
/// A job that the script has stopped may still be listed, so `kill` is allowed to fail.
const KILL_JOBS_ON_EXIT: &str = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT";

/// Runs the shell blocks under `heading` as one script, and returns the JSON values that it prints.
fn run_section(heading: &str) -> Vec<Value> {
    let section = README.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let port = find_free_port().to_string();
    let script = extract_shell_blocks(section).replace("8787", &port);
    let home = Home::new();

    let mut bash =
        home.build_bash_command("-e -o pipefail", &format!("{KILL_JOBS_ON_EXIT}\n{script}"));
    let stdout = bash.env("AGENT_BRIDGE_PORT", &port).expect_success().stdout;

    let json = stdout.replace(&format!("listening on http://127.0.0.1:{port}"), "");
    serde_json::Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect()
}

#[test]
fn local_example_works() {
    assert_eq!(run_section("On one machine").last().unwrap()["state"], "acked");
}

#[test]
fn gateway_example_works() {
    let outputs = run_section("Across machines");
    assert_eq!(outputs.last().unwrap()["messages"][0]["content"], "Review the patch");
}

#[test]
fn worker_example_works() {
    let outputs = run_section("Ask, work and watch");
    assert!(outputs.iter().any(|output| output["reply"]["content"] == "IS ANYONE THERE?"));
}
