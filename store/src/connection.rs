//! An HTTP connection to a store's node, over its Unix socket or, failing that, over FIFOs.

use std::io::ErrorKind;

use bridge_protocol::{ApiError, ErrorReply};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;

use crate::{Store, StoreError, fifo};

/// The failure of a request to a store's node.
#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Rejected(#[from] ApiError),
    #[error("no response was received: {0}")]
    NoResponse(String),
}

impl NodeError {
    pub(crate) fn no_response(cause: impl ToString) -> Self {
        Self::NoResponse(cause.to_string())
    }
}

type Result<T> = std::result::Result<T, NodeError>;

pub struct Connection(http1::SendRequest<Full<Bytes>>);

pub enum ConnectOutcome {
    Connected(Connection),
    /// `is_sandboxed` is true if this process may not use the socket, as in an agent's sandbox.
    NoNode {
        is_sandboxed: bool,
    },
}

impl Connection {
    /// Creates the store if it does not exist.
    pub async fn connect(store: &Store) -> Result<ConnectOutcome> {
        use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, Unsupported};
        let is_sandboxed = match UnixStream::connect(store.socket_path()).await {
            Ok(socket) => return Self::from_stream(socket).await.map(ConnectOutcome::Connected),
            Err(error) => {
                matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | Unsupported)
            }
        };
        store.create_if_missing()?;
        match fifo::connect(store).await.map_err(|cause| store.to_io_error(cause))? {
            Some(stream) => Self::from_stream(stream).await.map(ConnectOutcome::Connected),
            None => Ok(ConnectOutcome::NoNode { is_sandboxed }),
        }
    }

    async fn from_stream(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self> {
        let handshake = http1::handshake(TokioIo::new(stream));
        let (sender, driver) = handshake.await.map_err(NodeError::no_response)?;
        tokio::spawn(driver);
        Ok(Self(sender))
    }

    pub fn is_open(&self) -> bool {
        !self.0.is_closed()
    }

    pub async fn send_request(&mut self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let response = async {
            self.0.ready().await?;
            let (head, body) = self.0.send_request(request.map(Full::new)).await?.into_parts();
            hyper::Result::Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        response.await.map_err(NodeError::no_response)
    }
}

/// Returns the error in a node's response, if its status is not a success.
pub fn check_response(response: &Response<Bytes>) -> Result<()> {
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    Err(match serde_json::from_slice::<ErrorReply>(response.body()) {
        Ok(reply) => ApiError { body: reply.error.into(), status: status.as_u16() }.into(),
        Err(_) if status.is_server_error() => NodeError::no_response(status),
        Err(_) => ApiError::invalid("request", format!("was rejected with status {status}")).into(),
    })
}
