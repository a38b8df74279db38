//! Corruption, lost responses, suspended nodes and clock jumps.

use std::fs::{self, File};

use rustix::process::Signal;
use serde_json::json;
use test_postgres::{Fault, Proxy};

use super::load::{Load, assert_contains_each_once};
use super::{Cluster, Node};
use crate::support::*;

#[test]
fn corrupt_row_stops_only_its_workspace() {
    let cluster = Cluster::new();
    let other_token = cluster.create_token("other", "bob");
    let first_node = cluster.start_node();
    let message = first_node.send_job("corrupted");
    let sequence = as_str(&message["sequence"]);
    first_node.send_job("later");
    let head = cluster.read_head();

    cluster.database.run_sql_as_superuser(&format!(
        "update agent_bridge.events set public = set_bit(public, 300, 1 - get_bit(public, 300))
         where workspace = 'team' and sequence = {sequence}"
    ));

    let node = cluster.start_node();
    assert_eq!(node.ann.post_message(build_job("bob", "rejected")).status, 503);
    assert_contains(
        node.gateway.read_log(),
        format!("(team, {sequence}){WILDCARD}agent_bridge.events"),
    );
    node.gateway.create_client(&other_token).send_message(build_job("bob", "accepted"));
    assert_eq!(cluster.read_head(), head);
}

#[test]
fn invalid_index_is_rebuilt() {
    let cluster = Cluster::new();
    let directory = cluster.home.join("projections");
    let flags = format!("--db {}", directory.display());
    let read_state = || {
        let mut node = cluster.start_node_with(&cluster.runtime_url, &flags);
        let inbox = node.bob.read_inbox();
        let deliveries = node.bob.get_json("/v2/deliveries");
        node.gateway.process.terminate();
        assert!(directory.join("node-1/index").exists());
        json!({"inbox": inbox, "deliveries": deliveries})
    };
    let node = cluster.start_node();
    node.send_jobs(&["one", "two"]);
    node.bob.ack_claim(&node.try_claim(60_000).unwrap()).expect_success();
    let expected = read_state();
    let head = cluster.read_head();
    assert_eq!(expected["inbox"], json!(["one", "two"]));

    for path in list_files(&directory) {
        let file = File::options().write(true).open(path).unwrap();
        file.set_len(file.metadata().unwrap().len() / 2).unwrap();
    }
    assert_eq!(read_state(), expected, "after truncation");

    fs::remove_dir_all(&directory).unwrap();
    assert_eq!(read_state(), expected, "after deletion");

    // The other database has more events, so its index is ahead of this journal.
    let other_cluster = Cluster::new();
    let mut other_node = other_cluster.start_node_with(&other_cluster.runtime_url, &flags);
    other_node.send_jobs(&["other"; 9]);
    other_node.gateway.process.terminate();
    assert_eq!(read_state(), expected, "after use by another database");
    assert_eq!(cluster.read_head(), head);
}

#[test]
fn node_ahead_of_journal_starts_epoch() {
    let cluster = Cluster::new();
    let node = cluster.start_node();
    let kept = node.send_job("kept");
    node.send_job("lost");
    let cursor = node.get_cursor();

    // A rollback to a disk snapshot has this effect, and does not change PostgreSQL's timeline.
    truncate_database_journal(&cluster.database, as_str(&kept["sequence"]));

    assert_eq!(node.bob.read_inbox(), ["kept"]);
    node.send_job("new");
    assert_eq!(node.read_page_after(&cursor), ["new"]);
}

#[test]
fn lost_commit_response_is_resolved() {
    let cluster = Cluster::new();
    let proxy = Proxy::start(&cluster.database.server);
    let node = cluster.start_node_behind(&proxy);
    proxy.inject_fault("marker-content", Fault::LoseReply);

    let sent = node.ann.post_json("/v2/messages", build_job("bob", "marker-content"));

    assert!(proxy.has_triggered_all_faults());
    assert_eq!(sent["created"], true);
    assert_eq!(cluster.start_node().bob.read_inbox(), ["marker-content"]);
}

