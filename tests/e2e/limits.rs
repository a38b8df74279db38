//! A gateway rejects what exceeds a limit, and continues to serve other requests.
//!
//! `ann` exceeds the limits, and `bob` is an unrelated agent. The gateway's memory is limited, so
//! it would crash if it buffered input that it should reject.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use bridge_model::limits::{MAX_BODY_BYTES, MAX_JSON_DEPTH, MAX_TEXT_BYTES};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::support::*;

const MAX_MEMORY_BYTES: usize = 1 << 30;
const MAX_WAITERS: usize = 10_000;
const LONG_TIMEOUTS: &str = "--request-timeout-ms 600000 --idle-timeout-ms 600000";
const POST_MESSAGE: &str = "POST /v2/messages";
/// More than the kernel buffers for a client that does not read.
const LARGE_PAGE_BYTES: usize = 8 << 20;

fn start_gateway(home: Home, flags: &str) -> TeamFixture {
    let prlimit_flags = format!("--data={MAX_MEMORY_BYTES} --core=0");
    let gateway = Gateway::start_with_limits(&home, &prlimit_flags, flags);
    TeamFixture::new(home, gateway)
}

/// Opens a connection, and writes as much of `text` as the gateway accepts.
fn open_connection(team: &TeamFixture, text: &str) -> TcpStream {
    let mut connection = TcpStream::connect(team.gateway.address()).unwrap();
    connection.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    connection.set_write_timeout(Some(TEST_TIMEOUT)).unwrap();
    let _ = connection.write_all(text.as_bytes());
    connection
}

/// Starts a request as `ann`. `rest` holds any further headers, the blank line and the body.
fn start_request(team: &TeamFixture, method_and_path: &str, rest: &str) -> TcpStream {
    let request = format!(
        "{method_and_path} HTTP/1.1\r\nauthorization: Bearer {}\r\nconnection: close\r\n\
         x-agent-bridge-protocol-version: 2.1\r\ncontent-type: application/json\r\n{rest}",
        team.ann_token.secret
    );
    open_connection(team, &request)
}

fn post_raw_message(team: &TeamFixture, body: &str) -> TcpStream {
    start_request(team, POST_MESSAGE, &format!("content-length: {}\r\n\r\n{body}", body.len()))
}

/// Sends enough messages that one page of them exceeds [`LARGE_PAGE_BYTES`].
fn fill_large_page(team: &TeamFixture) {
    for _ in 0..LARGE_PAGE_BYTES / MAX_TEXT_BYTES {
        team.ann.send_message(build_note(&"x".repeat(MAX_TEXT_BYTES)));
    }
}

/// Requests the large page, and waits for the first byte of the response without consuming it.
fn request_large_page(team: &TeamFixture) -> TcpStream {
    let connection = start_request(team, "GET /v2/history?mailbox=sent&limit=200", "\r\n");
    assert_eq!(connection.peek(&mut [0]).unwrap(), 1);
    connection
}

/// Asserts that `bob` can send, claim and ack a job.
#[track_caller]
fn assert_serves_others(team: &TeamFixture) {
    let bob = &team.bob;
    let job = build_job("bob", "job");
    wait_for("a connection", || bob.try_request("POST", "/v2/messages", &job)).expect_success();
    let claim = bob.claim_next(json!({}));
    assert_eq!(bob.ack_claim(&claim).expect_success()["delivery"]["state"], "acked");
}

/// Reads until the gateway closes the connection.
#[track_caller]
fn read_response(mut connection: TcpStream) -> String {
    let mut response = Vec::new();
    let result = connection.read_to_end(&mut response).map_err(|error| error.kind());
    assert_ne!(result, Err(ErrorKind::WouldBlock), "the gateway left the connection open");
    String::from_utf8(response).unwrap()
}

/// Asserts that the response has `expected_status`, and returns it.
#[track_caller]
fn expect_status(connection: TcpStream, expected_status: u16) -> String {
    let response = read_response(connection);
    let has_status = response.starts_with(&format!("HTTP/1.1 {expected_status} "));
    assert!(has_status, "expected status {expected_status}: {response:.500}");
    response
}

/// Asserts that the response has `expected_status` and `expected_code`, and returns its message.
#[track_caller]
fn expect_error(connection: TcpStream, expected_status: u16, expected_code: &str) -> String {
    let response = expect_status(connection, expected_status);
    let body: Value = response.split_once("\r\n\r\n").unwrap().1.parse().unwrap();
    assert_eq!(body["error"]["code"], expected_code, "{body}");
    as_str(&body["error"]["message"]).into()
}

