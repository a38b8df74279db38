//! No command uses the local store by default while a setting refers to another backend.

use std::fs;

use serde_json::{Value, json};
use test_postgres::{Database, DatabaseRole};

use crate::support::*;

/// No command in these tests connects to these addresses.
const GATEWAY_URL: &str = UNUSED_GATEWAY_URL;
const DATABASE_URL: &str = "postgresql://login:secret@127.0.0.1:1/bridge";

const DATABASE_VARIABLES: [&str; 7] = [
    "AGENT_BRIDGE_DATABASE_URL",
    "AGENT_BRIDGE_RUNTIME_DATABASE_URL",
    "AGENT_BRIDGE_OPERATOR_DATABASE_URL",
    "AGENT_BRIDGE_ARCHIVE_DATABASE_URL",
    "AGENT_BRIDGE_AUDITOR_DATABASE_URL",
    "AGENT_BRIDGE_DR_SOURCE_DATABASE_URL",
    "AGENT_BRIDGE_DR_TARGET_DATABASE_URL",
];

const AGENT_COMMANDS: [&str; 15] = [
    "send --as lead hello",
    "ask --as lead --target worker --timeout-ms 0 hello",
    "inbox --as lead",
    "search --as lead hello",
    "claim --as lead",
    "watch --as lead --polls 1",
    "wait --as lead --timeout-ms 0",
    "work --as lead -- cat",
    "status --as lead",
    "doctor --as lead",
    "capabilities",
    "console --no-open",
    "mcp --as lead",
    "init",
    "clients install codex",
];

/// Each command, and the `{role}` of the `AGENT_BRIDGE_{role}_DATABASE_URL` that it requires.
const OPERATOR_COMMANDS: [(&str, &str); 15] = [
    ("serve --port 0", "RUNTIME"),
    ("relay --once", "AUDITOR"),
    ("replay verify", "AUDITOR"),
    ("replay log", "AUDITOR"),
    ("replay state", "AUDITOR"),
    ("replay rebuild", "AUDITOR"),
    ("replay snapshot", "OPERATOR"),
    ("erase --before 2020-01-01T00:00:00Z", "OPERATOR"),
    ("retention", "OPERATOR"),
    ("owner inventory", "OPERATOR"),
    ("owner confirm", "OPERATOR"),
    ("owner disable --workspace team", "OPERATOR"),
    ("owner requeue --all", "OPERATOR"),
    ("owner dismiss --all", "OPERATOR"),
    ("owner provision --workspace team --identity a --scope-set release-a-full", "OPERATOR"),
];

fn create_home_with_message() -> Home {
    let home = Home::new();
    home.run("send --as lead hello");
    home
}

/// Asserts that `error` names `expected`, and does not reveal a password or a token.
#[track_caller]
fn assert_names(error: &str, expected: &str) {
    assert_contains(error, expected);
    assert_omits(error, "secret");
}

#[test]
fn gateway_url_without_token_is_rejected() {
    let home = Home::new();
    for line in AGENT_COMMANDS {
        let mut command = home.build_command(line);
        command.env("AGENT_BRIDGE_URL", GATEWAY_URL);
        assert_names(&command.expect_failure(), "AGENT_BRIDGE_TOKEN");
        assert_names(
            &command.env("AGENT_BRIDGE_TOKEN", " ").expect_failure(),
            "AGENT_BRIDGE_TOKEN",
        );
    }
    assert!(!home.store_path().exists());
}

#[test]
fn gateway_url_in_flag_or_file_requires_token() {
    let home = Home::new();
    fs::write(home.join("config"), format!("AGENT_BRIDGE_URL={GATEWAY_URL}\n")).unwrap();
    for flags in ["--config config", "--config config --db store", "--config config --token="] {
        assert_names(
            &home.expect_failure(&format!("send --as lead {flags} hello")),
            "AGENT_BRIDGE_TOKEN",
        );
    }
    assert_names(
        &home.expect_failure(&format!("inbox --as a --url {GATEWAY_URL}")),
        "AGENT_BRIDGE_TOKEN",
    );
}

#[test]
fn explicit_local_provider_ignores_gateway_url() {
    let home = Home::new();
    home.build_command("send --as lead --provider local one")
        .env("AGENT_BRIDGE_URL", GATEWAY_URL)
        .expect_json();
    let mut server = McpServer::start(
        home.build_command("mcp --as lead")
            .env("AGENT_BRIDGE_URL", GATEWAY_URL)
            .env("AGENT_BRIDGE_PROVIDER", "local"),
    );
    server.call_tool("send", json!({"type": "note", "content": "two"}));

    assert_eq!(home.read_inbox("--as worker"), ["one", "two"]);
}

#[test]
fn operator_command_needs_no_token_for_gateway_url() {
    let line = "owner provision --workspace team --identity a --scope-set release-a-full";
    let home = Home::new();
    assert_eq!(
        home.build_command(line).env("AGENT_BRIDGE_URL", GATEWAY_URL).expect_json()["status"],
        "ok"
    );
}

