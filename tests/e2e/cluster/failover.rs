//! PostgreSQL crashes, and restarts or is replaced by a replica.

use test_postgres::Proxy;

use super::Cluster;
use super::load::{Load, assert_contains_each_once};
use crate::support::*;

#[test]
fn crash_loses_nothing_despite_async_commit_default() {
    let cluster = Cluster::with_dedicated_server();
    let server = &cluster.database.server;
    server.set_parameter("wal_writer_delay", "10s");
    server.set_parameter("synchronous_commit", "off");
    let nodes = [(); 2].map(|()| cluster.start_node());
    let load = Load::start(&nodes);
    load.wait_for_progress(0..2);

    server.crash();
    wait_until("the node to detect the outage", || !nodes[0].is_ready());
    server.restart();

    load.wait_for_progress(0..2);
    let acknowledged = load.stop();
    for node in &nodes {
        assert_contains_each_once(&node.bob.read_inbox(), &acknowledged);
        wait_until("the node to be ready", || node.is_ready());
    }
}

#[test]
fn failover_to_lagging_replica_starts_epoch() {
    let cluster = Cluster::with_dedicated_server();
    let primary = &cluster.database.server;
    let proxy = Proxy::start(primary);
    let old_node = cluster.start_node_behind(&proxy);
    old_node.send_job("replicated");
    let claim = old_node.try_claim(900_000).unwrap();
    let replicas = [(); 2].map(|()| primary.start_standby(false));
    old_node.send_jobs(&["lost"; 5]);
    let cursor = old_node.get_cursor();

    primary.crash();
    replicas.iter().for_each(|replica| replica.promote());
    proxy.set_upstream(&replicas[0]);

    // This node has its own replica and its own index, so it has no trace of the lost events.
    let url = Proxy::start(&replicas[1]).rewrite_url(&cluster.runtime_url);
    let new_node = cluster.start_node_with(&url, "--db new-index");
    for node in [old_node, new_node] {
        assert_eq!(node.bob.read_inbox(), ["replicated"]);
        node.send_job("new");
        assert_eq!(node.read_page_after(&cursor), ["new"]);
        node.assert_lease_lost(&claim);
    }
}

#[test]
fn failover_to_synchronous_replica_loses_nothing() {
    let cluster = Cluster::with_dedicated_server();
    let primary = &cluster.database.server;
    let replica = primary.start_standby(true);
    primary.set_parameter("synchronous_standby_names", "*");
    wait_until("synchronous replication", || {
        primary.run_sql("select sync_state from pg_stat_replication") == "sync"
    });
    let multi_host_url =
        cluster.runtime_url.replace('@', &format!("@127.0.0.1:{},", replica.port()));
    let nodes = [(); 2].map(|()| cluster.start_node_with(&multi_host_url, ""));
    let load = Load::start(&nodes);
    load.wait_for_progress(0..2);

    primary.crash();
    replica.promote();

    load.wait_for_progress(0..2);
    let acknowledged = load.stop();
    assert_contains_each_once(&nodes[1].bob.read_inbox(), &acknowledged);
}
