//! Every release must read all the data of each stored format.
//!
//! `tests/fixtures/freeze` generated the fixtures once. A later release may add fields to a
//! response, but may not change or remove one.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use bridge_model::Event;
use bridge_model::codec::{self, Decode, Encode};
use bridge_model::delivery::RecordedAction;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use test_postgres::{Database, Server};

use super::start_cluster_node;
use crate::support::*;

/// Defines a test of each function for each format.
macro_rules! test_each_format {
    ($($name:ident),*) => {$(
        mod $name {
            #[test]
            fn format_1() {
                super::$name(1);
            }

            #[test]
            fn format_2() {
                super::$name(2);
            }
        }
    )*};
}

test_each_format!(store_opens, bundles_restore, database_migrates_and_opens, outbox_opens);
test_each_format!(released_fixture_is_unchanged);

/// A regenerated fixture would pass the other tests even if released data no longer opened.
fn released_fixture_is_unchanged(format: u8) {
    let directory = get_fixture_path(format, "");
    let root = directory.parent().unwrap();
    let build_checksum_line = |path: PathBuf| {
        let digest = hex::encode(Sha256::digest(fs::read(&path).unwrap()));
        format!("{digest}  {}", path.strip_prefix(root).unwrap().display())
    };
    let checksums = read_text(root.join("SHA256SUMS"));
    let path_prefix = format!("  format-{format}/");

    let expected: BTreeSet<String> =
        checksums.lines().filter(|line| line.contains(&path_prefix)).map(String::from).collect();
    let actual: BTreeSet<String> =
        list_files(&directory).into_iter().map(build_checksum_line).collect();

    let differences: Vec<&String> = actual.symmetric_difference(&expected).collect();
    assert!(
        differences.is_empty(),
        "format {format} is released, so its files must match SHA256SUMS: {differences:#?}"
    );
}

/// The responses that the writer of `format` gave for its fixtures, and the token that it used.
fn read_expected(format: u8) -> Value {
    read_json(get_fixture_path(format, "expected.json"))
}

fn create_home_with_fixture(format: u8, directory: &str) -> Home {
    let home = Home::new_private();
    home.build_program("cp", "-R")
        .arg(get_fixture_path(format, directory))
        .arg(".")
        .expect_success();
    home
}

