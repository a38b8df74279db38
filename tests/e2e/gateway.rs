//! Running a gateway: crashes, streams, shutdown, TLS, logs and metrics.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use bridge_model::authority::TokenHash;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Threads that send and read while the gateway restarts on a new port.
struct CrashWorkload {
    sender: RwLock<HttpClient>,
    reader: RwLock<HttpClient>,
    should_stop: AtomicBool,
}

impl CrashWorkload {
    /// Retries each message until it is acknowledged, and returns the contents.
    fn send_until_stopped(&self, sender_index: usize) -> Vec<String> {
        let mut acknowledged = Vec::new();
        while !self.should_stop.load(Ordering::Relaxed) {
            let key = format!("{sender_index}-{}", acknowledged.len());
            let job = with_field(build_job("bob", &key), "idempotencyKey", key.as_str());
            let try_send = || {
                let sender = self.sender.read().unwrap().clone();
                sender.try_request("POST", "/v2/messages", &job)
            };
            wait_for("a response to a send", try_send).expect_success();
            acknowledged.push(key);
        }
        acknowledged
    }

    /// Follows the inbox with long polls, and returns the messages and the last cursor.
    fn read_until_stopped(&self) -> (Vec<Value>, Option<String>) {
        let mut messages = Vec::new();
        let mut cursor = None;
        while !self.should_stop.load(Ordering::Relaxed) {
            let path =
                format!("/v2/history?limit=200&waitMs=20{}", build_cursor_parameter(&cursor));
            let try_read = || {
                let reader = self.reader.read().unwrap().clone();
                reader.try_request("GET", &path, &Value::Null)
            };
            let page = wait_for("a response to a read", try_read).expect_success();
            cursor = page["cursor"].as_str().map(String::from);
            messages.extend_from_slice(as_array(&page["messages"]));
        }
        (messages, cursor)
    }
}

#[test]
fn crashes_lose_and_duplicate_nothing() {
    let home = Home::new();
    let mut gateway = Gateway::start(&home, "--no-rate-limits");
    let [ann, bob] = ["ann", "bob"].map(|agent| home.create_token("team", agent));
    let workload = &CrashWorkload {
        sender: gateway.create_client(&ann).into(),
        reader: gateway.create_client(&bob).into(),
        should_stop: AtomicBool::new(false),
    };

    let mut acknowledged = BTreeSet::new();
    let (mut messages, cursor) = thread::scope(|scope| {
        let spawn_sender = |index| scope.spawn(move || workload.send_until_stopped(index));
        let senders = Vec::from_iter((0..8).map(spawn_sender));
        let reader = scope.spawn(|| workload.read_until_stopped());
        // The longer uptimes end while the index is being written and flushed.
        for uptime_ms in [30, 280, 800, 10, 130, 780, 60] {
            thread::sleep(Duration::from_millis(uptime_ms));
            gateway.process.send_signal(Signal::KILL);
            gateway = Gateway::start(&home, "--no-rate-limits");
            *workload.sender.write().unwrap() = gateway.create_client(&ann);
            *workload.reader.write().unwrap() = gateway.create_client(&bob);
        }
        workload.should_stop.store(true, Ordering::Relaxed);
        acknowledged.extend(senders.into_iter().flat_map(|sender| sender.join().unwrap()));
        reader.join().unwrap()
    });

    let reader = gateway.create_client(&bob);
    messages.extend(reader.read_messages_after(cursor));
    let mut contents = Vec::from_iter(messages.iter().map(|message| as_str(&message["content"])));
    contents.sort_unstable();
    assert_eq!(contents, Vec::from_iter(&acknowledged));
    assert_eq!(reader.get_json("/v2/status")["pending"], acknowledged.len());

    // A replay from the first event gives the same results as the index that survived the crashes.
    drop(gateway);
    let _ = fs::remove_dir_all(home.store_path().join("index"));
    let gateway = Gateway::start(&home, "--no-rate-limits");
    let reader = gateway.create_client(&bob);
    assert_eq!(reader.read_messages_after(None), messages);
    assert_eq!(reader.get_json("/v2/status")["pending"], acknowledged.len());
}

#[test]
fn stream_escapes_newlines() {
    let team = TeamFixture::start("");
    let mut stream = team.ann.open_stream("");

    team.ann.send_message(build_note("one\n\nevent: error"));

    assert_contains(stream.read_field("data"), r"one\n\nevent: error");
}