#[test]
fn unresolvable_commit_is_reported_as_unknown() {
    let cluster = Cluster::new();
    let proxy = Proxy::start(&cluster.database.server);
    let node = cluster.start_node_behind(&proxy);
    let other_node = cluster.start_node();
    let operation_id = generate_id();
    let ann = node.ann.with_operation_id(&operation_id);
    let job = build_job("bob", "marker-content");
    proxy.inject_fault("marker-content", Fault::LoseReplyAndServer);

    let response = ann.post_message(job.clone());

    assert_eq!(response.get_error().1, "mutation_outcome_unknown");
    assert_eq!(response.body["error"]["operationId"], operation_id);
    assert!(!node.is_ready());
    let operation = other_node.ann.get_json(&format!("/v2/operations/{operation_id}"));
    proxy.set_upstream(&cluster.database.server);
    assert_eq!(ann.send_message(job)["id"], operation["messageId"]);
    assert_eq!(other_node.bob.read_inbox(), ["marker-content"]);
}

#[test]
fn suspended_lock_holder_does_not_block_others() {
    const LOCK_COUNT_SQL: &str = "select count(*) from pg_locks join pg_stat_activity using (pid)
        where locktype = 'advisory' and granted and application_name = 'suspended'
          and datname = current_database() and state = 'idle in transaction'";
    let cluster = Cluster::new();
    let url = format!("{}?application_name=suspended", cluster.runtime_url);
    let nodes = [cluster.start_node_with(&url, ""), cluster.start_node(), cluster.start_node()];
    let process = &nodes[0].gateway.process;
    let load = Load::start(&nodes);

    wait_until("a suspension while the node holds the write lock", || {
        process.send_signal(Signal::STOP);
        let holds_lock = cluster.database.run_sql_as_superuser(LOCK_COUNT_SQL) == "1";
        if !holds_lock {
            process.send_signal(Signal::CONT);
        }
        holds_lock
    });

    load.wait_for_progress(1..3);
    process.send_signal(Signal::CONT);
    load.wait_for_progress(0..3);
    let acknowledged = load.stop();
    assert_contains_each_once(&nodes[0].bob.read_inbox(), &acknowledged);
}

#[test]
fn leases_follow_database_clock_across_jumps() {
    let cluster = Cluster::new();
    let run_sql = |sql: &str| cluster.database.run_sql_as_superuser(sql);
    run_sql("alter function pg_catalog.clock_timestamp rename to true_time");
    let set_clock_offset = |hours: i32| {
        run_sql(&format!(
            "create or replace function pg_catalog.clock_timestamp() returns timestamptz
             language sql as $$ select true_time() + interval '{hours} hours' $$"
        ))
    };
    let wait_for_claim =
        |node: &Node, lease_ms| wait_for("a due delivery", || node.try_claim(lease_ms));
    set_clock_offset(0);
    let [one, two] = [(); 2].map(|()| cluster.start_node());
    let policy = json!({"mode": "leased", "retryBaseDelayMs": 1, "retryMaxDelayMs": 1});
    one.ann.send_message(with_field(build_job("bob", "job"), "deliveryPolicy", policy));
    let expired_claim = one.try_claim(900_000).unwrap();

    // The lease has now expired by the database's clock, but not by the nodes' clocks.
    set_clock_offset(5);
    let current_claim = wait_for_claim(&two, 900_000);
    one.assert_lease_lost(&expired_claim);
    assert_eq!(one.bob.ack_claim(&current_claim).status, 200);

    set_clock_offset(0);
    assert_eq!([one.bob.read_inbox(), two.bob.read_inbox()], [["job"]; 2]);
    two.send_job("after the jump");
    let short_claim = wait_for_claim(&one, 1000);
    assert_eq!(wait_for_claim(&two, 60_000).delivery_id, short_claim.delivery_id);
    // A new node verifies during its replay that event times never decrease.
    assert_eq!(cluster.start_node().bob.read_inbox(), ["job", "after the jump"]);
}
