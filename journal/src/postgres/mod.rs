//! The shared journal, which stores each event as a PostgreSQL row. Its schema is in `sql/`.
//!
//! Invariant: of the appends that expect the same head, at most one commits. Nodes need no other
//! coordination, so any number of them may write to any workspace.
//!
//! | Module | Responsibility |
//! |---|---|
//! | `url`, `address`, `tls`, `tls_stream` | Finding and verifying the primary |
//! | `connection`, `session`, `pool` | Connections to the primary, with a timeout on every call |
//! | `migrate`, `inspect`, `setup_error` | Schema creation and validation |
//! | `log`, `append` | One workspace's events |
//! | `destination` | The target of a restore |
//! | `notifications`, `clock` | Change notifications, and the server time that all nodes use |

mod address;
mod append;
mod clock;
mod connection;
mod destination;
mod inspect;
mod log;
mod migrate;
mod notifications;
mod pool;
mod session;
mod setup_error;
mod shared_commit;
mod tls;
mod tls_stream;
mod url;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bridge_model::{Name, Timestamp};
use tokio::sync::{Mutex, Semaphore, mpsc};

use self::address::Address;
use self::clock::ServerClock;
use self::connection::Connection;
pub use self::destination::PostgresDestination;
use self::log::PostgresLog;
pub use self::migrate::{MIGRATIONS, Migration, MigrationReport, migrate};
use self::notifications::Notifier;
use self::pool::Pool;
pub use self::setup_error::DatabaseSetupError;
use self::shared_commit::AppendQueue;
use crate::{Alias, ChangeNotification, Health, Journal, JournalError, Log, Result};

/// How long a health result is cached, because readiness checks are unauthenticated.
const HEALTH_CACHE_TTL: Duration = Duration::from_millis(250);
/// The connections that alias lookups may use, because unauthenticated requests cause them.
const MAX_CONCURRENT_LOOKUPS: usize = 2;

/// The role of a database login, called a "duty" in SQL. The schema's owner may use any role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseRole {
    /// For gateways: appends events as agents and as the system.
    Runtime,
    /// Also appends events as the owner, issues credentials and erases messages.
    Operator,
    /// Read-only access, which every other role includes.
    Auditor,
    /// Also appends events as the owner, but cannot issue credentials or erase messages.
    Archive,
}

impl DatabaseRole {
    pub const ALL: [Self; 4] = [Self::Runtime, Self::Operator, Self::Auditor, Self::Archive];
}

impl fmt::Display for DatabaseRole {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Runtime => "runtime",
            Self::Operator => "operator",
            Self::Auditor => "auditor",
            Self::Archive => "archive",
        })
    }
}

#[derive(Clone)]
pub struct PostgresJournal(Arc<SharedState>);

/// The state shared by all logs of one journal.
struct SharedState {
    pool: Arc<Pool>,
    role: DatabaseRole,
    login: Name,
    clock: ServerClock,
    notifier: Notifier,
    append_queue: AppendQueue,
    lookup_permits: Semaphore,
    health: Mutex<Option<(Instant, Health)>>,
}

impl PostgresJournal {
    /// Connects to a migrated database. Fails unless the login in `url` has `role` there.
    pub async fn connect(
        url: &str,
        role: DatabaseRole,
    ) -> std::result::Result<Self, DatabaseSetupError> {
        let address = Address::parse(url)?;
        let connection = Connection::open(&address, role, None).await?;
        let login = inspect::authorize_login(&connection, role).await?;
        let pool = Pool::with_connection(connection, address, role).await?;
        let shared = SharedState {
            clock: ServerClock::read(&*pool.acquire().await?).await?,
            notifier: Notifier::new(pool.clone()),
            lookup_permits: Semaphore::new(MAX_CONCURRENT_LOOKUPS),
            append_queue: AppendQueue::default(),
            health: Mutex::default(),
            pool,
            role,
            login,
        };
        Ok(Self(Arc::new(shared)))
    }

    /// The login name, which is the only principal name accepted on this login's owner events.
    pub fn login_name(&self) -> &Name {
        &self.0.login
    }

    /// The server time in whole milliseconds, never earlier than an event that has been read.
    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }
}

#[async_trait]
impl Journal for PostgresJournal {
    async fn open(&self, workspace: &Name) -> Result<Arc<dyn Log>> {
        let timeline_id = self.0.pool.acquire().await?.timeline_id().clone();
        self.0.notifier.register_workspace(workspace);
        Ok(Arc::new(PostgresLog::new(self.0.clone(), workspace.clone(), timeline_id)))
    }

    async fn list_workspaces(&self) -> Result<Vec<Name>> {
        let result = self.0.pool.query("select agent_bridge.workspaces()", &[]).await?;
        result.rows.iter().map(|row| parse_name(row.get(0))).collect()
    }

    async fn resolve_alias(&self, alias: &Alias) -> Result<Option<Name>> {
        let _permit = self.0.lookup_permits.acquire().await;
        let result = self.0.pool.query("select agent_bridge.locate($1)", &[&&alias.0[..]]).await?;
        result.rows[0].get::<_, Option<&str>>(0).map(parse_name).transpose()
    }

    async fn read_snapshot_part(&self, workspace: &Name, number: u32) -> Result<Option<Vec<u8>>> {
        let sql = "select agent_bridge.snapshot_part($1, $2)";
        Ok(self.0.pool.query(sql, &[&workspace.as_str(), &number.cast_signed()]).await?.rows[0]
            .get(0))
    }

    async fn save_snapshot_part(&self, workspace: &Name, number: u32, part: Vec<u8>) -> Result<()> {
        let sql = "select agent_bridge.save_snapshot_part($1, $2, $3)";
        self.0.pool.query(sql, &[&workspace.as_str(), &number.cast_signed(), &part]).await?;
        Ok(())
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn subscribe(&self) -> Option<mpsc::Receiver<ChangeNotification>> {
        (self.0.role == DatabaseRole::Runtime).then(|| notifications::subscribe(&self.0))
    }

    async fn check_health(&self) -> Health {
        let mut cache = self.0.health.lock().await;
        if let Some((checked_at, health)) = &*cache
            && checked_at.elapsed() < HEALTH_CACHE_TTL
        {
            return health.clone();
        }
        let health = inspect::check_health(&self.0.pool).await;
        match (&health.error, cache.as_ref().and_then(|(_, cached)| cached.error.as_ref())) {
            (Some(error), previous) if Some(error) != previous => {
                tracing::error!(cause = error, "not ready");
            }
            (None, Some(_)) => tracing::info!("ready again"),
            _ => {}
        }
        cache.insert((Instant::now(), health)).1.clone()
    }
}

/// Connects to another program's database for reading, with the journal's URL and TLS rules.
pub async fn connect_external(
    url: &str,
) -> std::result::Result<tokio_postgres::Client, DatabaseSetupError> {
    let (client, socket) = Address::parse(url)?.allow_read_only().connect().await?;
    tokio::spawn(socket);
    Ok(client)
}

fn parse_name(text: &str) -> Result<Name> {
    text.parse().map_err(|reason| {
        JournalError::Unsupported(format!("the database holds the name {text:?}, which {reason}"))
    })
}
