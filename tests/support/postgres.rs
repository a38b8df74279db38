//! Changes to a PostgreSQL journal that no node would make, and the errors of its logins.

use bridge_journal::DatabaseSetupError;
use test_postgres::{Database, DatabaseRole};

use super::{WILDCARD, assert_contains};

/// Deletes the events after `last_sequence`, and moves the head back to match. The database must
/// have only one workspace.
pub fn truncate_database_journal(database: &Database, last_sequence: &str) {
    database.run_sql_as_superuser(&format!(
        "delete from agent_bridge.events where sequence > {last_sequence};
         update agent_bridge.heads set sequence = {last_sequence}, hash = (
           select substring(public from length(public) - 31) from agent_bridge.events
           where sequence = {last_sequence})"
    ));
}

/// Asserts that `error` reports a login without the operator role.
#[track_caller]
pub fn assert_missing_operator_role(error: &str) {
    let expected = DatabaseSetupError::MissingRole {
        login: WILDCARD.into(),
        role: DatabaseRole::Operator,
        remedy: WILDCARD.into(),
    };
    assert_contains(error, expected);
}
