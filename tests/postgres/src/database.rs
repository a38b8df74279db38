//! One test's database. As on hosted PostgreSQL, its owner may create roles but is not a superuser.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bridge_journal::DatabaseRole;

use crate::Server;

pub struct Database {
    pub server: Arc<Server>,
    /// The name of both the database and its owner's login.
    pub name: String,
}

impl Database {
    /// An empty database on the shared server.
    pub fn empty() -> Self {
        Self::create_on(&Server::shared())
    }

    /// A database with the schema, on the shared server.
    pub fn migrated() -> Self {
        Self::empty().migrate()
    }

    pub fn create_on(server: &Arc<Server>) -> Self {
        let name = generate_name("bridge");
        server.create_login(&name, "createrole");
        server.run_sql(&format!("create database {name} owner {name}"));
        Self { server: server.clone(), name }
    }

    #[must_use]
    pub fn migrate(self) -> Self {
        let url = self.owner_url();
        // A separate thread allows this to be called from inside a Tokio runtime.
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(bridge_journal::migrate(&url)).unwrap()
        });
        thread.join().unwrap();
        self
    }

    pub fn owner_url(&self) -> String {
        self.server.url(&self.name, &self.name)
    }

    pub fn superuser_url(&self) -> String {
        self.server.url("admin", &self.name)
    }

    /// Creates a login that has `role`, and returns its URL.
    pub fn create_login(&self, role: DatabaseRole) -> String {
        self.create_named_login(&generate_name(&role.to_string()), role)
    }

    /// Like [`Self::create_login`]. `login` must not exist on the server yet.
    pub fn create_named_login(&self, login: &str, role: DatabaseRole) -> String {
        self.server.create_login(login, "");
        self.run_sql(&match role {
            DatabaseRole::Runtime => format!(
                "do $$ begin
                   execute format('grant %I to {login}', agent_bridge.role_of('runtime'));
                 end $$"
            ),
            _ => format!(
                "select agent_bridge.register_control_member(gen_random_uuid(), '{login}', '{role}')"
            ),
        });
        self.server.url(login, &self.name)
    }

    /// The name of the PostgreSQL role that implements `role` in this database.
    pub fn role_name(&self, role: DatabaseRole) -> String {
        self.run_sql(&format!("select agent_bridge.role_of('{role}')"))
    }

    /// Runs SQL as the owner, and returns one line for each row.
    pub fn run_sql(&self, sql: &str) -> String {
        self.server.try_run_sql(&self.owner_url(), sql).unwrap()
    }

    /// Runs SQL as the superuser with triggers disabled, which can simulate disk corruption.
    pub fn run_sql_as_superuser(&self, sql: &str) -> String {
        let sql = format!("set session_replication_role = replica; {sql}");
        self.server.try_run_sql(&self.superuser_url(), &sql).unwrap()
    }
}

fn generate_name(prefix: &str) -> String {
    static NEXT_ID: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}_{}", NEXT_ID.fetch_add(1, Ordering::Relaxed))
}
