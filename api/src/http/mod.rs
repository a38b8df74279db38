//! Serves the operations over HTTP.
//!
//! A gateway's port and the local node's socket use [`build_router`], and differ only in their
//! [`Verifier`]. The local console has no [`Service`], and uses [`build_proxy_router`].

mod body;
mod calls;
mod cors;
pub(crate) mod download;
mod mcp;
mod openapi;
mod request;
mod response;
mod upload;
mod verifier;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::routing::{MethodRouter, any, get};
use bridge_model::limits::{MAX_ATTACHMENT_BYTES, MAX_BODY_BYTES};
use bridge_protocol::json::Object;
use bridge_protocol::{Audience, DEFINITIONS, Definition, Result, Spec, extract_input};
use bytes::Bytes;

use self::request::{RequestContext, create_route_error};
use self::response::build_probe_response;
use crate::console::{self, SignIn};
use crate::{Entry, REGISTRY, Service};

pub(crate) use self::response::redact_error;
pub use self::response::{build_error_response, build_response};
pub use self::verifier::{BearerTokens, LocalUser, Verifier};

#[derive(Clone, Debug)]
pub struct HttpOptions {
    pub max_body_bytes: usize,
    /// A request whose `origin` is neither one of these nor the gateway's own is rejected.
    pub allowed_origins: Vec<String>,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self { max_body_bytes: MAX_BODY_BYTES, allowed_origins: Vec::new() }
    }
}

/// The state that all routes of one listener share.
struct ListenerState<V> {
    service: Service,
    verifier: V,
    options: HttpOptions,
}

/// Builds the routes that run operations on `service`. `verifier` authenticates every route except
/// the two probes, the OpenAPI document and the console's files, and it cannot be omitted:
///
/// ```compile_fail,E0277
/// fn build_unprotected_router(service: bridge_api::Service) {
///     bridge_api::http::build_router(service, (), Default::default());
/// }
/// ```
pub fn build_router<V: Verifier>(service: Service, verifier: V, options: HttpOptions) -> Router {
    let allowed_origins = options.allowed_origins.clone();
    let listener = Arc::new(ListenerState { service: service.clone(), verifier, options });
    let create_route = |entry: Option<&'static Entry>| {
        let listener = listener.clone();
        any(move |request: Request| async move {
            RequestContext::new(&listener, entry).handle_request(request).await
        })
    };
    let mut router = route_operations(
        |spec| V::IS_OWNER || spec.audience == Audience::Agents,
        |definition| create_route(Entry::find_by_id(definition.spec.id)),
    )
    .merge(build_probe_router(service, |route| route.fallback(create_route(None))))
    .route(openapi::PATH, get(openapi::serve_document).fallback(create_route(None)))
    // MCP clients look here for OAuth metadata, and treat a 401 as a misconfigured server.
    .route("/.well-known/{*path}", any(async || build_error_response(create_route_error())));
    for (path, entry) in REGISTRY.iter().filter_map(|entry| Some((entry.spec.upload_path?, entry)))
    {
        let listener = listener.clone();
        let receive_upload = move |request: Request| async move {
            RequestContext::for_upload(&listener, entry).handle_request(request).await
        };
        router = router.route(path, any(receive_upload));
    }
    if !V::IS_OWNER {
        router = router.merge(console::build_router(SignIn::Token));
    }
    let fallback = create_route(None);
    let calls_route = {
        let listener = listener.clone();
        any(move |request: Request| async move { calls::handle_request(&listener, request).await })
    };
    router = router.route(bridge_protocol::calls::PATH, calls_route);
    let mcp_route =
        any(move |request: Request| async move { mcp::handle_request(&listener, request).await });
    let router = router.route(mcp::PATH, mcp_route).fallback(fallback);
    if allowed_origins.is_empty() {
        router
    } else {
        router.layer(cors::build_layer(allowed_origins))
    }
}

/// Builds `/healthz` and `/readyz`. `complete_route` can add handlers for their other methods.
pub(crate) fn build_probe_router(
    service: Service,
    complete_route: impl Fn(MethodRouter) -> MethodRouter,
) -> Router {
    let check_liveness = async || build_probe_response(Some("alive"));
    let check_readiness = move || async move {
        build_probe_response(service.engine().is_ready().await.then_some("ready"))
    };
    Router::new()
        .route("/healthz", complete_route(get(check_liveness)))
        .route("/readyz", complete_route(get(check_readiness)))
}

/// Builds routes that validate the input and pass it to `forward`, which returns the response body.
/// They do not authenticate, so the caller must add a layer that does.
pub fn build_proxy_router<F: Future<Output = Result<Bytes>> + Send>(
    is_served: impl Fn(&Spec) -> bool,
    forward: impl Fn(&'static Spec, Object) -> F + Clone + Send + Sync + 'static,
) -> Router {
    route_operations(is_served, |definition| {
        let forward = forward.clone();
        any(move |request: Request| async move {
            let spec = &definition.spec;
            let result = match read_input(definition, request).await {
                Ok(input) => forward(spec, input).await,
                Err(error) => Err(error),
            };
            result.map_or_else(build_error_response, |body| {
                build_response(spec.status, spec.media, body.into())
            })
        })
    })
}

fn route_operations(
    is_served: impl Fn(&Spec) -> bool,
    create_route: impl Fn(&'static Definition) -> MethodRouter,
) -> Router {
    let definitions = DEFINITIONS.iter().filter(|definition| is_served(&definition.spec));
    definitions.fold(Router::new(), |router, definition| {
        router.route(definition.spec.path, create_route(definition))
    })
}

async fn read_input(definition: &Definition, request: Request) -> Result<Object> {
    let (request, body) = request.map(body::RequestBody).into_parts();
    if request.method != http::Method::from(definition.spec.method) {
        return Err(create_route_error());
    }
    // A proxy has no upload routes, so attachments arrive as base64 in the JSON body.
    let base64_bytes = definition.spec.upload_path.map_or(0, |_| MAX_ATTACHMENT_BYTES / 3 * 4);
    let body = body::read_object(&request.headers, body, MAX_BODY_BYTES + base64_bytes).await?;
    (definition.parse_input)(&extract_input(&definition.spec, &request, body))
}
