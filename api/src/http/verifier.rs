//! Authenticates the requests of one listener.

use bridge_model::{DomainError, Name};
use bridge_protocol::{ApiError, ErrorCode, Result, headers};
use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::{Identity, Service};

const MAX_TOKEN_BYTES: usize = 4096;

pub trait Verifier: Send + Sync + 'static {
    /// Whether every caller owns the store, which enables owner operations and unredacted errors.
    const IS_OWNER: bool;

    fn verify(
        &self,
        service: &Service,
        headers: &HeaderMap,
    ) -> impl Future<Output = Result<Identity>> + Send;
}

/// For a gateway's port: the token determines the workspace, agent and scopes.
pub struct BearerTokens;

impl Verifier for BearerTokens {
    const IS_OWNER: bool = false;

    async fn verify(&self, service: &Service, headers: &HeaderMap) -> Result<Identity> {
        let token = headers.get(AUTHORIZATION).and_then(|value| {
            let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
            (scheme.eq_ignore_ascii_case("bearer") && token.len() <= MAX_TOKEN_BYTES)
                .then_some(token)
        });
        let token = token.ok_or(DomainError::Unauthorized)?.trim_start();
        let identity = service.authenticate(token.as_bytes()).await?;
        let workspace = identity.workspace.name();
        match headers::parse::<Name>(headers, &headers::WORKSPACE)? {
            Some(requested) if requested != *workspace => Err(ApiError::new(
                ErrorCode::PrincipalMismatch,
                format!("this token belongs to workspace {workspace}, and not to {requested}"),
            )),
            _ => Ok(identity),
        }
    }
}

/// For the endpoints inside a store's directory. A process that can connect to them can also write
/// the store's files, so its identity headers are trusted.
pub struct LocalUser;

impl Verifier for LocalUser {
    const IS_OWNER: bool = true;

    async fn verify(&self, service: &Service, headers: &HeaderMap) -> Result<Identity> {
        let name = headers::parse(headers, &headers::WORKSPACE)?;
        let name =
            name.ok_or_else(|| ApiError::invalid(headers::WORKSPACE, "must name the workspace"))?;
        Ok(Identity { workspace: service.engine().open_workspace(&name).await?, credential: None })
    }
}
