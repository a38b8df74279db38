//! Selects whose messages a read covers.
//!
//! Invariant: a token sees other agents' messages only if it has `workspace:audit` and the
//! request asks for the workspace view.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// own: the caller's messages. workspace: all messages, which needs the scope workspace:audit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum View {
    #[default]
    Own,
    Workspace,
}
