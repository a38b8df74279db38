//! Writes an enrollment's credential to a client's config file.
//!
//! Invariant: a rotation replaces only its predecessor, for the same gateway, workspace, agent and
//! instance. A config that does not match in all of these is not modified.

use std::path::Path;

use anyhow::{Context, Result, bail};
use bridge_client::settings::file::{self, Values};
use bridge_client::settings::{PREFIX, Sources, parse_gateway_url};
use bridge_model::{CredentialId, Name};
use bridge_store::files::IfExists;
use serde::Serialize;

use super::{ALREADY_CONSUMED, Enrollment, EnrollmentFile, EnrollmentPath};

/// The result of `enroll`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EnrollReport {
    status: &'static str,
    config: String,
    workspace: Name,
    principal: Option<Name>,
    credential_id: Option<CredentialId>,
    enrollment_deleted: bool,
}

/// Converts an enrollment file into a private config file, and then deletes the enrollment file.
/// A config with an unrelated credential is replaced only if `force` is set.
pub fn write_enrolled_config(
    enrollment_path: &Path,
    config_path: Option<&Path>,
    force: bool,
    recover_lock: bool,
) -> Result<EnrollReport> {
    let config_path = Sources::without_file(config_path)?.config;
    let enrollment_path = EnrollmentPath::from_external_path(enrollment_path)?;
    let mut enrollment_file = EnrollmentFile::open(enrollment_path, recover_lock)?;
    let enrollment = enrollment_file.enrollment().clone();
    let existing = file::read(&config_path).unwrap_or_default();
    if !enrollment_file.is_consumed() {
        let is_update = enrollment.is_same_client(&existing);
        let values = if is_update && !force {
            enrollment.update_config(existing)?
        } else {
            enrollment.build_config()?
        };
        enrollment_file.begin_consuming()?;
        let if_exists = if force || is_update { IfExists::Replace } else { IfExists::Fail };
        file::write(&config_path, &file::to_pairs(&values), if_exists)?;
    } else if !enrollment.is_installed_in(&existing) {
        bail!(ALREADY_CONSUMED);
    }
    Ok(EnrollReport {
        status: "ok",
        config: config_path.to_string_lossy().into(),
        credential_id: enrollment.get_issued_credential(),
        workspace: enrollment.input.workspace_id,
        principal: enrollment.input.principal,
        enrollment_deleted: enrollment_file.finish_consuming()?.enrollment_deleted,
    })
}

impl Enrollment {
    fn get_issued_credential(&self) -> Option<CredentialId> {
        self.result.as_ref()?.credential_id
    }

    /// Whether `config` already has this enrollment's credential.
    pub fn is_installed_in(&self, config: &Values) -> bool {
        let is_same_token = |stored| self.token.as_ref().is_none_or(|token| token == stored);
        has_credential(config, self.get_issued_credential())
            && config.get("TOKEN").is_some_and(is_same_token)
    }

    /// Whether `config` has this enrollment's credential, or the one that it replaces.
    fn is_same_client(&self, config: &Values) -> bool {
        self.is_installed_in(config) || has_credential(config, self.input.credential_id)
    }

    /// Returns `config` with the new credential. Keys that the user added are preserved.
    pub fn update_config(&self, mut config: Values) -> Result<Values> {
        let input = &self.input;
        let has_name = |key: &str, expected: Option<&Name>| {
            expected.is_none_or(|name| config.get(key).is_some_and(|value| value == name.as_str()))
        };
        let url = config.get("URL").and_then(|url| parse_gateway_url(url).ok());
        let checks = [
            ("CREDENTIAL_ID", self.is_same_client(&config)),
            ("URL", url.as_ref() == Some(&input.gateway_url)),
            ("WORKSPACE", has_name("WORKSPACE", Some(&input.workspace_id))),
            ("PRINCIPAL", has_name("PRINCIPAL", input.principal.as_ref())),
            ("CLIENT_INSTANCE", has_name("CLIENT_INSTANCE", input.instance.as_ref())),
        ];
        if let Some((key, _)) = checks.into_iter().find(|(_, is_match)| !is_match) {
            bail!(
                "this enrollment is for another client: the config's {PREFIX}{key} is missing or \
                 different. Nothing was changed; rotate that client's credential, or provision again"
            );
        }
        config.extend(self.build_config()?);
        Ok(config)
    }

    /// Returns the config of a new client.
    pub fn build_config(&self) -> Result<Values> {
        let message = "this enrollment is pending; its owner must finish it with --resume";
        let result = self.result.as_ref().context(message)?;
        let values = [
            ("PROVIDER", Some(self.provider.clone())),
            ("WORKSPACE", Some(result.workspace_id.to_string())),
            ("URL", Some(self.input.gateway_url.clone())),
            ("TOKEN", Some(self.require_token()?.to_owned())),
            ("CREDENTIAL_ID", result.credential_id.map(|id| id.to_string())),
            ("PRINCIPAL", result.principal.as_ref().map(ToString::to_string)),
            ("CLIENT_INSTANCE", self.input.instance.as_ref().map(ToString::to_string)),
        ];
        Ok(values.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
    }
}

fn has_credential(config: &Values, credential: Option<CredentialId>) -> bool {
    credential.is_some() && config.get("CREDENTIAL_ID").and_then(|id| id.parse().ok()) == credential
}
