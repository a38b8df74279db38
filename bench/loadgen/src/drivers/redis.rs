//! Redis Streams with one consumer group. Commands that have no batch form are pipelined.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::{Claim, Driver, select_round_robin};
use crate::Options;
use crate::connection::Connection;

const GROUP: &str = "workers";

pub struct Redis {
    connection: Connection,
    stream: String,
    consumer: String,
}

impl Driver for Redis {
    async fn connect(options: &Options, index: usize) -> Result<Self> {
        let mut connection = Connection::connect(select_round_robin(&options.url, index)).await?;
        let stream = &options.queue;
        connection
            .send(&encode_command(&["XGROUP", "CREATE", stream, GROUP, "0", "MKSTREAM"]))
            .await?;
        let reply = connection.read_line().await?;
        ensure!(reply == "+OK" || reply.starts_with("-BUSYGROUP"), "{reply}");
        Ok(Self { connection, stream: stream.clone(), consumer: format!("load-{index}") })
    }

    async fn publish(&mut self, texts: &[String]) -> Result<()> {
        let encode_xadd =
            |text: &String| encode_command(&["XADD", &self.stream, "*", "content", text]);
        self.connection.send(&String::from_iter(texts.iter().map(encode_xadd))).await?;
        for _ in texts {
            self.read_bulk_string().await?;
        }
        Ok(())
    }

    async fn claim(&mut self, limit: usize) -> Result<Vec<Claim>> {
        self.connection.send(&self.encode_claim(limit)).await?;
        self.read_claims().await
    }

    async fn ack(&mut self, claims: &[Claim]) -> Result<()> {
        self.connection.send(&self.encode_ack(claims)).await?;
        self.read_acks(claims).await
    }

    async fn ack_and_claim(&mut self, claims: &[Claim]) -> Result<Vec<Claim>> {
        self.connection.send(&(self.encode_ack(claims) + &self.encode_claim(claims.len()))).await?;
        self.read_acks(claims).await?;
        self.read_claims().await
    }
}

impl Redis {
    fn encode_claim(&self, limit: usize) -> String {
        let Self { stream, consumer, .. } = self;
        let limit = &limit.to_string();
        encode_command(&[
            "XREADGROUP",
            "GROUP",
            GROUP,
            consumer,
            "COUNT",
            limit,
            "STREAMS",
            stream,
            ">",
        ])
    }

    fn encode_ack(&self, claims: &[Claim]) -> String {
        let ids = claims.iter().map(|claim| claim.id.as_str());
        encode_command(&Vec::from_iter(["XACK", &self.stream, GROUP].into_iter().chain(ids)))
    }

    async fn read_acks(&mut self, claims: &[Claim]) -> Result<()> {
        let acked: usize = self.connection.expect_prefix(":").await?.parse()?;
        ensure!(acked == claims.len(), "acked {acked} of {} messages", claims.len());
        Ok(())
    }

    /// The reply is nil, or `[[stream, [[id, [field, content]]...]]]`.
    async fn read_claims(&mut self) -> Result<Vec<Claim>> {
        let mut claims = Vec::new();
        if self.connection.expect_prefix("*").await? == "-1" {
            return Ok(claims);
        }
        self.connection.expect_prefix("*2").await?;
        self.read_bulk_string().await?;
        for _ in 0..self.connection.expect_prefix("*").await?.parse::<usize>()? {
            self.connection.expect_prefix("*2").await?;
            let id = self.read_bulk_string().await?.into();
            self.connection.expect_prefix("*2").await?;
            self.read_bulk_string().await?;
            claims.push(Claim {
                id,
                text: self.read_bulk_string().await?.into(),
                ..Claim::default()
            });
        }
        Ok(claims)
    }

    async fn read_bulk_string(&mut self) -> Result<&str> {
        let length = self.connection.expect_prefix("$").await?.parse()?;
        self.connection.read_block(length).await
    }
}

fn encode_command(arguments: &[&str]) -> String {
    let mut request = String::with_capacity(512);
    let _ = write!(request, "*{}\r\n", arguments.len());
    for argument in arguments {
        let _ = write!(request, "${}\r\n{argument}\r\n", argument.len());
    }
    request
}
