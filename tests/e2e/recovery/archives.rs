//! Exporting and importing portable archives, and migrating from the TypeScript package.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::thread;
use std::time::{Duration, Instant};

use bridge_model::upgrade::MIGRATION_STEPS;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use test_postgres::{Database, DatabaseRole};

use crate::support::*;

const REQUEST_ID: &str = "00000000-0000-8000-8000-000000000000";
const EXPORT: &str = "archive export --provider local --workspace default";
const IMPORT: &str = "archive import --provider local --file input";

#[test]
fn postgres_round_trip_is_exact_and_audited() {
    let home = Home::with_store();
    let database = Database::migrated();
    let id = home.send_message(r#"--source lead --target worker --data {"b":1e21,"a":[]} Grüße"#);
    home.run(&format!("acknowledge --agent worker --ids {id}"));
    let export = format!("archive export --workspace default --request-id {REQUEST_ID}");
    home.run(&format!("{export} --provider local --output first"));
    let url = database.create_named_login("archivist", DatabaseRole::Archive);
    let run = |line: &str| home.build_database_command("ARCHIVE", &url, line).expect_json();

    let import = "archive import --provider postgres --file first";
    home.build_database_command("OPERATOR", &url, import).expect_error("MISSING_AUTHORITY");
    for (flag, created_count) in [("", 1), ("--apply", 1), ("--apply", 0)] {
        assert_eq!(run(&format!("{import} {flag}"))["receipts"]["created"], created_count);
    }
    run(&format!("{export} --provider postgres --output second"));

    assert_eq!(read_text(home.join("first")), read_text(home.join("second")));
    let auditor_url = database.create_login(DatabaseRole::Auditor);
    let log = "replay log --provider postgres --kind archived";
    let events = home.build_database_command("AUDITOR", &auditor_url, log).expect_json_lines();
    assert_eq!(get_column(&json!(events), "actor"), ["archivist"; 3]);
    assert_eq!(events[2]["detail"]["direction"], "export");
}

#[test]
fn export_is_idempotent() {
    let home = Home::with_store();
    let export = format!("{EXPORT} --output out --request-id {REQUEST_ID}");
    assert_eq!(home.run(&export)["replayed"], false);
    let archive = read_text(home.join("out"));
    home.run("send --source lead later");

    assert_eq!(get_fields(&home.run(&export), "replayed reconciled"), json!([true, false]));

    assert_eq!(read_text(home.join("out")), archive);
}

#[test]
fn export_does_not_overwrite() {
    let home = Home::with_store();
    home.run(&format!("{EXPORT} --output out"));
    let archive = read_text(home.join("out"));
    home.run("send --source lead later");
    symlink("out", home.join("link")).unwrap();

    home.expect_error(&format!("{EXPORT} --output out"), "OUTPUT_EXISTS");
    home.expect_error(&format!("{EXPORT} --output link --force"), "INSECURE_PATH");

    assert_eq!(read_text(home.join("out")), archive);
}

#[test]
fn export_requires_private_directory() {
    let home = Home::with_store();
    set_mode(home.path(), 0o755);
    home.expect_error(&format!("{EXPORT} --output out"), "INSECURE_PATH");
}

#[test]
fn import_creates_only_configured_store() {
    let home = Home::new_private();
    write_private_file(home.join("input"), generate_archive(1, "imported"));

    let mistyped = format!("{IMPORT} --apply --db typo");
    assert_contains(home.expect_error(&mistyped, "ARCHIVE_OPERATION_FAILED"), "typo");
    assert_eq!(home.run(IMPORT)["messages"]["created"], 1);
    assert!(!home.store_path().exists() && !home.join("typo").exists());

    home.run(&format!("{IMPORT} --apply"));
    assert_eq!(home.read_inbox("--as worker"), ["imported"]);
}

#[test]
fn usage_errors_have_stable_codes() {
    let home = Home::with_store();
    for (line, expected_code) in [
        ("archive", "INVALID_COMMAND"),
        ("archive shred", "INVALID_COMMAND"),
        ("archive verify", "MISSING_OPTION"),
        ("archive verify --file", "MISSING_OPTION_VALUE"),
        ("archive verify --file a --file b", "DUPLICATE_OPTION"),
        ("archive verify --file a --bogus", "INVALID_OPTION"),
        ("archive verify --file a stray", "INVALID_ARGUMENT"),
        ("archive import --file a --provider gateway", "INVALID_PROVIDER"),
        ("archive import --file a --provider local --request-id 7", "INVALID_REQUEST_ID"),
        ("archive export --provider local --workspace w --output .agent-bridge", "INVALID_OUTPUT"),
        (
            "archive export --provider local --workspace w --output a --db typo",
            "ARCHIVE_OPERATION_FAILED",
        ),
    ] {
        home.expect_error(line, expected_code);
    }
}

#[test]
fn oversized_archive_is_rejected() {
    let home = Home::with_store();
    write_private_file(home.join("input"), "");
    let file = File::options().write(true).open(home.join("input")).unwrap();
    file.set_len(bridge_archive::MAX_FILE_BYTES + 1).unwrap();

    assert_contains(home.expect_failure(IMPORT), "dr backup");
}

/// The limit on attempts to kill a node during the intended phase of an import.
const MAX_KILL_ATTEMPTS: usize = 20;
const BULK_MARKER: &str = "bulk-marker ";

/// The phase of an import in which its node was killed.
#[derive(Debug, PartialEq)]
enum KillPhase {
    /// The import had sent nothing yet, so it succeeded on a new node.
    BeforeUpload,
    /// The import failed, and none of its messages had reached the journal.
    Upload,
    /// The import failed after its commit had started to reach the journal.
    Commit,
    /// The node had already acknowledged the import.
    AfterResponse,
}

/// Starts an import, and kills its node when `should_kill` returns true for the import's home.
/// Asserts that the store then has every message or none, and that a second import completes it.
fn kill_node_during_import(
    archive: &str,
    should_kill: impl Fn(&Home, Duration) -> bool,
) -> KillPhase {
    let home = Home::with_store();
    write_private_file(home.join("input"), archive);
    home.run("status --as lead");
    let node_pid = home.find_node_pid().unwrap();
    let mut import = home.build_command(&format!("{IMPORT} --apply"));
    let mut import = import.stderr(std::process::Stdio::piped()).start();
    let started_at = Instant::now();
    while import.is_running() && !should_kill(&home, started_at.elapsed()) {
        assert!(started_at.elapsed() < TEST_TIMEOUT, "the import did not exit");
        thread::sleep(Duration::from_millis(1));
    }

    // While the node is suspended, neither the journal nor the import's progress can change.
    kill_process(node_pid, Signal::STOP).unwrap();
    let had_started_commit = has_started_commit(&home);
    kill_process(node_pid, Signal::KILL).unwrap();
    let has_failed = import.wait_for_exit().exit_code != 0;
    home.stop_node(Signal::KILL);

    let missing_count = &home.run(&format!("{IMPORT} --apply"))["messages"]["created"];
    assert!(*missing_count == 0 || *missing_count == BULK_MESSAGE_COUNT, "{missing_count}");
    assert!(has_failed || *missing_count == 0, "an acknowledged import was lost");
    assert_eq!(home.run(IMPORT)["messages"]["replayed"], BULK_MESSAGE_COUNT);
    match (has_failed, had_started_commit) {
        (false, false) => KillPhase::BeforeUpload,
        (true, false) => KillPhase::Upload,
        (true, true) => KillPhase::Commit,
        (false, true) => KillPhase::AfterResponse,
    }
}

fn has_started_commit(home: &Home) -> bool {
    any_file_contains(home.store_path().join("journal"), BULK_MARKER)
}

fn generate_bulk_archive() -> String {
    generate_archive(BULK_MESSAGE_COUNT, &BULK_MARKER.repeat(100))
}

#[test]
fn import_is_atomic_if_node_dies_during_upload() {
    let archive = generate_bulk_archive();
    let mut delay = Duration::from_millis(300);
    for _ in 0..MAX_KILL_ATTEMPTS {
        // The upload has no effect outside the node's memory, so its time is found by search.
        let phase = kill_node_during_import(&archive, |_, elapsed| elapsed >= delay);
        match phase {
            KillPhase::Upload => return,
            KillPhase::BeforeUpload => delay = delay.mul_f64(1.4),
            KillPhase::Commit | KillPhase::AfterResponse => delay = delay.mul_f64(0.8),
        }
    }
    panic!("none of {MAX_KILL_ATTEMPTS} kills occurred during the upload");
}

#[test]
fn import_is_atomic_if_node_dies_during_commit() {
    let archive = generate_bulk_archive();
    let mut phases = (0..MAX_KILL_ATTEMPTS)
        .map(|_| kill_node_during_import(&archive, |home, _| has_started_commit(home)));
    assert!(
        phases.any(|phase| phase == KillPhase::Commit),
        "none of {MAX_KILL_ATTEMPTS} kills occurred during the commit"
    );
}

#[test]
fn typescript_data_reports_migration_steps() {
    let home = Home::new_private();
    write_private_file(home.join("input"), generate_archive(1, "imported"));
    let database_path = home.join(".agent-bridge/bridge.sqlite3");
    write_private_file(&database_path, b"SQLite format 3\0and its pages");
    write_private_file(home.join("old.abdr"), b"AGENT-BRIDGE-DR!\0\x01and its frames");

    for line in [
        "inbox --as worker",
        "init --provider local",
        &format!("{IMPORT} --apply"),
        "dr verify --bundle old.abdr",
    ] {
        let error = home.expect_failure(line);
        assert_contains(&error, "archive export");
        assert_contains(&error, MIGRATION_STEPS);
    }
    assert!(!home.store_path().exists());

    fs::rename(&database_path, database_path.with_extension("moved")).unwrap();
    assert!(home.read_inbox("--as worker").is_empty());
}

fn create_legacy_database() -> Database {
    let database = Database::empty();
    database.run_sql(
        r#"create table shared_context (
             id bigint primary key, created_at timestamptz, project text, source text,
             category text, priority text, content text, acked_by text[], metadata jsonb);
           insert into shared_context values
             (7, '2025-03-01 12:00:00.000009+01', null, 'ops', 'flag', 'blocker', ' plain ',
              '{worker,worker}', '{}'),
             (-2, '2025-03-02', 'orion', 'ops', 'note', 'high', 'wrapped', null,
              '{"message_envelope": {"kind": "request", "target_agents": ["worker"],
                "payload": {"n": 1}, "reply_to_id": 7, "expires_at": "soon"}}')"#,
    );
    database
}

