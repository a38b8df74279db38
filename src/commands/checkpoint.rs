//! The checkpoint of `watch`: a file with the cursor of the last page that it printed.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use bridge_client::Settings;
use bridge_model::Name;
use bridge_protocol::operations::Provider;
use bridge_store::files::{self, IfExists};
use serde_json::json;
use sha2::{Digest, Sha256};

pub struct Checkpoint {
    pub path: PathBuf,
}

impl Checkpoint {
    /// Each combination of gateway, workspace, agent, instance and `project` has its own file.
    pub fn new(settings: &Settings, project: Option<&Name>) -> Self {
        let mut path = settings.sources.get_path("CURSOR").unwrap_or_else(|| {
            // A local cursor is in the store, so that it is deleted with the journal it refers to.
            let (directory, gateway) = match settings.provider {
                Provider::Local => (settings.store().cursors_path(), &None),
                Provider::Gateway => (settings.sources.directory().join("cursors"), &settings.url),
            };
            let key = json!([gateway, settings.workspace, settings.agent, settings.instance]);
            directory.join(hash_to_file_name(&key.to_string()))
        });
        if let Some(project) = project {
            path.add_extension(hash_to_file_name(project.as_str()));
        }
        Self { path }
    }

    pub fn read_cursor(&self) -> Result<Option<String>> {
        match fs::read_to_string(&self.path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            result => {
                let text = result.with_context(|| self.path.display().to_string())?;
                Ok(Some(text.trim().to_owned()).filter(|cursor| !cursor.is_empty()))
            }
        }
    }

    pub fn write_cursor(&self, cursor: &str) -> Result<()> {
        files::write(&self.path, cursor.as_bytes(), IfExists::Replace)
            .with_context(|| self.path.display().to_string())
    }
}

fn hash_to_file_name(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}
