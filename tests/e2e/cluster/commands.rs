//! `migrate`, `serve` and `owner` on PostgreSQL.

use bridge_journal::{Chain, Envelope, Journal, PostgresJournal, Principal, Role};
use bridge_model::{Name, Sequence};
use serde_json::json;
use test_postgres::{Database, DatabaseRole};

use super::{Cluster, Node};
use crate::support::*;

const OWNER_URL: &str = "AGENT_BRIDGE_DATABASE_URL";
const RUNTIME_URL: &str = "AGENT_BRIDGE_RUNTIME_DATABASE_URL";
const OPERATOR_URL: &str = "AGENT_BRIDGE_OPERATOR_DATABASE_URL";

#[test]
fn each_command_reads_only_its_own_url() {
    let home = Home::new();
    let url = Database::empty().owner_url();

    let mut migrate = home.build_command("migrate");
    migrate.env(RUNTIME_URL, &url).env(OPERATOR_URL, &url);
    assert_contains(migrate.expect_failure(), OWNER_URL);
    let mut inventory = home.build_command("owner inventory");
    assert_contains(inventory.env(RUNTIME_URL, &url).expect_failure(), OPERATOR_URL);

    assert!(!home.store_path().exists());
}

#[test]
fn database_url_in_config_file_is_rejected() {
    let home = Home::new();
    let config = home.join("config");
    write_file(&config, format!("{RUNTIME_URL}={}\n", Database::migrated().owner_url()));

    let error = home.expect_failure(&format!("serve --port 0 --config {}", config.display()));

    assert_contains(&error, RUNTIME_URL);
    assert_contains(&error, config.display());
    assert!(!home.store_path().exists());
}

#[test]
fn serve_requires_migration() {
    let home = Home::new();
    let mut serve = home.build_command("serve --port 0");

    let error = serve.env(RUNTIME_URL, Database::empty().owner_url()).expect_failure();

    assert_contains(error, "`agent-bridge migrate`");
    assert!(!home.store_path().exists());
}

#[test]
fn migrate_is_idempotent() {
    let home = Home::new();
    let database = Database::empty();
    let mut migrate = home.build_command("migrate");
    migrate.env(OWNER_URL, database.owner_url());

    let [first, repeated] = [(); 2].map(|()| migrate.expect_json());

    assert_eq!(first["status"], "ok");
    assert_eq!(first["applied"][0]["version"], 1);
    assert_eq!(first["runtimeRole"], database.role_name(DatabaseRole::Runtime));
    assert_eq!(get_fields(&repeated, "applied added"), json!([first["applied"], 0]));
}

fn build_revoke_line(cluster: &Cluster) -> String {
    format!("owner revoke --credential-id {}", cluster.bob_token.credential_id)
}

#[test]
fn only_operator_can_revoke() {
    let cluster = Cluster::new();
    for role in [DatabaseRole::Auditor, DatabaseRole::Runtime, DatabaseRole::Archive] {
        let url = cluster.database.create_login(role);
        let mut revoke = cluster.build_operator_command(&build_revoke_line(&cluster));
        assert_missing_operator_role(&revoke.env(OPERATOR_URL, url).expect_failure());
    }
}

#[test]
fn revocation_records_login_despite_corrupt_message() {
    let cluster = Cluster::new();
    let node = cluster.start_node();
    let [corrupted, _] = ["one", "two"].map(|content| node.send_job(content));
    // An `owner` command reads no message events, so a corrupt one cannot block a revocation.
    cluster.database.run_sql_as_superuser(&format!(
        "update agent_bridge.events set public = '' where sequence = {}",
        as_str(&corrupted["sequence"])
    ));
    let run_as = |url: String, line: &str| {
        cluster.home.build_database_command("OPERATOR", &url, line).expect_json()
    };

    let on_call_url = cluster.database.create_named_login("on_call", DatabaseRole::Operator);
    run_as(on_call_url, &build_revoke_line(&cluster));

    let auditor_url = cluster.database.create_login(DatabaseRole::Auditor);
    let items = &run_as(auditor_url, "owner inventory")["items"];
    assert_eq!(get_column(items, "principal"), ["ann", "bob"]);
    assert_eq!(json!([items[0]["revokedBy"], items[1]["revokedBy"]]), json!([null, "on_call"]));
}

