//! `dr` and `replay`: the documented runbook, and backups and restores that fail or are killed.

use std::fs;
use std::path::Path;

use bridge_dr::RecoveryError;
use bridge_model::Name;
use rustix::process::Signal;
use serde_json::json;
use test_postgres::{Database, DatabaseRole};

use super::{BACKUP, restore_to_database, start_cluster_node};
use crate::support::*;

const RUNBOOK: &str = include_str!("../../../docs/recovery.md");

#[test]
fn runbook_works_as_written() {
    let home = Home::with_store();
    let database = Database::empty();
    home.run("send --source lead --target worker corrupted-text");
    home.create_token("default", "worker");
    let run_examples = |markdown: &str| {
        let mut bash = home.build_bash_command("-eu", &extract_shell_blocks(markdown));
        bash.env("AGENT_BRIDGE_DR_SOURCE_DATABASE_URL", database.owner_url());
        bash.env("AGENT_BRIDGE_DR_TARGET_DATABASE_URL", database.owner_url());
        let output = bash.expect_success();
        output.stdout + &output.stderr
    };
    let (backup_section, repair_section) =
        RUNBOOK.split_once("<!-- The test damages the store here. -->").unwrap();

    run_examples(backup_section);
    home.run("send --source lead --target worker after-the-backups");
    home.stop_node(Signal::TERM);
    // This flips one bit.
    overwrite_marker(&home.store_path().join("journal"), "corrupted-text", "b");
    let output = run_examples(repair_section);

    assert_contains(&output, "HISTORY_DAMAGED");
    assert_contains(&output, "sequence 1 ");
    let contents = ["corrupted-text", "sent after the full backup", "after-the-backups"];
    for (store, count) in [("earlier", 1), ("restored", 2), ("back-again", 2), ("repaired", 3)] {
        let inbox = home.read_inbox(&format!("--as worker --db {store}"));
        assert_eq!(inbox, contents[..count], "{store}");
    }
}

#[test]
fn restored_tokens_are_suspended_until_confirmed() {
    let home = Home::with_store();
    let target_home = Home::new();
    let token = home.create_token("team", "worker");
    home.run(BACKUP);
    let mut restore = home.build_command("dr restore --provider local --bundle full --target");
    let restored = restore.arg(target_home.store_path()).expect_json();
    assert_eq!(get_column(&restored["heldCredentials"], "credentialId"), [&token.credential_id]);
    let gateway = Gateway::start(&target_home, "");
    let client = gateway.create_client(&token);
    assert_eq!(client.post_message(build_note("text")).get_error(), (503, "security_unavailable"));

    assert_eq!(target_home.run("owner confirm")["released"]["team"][0], token.credential_id);

    client.send_message(build_note("text"));
}

/// Creates the bundle `full` of two workspaces, and the copies `corrupt` and `truncated`, which are
/// valid up to the second workspace.
fn create_bundles() -> Home {
    let home = Home::with_store();
    for workspace in ["alpha", "beta"] {
        home.run(&format!("send --source lead --workspace {workspace} in-{workspace}"));
    }
    home.run(BACKUP);
    let mut bytes = fs::read(home.join("full")).unwrap();
    let offset = find_bytes(&bytes, b"in-beta").unwrap();
    bytes[offset] ^= 1;
    write_private_file(home.join("corrupt"), &bytes);
    write_private_file(home.join("truncated"), &bytes[..offset]);
    home
}

#[test]
fn backup_and_restore_do_not_overwrite() {
    let home = create_bundles();
    home.expect_error(BACKUP, "OUTPUT_EXISTS");
    for target in [".agent-bridge/store", "truncated"] {
        let restore = format!("dr restore --provider local --bundle full --target {target}");
        home.expect_error(&restore, "TARGET_EXISTS");
    }
}

#[test]
fn failed_local_restore_leaves_no_files() {
    let home = create_bundles();
    for (flags, expected_code) in [
        ("--bundle full --until 1", "INVALID_OPTION"),
        ("--bundle truncated", "INVALID_BUNDLE"),
        ("--bundle corrupt", "HISTORY_DAMAGED"),
    ] {
        let restore = format!("dr restore --provider local --target new {flags}");
        home.expect_error(&restore, expected_code);
        assert!(!home.join("new").exists() && !home.join(".new.partial").exists(), "{flags}");
    }
}

#[test]
fn postgres_restore_is_atomic_and_does_not_overwrite() {
    let home = create_bundles();
    let database = Database::empty();
    let build_restore = |bundle: &str| {
        let line = format!(
            "dr restore --provider postgres --bundle {bundle} --accept-source-sql-risk \
             --tool-directory /"
        );
        home.build_database_command("DR_TARGET", &database.owner_url(), &line)
    };

    build_restore("corrupt").expect_error("HISTORY_DAMAGED");
    assert_eq!(database.run_sql("select count(*) from agent_bridge.heads"), "0");

    build_restore("full").expect_json();
    build_restore("full").expect_error("TARGET_EXISTS");
}

