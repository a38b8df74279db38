use async_trait::async_trait;
use bridge_model::Name;
use bridge_protocol::calls::{self, BatchableInput, CallResult, CallsResponse};
use bridge_protocol::json::to_json;
use bridge_protocol::{WireRequest, headers};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::*;
use crate::identity::Identity;

type Responder = oneshot::Sender<Result<Response<Bytes>>>;

/// Passes each request to the test, which responds to it.
struct ScriptedTransport(mpsc::UnboundedSender<(Request<Bytes>, Responder)>);

#[async_trait]
impl Transport for ScriptedTransport {
    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let (responder, response) = oneshot::channel();
        self.0.send((request, responder)).unwrap();
        response.await.unwrap()
    }
}

struct Fixture {
    batcher: Arc<Batcher>,
    requests: mpsc::UnboundedReceiver<(Request<Bytes>, Responder)>,
}

impl Fixture {
    fn new() -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        Self { batcher: Arc::new(Batcher::new(Arc::new(ScriptedTransport(sender)))), requests }
    }

    /// Starts a call whose input is `number`, and lets it reach the batcher.
    async fn start_call(&self, number: u32) -> JoinHandle<Result<CallResponse>> {
        let batcher = self.batcher.clone();
        let call = tokio::spawn(async move { batcher.send_call(build_call(number)).await });
        tokio::task::yield_now().await;
        call
    }

    /// Returns the next request's responder, after checking that it carries `expected_inputs`.
    async fn expect_request(&mut self, expected_inputs: Value) -> Responder {
        let (request, responder) = self.requests.recv().await.unwrap();
        let mut inputs: Value = serde_json::from_slice(request.body()).unwrap();
        if request.uri() == calls::PATH {
            inputs = inputs["calls"]
                .as_array()
                .unwrap()
                .iter()
                .map(|call| call["input"].clone())
                .collect();
        }
        assert_eq!(inputs, expected_inputs);
        responder
    }

    /// Returns two calls, and the responder of the batch that carries them.
    async fn start_batch(&mut self) -> ([JoinHandle<Result<CallResponse>>; 2], Responder) {
        self.start_call(1).await;
        let first = self.expect_request(json!(1)).await;
        let calls = [self.start_call(2).await, self.start_call(3).await];
        send_response(first, 200, "1");
        (calls, self.expect_request(json!([2, 3])).await)
    }
}

fn build_call(number: u32) -> OutgoingCall {
    let json = Bytes::from(number.to_string());
    let request = WireRequest {
        method: http::Method::POST,
        path_and_query: "/lone".into(),
        batchable: Some(BatchableInput { operation: "test", json: json.clone() }),
        body: json,
        boundary: None,
    };
    let workspace = Name::fixed("team");
    let identity = Identity { workspace, agent: None, instance: None, traceparent: None };
    OutgoingCall::new(&identity, request, None)
}

fn send_response(responder: Responder, status: u16, body: impl Into<Bytes>) {
    let response = Response::builder().status(status).header(headers::VERSION, "2.1");
    responder.send(Ok(response.body(body.into()).unwrap())).unwrap();
}

fn encode_results(results: &[(u16, &str)]) -> Vec<u8> {
    let results = results
        .iter()
        .map(|&(status, json)| CallResult { status, body: serde_json::from_str(json).unwrap() });
    to_json(&CallsResponse { results: results.collect() })
}

/// Returns the call's output, or else its status and body.
async fn read_response(
    call: JoinHandle<Result<CallResponse>>,
) -> std::result::Result<Bytes, (u16, Bytes)> {
    match call.await.unwrap().unwrap() {
        CallResponse::Output(json) => Ok(json),
        CallResponse::Http(response) => Err((response.status().as_u16(), response.into_body())),
    }
}

#[tokio::test(start_paused = true)]
async fn calls_of_one_task_share_first_request() {
    let mut fixture = Fixture::new();
    let batcher = fixture.batcher.clone();

    tokio::spawn(async move {
        tokio::join!(biased; batcher.send_call(build_call(1)), batcher.send_call(build_call(2)))
    });

    fixture.expect_request(json!([1, 2])).await;
}

#[tokio::test(start_paused = true)]
async fn batched_calls_get_their_own_responses() {
    let mut fixture = Fixture::new();
    let ([second, third], batch) = fixture.start_batch().await;

    send_response(batch, 200, encode_results(&[(201, "20"), (409, "30")]));

    assert_eq!(read_response(second).await, Ok("20".into()));
    assert_eq!(read_response(third).await, Err((409, "30".into())));
}

#[tokio::test(start_paused = true)]
async fn cancelled_call_does_not_fail_its_batch() {
    let mut fixture = Fixture::new();
    let ([second, third], batch) = fixture.start_batch().await;

    second.abort();
    tokio::task::yield_now().await;
    send_response(batch, 200, encode_results(&[(200, "20"), (200, "30")]));

    assert_eq!(read_response(third).await, Ok("30".into()));
}

#[tokio::test(start_paused = true)]
async fn call_cancelled_in_queue_is_not_sent() {
    let mut fixture = Fixture::new();
    let first = fixture.start_call(1).await;
    let _first_responder = fixture.expect_request(json!(1)).await;
    fixture.start_call(2).await.abort();
    fixture.start_call(3).await;

    first.abort();

    fixture.expect_request(json!(3)).await;
}

#[tokio::test(start_paused = true)]
async fn unpolled_call_does_not_block_queue() {
    let mut fixture = Fixture::new();
    let batcher = fixture.batcher.clone();
    let mut unpolled = pin!(batcher.send_call(build_call(1)));
    assert!(timeout(Duration::ZERO, &mut unpolled).await.is_err());
    send_response(fixture.expect_request(json!(1)).await, 200, "1");

    fixture.start_call(2).await;

    fixture.expect_request(json!(2)).await;
}

#[tokio::test(start_paused = true)]
async fn stalled_request_releases_queue() {
    let mut fixture = Fixture::new();
    let started_at = tokio::time::Instant::now();
    fixture.start_call(1).await;
    let _stalled = fixture.expect_request(json!(1)).await;

    fixture.start_call(2).await;

    fixture.expect_request(json!(2)).await;
    assert_eq!(started_at.elapsed(), MAX_QUEUE_DELAY);
}

#[tokio::test(start_paused = true)]
async fn incomplete_response_is_ambiguous_for_each_call() {
    let mut fixture = Fixture::new();
    let (calls, batch) = fixture.start_batch().await;

    send_response(batch, 200, encode_results(&[(200, "20")]));

    for call in calls {
        assert!(call.await.unwrap().unwrap_err().is_ambiguous());
    }
}

#[tokio::test(start_paused = true)]
async fn backend_without_route_gets_lone_calls() {
    let mut fixture = Fixture::new();
    let (_calls, batch) = fixture.start_batch().await;

    send_response(batch, 404, "{}");

    let mut responders = Vec::new();
    for number in 2..=6 {
        if number > 3 {
            fixture.start_call(number).await;
        }
        responders.push(fixture.expect_request(json!(number)).await);
    }
}
