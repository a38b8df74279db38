//! A driver is one connection to one kind of server. Each method makes one round trip, and
//! validates the response.

mod bridge;
mod nats;
mod postgres;
mod redis;

use anyhow::{Result, bail};

pub use self::bridge::Bridge;
pub use self::nats::Nats;
pub use self::postgres::Postgres;
pub use self::redis::Redis;
use crate::Options;

/// A leased message.
#[derive(Default)]
pub struct Claim {
    pub text: String,
    /// The id that the server requires in the ack, if any.
    id: String,
    /// The lease token, the attempt number (PostgreSQL) or the reply subject (NATS).
    token: String,
    /// The message id for a read receipt. Only the bridge driver sets it.
    message_id: String,
}

pub trait Driver: Sized + 'static {
    /// Opens connection number `index`. Connection 0 creates the queue.
    async fn connect(options: &Options, index: usize) -> Result<Self>;

    async fn publish(&mut self, texts: &[String]) -> Result<()>;

    async fn claim(&mut self, limit: usize) -> Result<Vec<Claim>>;

    async fn ack(&mut self, claims: &[Claim]) -> Result<()>;

    async fn ack_and_claim(&mut self, _: &[Claim]) -> Result<Vec<Claim>> {
        bail!("this driver does not support the chain workload")
    }

    async fn read(&mut self) -> Result<()> {
        bail!("this driver does not support the read workload")
    }

    async fn mark_read(&mut self, _: &[Claim]) -> Result<()> {
        bail!("this driver does not support the finish workload")
    }
}

/// Returns `values[index % values.len()]`, or an empty string if `values` is empty.
fn select_round_robin(values: &[String], index: usize) -> &str {
    values.iter().cycle().nth(index).map_or("", String::as_str)
}
