//! A gateway that has lost its journal returns 503, so that clients wait for a restore.

use std::fs;
use std::process::Command;

use serde_json::json;
use test_postgres::{Database, DatabaseRole};

use crate::support::*;

const NO_CREDENTIALS: (u16, &str) = (503, "security_unavailable");
const UNAUTHORIZED: (u16, &str) = (401, "unauthorized");

/// A home with the bundle `full`, which holds the returned token and the message `backed-up`.
fn create_backup() -> (Home, Token) {
    let home = Home::new_private();
    let token = home.create_token("team", "ann");
    home.run("send --workspace team --source bob --target ann backed-up");
    home.run("dr backup --provider local --output full");
    (home, token)
}

fn build_restore_command(backup: &Home, target: &Home) -> Command {
    let mut command = backup.build_command("dr restore --provider local --bundle full --target");
    command.arg(target.store_path());
    command
}

#[track_caller]
fn assert_unknown_token_gets(gateway: &Gateway, expected: (u16, &str)) {
    let client = HttpClient::new(&gateway.url, "unknown");
    assert_eq!(client.get("/v2/history").get_error(), expected);
    let list_tools = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    assert_eq!(client.post("/mcp", list_tools).status, expected.0);
}

#[test]
fn token_gets_503_until_any_credential_exists() {
    let home = Home::new();
    let gateway = Gateway::start(&home, "");
    assert_unknown_token_gets(&gateway, NO_CREDENTIALS);

    home.run("send --workspace other --source bob text");
    home.run("retention --workspace other --days 90 --apply");
    assert_unknown_token_gets(&gateway, NO_CREDENTIALS);

    let token = home.create_token("team", "ann");
    home.revoke_token(&token, "retired");
    home.run("retention --workspace other --days 30 --apply");
    assert_unknown_token_gets(&gateway, UNAUTHORIZED);
    assert_eq!(gateway.create_client(&token).get("/v2/history").get_error(), UNAUTHORIZED);
}

#[test]
fn store_creation_is_logged_once() {
    let home = Home::new();
    drop(Gateway::start(&home, ""));
    let log = Gateway::start(&home, "").read_log();

    let lines = Vec::from_iter(log.lines().filter(|line| line.contains("created a new store")));
    assert_eq!(lines.len(), 1, "{log}");
    assert!(lines[0].contains(home.store_path().to_str().unwrap()), "{log}");
}

#[test]
fn outbox_waits_for_restore() {
    let (backup, token) = create_backup();
    let [server, client_home] = [Home::new(), Home::new()];
    let gateway = Gateway::start(&server, "");
    let url = gateway.url.clone();
    let port = gateway.port();
    let run_client = |line: &str| {
        let mut command = client_home.build_command(line);
        command.use_gateway(&url, &token);
        command.env("AGENT_BRIDGE_WORKSPACE", "team").env("AGENT_BRIDGE_AGENT", "ann").expect_json()
    };
    assert_eq!(run_client("send --target ann queued")["disposition"], "queued");

    build_restore_command(&backup, &server).expect_error("TARGET_IN_USE");
    drop(gateway);
    build_restore_command(&backup, &server).expect_json();
    server.run("owner confirm");
    let gateway = Gateway::start(&server, &format!("--port {port}"));
    run_client("sync");

    let history = gateway.create_client(&token).get_json("/v2/history");
    assert_eq!(get_contents(&history), ["backed-up", "queued"]);
}

#[test]
fn restore_fills_empty_store_in_place() {
    let (backup, _) = create_backup();
    let target = Home::new();
    target.run("owner inventory");
    assert!(target.find_node_pid().is_some());
    fs::write(target.store_path().join("notes.txt"), "kept").unwrap();

    build_restore_command(&backup, &target).expect_json();

    let inbox = target.run("inbox --workspace team --as ann");
    assert_eq!(get_contents(&inbox), ["backed-up"]);
    assert_eq!(read_text(target.store_path().join("notes.txt")), "kept");
    assert!(!target.store_path().join(".journal.partial").exists());
}

#[test]
fn restore_rejects_store_with_events() {
    let (backup, _) = create_backup();
    let target = Home::new();
    target.create_token("other", "bob");
    let node_pid = target.find_node_pid();

    build_restore_command(&backup, &target).expect_error("TARGET_EXISTS");

    assert!(node_pid.is_some() && target.find_node_pid() == node_pid);
}

#[test]
fn cluster_node_returns_503_until_restore() {
    let (backup, token) = create_backup();
    let database = Database::migrated();
    let runtime_url = database.create_login(DatabaseRole::Runtime);
    let gateway = Gateway::start_on_database(&backup, &runtime_url, "");
    let client = gateway.create_client(&token);
    assert_eq!(client.get("/v2/history").get_error(), NO_CREDENTIALS);
    assert_unknown_token_gets(&gateway, NO_CREDENTIALS);

    let restore = "dr restore --provider postgres --bundle full";
    backup.build_database_command("DR_TARGET", &database.owner_url(), restore).expect_json();
    backup
        .build_database_command(
            "OPERATOR",
            &database.create_login(DatabaseRole::Operator),
            "owner confirm",
        )
        .expect_json();

    assert_unknown_token_gets(&gateway, UNAUTHORIZED);
    assert_eq!(get_contents(&client.get_json("/v2/history")), ["backed-up"]);
}
