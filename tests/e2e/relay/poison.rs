//! Events that must not be delivered are marked as poison, and do not block later events.

use bridge_journal::{DatabaseRole, RedactionClass};
use bridge_model::{Event, Name, Sequence};
use serde_json::json;
use test_postgres::Database;

use super::event_writer::RawEventWriter;
use super::{ClickHouse, assert_counts};
use crate::support::*;

const DELIVERED_SQL: &str = "SELECT arraySort(groupArray(sequence)) FROM agent_bridge.evidence";

#[test]
fn poison_does_not_block_later_events() {
    let home = Home::new();
    let mut sink = ClickHouse::start();
    let writer = RawEventWriter::in_store(&home, "team");
    let message = writer.publish();
    writer.write_with_class(RedactionClass::default());
    writer.write_with_class(RedactionClass::PROHIBITED);
    writer.write_with_class(RedactionClass(7));
    writer.read(Vec::new());
    writer.read(vec![message.sequence, Sequence(99)]);
    // An erasure written by an agent is invalid, and must not hide the message.
    writer.write(&Event::Erased(vec![message]), |_| ());
    writer.write(&Event::AgentSeen, |envelope| envelope.principal.name = Name::fixed("flipped"));
    writer.write_events(12);
    overwrite_marker(&home.store_path(), "flipped", "glipped");

    assert_eq!(
        sink.relay_command(&home, "--once").expect_json()["sent"],
        json!({"records": 13, "poison": 7})
    );
    sink.restart();
    let reasons = json!({
        "missing_fence": 2, "prohibited": 1, "unclassified": 1, "unknown_class": 1,
        "wrong_digest": 1, "wrong_principal": 1,
    });
    let counts = json!({"events": 20, "delivered": 13, "poison": 7, "poisonReasons": reasons});
    assert_counts(&sink.get_status(&home), counts);
    assert_eq!(sink.run_sql(DELIVERED_SQL), "[1,9,10,11,12,13,14,15,16,17,18,19,20]");
    assert_eq!(sink.count_rows("records WHERE sequence BETWEEN 2 AND 8"), 0);

    overwrite_marker(&home.store_path(), "glipped", "flipped");
    sink.relay_command(&home, "--once --from-start").expect_json();
    assert_counts(&sink.get_status(&home), json!({"events": 20, "delivered": 14, "poison": 6}));
}

#[test]
fn postgres_corruption_is_isolated() {
    let home = Home::new();
    let sink = ClickHouse::start();
    let database = Database::migrated();
    let gateway = database.create_login(DatabaseRole::Runtime);
    let auditor = database.create_login(DatabaseRole::Auditor);
    for workspace in ["cut", "damaged"] {
        RawEventWriter::in_database(&gateway, workspace).write_events(6);
    }
    database.run_sql_as_superuser(
        "update agent_bridge.events set public = set_byte(public, 5, get_byte(public, 5) # 1)
           where workspace = 'damaged' and sequence in (1, 3, 4);
         delete from agent_bridge.events where workspace = 'cut' and sequence = 3",
    );
    let relay = |flags| {
        let mut command = sink.relay_command(&home, flags);
        command.env("AGENT_BRIDGE_AUDITOR_DATABASE_URL", &auditor);
        command
    };

    let stderr = relay("--once").expect_failure();
    assert_contains(stderr, format!("workspace cut{WILDCARD}sequence 3"));
    assert_eq!(sink.run_sql(&format!("{DELIVERED_SQL} WHERE workspace = 'cut'")), "[1,2]");
    assert_eq!(sink.run_sql(&format!("{DELIVERED_SQL} WHERE workspace = 'damaged'")), "[2,5,6]");
    let status = &relay("status").expect_json()["workspaces"][1];
    assert_counts(
        status,
        json!({"events": 6, "delivered": 3, "poisonReasons": {"wrong_digest": 3}}),
    );
}
