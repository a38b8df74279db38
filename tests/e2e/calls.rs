//! `/v2/calls`, and the Rust client that batches concurrent calls through it.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use bridge_client::Client;
use bridge_client::gateway::Endpoint;
use bridge_client::operations::Publish;
use bridge_client::worker::{Job, JobOutput, WorkOptions, WorkerEvent};
use bridge_model::Name;
use bridge_protocol::ErrorCode;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::support::*;

const CALLS: &str = "/v2/calls";

fn build_send(content: &str) -> Value {
    json!({"operation": "publish_message", "input": build_job("bob", content)})
}

fn list_statuses(output: &Value) -> Value {
    as_array(&output["results"]).iter().map(|result| result["status"].clone()).collect()
}

fn create_rust_client(team: &TeamFixture, token: &Token, agent: &'static str) -> Client {
    let endpoint = Endpoint {
        url: team.gateway.url.clone(),
        token: token.secret.clone(),
        ca_file: None,
        directory: team.home.join("edge"),
    };
    Client::gateway(&endpoint, Name::fixed("team")).unwrap().acting_as(Name::fixed(agent), None)
}

#[test]
fn each_call_has_its_own_result() {
    let team = TeamFixture::start("");
    let calls = json!([
        build_send("one"),
        with_field(build_send("as another agent"), "agent", "bob"),
        {"operation": "publish_message", "input": {"type": "note"}},
        {"operation": "erase", "input": {}},
        {"operation": "claim_delivery", "input": {"waitMs": 1000}},
        build_send("two"),
    ]);

    let output = team.ann.post_json(CALLS, json!({"calls": calls}));

    assert_eq!(list_statuses(&output), json!([201, 403, 400, 400, 400, 201]));
    assert_eq!(team.bob.read_inbox(), ["one", "two"]);
}

#[test]
fn batched_call_can_be_retried_alone() {
    let team = TeamFixture::start("");
    let operation_id = generate_id();
    let call = with_field(build_send("one"), "operationId", operation_id.as_str());

    let output = team.ann.post_json(CALLS, json!({"calls": [call]}));
    let repeated = team.ann.with_operation_id(&operation_id).send_message(build_job("bob", "one"));

    assert_eq!(output["results"][0]["body"]["message"], repeated);
}

#[test]
fn each_call_needs_its_scopes() {
    let team = TeamFixture::start("");
    let token = team.home.provision_token("--workspace team --identity cat --scope messages:write");
    let claim = json!({"operation": "claim_delivery", "input": {}});
    let request = json!({"calls": [claim, build_send("one")]});

    let output = team.gateway.create_client(&token).post_json(CALLS, request.clone());
    let unknown = HttpClient::new(&team.gateway.url, "unknown").post(CALLS, request);

    assert_eq!(list_statuses(&output), json!([403, 201]));
    assert_eq!(unknown.get_error(), (401, "unauthorized"));
}

#[test]
fn each_call_counts_against_rate_limit() {
    let team = TeamFixture::start("--rate-standard 2/0.001");

    let output = team.ann.post_json(CALLS, json!({"calls": vec![build_send("one"); 3]}));

    assert_eq!(list_statuses(&output), json!([201, 201, 429]));
}

#[test]
fn connection_survives_rejection_before_body() {
    let team = TeamFixture::start("");
    // With a valid token, the request is rejected because it has no content type.
    let rejections = [("unknown", "401"), (team.ann_token.secret.as_str(), "415")];
    for path in ["/v2/messages", CALLS, "/mcp"] {
        for (token, expected_status) in rejections {
            let mut socket = TcpStream::connect(team.gateway.address()).unwrap();
            socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
            let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);

            let headers = format!("host: a\r\nauthorization: Bearer {token}\r\ncontent-length: 2");
            socket
                .write_all(format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes())
                .unwrap();
            assert_contains(lines.next().unwrap(), expected_status);
            socket.write_all(b"{}GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();

            assert!(lines.any(|line| line.contains("HTTP/1.1 200")), "{path}, {expected_status}");
        }
    }
}

#[tokio::test]
async fn concurrent_sends_share_requests_in_order() {
    let team = TeamFixture::start("--log-level debug");
    let ann = create_rust_client(&team, &team.ann_token, "ann");
    let send_job = async |ann: Client, content: String, key: String| {
        let job = with_field(build_job("bob", &content), "idempotencyKey", key);
        ann.call::<Publish>(&serde_json::from_value(job).unwrap()).await
    };
    send_job(ann.clone(), "first".into(), "7".into()).await.unwrap();

    let mut sends = JoinSet::new();
    for index in 0..20 {
        let send = send_job(ann.clone(), index.to_string(), index.to_string());
        sends.spawn(async move { (index, send.await) });
    }

    for (index, result) in sends.join_all().await {
        let result = result.map(|sent| sent.message.content.to_string());
        let expected = if index == 7 {
            Err(Some(ErrorCode::IdempotencyConflict))
        } else {
            Ok(index.to_string())
        };
        assert_eq!(result.map_err(|error| error.code()), expected);
    }
    let expected = (0..20).filter(|index| *index != 7).map(|index| index.to_string());
    assert_eq!(team.bob.read_inbox()[1..], Vec::from_iter(expected));
    let request_ids = wait_for("the log has every send", || {
        let log = team.gateway.read_log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let sends = lines.filter(|line| line["operation"] == "publish_message");
        let request_ids = Vec::from_iter(sends.map(|line| as_str(&line["request_id"]).to_owned()));
        (request_ids.len() >= 21).then_some(request_ids)
    });
    assert!(HashSet::<String>::from_iter(request_ids).len() < 21);
}

#[tokio::test]
async fn busy_worker_settles_and_reads_every_job() {
    const JOB_COUNT: usize = 150;
    const CONCURRENCY: usize = 16;
    static RUNNING_COUNT: AtomicUsize = AtomicUsize::new(0);
    let team = TeamFixture::start("--no-rate-limits");
    team.ann.post_json(CALLS, json!({"calls": vec![build_send("job"); JOB_COUNT]}));
    let bob = create_rust_client(&team, &team.home.create_token("team", "bob"), "bob");
    let handle_job = async |_: Job| {
        assert!(RUNNING_COUNT.fetch_add(1, Ordering::SeqCst) < CONCURRENCY);
        tokio::task::yield_now().await;
        RUNNING_COUNT.fetch_sub(1, Ordering::SeqCst);
        Ok(JobOutput::Finished)
    };
    let (sender, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let options = WorkOptions {
        concurrency: NonZeroUsize::new(CONCURRENCY).unwrap(),
        on_event: Box::new(move |event| {
            if let WorkerEvent::JobEnded(report) = event {
                sender.send(report.error.clone()).unwrap();
            }
        }),
        ..WorkOptions::default()
    };
    tokio::spawn(async move { bob.work(handle_job, options).await.unwrap() });

    for _ in 0..JOB_COUNT {
        assert_eq!(reports.recv().await, Some(None));
    }

    let check_gateway = move || {
        assert_eq!(
            team.bob.get_json("/v2/deliveries?state=acked&limit=200")["deliveries"]
                .as_array()
                .unwrap()
                .len(),
            JOB_COUNT
        );
        wait_until("every job is read", || {
            team.bob.get_json("/v2/history?receiptState=unread")["messages"] == json!([])
        });
    };
    tokio::task::spawn_blocking(check_gateway).await.unwrap();
}