fn has_row_isolation(node: &Node) -> bool {
    node.bob.get_json("/v2/capabilities")["rowIsolation"] == true
}

#[test]
fn schema_owner_login_has_no_row_isolation() {
    let cluster = Cluster::new();
    let node = cluster.start_node_with(&cluster.database.owner_url(), "");
    assert!(node.is_ready() && !has_row_isolation(&node));
}

#[test]
fn disabled_row_security_fails_readiness() {
    let cluster = Cluster::new();
    let node = cluster.start_node();
    assert!(node.is_ready() && has_row_isolation(&node));

    cluster.database.run_sql("alter table agent_bridge.events disable row level security");

    wait_until("the node to detect the change", || !node.is_ready() && !has_row_isolation(&node));
    let expected = format!("agent_bridge.events{WILDCARD}row-level security");
    assert_contains(node.gateway.read_log(), expected);
}

#[test]
fn node_waits_for_pending_migration() {
    let home = Home::new();
    let database = Database::migrated();
    let migration_name = database.run_sql(
        "create table pending as select * from agent_bridge.migrations order by name desc limit 1;
         delete from agent_bridge.migrations where name in (select name from pending);
         select name from pending",
    );
    let log_path = home.join("log");
    let mut serve = home.build_command("serve --port 0");
    serve.env(RUNTIME_URL, database.create_login(DatabaseRole::Runtime));
    let mut node = serve.stderr(open_for_append(&log_path)).start();
    wait_until("a warning about the migration", || read_text(&log_path).contains(&migration_name));

    database.run_sql("insert into agent_bridge.migrations select * from pending");

    assert!(node.read_line().starts_with("listening on"));
}

/// Appends a copy of the last credential change through a login that has only the archive role.
/// Returns the copy's envelope.
async fn forge_credential_change(cluster: &Cluster) -> Envelope {
    let workspace = Name::fixed("team");
    let url = cluster.database.create_login(DatabaseRole::Archive);
    let journal = PostgresJournal::connect(&url, DatabaseRole::Archive).await.unwrap();
    let log = journal.open(&workspace).await.unwrap();
    let original = log.read_after(Sequence::ZERO, 9).await.unwrap().pop().unwrap();
    let envelope = Envelope {
        principal: Principal { role: Role::Owner, name: journal.login_name().clone() },
        aliases: Vec::new(),
        sequence: original.sequence().next(),
        ..original.envelope().clone()
    };
    let event = bridge_projections::decode_event(&original).unwrap();
    let chain = Chain::new(&workspace);
    let record = chain.seal(original.hash(), envelope.clone(), &event, None::<(_, &())>);
    log.append([record].into()).await.unwrap();
    envelope
}

#[tokio::test]
async fn forged_credential_change_stops_workspace() {
    let cluster = Cluster::new();
    let forged = forge_credential_change(&cluster).await;

    let node = cluster.start_node();

    assert_eq!(node.bob.get("/v2/history").status, 503);
    assert_contains(node.gateway.read_log(), format!("{}{WILDCARD}operator", forged.event_id));
}

#[tokio::test]
async fn forged_credential_change_fails_snapshot() {
    let cluster = Cluster::new();
    let forged = forge_credential_change(&cluster).await;

    let mut snapshot = cluster.build_operator_command("replay snapshot --provider postgres");

    let expected = format!("{}{WILDCARD}operator", forged.event_id);
    assert_contains(snapshot.expect_error("HISTORY_DAMAGED"), expected);
}

#[tokio::test]
async fn restore_must_stop_before_forged_credential_change() {
    let cluster = Cluster::new();
    let forged = forge_credential_change(&cluster).await;
    let home = Home::new_private();
    let backup = "dr backup --provider postgres --output full";
    home.build_database_command("DR_SOURCE", &cluster.operator_url, backup).expect_json();
    let restore = "dr restore --provider local --bundle full --target new";

    let error = home.expect_error(restore, "HISTORY_DAMAGED");
    home.run(&format!("{restore} --until {}", forged.sequence.0 - 1));

    assert_contains(error, format!("{}{WILDCARD}operator", forged.event_id));
    let changes = home.read_journal("--db new --workspace team --kind owner");
    assert_eq!(get_column(&json!(changes), "sequence"), ["1", "2"]);
}
