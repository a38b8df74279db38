//! The evidence relay, against a real ClickHouse server.

mod clickhouse;
mod event_writer;
mod faults;
mod fence;
mod poison;
mod records;
mod validation;

use std::process::Command;

use serde_json::{Value, json};

use self::clickhouse::ClickHouse;
use crate::support::*;

impl ClickHouse {
    fn relay_command(&self, home: &Home, flags: &str) -> Command {
        let mut command = home.build_command(&format!("relay {flags}"));
        command.env("AGENT_BRIDGE_CLICKHOUSE_URL", self.url());
        command
    }

    /// Runs `relay --once`, and returns the number of records sent.
    #[track_caller]
    fn relay_once(&self, home: &Home) -> u64 {
        self.relay_command(home, "--once").expect_json()["sent"]["records"].as_u64().unwrap()
    }

    fn start_relay(&self, home: &Home, flags: &str) -> Process {
        let log = open_for_append(home.join("relay.log"));
        let flags = format!("--interval-ms 20 --log-level debug {flags}");
        self.relay_command(home, &flags).stderr(log).start()
    }

    /// Returns the relay status of the first workspace.
    #[track_caller]
    fn get_status(&self, home: &Home) -> Value {
        self.relay_command(home, "status").expect_json()["workspaces"][0].take()
    }
}

fn read_relay_log(home: &Home) -> String {
    read_text(home.join("relay.log"))
}

/// Compares the fields that `expected` has. `lag`, `missing` and `undone` must be zero otherwise.
#[track_caller]
fn assert_counts(status: &Value, expected: Value) {
    let mut with_defaults = json!({"lag": 0, "missing": 0, "undone": 0});
    with_defaults.as_object_mut().unwrap().extend(expected.as_object().unwrap().clone());
    for (field, value) in with_defaults.as_object().unwrap() {
        assert_eq!(&status[field], value, "{field} of {status}");
    }
}

/// Claims the next delivery, and acks or nacks it with these fields.
fn claim_and_settle(worker: &HttpClient, action: &str, fields: Value) {
    let claim = worker.claim_next(json!({"waitMs": 5000}));
    worker.post_with_lease(action, &claim, fields).expect_success();
}
