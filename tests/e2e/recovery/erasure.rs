//! `erase` and `retention`.

use bridge_model::DomainError;
use serde_json::{Value, json};
use test_postgres::{Database, DatabaseRole};

use super::start_cluster_node;
use crate::support::*;

const SECRET: &str = "sk-live-marker";

#[test]
fn erased_text_is_removed_permanently() {
    let home = Home::with_store();
    let arguments = format!("--source lead --target worker --idempotency-key once {SECRET}");
    let erase = format!("erase --message-id {}", home.send_message(&arguments));
    home.run("replay snapshot");
    assert_eq!(home.run(&erase)["cancelledDeliveries"], 1);
    assert!(any_file_contains(home.path(), SECRET));

    assert_eq!(home.run(&format!("{erase} --apply"))["messages"], 1);

    assert_contains(home.expect_failure(&format!("send {arguments}")), DomainError::MessageErased);
    home.run("dr backup --provider local --output later.abdr");
    home.run("archive export --provider local --workspace default --output later.ndjson");
    assert!(!any_file_contains(home.path(), SECRET));
    assert_eq!(home.run("replay verify")["workspaces"][0]["erased"], 1);
    assert_eq!(home.run("claim --as worker"), Value::Null);
}

#[test]
fn erasure_frees_disk_space() {
    let home = Home::with_bulk_history();
    home.run("send --source lead recent");
    let get_disk_bytes = || home.run("status --as lead")["diskBytes"].as_u64().unwrap();
    let initial_bytes = get_disk_bytes();

    assert_eq!(home.run("erase --before 2021-01-01")["messages"], BULK_MESSAGE_COUNT);
    assert_eq!(home.run("erase --before 2021-01-01 --apply")["messages"], BULK_MESSAGE_COUNT);

    let final_bytes = get_disk_bytes();
    assert!(final_bytes < initial_bytes * 2 / 3, "{final_bytes} of {initial_bytes} bytes remain");
}

#[test]
fn import_does_not_restore_erased_messages() {
    let home = Home::with_bulk_history();
    home.run("send --source lead recent");
    home.run("erase --before 2021-01-01 --apply");

    let counts = &home.run("archive import --provider local --file bulk --apply")["messages"];

    assert_eq!(*counts, json!({"created": 0, "replayed": 0, "erased": BULK_MESSAGE_COUNT}));
    assert_eq!(home.read_inbox("--as worker"), ["recent"]);
}

#[test]
fn retention_is_off_until_applied() {
    let home = Home::with_store();
    write_private_file(home.join("old"), generate_archive(2, "old"));
    home.run("archive import --provider local --file old --apply");
    home.run("send --source lead recent");
    let run_retention =
        |flags: &str| get_fields(&home.run(&format!("retention {flags}")), "days messages");

    assert_eq!(run_retention("--days 30"), json!([30, 2]));
    assert_eq!(run_retention("--apply"), json!([null, 0]));

    assert_eq!(run_retention("--days 30 --apply")[0], 30);
    assert_eq!(run_retention(""), json!([30, 0]));
    assert_eq!(home.read_inbox("--as worker"), ["recent"]);

    run_retention("--off --apply");
    assert_eq!(run_retention(""), json!([null, 0]));
}

#[test]
fn operator_erasure_applies_on_every_node() {
    let home = Home::with_store();
    let database = Database::migrated();
    let operator_url = database.create_login(DatabaseRole::Operator);
    let run_as_operator =
        |line: &str| home.build_database_command("OPERATOR", &operator_url, line).expect_json();
    let token = home.create_database_token(&operator_url, "default", "worker");
    let nodes = ["one", "two"].map(|directory| start_cluster_node(&home, &database, directory));
    let [one, two] = nodes.each_ref().map(|node| node.create_client(&token));
    let secret_job = with_field(build_job("worker", SECRET), "idempotencyKey", "k");
    let id = one.send_message(secret_job.clone())["id"].take();
    one.send_message(build_note("kept"));
    two.claim_next(json!({}));
    run_as_operator("replay snapshot --provider postgres");
    let erase = format!("erase --message-id {} --apply", as_str(&id));
    let count_rows_with_secret = || {
        database.run_sql_as_superuser(&format!(
            "select count(*) from (
               select public || private from agent_bridge.events
               union all select part from agent_bridge.snapshots) stored (bytes)
             where position('{SECRET}'::bytea in bytes) > 0"
        ))
    };
    for role in [DatabaseRole::Runtime, DatabaseRole::Archive, DatabaseRole::Auditor] {
        let mut erase =
            home.build_database_command("OPERATOR", &database.create_login(role), &erase);
        assert_missing_operator_role(&erase.expect_failure());
    }
    assert_eq!(count_rows_with_secret(), "1");

    assert_eq!(run_as_operator(&erase)["cancelledDeliveries"], 1);

    assert_eq!(count_rows_with_secret(), "0");
    // This node starts from the snapshot, which predates the erasure.
    let new_node = start_cluster_node(&home, &database, "three");
    for client in [&one, &two, &new_node.create_client(&token)] {
        assert_eq!(client.read_inbox(), ["kept"]);
        assert_eq!(client.get_json("/v2/retractions?after=0")["messageIds"], json!([id]));
        let retry = client.post_message(secret_job.clone());
        assert_eq!(retry.get_error(), (409, "idempotency_conflict"));
    }
    assert_contains(new_node.read_log(), "loaded a snapshot");
    assert!(!any_file_contains(home.path(), SECRET));
    let verify = "replay verify --provider postgres";
    home.build_database_command("AUDITOR", &operator_url, verify).expect_json();
}