/// Writes `chunk` repeatedly, up to twice the gateway's memory limit or the first error.
fn write_repeatedly(mut connection: TcpStream, chunk: &str) -> io::Result<()> {
    (0..2 * MAX_MEMORY_BYTES / chunk.len()).try_for_each(|_| connection.write_all(chunk.as_bytes()))
}

#[test]
fn oversized_field_is_rejected() {
    let team = start_gateway(Home::new(), LONG_TIMEOUTS);
    let post_content =
        |length| post_raw_message(&team, &build_note(&"x".repeat(length)).to_string());

    assert_contains(expect_status(post_content(MAX_TEXT_BYTES), 201), "created");
    let error = expect_error(post_content(MAX_TEXT_BYTES + 1), 400, "invalid_input");

    assert_contains(error, "65536");
    assert_serves_others(&team);
}

#[test]
fn oversized_body_is_rejected() {
    let team = start_gateway(Home::new(), LONG_TIMEOUTS);
    let note = build_note("x").to_string();
    let post_padded =
        |length: usize| post_raw_message(&team, &(note.clone() + &" ".repeat(length - note.len())));

    assert_contains(expect_status(post_padded(MAX_BODY_BYTES), 201), "created");
    expect_error(post_padded(MAX_BODY_BYTES + 1), 413, "body_too_large");
    let length_only = format!("content-length: {}\r\n\r\n", 1_u64 << 40);
    expect_error(start_request(&team, POST_MESSAGE, &length_only), 413, "body_too_large");
    let chunked = start_request(&team, POST_MESSAGE, "transfer-encoding: chunked\r\n\r\n");
    assert!(write_repeatedly(chunked, &format!("1000\r\n{}\r\n", " ".repeat(0x1000))).is_err());

    assert_serves_others(&team);
}

