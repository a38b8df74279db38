//! NATS JetStream: a work-queue stream on file storage, one pull consumer, and acks that the server
//! confirms. Publishes and acks are pipelined.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Claim, Driver, select_round_robin};
use crate::Options;
use crate::connection::Connection;

const CONSUMER: &str = "workers";
const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

pub struct Nats {
    connection: Connection,
    inbox: String,
    queue: String,
}

enum Reply {
    Message {
        reply_to: String,
        payload: String,
    },
    /// A header-only message. The server sends one only for a status, such as "408 Request
    /// Timeout".
    Status(String),
}

impl Driver for Nats {
    async fn connect(options: &Options, index: usize) -> Result<Self> {
        let mut connection = Connection::connect(select_round_robin(&options.url, index)).await?;
        connection.expect_prefix("INFO ").await?;
        let inbox = format!("_INBOX.{}.{index}", std::process::id());
        let queue = &options.queue;
        let connect_options = json!({"verbose": false, "headers": true, "no_responders": true});
        connection.send(&format!("CONNECT {connect_options}\r\nSUB {inbox} 1\r\n")).await?;
        let mut nats = Self { connection, inbox, queue: queue.clone() };
        if index == 0 {
            let stream = json!({"name": queue, "retention": "workqueue", "storage": "file"});
            nats.create_resource(&format!("STREAM.CREATE.{queue}"), stream).await?;
            let consumer = json!({"stream_name": queue, "config": {
                "durable_name": CONSUMER, "ack_policy": "explicit",
                "ack_wait": 60 * NANOSECONDS_PER_SECOND, "max_ack_pending": -1,
            }});
            nats.create_resource(&format!("CONSUMER.DURABLE.CREATE.{queue}.{CONSUMER}"), consumer)
                .await?;
        }
        Ok(nats)
    }

    async fn publish(&mut self, texts: &[String]) -> Result<()> {
        let requests = texts.iter().map(|text| self.format_request(&self.queue, text));
        self.connection.send(&String::from_iter(requests)).await?;
        for _ in texts {
            let publish_ack = self.read_payload().await?;
            ensure!(
                publish_ack.contains("\"seq\":") && !publish_ack.contains("\"error\""),
                "{publish_ack}"
            );
        }
        Ok(())
    }

    async fn claim(&mut self, limit: usize) -> Result<Vec<Claim>> {
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{CONSUMER}", self.queue);
        let pull = format!(r#"{{"batch":{limit},"expires":{NANOSECONDS_PER_SECOND}}}"#);
        self.connection.send(&self.format_request(&subject, &pull)).await?;
        let mut claims = Vec::new();
        while claims.len() < limit {
            match self.read_reply().await? {
                Reply::Message { reply_to, payload } => {
                    claims.push(Claim { text: payload, token: reply_to, ..Claim::default() });
                }
                Reply::Status(status) if status.starts_with("NATS/1.0 408") => break,
                Reply::Status(status) => bail!("{status}"),
            }
        }
        Ok(claims)
    }

    async fn ack(&mut self, claims: &[Claim]) -> Result<()> {
        let requests = claims.iter().map(|claim| self.format_request(&claim.token, "+ACK"));
        self.connection.send(&String::from_iter(requests)).await?;
        for _ in claims {
            let confirmation = self.read_payload().await?;
            ensure!(confirmation.is_empty(), "{confirmation}");
        }
        Ok(())
    }
}

impl Nats {
    fn format_request(&self, subject: &str, body: &str) -> String {
        format!("PUB {subject} {} {}\r\n{body}\r\n", self.inbox, body.len())
    }

    async fn create_resource(&mut self, api_subject: &str, config: Value) -> Result<()> {
        self.connection
            .send(&self.format_request(&format!("$JS.API.{api_subject}"), &config.to_string()))
            .await?;
        let response: Value = serde_json::from_str(&self.read_payload().await?)?;
        ensure!(response.get("error").is_none(), "{response}");
        Ok(())
    }

    async fn read_payload(&mut self) -> Result<String> {
        match self.read_reply().await? {
            Reply::Message { payload, .. } => Ok(payload),
            Reply::Status(status) => bail!("{status}"),
        }
    }

    async fn read_reply(&mut self) -> Result<Reply> {
        loop {
            let line = self.connection.read_line().await?.to_owned();
            let fields = Vec::from_iter(line.split_whitespace());
            let parse_length = || {
                fields
                    .last()
                    .and_then(|length| length.parse().ok())
                    .context("a message line has no payload length")
            };
            match fields[..] {
                ["MSG", _, _, reply_to, ..] => {
                    let payload = self.connection.read_block(parse_length()?).await?.into();
                    return Ok(Reply::Message { reply_to: reply_to.into(), payload });
                }
                ["HMSG", ..] => {
                    return Ok(Reply::Status(
                        self.connection.read_block(parse_length()?).await?.into(),
                    ));
                }
                ["PING"] => self.connection.send("PONG\r\n").await?,
                ["INFO", ..] => {}
                _ => bail!("unexpected line {line:?}"),
            }
        }
    }
}
