//! Writes the shared config file, for `init`. The file contains no identity and no token.

use bridge_client::local::Launcher;
use bridge_client::settings::{self, Sources};
use bridge_client::{Client, Overrides, Result, Settings};
use bridge_model::Name;
use bridge_protocol::operations::Provider;
use bridge_store::files::IfExists;
use serde::Serialize;

#[derive(Serialize)]
pub struct InitReport {
    status: &'static str,
    config: String,
    provider: Provider,
    workspace: Name,
    identity: &'static str,
    database: String,
}

/// Creates the local store or verifies the gateway's token, and then writes the config file. An
/// existing file is replaced only if `force` is set.
pub async fn init_config(
    overrides: Overrides,
    force: bool,
    launcher: Launcher,
) -> Result<InitReport> {
    let sources = Sources::without_file(overrides.config.as_deref())?;
    let has_explicit_db = overrides.db.is_some() || sources.get("DB").is_some();
    let settings = Settings::from_sources(sources, overrides)?;
    let is_gateway = settings.provider == Provider::Gateway;
    let database = if is_gateway {
        Client::new(&settings, launcher)?.check_gateway().await?;
        settings.endpoint()?.directory
    } else {
        settings.store().create_if_missing()?;
        settings.db.clone()
    };
    let database = database.to_string_lossy().into_owned();

    let get_gateway_path = |key| settings.sources.get_path(key).filter(|_| is_gateway);
    let ca_file = get_gateway_path("CA_FILE");
    let edge_directory = get_gateway_path("EDGE_DB");
    let values = [
        ("PROVIDER", Some(if is_gateway { "gateway" } else { "local" })),
        ("WORKSPACE", Some(settings.workspace.as_str())),
        ("DB", (has_explicit_db && !is_gateway).then_some(database.as_str())),
        ("URL", settings.url.as_deref().filter(|_| is_gateway)),
        ("CA_FILE", ca_file.as_ref().and_then(|path| path.to_str())),
        ("EDGE_DB", edge_directory.as_ref().and_then(|path| path.to_str())),
    ];
    let values = Vec::from_iter(values.into_iter().filter_map(|(key, value)| Some((key, value?))));
    let if_exists = if force { IfExists::Replace } else { IfExists::Fail };
    settings::file::write(&settings.sources.config, &values, if_exists)?;
    Ok(InitReport {
        status: "ok",
        config: settings.sources.config.to_string_lossy().into(),
        provider: settings.provider,
        workspace: settings.workspace,
        identity: "process-scoped",
        database,
    })
}
