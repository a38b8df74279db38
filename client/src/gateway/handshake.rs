//! Protocol negotiation, which runs before the first call and again after a lost connection.
//!
//! Invariant: no operation is sent until the gateway has responded in protocol 2.1, and the
//! client's workspace and agent are known to be verified: either the gateway checks them on each
//! request, or it has reported them as the token's principal.

use std::path::PathBuf;
use std::time::Duration;

use bridge_protocol::operations::{GetCapabilities, GetStatus, NoInput, Principal, StatusOutput};
use bridge_protocol::{ApiError, Effect, ErrorCode, Operation, WireRequest, headers};
use bridge_store::files::{self, IfExists};
use bytes::Bytes;
use http::{Request, Response, Uri};

use super::transport::HttpTransport;
use super::{Call, Endpoint, RemoteClient, response};
use crate::client::decode_output;
use crate::{ClientError, Result};

pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    /// Supports every operation, long polls and operation ids, and checks the client's identity.
    Extended,
    /// Supports only protocol 2.1, as the TypeScript gateway does.
    Basic,
}

#[derive(Clone)]
pub enum NegotiatedProtocol {
    Extended,
    /// With the token's principal, which the client must check itself.
    Basic(Principal),
}

/// Checks that the gateway at `url` is ready, without a token.
pub async fn probe_readiness(url: String, ca_file: Option<PathBuf>) -> Result<()> {
    let endpoint = Endpoint { url, token: String::new(), ca_file, directory: PathBuf::new() };
    require_ready(&HttpTransport::new(&endpoint)?).await
}

async fn require_ready(transport: &HttpTransport) -> Result<()> {
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() = Uri::from_static("/readyz");
    let status = transport.send_request(request, HANDSHAKE_TIMEOUT).await?.status();
    let message = format!("the gateway is not ready ({status}); see its log");
    if status.is_success() {
        Ok(())
    } else {
        Err(ApiError::new(ErrorCode::Unavailable, message).into())
    }
}

impl RemoteClient {
    /// Makes no request if the result is cached.
    pub async fn negotiate_protocol(&self) -> Result<ServerKind> {
        let cached_protocol = self.shared.negotiated_protocol.lock().clone();
        let protocol = match cached_protocol {
            Some(protocol) => protocol,
            None => {
                let result = Box::pin(self.run_handshake()).await;
                let protocol = result.map_err(ClientError::into_unsent)?;
                self.shared.negotiated_protocol.lock().insert(protocol).clone()
            }
        };
        match protocol {
            NegotiatedProtocol::Extended => Ok(ServerKind::Extended),
            NegotiatedProtocol::Basic(principal) => {
                self.check_principal(&principal).map(|()| ServerKind::Basic)
            }
        }
    }

    /// Checks that the gateway is ready, and that it accepts the token for this identity.
    pub async fn check_readiness(&self) -> Result<()> {
        self.negotiate_protocol().await?;
        require_ready(&self.shared.transport).await?;
        self.call_with_retry(Call::from_object(&GetCapabilities::SPEC, &Default::default()))
            .await
            .map(drop)
    }

    /// Requests a health route, which needs no token and does not count against rate limits.
    pub async fn send_probe(&self, path: &str, timeout: Duration) -> Result<Response<Bytes>> {
        let method = http::Method::GET;
        let request = WireRequest {
            method,
            path_and_query: path.into(),
            body: Bytes::new(),
            boundary: None,
            batchable: None,
        };
        self.shared
            .transport
            .send_request(self.identity.build_request(request, None)?, timeout)
            .await
    }

    async fn run_handshake(&self) -> Result<NegotiatedProtocol> {
        let health = self.send_probe("/healthz", HANDSHAKE_TIMEOUT).await?;
        // A load balancer may serve `/healthz` itself. Only `status` then reveals the protocol.
        if response::has_current_protocol(&health) {
            if health.headers().contains_key(headers::EXTENSIONS) {
                return Ok(NegotiatedProtocol::Extended);
            }
            if let Some(principal) = self.read_cached_principal() {
                return Ok(NegotiatedProtocol::Basic(principal));
            }
        } else if health.status().is_server_error() {
            response::extract_body(health, Effect::Read)?;
        }
        let request = WireRequest::new(&GetStatus::SPEC, &NoInput {})?;
        let request = self.identity.build_request(request, None)?;
        let status = self.shared.transport.send_with_token(request, HANDSHAKE_TIMEOUT).await?;
        let StatusOutput { principal, .. } =
            decode_output(&response::extract_body(status, Effect::Read)?)?;
        // Cached, because a token's principal never changes and `status` is limited to 1 call/s.
        let json = serde_json::json!(principal).to_string();
        let _ = files::write(&self.shared.principal_path, json.as_bytes(), IfExists::Replace);
        Ok(NegotiatedProtocol::Basic(principal))
    }

    fn read_cached_principal(&self) -> Option<Principal> {
        let json = std::fs::read(&self.shared.principal_path).ok()?;
        serde_json::from_slice(&json)
            .ok()
            .filter(|principal| self.check_principal(principal).is_ok())
    }

    /// Fails unless the token's principal matches this client's identity.
    fn check_principal(&self, Principal { workspace, agent }: &Principal) -> Result<()> {
        if *workspace == self.identity.workspace
            && self.identity.agent.as_ref().is_none_or(|client_agent| client_agent == agent)
        {
            return Ok(());
        }
        let message = format!(
            "this token belongs to {agent} in workspace {workspace}; use those names, or another token"
        );
        Err(ApiError::new(ErrorCode::PrincipalMismatch, message).into())
    }
}