/// Asserts that `actual` equals `expected`, except that its objects may have additional fields.
fn assert_includes(actual: &Value, expected: &Value, path: &str) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(expected_fields)) => {
            for (key, expected) in expected_fields {
                assert_includes(&actual[key], expected, &format!("{path}.{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_includes(actual, expected, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

/// Asserts that the journal starts with the fixture's events, including their hashes and texts. A
/// restore appends further events.
fn assert_fixture_events(format: u8, mut replay_log: Command) {
    let expected = read_text(get_fixture_path(format, "events.ndjson"));
    let expected: Vec<Value> = expected.lines().map(|line| line.parse().unwrap()).collect();
    let events = replay_log.args(["--workspace", "team", "--text"]).expect_json_lines();
    assert_includes(&json!(events[..expected.len()]), &json!(expected), "events");
}

/// Asserts that the fixture's token gets its recorded responses, and can send.
fn assert_fixture_is_served(format: u8, gateway: &Gateway, inventory: &Value) {
    let expected = read_expected(format);
    let worker = HttpClient::new(&gateway.url, as_str(&expected["token"]));
    for (path, response) in expected["reads"].as_object().unwrap() {
        assert_includes(&worker.get_json(&format!("/v2/{path}")), response, path);
    }
    assert_includes(inventory, &expected["inventory"], "inventory");

    let build_message = |key| with_field(build_note("new"), "idempotencyKey", key);
    let conflict = worker.post_message(build_message("taken"));
    assert_eq!(conflict.get_error(), (409, "idempotency_conflict"));
    worker.send_message(build_message("unused"));
    worker.get_json("/readyz");
}

fn assert_store_matches_fixture(format: u8, home: &Home) {
    assert_fixture_events(format, home.build_command("replay log --db store"));
    let gateway = Gateway::start(home, "--db store");
    assert_fixture_is_served(format, &gateway, &home.run("owner inventory --db store"));
    home.run("replay verify --db store");
    assert!(home.join("store/format-2").exists() && !home.join("store/format-1").exists());
}

fn store_opens(format: u8) {
    assert_store_matches_fixture(format, &create_home_with_fixture(format, "store"));
}

fn bundles_restore(format: u8) {
    let home = Home::new_private();
    for name in ["full.abdr", "increment.abdr"] {
        write_private_file(home.join(name), fs::read(get_fixture_path(format, name)).unwrap());
    }

    home.run(
        "dr restore --provider local --bundle full.abdr --bundle increment.abdr --target store",
    );
    home.run("owner confirm --db store");

    assert_store_matches_fixture(format, &home);
}

/// Uses a dedicated server, because the dump creates roles, which all databases of a server share.
fn load_fixture_dump(format: u8) -> Database {
    let database = Database::create_on(&Server::start());
    let dump = read_text(get_fixture_path(format, "postgres.sql"));
    let dump_path = database.server.write_file("dump.sql", &dump);
    database.run_sql(&format!("\\i {}", dump_path.display()));
    database
}

fn database_migrates_and_opens(format: u8) {
    let home = Home::new();
    let database = load_fixture_dump(format).migrate();
    let build_command = |role, line| home.build_database_command(role, &database.owner_url(), line);

    build_command("OPERATOR", "owner confirm").expect_json();

    assert_fixture_events(format, build_command("AUDITOR", "replay log --provider postgres"));
    let node = start_cluster_node(&home, &database, "node");
    assert_fixture_is_served(
        format,
        &node,
        &build_command("OPERATOR", "owner inventory").expect_json(),
    );
    build_command("AUDITOR", "replay verify --provider postgres").expect_json();
}

#[test]
fn migration_deletes_statistics_of_private_data() {
    const COUNT_SQL: &str = "select count(*) from pg_stats where attname = 'private'";
    let database = load_fixture_dump(1);
    database.run_sql_as_superuser("analyze agent_bridge.events");
    assert_eq!(database.run_sql_as_superuser(COUNT_SQL), "1");

    let database = database.migrate();

    assert_eq!(database.run_sql_as_superuser(COUNT_SQL), "0");
}

fn outbox_opens(format: u8) {
    let home = create_home_with_fixture(format, "outbox");
    let expected = read_expected(format);
    // The URL only selects the outbox. These commands do not connect to it.
    let flags = format!(
        "--as worker --workspace team --url {} --token {}",
        as_str(&expected["outboxUrl"]),
        as_str(&expected["token"])
    );
    let run = |line: &str| {
        let mut command = home.build_command(&format!("{line} {flags}"));
        command.env("AGENT_BRIDGE_EDGE_DB", home.join("outbox")).expect_json()
    };

    assert_includes(&run("outbox list"), &expected["outbox"], "outbox");

    run("outbox retry --all-blocked");
    assert_eq!(run("outbox list")["queued"][2]["message"]["content"], "blocked");
}

/// Returns the tag of each variant of the stored enum `T` that does not occur in `values`.
fn list_missing_variants<T: Encode + Decode<()>>(values: &[T]) -> Vec<u8> {
    let tags: BTreeSet<u8> = values.iter().map(|value| codec::encode(value)[1]).collect();
    let is_defined = |tag: &u8| match codec::decode::<T>(&[codec::FORMAT, *tag]) {
        Ok(_) => true,
        Err(error) => !error.to_string().contains("UnexpectedVariant"),
    };
    (0..=u8::MAX).take_while(is_defined).filter(|tag| !tags.contains(tag)).collect()
}

/// A new variant fails this test until a further fixture contains it.
#[tokio::test]
async fn fixtures_cover_every_event_variant() {
    let records = [read_fixture_records(1).await, read_fixture_records(2).await].concat();
    let events: Vec<_> =
        records.iter().map(|record| bridge_projections::decode_event(record).unwrap()).collect();
    let mut changes = Vec::new();
    let mut causes = Vec::new();
    let mut reasons = Vec::new();
    let mut directions = Vec::new();
    let mut queue_changes = Vec::new();
    let mut reservations = Vec::new();
    let payloads = records
        .iter()
        .filter_map(|record| bridge_projections::decode_private_payload(record).unwrap());
    let details = Vec::from_iter(payloads.map(|payload| payload.detail));
    // `Created` has no delivery event, because a message's event creates its deliveries.
    let mut actions = vec![RecordedAction::Created];
    for event in &events {
        match event {
            Event::Owner(owner) => changes.push(owner.change.clone()),
            Event::Delivery(transition) => actions.push(transition.after.last_action),
            Event::EpochStarted(cause) => causes.push(*cause),
            Event::Denied(denial) => reasons.push(denial.reason),
            Event::Archived(audit) => directions.push(audit.direction),
            Event::Queue(queue) => queue_changes.push(queue.change),
            Event::Reservation(reservation) => reservations.push(reservation.clone()),
            _ => {}
        }
    }

    let missing = [
        list_missing_variants(&events),
        list_missing_variants(&changes),
        list_missing_variants(&actions),
        list_missing_variants(&causes),
        list_missing_variants(&reasons),
        list_missing_variants(&directions),
        list_missing_variants(&queue_changes),
        list_missing_variants(&reservations),
        list_missing_variants(&details),
    ];

    assert!(missing.iter().all(Vec::is_empty), "{missing:?}");
    assert_eq!(list_missing_variants(&causes[..2]).len(), 1, "a missing variant was not detected");
}
