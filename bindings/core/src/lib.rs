//! The logic that the Python and Node.js libraries share. The *host* is the interpreter that has
//! loaded one of them.
//!
//! A host starts calls on a [`Channel`], and later takes their events from it. Inputs and events
//! are JSON text, so each direction costs one call to the host's own JSON codec.
//!
//! Invariant: no Rust thread runs the host's code or takes its lock. Leases are therefore renewed
//! while the host is blocked, and the interpreter can exit at any time.

mod call;
mod channel;
mod error;
mod process_local;
mod session;
mod worker;

pub use self::channel::Channel;
pub use self::error::Error;
pub use self::session::Session;

/// Serves only this library's allocations, for which the system allocator is much slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub type Result<T> = std::result::Result<T, Error>;

/// Deserializes a host's input. An error names the invalid field.
fn parse_json<T: serde::de::DeserializeOwned>(
    json: impl Into<String>,
) -> bridge_protocol::Result<T> {
    bridge_protocol::RawInput::Json(json.into().into()).parse()
}
