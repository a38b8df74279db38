//! A database as the target of a restore.
//!
//! Invariant: the restore is one transaction, so no event is visible before it is published, and a
//! restore that fails or is killed stores none.

use std::sync::Arc;

use async_trait::async_trait;
use bridge_model::Name;

use super::append::{Appender, split_commit};
use super::connection::QueryError;
use super::pool::PooledConnection;
use super::{DatabaseRole, DatabaseSetupError, PostgresJournal, migrate};
use crate::{Destination, JournalError, Record, Result};

pub struct PostgresDestination {
    journal: PostgresJournal,
    connection: PooledConnection,
}

impl PostgresDestination {
    /// Migrates the database as the login in `url`, and locks it. Fails if it already has events.
    pub async fn create(url: &str) -> std::result::Result<Self, DatabaseSetupError> {
        migrate(url).await?;
        let journal = PostgresJournal::connect(url, DatabaseRole::Operator).await?;
        let connection = journal.0.pool.acquire().await?;
        connection.begin().await?;
        let lock_sql = "set local idle_in_transaction_session_timeout = '10min';
            set local agent_bridge.restoring = on;
            lock table agent_bridge.heads in exclusive mode";
        connection.execute(lock_sql).await?;
        match connection
            .query_unprepared("select from agent_bridge.heads limit 1")
            .await?
            .is_empty()
        {
            true => Ok(Self { journal, connection }),
            false => Err(DatabaseSetupError::NotEmpty),
        }
    }

    pub async fn publish(self) -> Result<()> {
        // Marks each workspace as due, so that a node opens it and expires the restored leases.
        self.connection.execute("update agent_bridge.heads set due_at = 0").await?;
        self.connection.commit().await.map_err(|error| match error {
            QueryError::ConnectionLost(cause) => JournalError::OutcomeUnknown(cause),
            rejected => rejected.into(),
        })
    }
}

#[async_trait]
impl Destination for PostgresDestination {
    async fn append(&mut self, workspace: &Name, records: Arc<[Record]>) -> Result<()> {
        let appender = Appender { shared: self.journal.0.clone(), workspace: workspace.clone() };
        for chunk in split_commit(&records)? {
            if !appender.insert(&self.connection, chunk).await? {
                return Err(JournalError::Conflict);
            }
        }
        Ok(())
    }
}
