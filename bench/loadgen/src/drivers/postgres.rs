//! A minimal `SKIP LOCKED` queue: one table, and one prepared statement for each step.

use anyhow::{Result, ensure};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, NoTls, Statement};

use super::{Claim, Driver, select_round_robin};
use crate::Options;

/// While a job is leased, `due` is the end of its lease, and `attempt` fences the ack.
const SCHEMA: &str = "
    drop table if exists jobs;
    create table jobs (
        id bigint generated always as identity primary key,
        content text not null,
        due timestamptz not null default now(),
        attempt int not null default 0,
        done boolean not null default false);
    create index on jobs (due) where not done";
/// Without these, statements that are prepared on the empty table keep using a sequential scan.
const SETTINGS: &str =
    "set enable_seqscan = off; set jit = off; set plan_cache_mode = force_generic_plan";

pub struct Postgres {
    client: Client,
    publish: Statement,
    claim: Statement,
    ack: Statement,
}

impl Driver for Postgres {
    async fn connect(options: &Options, index: usize) -> Result<Self> {
        let (client, connection) =
            tokio_postgres::connect(select_round_robin(&options.url, index), NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute(SETTINGS).await?;
        if index == 0 {
            client.batch_execute(SCHEMA).await?;
        }
        let claim = "
            update jobs set due = now() + interval '60 s', attempt = attempt + 1
            where id = any(array(select id from jobs where not done and due <= now()
                                 order by due limit $1 for update skip locked))
            returning id, attempt, content";
        let ack = "
            update jobs set done = true
            where id = any($1) and attempt = ($2::int[])[array_position($1, id)] and not done";
        Ok(Self {
            publish: client.prepare("insert into jobs (content) select unnest($1::text[])").await?,
            claim: client.prepare(claim).await?,
            ack: client.prepare(ack).await?,
            client,
        })
    }

    async fn publish(&mut self, texts: &[String]) -> Result<()> {
        self.execute_update(&self.publish, &[&texts], texts.len()).await
    }

    async fn claim(&mut self, limit: usize) -> Result<Vec<Claim>> {
        let rows = self.client.query(&self.claim, &[&(limit as i64)]).await?;
        let claims = rows.iter().map(|row| Claim {
            id: row.get::<_, i64>(0).to_string(),
            token: row.get::<_, i32>(1).to_string(),
            text: row.get(2),
            ..Claim::default()
        });
        Ok(claims.collect())
    }

    async fn ack(&mut self, claims: &[Claim]) -> Result<()> {
        let leases =
            claims.iter().map(|claim| Ok((claim.id.parse::<i64>()?, claim.token.parse::<i32>()?)));
        let (ids, attempts) = leases.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        self.execute_update(&self.ack, &[&ids, &attempts], claims.len()).await
    }
}

impl Postgres {
    async fn execute_update(
        &self,
        statement: &Statement,
        values: &[&(dyn ToSql + Sync)],
        expected_rows: usize,
    ) -> Result<()> {
        let changed = self.client.execute(statement, values).await?;
        ensure!(
            changed == expected_rows as u64,
            "expected {expected_rows} changed rows, got {changed}"
        );
        Ok(())
    }
}
