//! The relay's counts stay consistent through crashes and lost requests.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use bridge_journal::RedactionClass;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use serde_json::{Value, json};
use test_postgres::Fault;

use super::event_writer::RawEventWriter;
use super::{ClickHouse, assert_counts, claim_and_settle, read_relay_log};
use crate::support::*;

const SEED: u64 = 8;
const FAULT_COUNT: usize = 24;

/// Sends, reads and acks messages until `should_stop` is set, and erases every fifth message.
fn generate_load(home: &Home, [lead, worker]: [HttpClient; 2], should_stop: &AtomicBool) {
    for round in (0..).take_while(|_| !should_stop.load(Ordering::SeqCst)) {
        let work = json!({"type": "task", "content": "work", "targets": ["worker"]});
        let id = lead.post_json("/v2/messages", work)["message"]["id"].take();
        worker.post_json("/v2/receipts", json!({"messageIds": [id]}));
        claim_and_settle(&worker, "ack", json!({}));
        if round % 5 == 0 {
            home.run(&format!("erase --workspace team --apply --message-id {}", as_str(&id)));
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// Returns the ids of the events that concern an erased message, and the ids of all others.
fn partition_event_ids(events: &[Value]) -> (BTreeSet<&str>, BTreeSet<&str>) {
    let get_message_ids = |event: &'_ Value| event["detail"]["messageIds"].as_array().cloned();
    let erased: Vec<_> = events.iter().filter_map(get_message_ids).flatten().collect();
    let erased: Vec<_> = (events.iter())
        .filter(|event| erased.contains(&event["detail"]["messageId"]))
        .map(|published| &published["sequence"])
        .collect();
    let mut fenced = BTreeSet::new();
    let mut visible = BTreeSet::new();
    for event in events {
        let detail = &event["detail"];
        let related_sequences =
            [&event["sequence"], &detail["messageSequence"], &detail["messageSequences"][0]];
        let is_fenced = related_sequences.iter().any(|sequence| erased.contains(sequence));
        if is_fenced { &mut fenced } else { &mut visible }.insert(as_str(&event["eventId"]));
    }
    (fenced, visible)
}

#[test]
fn counts_survive_crashes() {
    let home = Home::new();
    let mut sink = ClickHouse::start();
    let writer = RawEventWriter::in_store(&home, "team");
    [0, 2, 9].into_iter().for_each(|class| writer.write_with_class(RedactionClass(class)));
    drop(writer);
    let tokens = ["lead", "worker"].map(|agent| home.create_token("team", agent));
    let gateway = Gateway::start(&home, "--no-rate-limits");
    let clients = tokens.map(|token| gateway.create_client(&token));
    let mut relays = [(); 2].map(|()| sink.start_relay(&home, ""));

    let should_stop = AtomicBool::new(false);
    let mut rng = StdRng::seed_from_u64(SEED);
    thread::scope(|scope| {
        scope.spawn(|| generate_load(&home, clients, &should_stop));
        let _stop_guard = OnDrop(|| should_stop.store(true, Ordering::SeqCst));
        for fault_index in 0..FAULT_COUNT {
            thread::sleep(Duration::from_millis(rng.random_range(0..100)));
            match fault_index % 6 {
                5 => sink.restart(),
                1 | 3 => relays[rng.random_range(0..2)] = sink.start_relay(&home, ""),
                fault_kind => {
                    let table = ["records", "checkpoints", "tombstones"][fault_kind / 2];
                    sink.proxy
                        .inject_fault(&format!("agent_bridge.{table}+FORMAT"), Fault::LoseReply);
                    wait_until("the fault to trigger", || sink.proxy.has_triggered_all_faults());
                }
            }
        }
    });

    let events = home.read_journal("--workspace team");
    let (fenced, visible) = partition_event_ids(&events[3..]);
    let status = wait_for("the relay to catch up", || {
        Some(sink.get_status(&home)).filter(|status| status["lag"] == 0)
    });
    let visible_ids =
        sink.run_sql("SELECT toString(event_id) AS id FROM agent_bridge.evidence ORDER BY id");
    assert_eq!(visible_ids.lines().collect::<Vec<_>>(), Vec::from_iter(visible.iter().copied()));
    assert!(!fenced.is_empty() && !visible.is_empty());

    assert_counts(
        &status,
        json!({"events": events.len(), "delivered": visible.len(), "fenced": fenced.len(), "poison": 3}),
    );
    assert!(read_relay_log(&home).contains("relaying is paused"));
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn relay_retries_during_sink_outage() {
    let home = Home::new();
    let mut sink = ClickHouse::stopped();
    home.run("send --source lead first");
    let mut relay = sink.start_relay(&home, "--metrics 127.0.0.1:0");
    let scraper = HttpClient::new(relay.read_line().strip_prefix("metrics on ").unwrap(), "none");
    let read_metrics = || as_str(&scraper.get_json("/metrics")).to_owned();

    wait_until("three retries", || read_relay_log(&home).matches("relaying is paused").count() > 2);
    let parse_delay =
        |line: &str| serde_json::from_str::<Value>(line).unwrap()["retry_ms"].as_u64().unwrap();
    let delays: Vec<_> = read_relay_log(&home).lines().take(3).map(parse_delay).collect();
    assert!(delays[0] <= 100 && delays[2] >= 200, "{delays:?}");
    home.run("send --source lead second");
    assert!(read_metrics().contains("agent_bridge_relay_up 0\n"));

    sink.restart();
    let gauge =
        |name, value| format!("agent_bridge_relay_{name}{{workspace=\"default\"}} {value}\n");
    let text = wait_for("two delivered events", || {
        Some(read_metrics()).filter(|text| text.contains(&gauge("delivered", 2)))
    });
    for (name, value) in [("checkpoint", 2), ("lag", 0), ("fenced", 0), ("poison", 0)] {
        assert!(text.contains(&gauge(name, value)), "{text}");
    }
    assert!(text.contains("agent_bridge_relay_up 1\n"));
    relay.terminate();
}

#[test]
fn checkpoint_follows_its_records() {
    let home = Home::new();
    let sink = ClickHouse::start();
    let writer = RawEventWriter::in_store(&home, "team");
    writer.write_events(3);
    assert_counts(&sink.get_status(&home), json!({"events": 3, "lag": 3, "checkpoint": "0"}));

    sink.proxy.inject_fault("agent_bridge.records+FORMAT", Fault::LoseRequest);
    assert_eq!((sink.relay_once(&home), sink.count_rows("evidence")), (3, 3));
    assert!(sink.proxy.has_triggered_all_faults());
    writer.write_events(2);
    let status = sink.get_status(&home);
    assert_counts(&status, json!({"events": 5, "delivered": 3, "lag": 2, "checkpoint": "3"}));
    assert!(status["lagMs"].as_u64() > Some(0));
    assert_eq!([sink.relay_once(&home), sink.relay_once(&home)], [2, 0]);
}

#[test]
fn lost_rows_can_be_resent() {
    let home = Home::new();
    let sink = ClickHouse::start();
    let writer = RawEventWriter::in_store(&home, "team");
    writer.write_events(3);
    sink.relay_once(&home);

    sink.run_sql("TRUNCATE TABLE agent_bridge.records");
    assert_counts(&sink.get_status(&home), json!({"delivered": 0, "missing": 3}));
    sink.relay_command(&home, "--once --from-start").expect_json();
    assert_counts(&sink.get_status(&home), json!({"delivered": 3}));

    // A running relay rebuilds a sink whose database has been dropped.
    let _relay = sink.start_relay(&home, "");
    wait_until("the relay to resume", || read_relay_log(&home).contains("resuming"));
    sink.run_sql("DROP DATABASE agent_bridge");
    writer.write_events(1);
    let is_refilled = |status: &Value| status["workspaces"][0]["delivered"] == 4;
    let status =
        || sink.relay_command(&home, "status").capture_output().stdout.parse::<Value>().ok();
    wait_for("the sink to be refilled", || status().filter(is_refilled));
}

#[test]
fn relay_follows_recreated_store() {
    let home = Home::new();
    let sink = ClickHouse::start();
    RawEventWriter::in_store(&home, "team").write_events(3);
    sink.relay_once(&home);
    let _relay = sink.start_relay(&home, "");
    wait_until("the relay to resume", || read_relay_log(&home).contains("resuming"));

    std::fs::remove_dir_all(home.store_path()).unwrap();
    RawEventWriter::in_store(&home, "team").write_events(1);
    wait_until("the new event to be relayed", || sink.count_rows("evidence") == 4);
    assert_counts(&sink.get_status(&home), json!({"events": 1, "delivered": 1}));
}
