//! A gateway stays within its file descriptor limit, and keeps its index if it cannot.

#![cfg(target_os = "linux")]

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, prlimit};

use crate::support::*;

const DESCRIPTOR_LIMIT: usize = 256;

fn start_gateway(home: &Home, descriptor_limit: usize, flags: &str) -> Gateway {
    let prlimit_flags = format!("--nofile={descriptor_limit}");
    Gateway::start_with_limits(home, &prlimit_flags, &format!("--no-rate-limits {flags}"))
}

fn get_send_status(client: &HttpClient) -> u16 {
    client.post_message(build_note("text")).status
}

fn count_messages(client: &HttpClient) -> usize {
    client.get_json("/v2/history?mailbox=sent&limit=200")["messages"].as_array().unwrap().len()
}

/// Waits for the index's first flush, and returns its directory's name, which changes on a rebuild.
fn wait_for_index(home: &Home) -> OsString {
    wait_for("the index to be flushed", || {
        let database = fs::read_dir(home.store_path().join("index")).ok()?.next()?.ok()?;
        database.path().join("witness").exists().then(|| database.file_name())
    })
}

fn stop_gateway(mut gateway: Gateway) {
    gateway.process.terminate();
}

fn count_open_segments(gateway: &Gateway) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", gateway.process.pid())).unwrap();
    let paths = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "segment")).count()
}

#[test]
fn idle_connections_leave_reserved_descriptors() {
    let home = Home::new();
    let gateway = start_gateway(&home, DESCRIPTOR_LIMIT, "--max-connections 1000");
    let client = gateway.create_client(&home.create_token("team", "ann"));
    assert_eq!(get_send_status(&client), 201);
    let index_name = wait_for_index(&home);

    let connect = |_| TcpStream::connect(gateway.address()).unwrap();
    let mut idle_connections = Vec::from_iter((0..DESCRIPTOR_LIMIT).map(connect));

    let last_connection = idle_connections.last_mut().unwrap();
    last_connection.set_read_timeout(Some(TEST_TIMEOUT / 2)).unwrap();
    assert_eq!(last_connection.read(&mut [0]).unwrap(), 0);
    assert_eq!(get_send_status(&client), 201);
    // This needs a local connection and a new segment file.
    home.create_token("other", "bob");
    assert_eq!(wait_for_index(&home), index_name);
    assert!(gateway.read_log().contains(&format!(r#""descriptor_limit":{DESCRIPTOR_LIMIT}"#)));
}

#[test]
fn connected_client_and_index_survive_emfile() {
    let home = Home::new();
    let gateway = start_gateway(&home, DESCRIPTOR_LIMIT, "");
    let client = gateway.create_client(&home.create_token("team", "ann"));
    assert_eq!(get_send_status(&client), 201);
    let index_name = wait_for_index(&home);
    let pid = Some(gateway.process.pid());
    let exhausted = Rlimit { current: Some(3), maximum: Some(DESCRIPTOR_LIMIT as u64) };

    let original = prlimit(pid, Resource::Nofile, exhausted).unwrap();
    // The sends span several of the index's flush intervals.
    for _ in 0..20 {
        assert_eq!(get_send_status(&client), 201);
        std::thread::sleep(Duration::from_millis(100));
    }
    prlimit(pid, Resource::Nofile, original).unwrap();

    assert_eq!(count_messages(&client), 21);
    stop_gateway(gateway);
    assert_eq!(wait_for_index(&home), index_name);
}

#[test]
fn low_limit_rejects_requests_and_keeps_index() {
    let home = Home::new();
    let gateway = start_gateway(&home, DESCRIPTOR_LIMIT, "");
    let token = home.create_token("team", "ann");
    assert_eq!(get_send_status(&gateway.create_client(&token)), 201);
    let index_name = wait_for_index(&home);
    stop_gateway(gateway);

    let gateway = start_gateway(&home, 64, "");
    assert_eq!(get_send_status(&gateway.create_client(&token)), 503);
    assert!(gateway.read_log().contains("ulimit -n"), "{}", gateway.read_log());
    stop_gateway(gateway);

    let gateway = start_gateway(&home, DESCRIPTOR_LIMIT, "");
    assert_eq!(count_messages(&gateway.create_client(&token)), 1);
    assert_eq!(wait_for_index(&home), index_name);
}

#[test]
fn workspace_count_may_exceed_limit() {
    const WORKSPACE_COUNT: usize = DESCRIPTOR_LIMIT + 1;
    let home = Home::new();
    // The idle timeout of a workspace is a minute, so only eviction lets these all succeed.
    let gateway = start_gateway(&home, DESCRIPTOR_LIMIT, "");
    for number in 0..WORKSPACE_COUNT {
        home.create_token(&format!("team-{number}"), "ann");
    }
    stop_gateway(gateway);
    let gateway = start_gateway(&home, 4096, "");

    let inventory = home.run("owner inventory --limit 1000");

    assert_eq!(inventory["items"].as_array().unwrap().len(), WORKSPACE_COUNT);
    assert!(count_open_segments(&gateway) < WORKSPACE_COUNT / 4);
}

#[test]
fn inventory_reflects_later_changes() {
    let home = Home::new();
    let token = home.create_token("team", "ann");
    let gateway = start_gateway(&home, DESCRIPTOR_LIMIT, "");
    let list_credential = || home.run("owner inventory")["items"][0].take();
    assert!(list_credential()["revokedAt"].is_null());
    wait_until("the workspace to be closed", || count_open_segments(&gateway) == 0);

    home.revoke_token(&token, "retired");

    assert!(list_credential()["revokedAt"].is_string());
}
