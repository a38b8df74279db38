//! The privileges of each database role.

use std::assert_matches;

use super::*;

fn as_owner(name: &Name) -> impl Fn(&mut Envelope) {
    |envelope| envelope.principal = Principal { role: Role::Owner, name: name.clone() }
}

#[tokio::test]
async fn roles_limit_appends() {
    let database = Database::migrated();
    open(&database.owner_url(), DatabaseRole::Operator)
        .await
        .append(RecordBuilder::new(&TEAM).build_commit(&["first"]))
        .await
        .unwrap();
    // `expected` says whether `role` can append each of these events: an agent's, the system's, its
    // own login's as owner, another owner's, one with an alias, and one with an erasure.
    for (role, expected) in [
        (DatabaseRole::Runtime, [true, true, false, false, false, false]),
        (DatabaseRole::Archive, [true, true, true, false, false, false]),
        (DatabaseRole::Operator, [true, true, true, false, true, true]),
        (DatabaseRole::Auditor, [false; 6]),
    ] {
        let journal = connect(&database.create_login(role), role).await;
        let log = journal.open(&TEAM).await.unwrap();
        let agent = Principal { role: Role::Agent, name: "名".repeat(100).parse().unwrap() };
        let other = OTHER;
        let kinds: [&dyn Fn(&mut Envelope); 6] = [
            &|envelope| envelope.principal = agent.clone(),
            &|_| {},
            &as_owner(journal.login_name()),
            &as_owner(&other),
            &|envelope| envelope.aliases.push(Alias::from_key(b"token")),
            &|envelope| envelope.erases.push(Sequence(1)),
        ];
        let mut allowed = Vec::new();
        for kind in kinds {
            let record = RecordBuilder::from_log(&*log).await.build_record("text", kind);
            let appended = log.append([record].into()).await;
            assert_matches!(appended, Ok(()) | Err(JournalError::Denied(_)));
            allowed.push(appended.is_ok());
        }
        assert_eq!(allowed, expected, "{role}");
    }
}

/// Returns a migrated database with one event, and a runtime login's URL.
async fn create_database_with_event() -> (Database, String) {
    let database = Database::migrated();
    let url = database.create_login(DatabaseRole::Runtime);
    open(&url, DatabaseRole::Runtime)
        .await
        .append(RecordBuilder::new(&TEAM).build_commit(&["first"]))
        .await
        .unwrap();
    (database, url)
}

fn expect_sql_error(database: &Database, url: &str, sql: &str) -> String {
    let sql = format!("set agent_bridge.workspace = team; {sql}");
    database.server.try_run_sql(url, &sql).unwrap_err()
}

#[tokio::test]
async fn runtime_login_cannot_modify_tables() {
    let (database, url) = create_database_with_event().await;
    for sql in [
        "update agent_bridge.events set private = ''",
        "delete from agent_bridge.events",
        "insert into agent_bridge.events values (2, true, 'team', '', '')",
        "update agent_bridge.heads set sequence = 0",
        "insert into agent_bridge.aliases values ('', 'team')",
        "select agent_bridge.register_control_member(gen_random_uuid(), session_user, 'operator')",
    ] {
        assert!(expect_sql_error(&database, &url, sql).contains("permission denied"), "{sql}");
    }
}

#[tokio::test]
async fn owner_cannot_rewrite_history() {
    let (database, _) = create_database_with_event().await;
    for sql in [
        "update agent_bridge.events set public = ''",
        "delete from agent_bridge.events",
        "truncate agent_bridge.events",
    ] {
        assert!(
            expect_sql_error(&database, &database.owner_url(), sql).contains("append-only"),
            "{sql}"
        );
    }
}

#[tokio::test]
async fn queries_are_isolated_by_workspace() -> Result<()> {
    let database = Database::migrated();
    let url = database.create_login(DatabaseRole::Runtime);
    let journal = connect(&url, DatabaseRole::Runtime).await;
    for name in [TEAM, OTHER] {
        journal
            .open(&name)
            .await?
            .append(RecordBuilder::new(&name).build_commit(&["text"]))
            .await?;
    }

    let select_all = "select workspace from agent_bridge.events";
    for url in [url, database.owner_url()] {
        let query = |sql: &str| database.server.try_run_sql(&url, sql).unwrap();
        assert_eq!(query(select_all), "");
        assert_eq!(query(&format!("set agent_bridge.workspace = team; {select_all}")), "team");
    }
    assert_eq!(journal.check_health().await, Health { error: None, has_row_isolation: true });
    for url in [database.owner_url(), database.superuser_url()] {
        assert_eq!(
            connect(&url, DatabaseRole::Runtime).await.check_health().await,
            Health::default()
        );
    }
    Ok(())
}

#[tokio::test]
async fn revocation_applies_to_open_connections() -> Result<()> {
    let database = Database::migrated();
    let url = database.create_login(DatabaseRole::Operator);
    let journal = connect(&url, DatabaseRole::Operator).await;
    let log = journal.open(&TEAM).await?;
    let mut builder = RecordBuilder::new(&TEAM);
    log.append(builder.build_commit(&["allowed"])).await?;
    // A session that has run `SET ROLE` keeps that role's grants after its login loses the role.
    let (session, socket) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(socket);
    session
        .batch_execute(&format!("set role {}", database.role_name(DatabaseRole::Operator)))
        .await
        .unwrap();
    let statements = [
        "set agent_bridge.workspace = team; select from agent_bridge.events",
        r"select agent_bridge.append('team', '', '', 2, false, '{\\x0101000000}', '{a}', '{}', '{}', 0)",
    ];
    session.batch_execute(&statements.join(";")).await.unwrap();

    let revoke = format!(
        "select * from agent_bridge.revoke_control_member('{}', '{}', 'operator')",
        Uuid::from_u128(1),
        journal.login_name()
    );
    assert_eq!([database.run_sql(&revoke), database.run_sql(&revoke)], ["f", "t"]);

    let appended = log.append(builder.build_commit(&["refused"])).await;
    assert_matches!(appended, Err(JournalError::Denied(_)));
    assert_matches!(log.read_after(Sequence::ZERO, 1).await, Err(JournalError::Denied(_)));
    for sql in statements {
        let error = session.batch_execute(sql).await.unwrap_err();
        assert!(error.as_db_error().unwrap().message().contains("has no"), "{error:?}");
    }
    let reused =
        database.server.try_run_sql(&database.owner_url(), &revoke.replace("revoke", "register"));
    assert!(reused.unwrap_err().contains("made a different change"));
    Ok(())
}

#[tokio::test]
async fn missing_role_error_names_remedy() {
    let database = Database::migrated();
    let other = Database::migrated();
    let foreign_login =
        other.create_login(DatabaseRole::Runtime).replace(&other.name, &database.name);

    for (url, role) in [
        (foreign_login, DatabaseRole::Runtime),
        (database.create_login(DatabaseRole::Auditor), DatabaseRole::Archive),
    ] {
        let Err(DatabaseSetupError::MissingRole { remedy, .. }) =
            PostgresJournal::connect(&url, role).await
        else {
            panic!("expected MissingRole for the {role} role");
        };
        database.run_sql(&remedy);
        connect(&url, role).await;
    }
}
