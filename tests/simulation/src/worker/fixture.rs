//! A worker and a sender, connected to a simulated node through its HTTP routes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, Response, Uri};
use bridge_actors::Clock;
use bridge_api::http::{HttpOptions, LocalUser, build_router};
use bridge_client::worker::{Handler, WorkOptions};
use bridge_client::{Client, Transport};
use bridge_model::{MessageId, Name, NewMessage, Outcome};
use bridge_protocol::operations::{GetTrail, Publish, RecipientTrail, TrailInput};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::context::SimulationContext;

const WORKER: Name = Name::fixed("worker");
/// With three nodes, every poll reads the journal, which is slow over hours of simulated time.
const SINGLE_NODE_SEED: u64 = 2;
/// In simulated time.
const OUTCOME_TIMEOUT: Duration = Duration::from_hours(3);
const POLL_INTERVAL: Duration = Duration::from_secs(30);

struct RouterTransport {
    router: Router,
    /// The final path segments of the routes that this backend lacks.
    missing_routes: &'static [&'static str],
    request_bodies: Arc<Mutex<Vec<Bytes>>>,
}

#[async_trait]
impl Transport for RouterTransport {
    async fn exchange(
        &self,
        mut request: Request<Bytes>,
    ) -> bridge_client::Result<Response<Bytes>> {
        self.request_bodies.lock().push(request.body().clone());
        if self.missing_routes.iter().any(|route| request.uri().path().ends_with(route)) {
            *request.uri_mut() = Uri::from_static("/v2/missing");
        }
        let service = TowerToHyperService::new(self.router.clone());
        let (parts, body) = service.call(request.map(Body::from)).await.unwrap().into_parts();
        Ok(Response::from_parts(parts, to_bytes(body, usize::MAX).await.unwrap()))
    }
}

pub struct Fixture {
    pub sender: Client,
    pub request_bodies: Arc<Mutex<Vec<Bytes>>>,
}

impl Fixture {
    pub async fn start() -> Self {
        Self::start_without_routes(&[]).await
    }

    pub async fn start_without_routes(missing_routes: &'static [&'static str]) -> Self {
        let context = SimulationContext::new(SINGLE_NODE_SEED, false);
        // The client takes its operation ids from the real clock, and they are valid for a day.
        context.jump_clock(bridge_client::now().millis() - context.now().millis());
        let cluster = Cluster::new(context);
        cluster.start_nodes().await;
        assert_eq!(cluster.nodes().len(), 1, "SINGLE_NODE_SEED must select one node");
        let service = cluster.nodes()[0].service.clone();
        let router = build_router(service, LocalUser, HttpOptions::default());
        let request_bodies = Arc::<Mutex<_>>::default();
        let transport = Arc::new(RouterTransport {
            router,
            missing_routes,
            request_bodies: request_bodies.clone(),
        });
        let client = Client::with_transport(transport, Name::fixed("team"));
        Self { sender: client.acting_as(Name::fixed("lead"), None), request_bodies }
    }

    pub fn spawn_worker(&self, handler: impl Handler, options: WorkOptions) {
        let client = self.sender.acting_as(WORKER, None);
        tokio::spawn(async move { client.work(handler, options).await.unwrap() });
    }

    /// Sends a job with the default retry policy.
    pub async fn send_job(&self, content: &str) -> MessageId {
        let mut job = NewMessage::new(Name::fixed("request"), content.parse().unwrap());
        job.targets = WORKER.into();
        self.sender.call::<Publish>(&job).await.unwrap().message.id
    }

    pub async fn get_status(&self, job_id: MessageId) -> RecipientTrail {
        self.sender.call::<GetTrail>(&TrailInput::new(job_id)).await.unwrap().recipients.remove(0)
    }

    pub async fn wait_for_outcome(&self, job_id: MessageId) -> RecipientTrail {
        let poll = async {
            loop {
                match self.get_status(job_id).await {
                    status if status.outcome != Outcome::Waiting => return status,
                    _ => sleep(POLL_INTERVAL).await,
                }
            }
        };
        tokio::time::timeout(OUTCOME_TIMEOUT, poll).await.expect("the job did not end")
    }
}