#[test]
fn killed_write_publishes_nothing_and_can_be_repeated() {
    let home = Home::with_bulk_history();
    for (line, output_name) in [
        ("archive export --provider local --workspace default --output out", "out"),
        (BACKUP, "full"),
        ("dr restore --provider local --bundle full --target new", "new"),
    ] {
        let output_path = home.join(output_name);
        let partial_path = home.join(&format!(".{output_name}.partial"));
        let process = home.build_command(line).start();
        wait_until("the write to start", || partial_path.exists() || output_path.exists());

        drop(process);

        // On a loaded machine the command may finish first. The final checks hold in both cases.
        if !output_path.exists() {
            home.run(line);
            assert!(!partial_path.exists());
        }
    }
    assert_eq!(home.run("archive verify --file out")["messages"], BULK_MESSAGE_COUNT);
    let report = home.run("replay verify --bundle full");
    let anchor = as_str(&report["workspaces"][0]["anchor"]);
    home.run(&format!("replay verify --db new --anchor {anchor}"));
}

/// A database with three messages, and the home whose backup it was restored from.
struct RestoredDatabase {
    home: Home,
    database: Database,
}

impl RestoredDatabase {
    fn create() -> Self {
        let home = Home::with_store();
        let database = Database::empty();
        for content in ["one", "two", "three"] {
            home.run(&format!("send --source lead {content}"));
        }
        home.run(BACKUP);
        restore_to_database(&home, &database, "--bundle full");
        Self { home, database }
    }

    fn build_verify(&self, flags: &str) -> std::process::Command {
        let url = self.database.create_login(DatabaseRole::Auditor);
        let line = format!("replay verify --provider postgres {flags}");
        self.home.build_database_command("AUDITOR", &url, &line)
    }
}

#[test]
fn only_anchor_detects_truncated_tail() {
    let restored = RestoredDatabase::create();
    write_file(restored.home.join("anchors"), restored.build_verify("").expect_json().to_string());

    truncate_database_journal(&restored.database, "3");

    restored.build_verify("").expect_json();
    restored.build_verify("--anchors anchors").expect_error("ANCHOR_LOST");
}

#[test]
fn verify_detects_deleted_row() {
    let restored = RestoredDatabase::create();

    restored.database.run_sql_as_superuser("delete from agent_bridge.events where sequence = 2");

    let error = restored.build_verify("").expect_error("HISTORY_DAMAGED");
    assert_contains(&error, "workspace default");
    assert_contains(&error, "sequence 2");
}

#[test]
fn rebuild_works_while_gateway_runs() {
    let TeamFixture { ann, bob, home, .. } = &TeamFixture::start("");
    ann.send_message(build_job("bob", "job"));
    bob.claim_next(json!({}));
    let expected = bob.get_json("/v2/deliveries");

    home.run("replay rebuild");

    assert_eq!(bob.get_json("/v2/deliveries"), expected);
    assert!(!home.store_path().join("index.rebuilt").exists());
}

#[test]
fn past_state_is_readable_while_gateway_runs() {
    let TeamFixture { ann, bob, home, .. } = &TeamFixture::start("");
    let message = ann.send_message(build_job("bob", "job"));
    bob.claim_next(json!({}));

    let sequence = as_str(&message["sequence"]);
    let state = home.run(&format!("replay state --workspace team --agent bob --at {sequence}"));

    assert_eq!(state["agents"][0]["openDeliveries"][0]["state"], "pending");
}

#[test]
fn replay_rejects_unknown_workspace() {
    let home = Home::with_store();
    home.run("send --source lead text");
    let error = home.expect_failure("replay log --workspace typo");
    assert_contains(error, RecoveryError::UnknownWorkspace(Name::fixed("typo")));
}

#[test]
fn cluster_node_adopts_rebuilt_index() {
    let home = Home::with_store();
    let database = Database::empty();
    let token = home.create_token("default", "worker");
    home.run("send --source lead restored");
    home.run(BACKUP);
    restore_to_database(&home, &database, "--bundle full");

    let rebuild = "replay rebuild --provider postgres --db node";
    let output =
        home.build_database_command("AUDITOR", &database.owner_url(), rebuild).expect_json();

    let rebuilt_path = Path::new(as_str(&output["index"])).with_extension("rebuilt");
    assert!(rebuilt_path.exists());
    let node = start_cluster_node(&home, &database, "node");
    assert_eq!(node.create_client(&token).read_inbox(), ["restored"]);
    assert!(!rebuilt_path.exists());
}

#[test]
fn restore_follows_symlink_to_empty_directory() {
    let home = Home::with_store();
    home.run("send --source lead kept");
    home.run(BACKUP);
    fs::create_dir(home.join("disk")).unwrap();
    std::os::unix::fs::symlink("disk", home.join("link")).unwrap();

    home.run("dr restore --provider local --bundle full --target link");

    assert_eq!(home.read_inbox("--as worker --db disk"), ["kept"]);
}
