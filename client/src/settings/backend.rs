//! Resolves the backend of every command: a local store, a gateway or PostgreSQL.
//!
//! Invariant: the local store is the default only if no setting refers to another backend. A
//! gateway URL without a token, or the database URL of another role, is an error, because the
//! command would report success for a store that no other agent reads.
//!
//! Agent commands call [`resolve_provider`], and never connect to PostgreSQL. Operator commands
//! call [`resolve_storage`], and connect only with the URL of their own [`DatabaseLogin`].

use bridge_model::upgrade;
use bridge_protocol::operations::Provider;
use serde::{Deserialize, Serialize};

use super::{Overrides, PREFIX, Settings, Sources};
use crate::local::Store;
use crate::{ClientError, Result};

/// The purpose of a PostgreSQL login. Each role has its own environment variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseLogin {
    SchemaOwner,
    Runtime,
    Operator,
    Archive,
    Auditor,
    BackupSource,
    RestoreTarget,
}

impl DatabaseLogin {
    const ALL: [Self; 7] = [
        Self::SchemaOwner,
        Self::Runtime,
        Self::Operator,
        Self::Archive,
        Self::Auditor,
        Self::BackupSource,
        Self::RestoreTarget,
    ];

    /// The name of the variable that holds this role's URL, without the prefix.
    const fn get_key(self) -> &'static str {
        match self {
            Self::SchemaOwner => "DATABASE_URL",
            Self::Runtime => "RUNTIME_DATABASE_URL",
            Self::Operator => "OPERATOR_DATABASE_URL",
            Self::Archive => "ARCHIVE_DATABASE_URL",
            Self::Auditor => "AUDITOR_DATABASE_URL",
            Self::BackupSource => "DR_SOURCE_DATABASE_URL",
            Self::RestoreTarget => "DR_TARGET_DATABASE_URL",
        }
    }

    /// Returns this role's URL, or an error that names its variable.
    pub fn require_url(self, sources: &Sources) -> Result<&str> {
        sources.require_database_url(self.get_key())
    }
}

/// The value of an operator command's `--provider` flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StorageProvider {
    Local,
    Postgres,
}

/// The location of the journal. Not `Debug`, since `url` can hold a password.
pub enum Storage {
    Local(Store),
    Postgres { url: String },
}

/// The flags with which an operator command selects its [`Storage`].
#[derive(Clone, Copy)]
pub struct StorageFlags {
    pub provider: Option<StorageProvider>,
    pub has_db: bool,
}

/// Resolves an operator command's storage from, in order of precedence: `--provider`, `--db` and
/// the URL of `role`. With none of them, the URL of any other role is an error.
pub fn resolve_storage(
    settings: &Settings,
    role: DatabaseLogin,
    flags: StorageFlags,
) -> Result<Storage> {
    let is_set = |role: &DatabaseLogin| settings.sources.get(role.get_key()).is_some();
    let provider = match flags.provider {
        Some(provider) => provider,
        // On a cluster node, `--db` is the directory of the projections.
        None if is_set(&role) && (!flags.has_db || role == DatabaseLogin::Runtime) => {
            StorageProvider::Postgres
        }
        None => match DatabaseLogin::ALL.into_iter().find(is_set) {
            Some(other_role) if !flags.has_db => {
                return Err(ClientError::Settings(format!(
                    "{PREFIX}{} is set, but this command does not use that role's URL; set \
                     {PREFIX}{} to use PostgreSQL, or give --db DIR to use a local store",
                    other_role.get_key(),
                    role.get_key()
                )));
            }
            _ => StorageProvider::Local,
        },
    };
    Ok(match provider {
        StorageProvider::Local => Storage::Local(settings.store()),
        StorageProvider::Postgres => {
            Storage::Postgres { url: role.require_url(&settings.sources)?.into() }
        }
    })
}

/// Resolves an agent command's provider.
pub(super) fn resolve_provider(sources: &Sources, overrides: &Overrides) -> Result<Provider> {
    let has_token = overrides.token.is_some() || sources.get("TOKEN").is_some();
    let has_url = overrides.url.is_some() || sources.get("URL").is_some();
    let provider = match overrides.provider.as_deref().or(sources.get("PROVIDER")) {
        Some(name) => parse_provider(name)?,
        None if has_token => Provider::Gateway,
        None if has_url => {
            return Err(ClientError::Settings(format!(
                "a gateway URL is set (--url or {PREFIX}URL), but {PREFIX}TOKEN is blank or \
                 missing; set the token, or give --provider local to use the local store"
            )));
        }
        None => Provider::Local,
    };
    if provider == Provider::Local && !is_local_store_explicit(sources, overrides) {
        let mut keys = DatabaseLogin::ALL.into_iter().map(DatabaseLogin::get_key);
        if let Some(key) = keys.find(|key| sources.get_from_environment(key).is_some()) {
            return Err(ClientError::Settings(format!(
                "{PREFIX}{key} is set, but this command reaches PostgreSQL only through a \
                 gateway; set {PREFIX}URL and {PREFIX}TOKEN with provider gateway, or give \
                 --provider local or --db DIR to use a local store"
            )));
        }
    }
    Ok(provider)
}

/// Whether the local store was selected explicitly, so that a database URL in the environment is
/// not an error. A provider in the shared config file is not explicit. One in an installed client's
/// file is, because its agent host may inherit a database URL from any shell.
fn is_local_store_explicit(sources: &Sources, overrides: &Overrides) -> bool {
    overrides.provider.is_some()
        || overrides.db.is_some()
        || sources.get_from_environment("PROVIDER").is_some()
        || sources.is_for_installed_client()
}

fn parse_provider(name: &str) -> Result<Provider> {
    match name {
        "local" => Ok(Provider::Local),
        "gateway" => Ok(Provider::Gateway),
        "legacy-supabase" => Err(ClientError::Settings(upgrade::LEGACY_IMPORT_STEPS.into())),
        _ => Err(ClientError::Settings(format!("provider {name:?} must be local or gateway"))),
    }
}