#[test]
fn unexpanded_variable_is_rejected() {
    let home = Home::new();
    for key in ["TOKEN", "URL", "WORKSPACE", "DB", "CONFIG", "AGENT", "INSTANCE", "DATABASE_URL"] {
        let variable = format!("AGENT_BRIDGE_{key}");
        let error =
            home.build_command("mcp --as lead").env(&variable, "secret${NAME}").expect_failure();
        assert_names(&error, &format!("{variable} {WILDCARD}${{"));
    }
    for flag in ["--token", "--url", "--workspace", "--db", "--config", "--as", "--instance"] {
        let error = home.expect_failure(&format!("inbox --as lead {flag} ${{NAME}}"));
        assert_names(&error, &format!("{flag} {WILDCARD}${{"));
    }
    fs::write(home.join("config"), "AGENT_BRIDGE_DB=${HOME}/store\n").unwrap();
    assert_names(
        &home.expect_failure("owner inventory --config config"),
        &format!("AGENT_BRIDGE_DB {WILDCARD}config"),
    );
    assert!(!home.store_path().exists());
}

#[test]
fn message_data_in_job_environment_is_not_a_setting() {
    let home = Home::new();
    let mut send = home.build_command("send --as lead hello");
    assert_eq!(
        send.env("AGENT_BRIDGE_MESSAGE_DATA", r#""${NAME}""#).expect_json()["created"],
        true
    );
}

#[test]
fn agent_commands_reject_database_url() {
    let home = Home::new();
    for (line, variable) in AGENT_COMMANDS.into_iter().zip(DATABASE_VARIABLES.iter().cycle()) {
        let error = home.build_command(line).env(variable, DATABASE_URL).expect_failure();
        assert_names(&error, variable);
        assert_names(&error, "--provider local");
    }
    assert!(!home.store_path().exists());
}

#[test]
fn database_url_takes_precedence_over_shared_config() {
    let home = Home::new();
    home.run("init");
    let mut doctor = home.build_command("doctor --as lead");
    assert_names(
        &doctor.env(DATABASE_VARIABLES[1], DATABASE_URL).expect_failure(),
        "--provider local",
    );
}

#[test]
fn installed_client_ignores_database_url() {
    let home = Home::new();
    let installation = home.run("clients install codex");
    let mut status = home.build_command("status --as codex");
    status.env("AGENT_BRIDGE_CONFIG", installation["backendConfigPath"].as_str().unwrap());
    assert_eq!(status.env(DATABASE_VARIABLES[0], DATABASE_URL).expect_json()["provider"], "local");
}

#[test]
fn operator_commands_reject_url_of_other_role() {
    let home = create_home_with_message();
    for (line, role) in OPERATOR_COMMANDS {
        let required = format!("AGENT_BRIDGE_{role}_DATABASE_URL");
        for variable in DATABASE_VARIABLES.into_iter().filter(|variable| *variable != required) {
            let error = home.build_command(line).env(variable, DATABASE_URL).expect_failure();
            assert_names(&error, &required);
        }
    }
}

#[test]
fn explicit_flag_selects_local_store() {
    let home = create_home_with_message();
    let run = |line: &str| -> Value {
        home.build_command(line)
            .envs(DATABASE_VARIABLES.map(|name| (name, DATABASE_URL)))
            .expect_json()
    };
    for flags in ["--provider local", "--db .agent-bridge/store"] {
        let page = run(&format!("search --as lead hello {flags}"));
        assert_eq!(get_contents(&page), ["hello"]);
        assert_eq!(run(&format!("replay log --kind published {flags}"))["actor"], "lead");
    }
    assert_eq!(run("retention --db .agent-bridge/store")["provider"], "local");
    assert_eq!(run("owner inventory --db .agent-bridge/store")["items"], json!([]));
}

#[test]
fn serve_with_db_flag_ignores_url_of_other_role() {
    let home = Home::new();
    let mut serve = home.build_command("serve --port 0 --db .agent-bridge/store");
    let mut gateway = serve.env(DATABASE_VARIABLES[0], DATABASE_URL).start();
    assert!(gateway.read_line().starts_with("listening on"));
    assert!(home.store_path().exists());
}

#[test]
fn replay_reads_database_of_auditor_url() {
    let home = create_home_with_message();
    let database = Database::migrated();
    home.create_database_token(&database.create_login(DatabaseRole::Operator), "remote", "a");

    let mut verify = home.build_command("replay verify");
    let report = verify
        .env("AGENT_BRIDGE_AUDITOR_DATABASE_URL", database.create_login(DatabaseRole::Auditor))
        .expect_json();

    let workspaces = get_column(&report["workspaces"], "workspace");
    assert!(workspaces.contains(&"remote") && !workspaces.contains(&"default"), "{report}");
}