#[test]
fn deeply_nested_json_is_rejected() {
    let team = start_gateway(Home::new(), "");
    let post_nested = |depth_below_root: usize| {
        let data = "[".repeat(depth_below_root + 1) + &"]".repeat(depth_below_root + 1);
        post_raw_message(&team, &format!(r#"{{"type": "note", "content": "x", "data": {data}}}"#))
    };

    assert_contains(expect_status(post_nested(MAX_JSON_DEPTH), 201), "created");
    for depth in [MAX_JSON_DEPTH + 1, MAX_BODY_BYTES / 3] {
        assert_contains(expect_error(post_nested(depth), 400, "invalid_input"), " 16");
    }
    expect_error(post_raw_message(&team, &"[".repeat(MAX_BODY_BYTES)), 400, "malformed_json");

    assert_serves_others(&team);
}

#[test]
fn oversized_headers_are_rejected() {
    let team = start_gateway(Home::new(), LONG_TIMEOUTS);
    let send_headers = |header_count: usize, value_bytes: usize| {
        let headers = format!("x: {}\r\n", "x".repeat(value_bytes)).repeat(header_count);
        start_request(&team, "GET /v2/presence", &format!("{headers}\r\n"))
    };

    assert_contains(expect_status(send_headers(90, 700), 200), "agents");
    expect_status(send_headers(101, 1), 431);
    expect_status(send_headers(1, 256 << 10), 431);
    let unterminated = open_connection(&team, "GET /healthz HTTP/1.1\r\nx: ");
    assert!(write_repeatedly(unterminated, &"x".repeat(4096)).is_err());

    assert_serves_others(&team);
}

#[test]
fn rate_limit_applies_per_credential() {
    let team = start_gateway(Home::new(), "--rate-standard 2/0.001");
    let send = || team.ann.post_message(build_note("text"));
    assert_eq!([send().status, send().status], [201, 201]);

    for response in (0..200).map(|_| send()) {
        assert_eq!(response.get_error(), (429, "rate_limited"));
        assert!(response.headers.contains_key("retry-after"));
    }

    assert_eq!(get_contents(&team.ann.get_json("/v2/history?mailbox=sent")).len(), 2);
    assert_serves_others(&team);
}

#[test]
fn excess_long_poll_is_rejected() {
    let mut descriptor_limit = getrlimit(Resource::Nofile);
    descriptor_limit.current = descriptor_limit.maximum;
    setrlimit(Resource::Nofile, descriptor_limit).unwrap();
    let team = start_gateway(Home::new(), "--no-rate-limits");
    let start_long_poll = |_| start_request(&team, "GET /v2/history?waitMs=900000", "\r\n");
    let long_polls = Vec::from_iter((0..=MAX_WAITERS).map(start_long_poll));
    long_polls.iter().for_each(|connection| connection.set_nonblocking(true).unwrap());
    let list_completed = || long_polls.iter().filter(|stream| stream.peek(&mut [0]).is_ok());
    let send_short_poll = || team.ann.get("/v2/history?waitMs=1");

    let rejected = wait_for("a rejection", || list_completed().next()).try_clone().unwrap();

    assert_eq!(send_short_poll().get_error(), (503, "overloaded"));
    assert_serves_others(&team);
    assert_eq!(list_completed().count(), 1);
    rejected.set_nonblocking(false).unwrap();
    expect_error(rejected, 503, "overloaded");

    drop(long_polls);
    wait_until("a long poll to be admitted", || send_short_poll().status == 200);
}

#[test]
fn excess_connection_is_closed() {
    let team = start_gateway(Home::new(), &format!("--max-connections 3 {LONG_TIMEOUTS}"));
    let [mut first, _second, _third] = [(); 3].map(|()| start_request(&team, "GET /healthz", ""));

    assert_eq!(read_response(start_request(&team, "GET /healthz", "\r\n")), "");

    first.write_all(b"\r\n").unwrap();
    assert_contains(expect_status(first, 200), "alive");
    assert_serves_others(&team);
}

#[test]
fn slow_clients_do_not_block_others() {
    let team = start_gateway(Home::new(), &format!("--no-rate-limits {LONG_TIMEOUTS}"));
    fill_large_page(&team);
    let partial_heads = [(); 100].map(|()| start_request(&team, "GET /v2/presence", ""));
    let partial_bodies = [(); 100]
        .map(|()| start_request(&team, "POST /v2/deliveries/claim", "content-length: 2\r\n\r\n{"));
    let unread_pages = [(); 4].map(|()| request_large_page(&team));

    assert_serves_others(&team);

    // Every slow request can still complete, which shows that none was dropped.
    for (connections, rest) in [(partial_heads, "\r\n"), (partial_bodies, "}")] {
        for mut connection in connections {
            connection.write_all(rest.as_bytes()).unwrap();
            expect_status(connection, 200);
        }
    }
    for connection in unread_pages {
        assert!(read_response(connection).len() > LARGE_PAGE_BYTES);
    }
}

fn wait_for_read_status(team: &TeamFixture, expected_status: u16) {
    wait_until(&format!("a read with status {expected_status}"), || {
        team.ann.get("/v2/history?mailbox=sent&limit=1").status == expected_status
    });
}

#[test]
fn unread_responses_count_against_token_memory() {
    let team = start_gateway(Home::new(), &format!("--no-rate-limits {LONG_TIMEOUTS}"));
    fill_large_page(&team);

    let unread_pages = [(); 9].map(|()| request_large_page(&team));

    assert_serves_others(&team);
    expect_error(request_large_page(&team), 503, "overloaded");
    drop(unread_pages);
    wait_for_read_status(&team, 200);
}

#[test]
fn partial_bodies_count_against_token_memory() {
    let team = start_gateway(Home::new(), &format!("--no-rate-limits {LONG_TIMEOUTS}"));
    team.ann.send_message(build_note(&"x".repeat(MAX_TEXT_BYTES)));

    let rest = format!("content-length: {MAX_BODY_BYTES}\r\n\r\n{{");
    let partial_bodies = [(); 50].map(|()| start_request(&team, POST_MESSAGE, &rest));

    wait_for_read_status(&team, 503);
    assert_serves_others(&team);
    drop(partial_bodies);
    wait_for_read_status(&team, 200);
}

#[test]
fn stalled_request_times_out() {
    let team = start_gateway(Home::new(), "--idle-timeout-ms 1500 --request-timeout-ms 1500");
    let [idle, partial_head] = ["", "GET /healthz HT"].map(|text| open_connection(&team, text));
    let partial_body = start_request(&team, POST_MESSAGE, "content-length: 9\r\n\r\n{");

    assert_eq!([idle, partial_head].map(read_response), ["", ""]);
    expect_error(partial_body, 504, "request_timeout");

    let probe = || team.ann.try_request("GET", "/readyz", &Value::Null);
    wait_for("a connection", probe).expect_success();
}

#[test]
fn unread_response_times_out() {
    let team = start_gateway(Home::new(), "--no-rate-limits");
    fill_large_page(&team);
    drop(team.gateway);
    let team = start_gateway(team.home, "--idle-timeout-ms 1500 --max-connections 1");

    let unread_page = request_large_page(&team);

    assert_serves_others(&team);
    assert!(read_response(unread_page).len() < LARGE_PAGE_BYTES);
}
