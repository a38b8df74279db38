//! The workspace, agent and instance that a client sends with each request.

use bridge_model::{Name, OperationId, TraceParent};
use bridge_protocol::{Protocol, WireRequest, headers, trace};
use bytes::Bytes;
use http::Request;
use http::header::CONTENT_TYPE;

use crate::{ClientError, Result};

/// A local store trusts these names. A gateway checks them against the token.
#[derive(Clone)]
pub(crate) struct Identity {
    pub workspace: Name,
    pub agent: Option<Name>,
    pub instance: Option<Name>,
    /// Applies unless the calling task has its own.
    pub traceparent: Option<TraceParent>,
}

impl Identity {
    pub fn get_traceparent(&self) -> Option<TraceParent> {
        trace::get_traceparent().or(self.traceparent)
    }

    pub fn build_request(
        &self,
        wire_request: WireRequest,
        operation_id: Option<OperationId>,
    ) -> Result<Request<Bytes>> {
        let mut request = Request::builder()
            .header(CONTENT_TYPE, wire_request.get_content_type())
            .method(wire_request.method)
            .uri(wire_request.path_and_query)
            .header(headers::VERSION, Protocol::CURRENT.as_str())
            .header(headers::WORKSPACE, self.workspace.as_str().as_bytes());
        let to_text = |name: &Option<Name>| name.as_ref().map(Name::to_string);
        for (header, value) in [
            (headers::AGENT, to_text(&self.agent)),
            (headers::INSTANCE, to_text(&self.instance)),
            (headers::TRACEPARENT, self.get_traceparent().map(|parent| parent.to_string())),
            (headers::OPERATION_ID, operation_id.map(|id| id.to_string())),
        ] {
            if let Some(value) = value {
                request = request.header(header, value.into_bytes());
            }
        }
        request.body(wire_request.body).map_err(|cause| {
            ClientError::Settings(format!(
                "the workspace, agent or instance is not a valid header value: {cause}"
            ))
        })
    }
}
