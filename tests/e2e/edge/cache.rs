//! Reads that fall back to the client's cache while the gateway is unreachable.

use bridge_model::DomainError;
use serde_json::json;

use super::EdgeFixture;
use crate::support::*;

const FRESHNESS_FIELDS: &str = "source stale degraded acknowledgements";

#[test]
fn offline_reads_are_labelled_as_cached() {
    let edge = EdgeFixture::start();
    let [read_id, _] = edge.send_to_client(["read", "unread"]);
    let online = edge.run("inbox");
    edge.run(&format!("acknowledge --ids {read_id}"));
    edge.disconnect();

    let inbox = edge.run("inbox");
    let unread = edge.run("inbox --receipt-state unread");

    for (page, expected) in [
        (&online, json!(["remote", false, false, "authoritative"])),
        (&inbox, json!(["cache", true, true, "authoritative"])),
        (&unread, json!(["cache", true, true, "unknown"])),
    ] {
        assert_eq!(get_fields(page, FRESHNESS_FIELDS), expected);
    }
    assert_eq!(get_contents(&inbox), ["read", "unread"]);
    assert_eq!(get_contents(&unread), ["unread"]);
    assert!(inbox["lastSyncedAt"].is_string());
}

#[test]
fn uncached_commands_fail_offline() {
    let edge = EdgeFixture::start();
    let [id] = edge.send_to_client(["job"]);
    edge.run("inbox");
    edge.disconnect();

    for line in [&format!("acknowledge --ids {id}"), "presence", "claim"] {
        assert_unreachable(edge.expect_failure(line));
    }
}

#[test]
fn cache_keeps_delivery_state_of_last_sync() {
    let edge = EdgeFixture::start();
    let [id] = edge.send_to_client(["job"]);
    edge.run("sync");
    let bob = &edge.server.bob;
    let delivery_id = &bob.get_json("/v2/deliveries")["deliveries"][0]["id"];
    bob.post_json(&format!("/v2/deliveries/{}/cancel", as_str(delivery_id)), json!({}));

    edge.run("sync");
    edge.disconnect();

    assert_eq!(edge.run("inbox")["deliveryStates"], json!({id: {"state": "cancelled"}}));
    assert_eq!(edge.run_with_code("pending", 2)["unread"], false);
}

#[test]
fn synced_cache_matches_gateway() {
    let edge = EdgeFixture::start();
    for flags in [
        "--type a --project p",
        "--type b --target bob --thread-id t",
        "--type a --target ann --thread-id t",
        "--type b --expires-at 2001-01-01",
    ] {
        edge.run(&format!("send {flags} sent"));
        edge.send_to_client(["received"]);
    }
    edge.run("sync");
    let lines = [
        "inbox",
        "sent",
        "history --mailbox all",
        "inbox --latest --limit 2",
        "inbox --type a,job",
        "sent --project p",
        "history --mailbox all --thread-id t",
        "inbox --source bob --limit 3",
        "inbox --since 2999-01-01",
    ];
    let read_pages = || lines.map(|line| get_fields(&edge.run(line), "messages cursor"));
    let online_pages = read_pages();

    edge.disconnect();

    assert_eq!(read_pages(), online_pages);
}

#[test]
fn cursor_from_partial_cache_skips_nothing_online() {
    let edge = EdgeFixture::start();
    edge.send_to_client(["uncached", "first cached", "second cached"]);
    edge.run("inbox --latest --limit 2");
    edge.disconnect();
    let first_page = edge.run("inbox --limit 1");
    let read_next = format!("inbox --cursor {}", as_str(&first_page["cursor"]));
    assert_eq!(get_contents(&first_page), ["first cached"]);
    assert_eq!(get_contents(&edge.run(&read_next)), ["second cached"]);

    edge.reconnect();

    assert_eq!(get_contents(&edge.run(&read_next))[0], "uncached");
}

#[test]
fn offline_state_is_never_reported_as_empty() {
    let edge = EdgeFixture::start();
    let get_state = |exit_code| {
        get_fields(&edge.run_with_code("pending", exit_code), "state authoritative pending")
    };
    assert_eq!(get_state(1), json!(["empty", true, 0]));

    edge.disconnect();
    assert_eq!(get_state(2), json!(["unknown", false, null]));
    assert_eq!(edge.run_with_code("wait --timeout-ms 50", 2)["state"], "unknown");

    edge.reconnect();
    edge.send_to_client(["hello"]);
    assert_eq!(edge.run("sync")["pulled"], 1);
    edge.disconnect();
    assert_eq!(get_state(0), json!(["available", false, null]));
}

#[test]
fn erased_message_is_evicted() {
    let edge = EdgeFixture::start();
    let [secret_id, _] = edge.send_to_client(["leaked-key", "harmless"]);
    edge.run("sync");
    assert!(any_file_contains(edge.client_home.path(), "leaked-key"));
    edge.server.home.run(&format!("erase --workspace team --message-id {secret_id} --apply"));

    edge.run("sent");

    assert!(!any_file_contains(edge.client_home.path(), "leaked-key"));
}

#[test]
fn deleted_cache_is_refilled() {
    let edge = EdgeFixture::start();
    let [erased_id, _] = edge.send_to_client(["erased", "kept"]);
    edge.run("sync");
    edge.server.home.run(&format!("erase --workspace team --message-id {erased_id} --apply"));

    std::fs::remove_dir_all(edge.get_edge_directory().join("cache-1")).unwrap();

    assert_eq!(get_fields(&edge.run("sync"), "pulled cached"), json!([1, 1]));
}

#[test]
fn watch_waits_for_gateway_and_ignores_cache() {
    let edge = EdgeFixture::start();
    edge.send_to_client(["uncached", "cached"]);
    edge.run("inbox --latest --limit 1");
    edge.disconnect();
    assert_eq!(edge.run("watch --json --polls 2 --interval-ms 10")["status"], "degraded");
    edge.network.take_requests();
    let mut watch = edge.build_command("watch --interval-ms 20 --max-interval-ms 100").start();
    wait_for("a failed request", || edge.network.take_requests().pop());

    edge.reconnect();

    assert_eq!([(); 2].map(|()| watch.read_json_line()["content"].take()), ["uncached", "cached"]);
}

#[test]
fn revoked_token_does_not_fall_back_to_cache() {
    let edge = EdgeFixture::start();
    edge.send_to_client(["cached"]);
    edge.run("inbox");
    let mut watch = edge.build_command("watch --interval-ms 20 --max-interval-ms 100").start();
    assert_eq!(watch.read_json_line()["content"], "cached");

    edge.server.home.revoke_token(&edge.server.ann_token, "retired");

    assert_eq!(watch.wait_for_exit().exit_code, 1);
    assert_contains(edge.expect_failure("inbox"), DomainError::Unauthorized);
}