/// The connection is read-only, so the import fails if it writes to the legacy database.
fn build_legacy_import(home: &Home, database: &Database, flags: &str) -> std::process::Command {
    let url = database.owner_url() + "?options=-c%20default_transaction_read_only%3Don";
    let line = format!("archive import-legacy --provider local --workspace default {flags}");
    home.build_database_command("LEGACY", &url, &line)
}

#[test]
fn legacy_import_keeps_labels_and_receipts() {
    let home = Home::with_store();
    let database = create_legacy_database();

    for (flags, created_count) in [("", 2), ("--apply", 2), ("--apply", 0)] {
        let output = build_legacy_import(&home, &database, flags).expect_json();
        assert_eq!(output["messages"]["created"], created_count);
    }

    let messages = &home.run("inbox --as worker")["messages"];
    let ids = ["00000000-0000-8000-8000-000000000007", "00000000-0000-800f-9fff-fffffffffffe"];
    assert_eq!(get_column(messages, "id"), ids);
    assert_eq!(get_column(messages, "type"), ["flag", "request"]);
    assert_eq!(get_column(messages, "priority"), ["info", "high"]);
    assert_eq!(get_fields(&messages[1], "data replyToId"), json!([{"n": 1}, "7"]));
    assert_eq!(home.read_inbox("--as worker --project orion"), ["wrapped"]);
    assert_eq!(home.read_inbox("--as worker --receipt-state read"), [" plain "]);
    assert_eq!(home.run("claim --as worker"), Value::Null);
}

#[test]
fn legacy_import_names_invalid_row() {
    let home = Home::with_store();
    let database = create_legacy_database();
    database.run_sql(
        "insert into shared_context values (9, now(), null, ' ', 'note', null, 'x', null, null)",
    );

    assert_contains(build_legacy_import(&home, &database, "--apply").expect_failure(), "row 9");
}

#[test]
fn legacy_commands_point_to_import() {
    let home = Home::with_store();
    for line in
        ["reconcile-legacy-projects --apply", "inbox --as worker --provider legacy-supabase"]
    {
        assert_contains(home.expect_failure(line), "archive import-legacy");
    }
}
