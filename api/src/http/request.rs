//! Handles one HTTP request: admission, the operation, metrics and the log line.
//!
//! *Admission* is every check before the operation runs. In order, they are the origin, the token,
//! the body, the protocol version, the route, the scopes and the rate limit.
//!
//! Invariants:
//! - The protocol fixes that order, so a caller without a valid token learns nothing else.
//! - Every response has the protocol's headers.
//! - Logs contain ids and error codes, and never a token or text from a caller.

use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use bridge_actors::IdempotencyToken;
use bridge_model::{CredentialId, OperationId};
use bridge_protocol::upload::UploadedFiles;
use bridge_protocol::{
    ApiError, Effect, ErrorCode, Protocol, RawInput, Result, extract_input, headers,
    reject_recipient_in_query,
};
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::ORIGIN;
use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use uuid::Uuid;

use super::body::RequestBody;
use super::response::{
    add_protocol_headers, build_error_response, build_response, generate_request_id, redact_error,
    to_header_value,
};
use super::upload::UploadBody;
use super::{ListenerState, Verifier, body};
use crate::console::is_same_origin;
use crate::memory::MemoryPermit;
use crate::{Attempt, Entry, Identity, OperationIdSource, Reply};

pub(super) struct RequestContext<'a, V> {
    pub listener: &'a ListenerState<V>,
    /// The operation at the request's path, if there is one.
    entry: Option<&'static Entry>,
    /// Whether the request's path is the operation's upload route.
    is_upload: bool,
    request_id: Uuid,
    credential_id: Option<CredentialId>,
    /// Set only for an operation that commits.
    pub operation: Option<OperationIdSource>,
    /// Charges the request body to the memory budget until the response is ready.
    body_permit: Option<MemoryPermit>,
}

struct AdmittedRequest {
    identity: Identity,
    entry: &'static Entry,
    attempt: Attempt,
}

impl<'a, V: Verifier> RequestContext<'a, V> {
    pub fn new(listener: &'a ListenerState<V>, entry: Option<&'static Entry>) -> Self {
        Self {
            listener,
            entry,
            is_upload: false,
            request_id: generate_request_id(),
            credential_id: None,
            operation: None,
            body_permit: None,
        }
    }

    pub fn for_upload(listener: &'a ListenerState<V>, entry: &'static Entry) -> Self {
        Self { is_upload: true, ..Self::new(listener, Some(entry)) }
    }

    /// The context of one of the calls that this request carries.
    pub fn for_batched_call(&self, entry: Option<&'static Entry>) -> Self {
        Self { entry, operation: None, body_permit: None, ..*self }
    }

    pub async fn handle_request(mut self, request: Request) -> Response {
        let start_time = Instant::now();
        let (request, body) = request.map(RequestBody).into_parts();
        let protocol = parse_protocol(&request.headers);
        let result = self.run_operation(&request, body, protocol).await;
        self.record_request(start_time, result.as_ref().err());
        self.finish_response(result, protocol.unwrap_or(Protocol::CURRENT))
    }

    /// Converts `result` to a response with the protocol's headers.
    pub fn finish_response(&self, result: Result<Response>, protocol: Protocol) -> Response {
        let mut response = result.unwrap_or_else(|error| self.reject_request(error));
        add_protocol_headers(&mut response, protocol, self.request_id);
        if let Some(operation) = self.operation {
            response.headers_mut().insert(headers::OPERATION_ID, to_header_value(operation.id().0));
        }
        response
    }

    async fn run_operation(
        &mut self,
        request: &Parts,
        mut body: RequestBody,
        protocol: Option<Protocol>,
    ) -> Result<Response> {
        let service = &self.listener.service;
        let max_json_bytes = self.listener.options.max_body_bytes;
        let transfer_ms =
            self.is_upload.then(|| UploadBody::new(&mut body.0, max_json_bytes).get_transfer_ms());
        let admission = self.admit_request(request, body, protocol);
        let AdmittedRequest { identity, entry, attempt } =
            service.apply_timeout(Effect::Read, transfer_ms, admission).await?;
        if entry.spec.effect == Effect::Commit {
            self.operation = Some(attempt.operation);
        }
        let body = match service.run_operation(identity, entry, &attempt).await? {
            Reply::Buffered(bytes) => self.track_response_body(bytes)?.into(),
            Reply::Stream(events) => Body::from_stream(events.map(Ok::<Bytes, !>)),
            Reply::Download(download) => return Ok(download.into_response()),
        };
        Ok(build_response(entry.spec.status, entry.spec.media, body))
    }

    async fn admit_request(
        &mut self,
        request: &Parts,
        mut body: RequestBody,
        protocol: Option<Protocol>,
    ) -> Result<AdmittedRequest> {
        let service = &self.listener.service;
        let identity = self.authenticate_request(request).await?;
        let (body, files) = if self.is_upload {
            let upload = UploadBody::new(&mut body.0, self.listener.options.max_body_bytes);
            let parts = upload.read_parts(&request.headers, service, self.credential_id);
            // Boxed, so that its size does not count against every other request.
            let (json, files) = Box::pin(parts).await?;
            self.body_permit =
                service.memory_budget().try_acquire(self.credential_id, json.len())?;
            (json, Some(UploadedFiles::new(files)))
        } else {
            (self.read_body(request, body).await?, None)
        };
        let protocol = protocol.ok_or_else(create_protocol_error)?;
        let entry = self
            .entry
            .filter(|entry| request.method == http::Method::from(entry.spec.method))
            .ok_or_else(create_route_error)?;
        if protocol < entry.spec.since {
            let message = format!("this route needs the header {}: 2.1", headers::VERSION);
            return Err(ApiError::new(ErrorCode::NotFound, message));
        }
        service.admit_request(&identity, &entry.spec).await?;
        reject_recipient_in_query(&entry.spec, request)?;
        let input = extract_input(&entry.spec, request, body);
        let attempt = Attempt {
            input: match files {
                Some(files) => RawInput::Upload(input.into(), files),
                None => input,
            },
            protocol,
            traceparent: headers::parse_traceparent(&request.headers),
            agent: headers::parse(&request.headers, &headers::AGENT)?,
            instance: headers::parse(&request.headers, &headers::INSTANCE)?,
            operation: self
                .select_operation_id(headers::parse(&request.headers, &headers::OPERATION_ID)?),
        };
        Ok(AdmittedRequest { identity, entry, attempt })
    }

