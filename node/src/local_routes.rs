//! The routes on a store's socket and FIFOs: every operation, and the route that stops the node.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bridge_api::http::{HttpOptions, LocalUser};
use bridge_protocol::{ApiError, ErrorCode, ErrorReply, headers};
use bridge_store::handover::STOP_ROUTE;
use bridge_store::launch::Build;
use http::StatusCode;

use crate::local_node::{LocalNode, NodeMode};

pub fn build_router(node: &Arc<LocalNode>) -> Router {
    bridge_api::http::build_router(node.service.clone(), LocalUser, HttpOptions::default())
        .route(STOP_ROUTE, post(stop_node).with_state(node.clone()))
        .layer(middleware::from_fn_with_state(node.clone(), admit_request))
}

async fn stop_node(State(node): State<Arc<LocalNode>>) -> Response {
    if matches!(node.mode, NodeMode::Gateway) {
        let message = "a gateway is serving this store; stop that `agent-bridge serve` first";
        return build_error_response(ErrorCode::OwnerConflict, message);
    }
    node.shutdown.cancel();
    StatusCode::NO_CONTENT.into_response()
}

async fn admit_request(
    State(node): State<Arc<LocalNode>>,
    request: Request,
    next: Next,
) -> Response {
    // A client with an open connection must not get an acknowledgement for a deleted journal.
    if node.locked_store.is_displaced() {
        let message = "the store has been deleted, moved or replaced";
        return build_error_response(ErrorCode::Unavailable, message);
    }
    let client_build = headers::parse::<Build>(request.headers(), &Build::HEADER).ok().flatten();
    if let NodeMode::Background { build, .. } = &node.mode
        && client_build.as_ref() > Some(build)
    {
        return build_error_response(ErrorCode::NodeOutdated, "this node is older than its client");
    }
    let _guard = node.begin_request();
    next.run(request).await
}

fn build_error_response(code: ErrorCode, message: &str) -> Response {
    let reply = ErrorReply { error: *ApiError::new(code, message).body };
    let status = StatusCode::from_u16(code.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    (status, serde_json::to_vec(&reply).unwrap_or_default()).into_response()
}
