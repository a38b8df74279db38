//! Serves MCP at `/mcp`.
//!
//! Invariant: there are no sessions. Each request carries its token, and each operation that a tool
//! calls passes the same checks and rate limits as on its own route. So any node can serve any
//! request, and a revocation applies from the next request.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bridge_actors::IdempotencyToken;
use bridge_model::{Name, TraceParent};
use bridge_protocol::json::{Object, to_json};
use bridge_protocol::trace::get_traceparent;
use bridge_protocol::{ApiError, Effect, ErrorCode, Protocol, RawInput, Result, Spec, headers};
use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http_body_util::Full;
use rmcp::model::JsonRpcError;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;

use super::body::RequestBody;
use super::request::RequestContext;
use super::{ListenerState, Verifier, redact_error};
use crate::call::create_missing_agent_error;
use crate::mcp::envelope::{build_error_response, prepare_message};
use crate::mcp::{Invoker, Server, ToolSet};
use crate::{Attempt, Entry, Identity, OperationIdSource, Reply, Service};

pub const PATH: &str = "/mcp";
/// The maximum size of a response that is not charged to the memory budget. Only a result with an
/// attached image is larger, and that call is a read, so it is safe to reject.
const MAX_UNTRACKED_BYTES: u64 = 2 << 20;

/// The query string of the route. Other parameters are ignored.
#[derive(Deserialize)]
struct RouteQuery {
    #[serde(default)]
    tools: ToolSet,
}

pub(super) async fn handle_request<V: Verifier>(
    listener: &ListenerState<V>,
    request: Request,
) -> Response {
    let (request, body) = request.map(RequestBody).into_parts();
    let mut context = RequestContext::new(listener, None);
    let admission = admit_request(listener, &mut context, &request, body);
    let (invoker, tool_set, body) =
        match listener.service.apply_timeout(Effect::Read, None, admission).await {
            Ok(admitted) => admitted,
            Err(error) => return context.reject_request(error),
        };
    let body = match prepare_message(&body) {
        Ok(prepared) => Bytes::from(prepared),
        Err(error) => {
            // JSON-RPC has no response for a notification, but HTTP requires one, so it has no id.
            let response = build_error_response(&body, error.clone())
                .unwrap_or_else(|| JsonRpcError::new(None, error));
            let headers = [(CONTENT_TYPE, "application/json")];
            return (StatusCode::BAD_REQUEST, headers, to_json(&response)).into_response();
        }
    };
    // `admit_request` has checked the origin, and a page that uses DNS rebinding has no token.
    let options = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .disable_allowed_origins()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        // The size limit has been applied, and `prepare_message` may have lengthened the body.
        .with_max_request_body_bytes(body.len());
    let create_server = move || Ok(Server::new(invoker.clone(), tool_set));
    let service = StreamableHttpService::new(
        create_server,
        Arc::new(NeverSessionManager::default()),
        options,
    );
    let response = service.handle(http::Request::from_parts(request, Full::new(body))).await;
    let (head, body) = response.map(Body::new).into_parts();
    if body.size_hint().lower() <= MAX_UNTRACKED_BYTES {
        return Response::from_parts(head, body);
    }
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    match context.track_response_body(body.into()) {
        Ok(body) => Response::from_parts(head, body.into()),
        Err(error) => context.reject_request(error),
    }
}

async fn admit_request<V: Verifier>(
    listener: &ListenerState<V>,
    context: &mut RequestContext<'_, V>,
    request: &Parts,
    body: RequestBody,
) -> Result<(Arc<HttpInvoker>, ToolSet, Bytes)> {
    let invoker = HttpInvoker {
        service: listener.service.clone(),
        identity: context.authenticate_request(request).await?,
        traceparent: headers::parse_traceparent(&request.headers),
        agent: headers::parse(&request.headers, &headers::AGENT)?,
        instance: headers::parse(&request.headers, &headers::INSTANCE)?,
    };
    let RouteQuery { tools } =
        RawInput::Query(request.uri.query().unwrap_or_default().into()).parse()?;
    Ok((invoker.into(), tools, context.read_body(request, body).await?))
}

/// Runs operations with the identity of one HTTP request.
struct HttpInvoker {
    service: Service,
    identity: Identity,
    agent: Option<Name>,
    instance: Option<Name>,
    traceparent: Option<TraceParent>,
}

impl HttpInvoker {
    async fn run_operation(&self, spec: &'static Spec, input: &Object) -> Result<Object> {
        let create_unsupported_error =
            || ApiError::new(ErrorCode::InternalError, "this operation cannot be a tool");
        let entry = Entry::find_by_id(spec.id).ok_or_else(create_unsupported_error)?;
        let admission = self.service.admit_request(&self.identity, spec);
        self.service.apply_timeout(Effect::Read, None, admission).await?;
        let attempt = Attempt {
            input: RawInput::Json(to_json(input).into()),
            protocol: Protocol::CURRENT,
            traceparent: get_traceparent().or(self.traceparent),
            agent: self.agent.clone(),
            instance: self.instance.clone(),
            operation: OperationIdSource::Generated(IdempotencyToken::generate(
                self.service.engine().now(),
            )),
        };
        match self.service.run_operation(self.identity.clone(), entry, &attempt).await? {
            Reply::Buffered(json) => {
                serde_json::from_slice(&json).map_err(|_| create_unsupported_error())
            }
            Reply::Stream(_) | Reply::Download(_) => Err(create_unsupported_error()),
        }
    }
}

impl Invoker for HttpInvoker {
    async fn invoke(&self, spec: &'static Spec, input: &Object) -> Result<Object> {
        let start_time = Instant::now();
        let result = self.run_operation(spec, input).await;
        self.service.metrics().record_request(spec.id, start_time.elapsed(), result.as_ref().err());
        result.map_err(|error| {
            if error.status >= 500 {
                tracing::warn!(operation = spec.id, error = %error.code(), "tool call");
            }
            redact_error(error)
        })
    }

    fn agent(&self) -> Result<Name> {
        self.identity.select_agent(self.agent.as_ref())?.ok_or_else(create_missing_agent_error)
    }
}