    /// Uses the caller's operation id, or else generates one.
    pub fn select_operation_id(&self, caller_id: Option<OperationId>) -> OperationIdSource {
        let generate_token = || IdempotencyToken::generate(self.listener.service.engine().now());
        caller_id.map_or_else(
            || OperationIdSource::Generated(generate_token()),
            OperationIdSource::Caller,
        )
    }

    /// Checks the origin and the token. Call it before reading the body.
    pub async fn authenticate_request(&mut self, request: &Parts) -> Result<Identity> {
        let ListenerState { service, verifier, options } = self.listener;
        // The console's page may call operation routes, but not `/mcp`.
        let is_console = |origin: &HeaderValue| {
            self.entry.is_some() && is_same_origin(origin.as_bytes(), &request.headers)
        };
        if let Some(origin) = request.headers.get(ORIGIN)
            && !options.allowed_origins.iter().any(|allowed_origin| origin == allowed_origin)
            && !is_console(origin)
        {
            let message = "the origin header is not one of this gateway's allowed origins";
            return Err(ApiError::new(ErrorCode::OriginForbidden, message));
        }
        let identity = verifier.verify(service, &request.headers).await?;
        self.credential_id = identity.credential.as_ref().map(|credential| credential.id);
        Ok(identity)
    }

    pub async fn read_body(&mut self, request: &Parts, body: RequestBody) -> Result<Bytes> {
        let max_bytes = self.listener.options.max_body_bytes;
        let declared_bytes = body.0.size_hint().upper().and_then(|bytes| bytes.try_into().ok());
        let reserved_bytes = declared_bytes.unwrap_or(max_bytes).min(max_bytes);
        self.body_permit = self
            .listener
            .service
            .memory_budget()
            .try_acquire(self.credential_id, reserved_bytes)?;
        body::read_object(&request.headers, body, max_bytes).await
    }

    /// Charges `body` to the memory budget instead of the request body.
    pub fn track_response_body(&mut self, body: Vec<u8>) -> Result<Bytes> {
        self.body_permit = None;
        let result = self.listener.service.memory_budget().track_bytes(self.credential_id, body);
        // If the operation has committed, an `overloaded` error would wrongly imply that it has
        // not.
        result.map_err(|error| match self.operation {
            Some(operation) => ApiError::new(ErrorCode::MutationOutcomeUnknown, error)
                .with(|body| body.operation_id = Some(operation.id())),
            None => error,
        })
    }

    /// Updates the metrics and writes the log line.
    pub fn record_request(&self, start_time: Instant, error: Option<&ApiError>) {
        let duration = start_time.elapsed();
        let operation = self.entry.map_or("none", |entry| entry.spec.id);
        self.listener.service.metrics().record_request(operation, duration, error);
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    request_id = %self.request_id,
                    operation,
                    operation_id = self.operation.map(|source| tracing::field::display(source.id())),
                    credential_id = self.credential_id.map(tracing::field::display),
                    error = error.map(|error| tracing::field::display(error.code())),
                    took_us = duration.as_micros() as u64,
                    "request"
                )
            };
        }
        // A request that may be retried is logged by default, so its attempts can be correlated.
        let has_caller_id = matches!(self.operation, Some(OperationIdSource::Caller(_)));
        match error {
            Some(error) if error.status >= 500 => log!(warn),
            _ if error.is_some() || has_caller_id => log!(info),
            _ => log!(debug),
        }
    }

    pub fn reject_request(&self, error: ApiError) -> Response {
        build_error_response(self.prepare_error(error))
    }

    /// Adds the request's id to `error`, and redacts it unless the caller owns the store.
    pub fn prepare_error(&self, error: ApiError) -> ApiError {
        let error = if V::IS_OWNER { error } else { redact_error(error) };
        error.with(|body| body.request_id = self.request_id.to_string())
    }
}

/// Returns `None` for an unsupported version.
fn parse_protocol(headers: &HeaderMap) -> Option<Protocol> {
    match headers.get(headers::VERSION).filter(|version| !version.is_empty()) {
        None => Some(Protocol::V2_0),
        Some(version) => {
            Protocol::SUPPORTED.into_iter().find(|protocol| version == protocol.as_str())
        }
    }
}

fn create_protocol_error() -> ApiError {
    let message = "this gateway supports only protocol versions 2.0 and 2.1";
    ApiError::new(ErrorCode::UnsupportedProtocolVersion, message)
        .with(|body| body.supported_protocol_versions = Protocol::SUPPORTED.into())
}

pub(super) fn create_route_error() -> ApiError {
    ApiError::new(ErrorCode::NotFound, "no route matches the request's method and path")
}
