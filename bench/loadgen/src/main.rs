//! A closed-loop load generator for durable work queues. It prints one line of JSON, and fails if
//! any request failed or any message was not acked exactly once.

mod connection;
mod drivers;
mod run;
mod tracker;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::drivers::{Bridge, Nats, Postgres, Redis};

#[derive(Parser)]
pub struct Options {
    driver: DriverName,
    workload: Workload,
    /// http://HOST:PORT, HOST:PORT, or a PostgreSQL URL. Several are assigned to connections
    /// round-robin
    #[arg(long, value_delimiter = ',', required = true)]
    url: Vec<String>,
    /// Number of connections. Each has one request or pipeline in flight
    #[arg(long, default_value_t = 1)]
    connections: usize,
    /// Messages in each request or pipeline
    #[arg(long, default_value_t = 1)]
    batch: usize,
    /// Bytes in a message
    #[arg(long, default_value_t = 256)]
    size: usize,
    /// How long to measure, after half a second of warming up
    #[arg(long, default_value_t = 4.0)]
    seconds: f64,
    /// Process this many messages or reads, instead of running for --seconds
    #[arg(long)]
    count: Option<u64>,
    /// The queue's name. For the bridge and reference drivers, the worker agent's name
    #[arg(long, default_value = "worker")]
    queue: String,
    /// Extra fields for each message, as a JSON object (bridge and reference drivers only)
    #[arg(long, default_value = "{}")]
    fields: String,
    /// The path that the read workload requests
    #[arg(long, default_value = "/v2/history?limit=20&receiptState=unread")]
    path: String,
    /// Several are assigned to connections round-robin, paired by index with --worker-token
    #[arg(long, env = "PUBLISHER_TOKEN", value_delimiter = ',', hide_env_values = true)]
    publisher_token: Vec<String>,
    #[arg(long, env = "WORKER_TOKEN", value_delimiter = ',', hide_env_values = true)]
    worker_token: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum DriverName {
    Bridge,
    /// The TypeScript gateway
    Reference,
    Redis,
    Nats,
    Postgres,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Workload {
    /// Publish, claim and ack
    Cycle,
    /// Publish, and ack together with the next claim
    Chain,
    Publish,
    /// GET --path (bridge and reference drivers only)
    Read,
    /// Publish, claim, ack and mark as read (bridge and reference drivers only)
    Finish,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = tokio::task::LocalSet::new().block_on(&runtime, async {
        match options.driver {
            DriverName::Bridge | DriverName::Reference => {
                run::run_workload::<Bridge>(options).await
            }
            DriverName::Redis => run::run_workload::<Redis>(options).await,
            DriverName::Nats => run::run_workload::<Nats>(options).await,
            DriverName::Postgres => run::run_workload::<Postgres>(options).await,
        }
    })?;
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}