#[test]
fn event_id_resumes_stream_and_history() {
    let team = TeamFixture::start("");
    let mut stream = team.ann.open_stream("");
    team.ann.send_message(build_note("one"));
    let event_id = stream.read_field("id");
    drop(stream);

    team.ann.send_message(build_note("two"));

    let mut resumed = team.ann.with_header("last-event-id", &event_id).open_stream("");
    assert_contains(resumed.read_field("data"), r#""two""#);
    let page = team.ann.get_json(&format!("/v2/history?cursor={event_id}"));
    assert_eq!(get_contents(&page), ["two"]);
}

#[test]
fn sigterm_drains_requests_and_ends_streams() {
    let mut team = TeamFixture::start("");
    let stream = team.ann.open_stream("?type=none");
    let body = build_note("in flight").to_string();
    let mut connection = TcpStream::connect(team.gateway.address()).unwrap();
    write!(
        connection,
        "POST /v2/messages HTTP/1.1\r\nauthorization: Bearer {}\r\nexpect: 100-continue\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n",
        team.ann_token.secret,
        body.len()
    )
    .unwrap();
    // `100 Continue` shows that the gateway is waiting for the body.
    connection.peek(&mut [0]).unwrap();

    team.gateway.process.send_signal(Signal::TERM);

    assert_contains(stream.read_to_end(), "unavailable");
    connection.write_all(body.as_bytes()).unwrap();
    assert_contains(io::read_to_string(connection).unwrap(), "201 Created");
    assert_eq!(team.gateway.process.wait_for_exit().exit_code, 0);
    assert_eq!(team.home.read_inbox("--as ann --workspace team"), ["in flight"]);
}

#[test]
fn tls_uses_configured_certificate() {
    let home = Home::new();
    write_tls_files(home.path());
    let gateway = Gateway::start(&home, "--tls-cert chain.pem --tls-key key.pem");
    // A connection that never starts its handshake must not block others.
    let _idle_connection = TcpStream::connect(gateway.address()).unwrap();

    let flags = format!("--silent --cacert chain.pem {}/readyz", gateway.url);

    assert!(gateway.url.starts_with("https://127.0.0.1:"));
    assert_eq!(home.build_program("curl", &flags).expect_json()["status"], "ready");
}

#[test]
fn tls_key_file_must_contain_key() {
    let home = Home::new();
    write_tls_files(home.path());
    fs::copy(home.join("chain.pem"), home.join("not-a-key.pem")).unwrap();

    let error = home.expect_failure("serve --port 0 --tls-cert chain.pem --tls-key not-a-key.pem");

    assert_contains(error, "not-a-key.pem");
}

fn create_metrics_client(team: &TeamFixture) -> HttpClient {
    let flags = "--workspace team --identity scraper --scope gateway:metrics";
    team.gateway.create_client(&team.home.provision_token(flags))
}

#[test]
fn metrics_scope_cannot_read_messages() {
    let team = TeamFixture::start("");
    let response = create_metrics_client(&team).get("/v2/history");
    assert_eq!(response.get_error(), (403, "insufficient_scope"));
}

#[test]
fn logs_and_metrics_omit_caller_text() {
    let team = TeamFixture::start("--log-level trace");
    let ann = team.ann.with_instance("MARKER");
    let sent = ann.post_message(json!({"type": "MARKER", "content": "MARKER", "data": ["MARKER"]}));
    assert_eq!(ann.post_message(json!({"MARKER": "MARKER"})).status, 400);
    assert_eq!(ann.get("/MARKER?MARKER").status, 404);
    assert_eq!(HttpClient::new(&team.gateway.url, "MARKER").get("/v2/history").status, 401);

    let metrics = create_metrics_client(&team).get_json("/metrics");

    let is_send_latency =
        |line: &str| line.contains("_bucket{") && line.contains("publish_message");
    assert!(as_str(&metrics).lines().any(is_send_latency), "{metrics}");
    let output = team.gateway.read_log() + as_str(&metrics);
    assert_contains(&output, sent.get_request_id());
    let token = &team.ann_token.secret;
    for secret in ["MARKER", token, as_str(&json!(TokenHash::from_token(token.as_bytes())))] {
        assert_omits(&output, secret);
    }
}
