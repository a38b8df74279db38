//! Lost responses, stalled writers, corrupt rows and failovers.

use std::assert_matches;

use bridge_model::EpochCause;

use super::*;

#[tokio::test]
async fn retried_append_is_stored_once() -> Result<()> {
    let database = Database::migrated();
    let proxy = Proxy::start(&database.server);
    let log = open(
        &proxy.rewrite_url(&database.create_login(DatabaseRole::Runtime)),
        DatabaseRole::Runtime,
    )
    .await;
    let mut builder = RecordBuilder::new(&TEAM);

    for (text, fault) in [("first", Fault::LoseReply), ("second", Fault::LoseRequest)] {
        proxy.inject_fault(text, fault);
        log.append(builder.build_commit(&[text])).await?;
        assert!(proxy.has_triggered_all_faults());
    }

    assert_eq!(read_texts(&*log).await?, ["first", "second"]);
    Ok(())
}

#[tokio::test]
async fn idle_writer_loses_lock() -> Result<()> {
    let log =
        open(&Database::migrated().create_login(DatabaseRole::Runtime), DatabaseRole::Runtime)
            .await;
    let (_, idle_lock) = log.acquire_write_lock(Head::default()).await?;

    log.append(RecordBuilder::new(&TEAM).build_commit(&["accepted"])).await?;

    let late = idle_lock.unwrap().append(RecordBuilder::new(&TEAM).build_commit(&["late"])).await;
    assert_eq!(late, Err(JournalError::Conflict));
    Ok(())
}

#[tokio::test]
async fn stalled_writer_is_terminated() -> Result<()> {
    let database = Database::migrated();
    let proxy = Proxy::start(&database.server);
    let url = database.create_login(DatabaseRole::Runtime);
    let stalled_log = open(&proxy.rewrite_url(&url), DatabaseRole::Runtime).await;
    proxy.inject_fault("stalled", Fault::Stall);
    tokio::spawn(async move {
        stalled_log.append(RecordBuilder::new(&TEAM).build_commit(&["stalled"])).await
    });
    let locks = "select count(*) from pg_locks join pg_database on oid = database
        where locktype = 'advisory' and datname = current_database()";
    wait_until(async || database.run_sql(locks) == "1").await;

    let log = open(&url, DatabaseRole::Runtime).await;
    log.append(RecordBuilder::new(&TEAM).build_commit(&["accepted"])).await?;

    assert_eq!(read_texts(&*log).await?, ["accepted"]);
    Ok(())
}

#[tokio::test]
async fn row_corruption_names_its_event() {
    let database = Database::migrated();
    let journal =
        connect(&database.create_login(DatabaseRole::Runtime), DatabaseRole::Runtime).await;
    let flip_bit = |column, bit_index| {
        format!("set {column} = set_bit({column}, {bit_index}, 1 - get_bit({column}, {bit_index}))")
    };
    let update_second_row =
        |change| format!("update agent_bridge.events {change} where sequence = 2 and");
    let cases = [
        (update_second_row(flip_bit("public", "9")), 2),
        (update_second_row(flip_bit("public", "800")), 2),
        (update_second_row(flip_bit("public", "length(public) * 8 - 1")), 2),
        (update_second_row(flip_bit("private", "3")), 2),
        (update_second_row(flip_bit("private", "length(private) * 8 - 1")), 2),
        (update_second_row("set sequence = 66".into()), 66),
        ("delete from agent_bridge.events where sequence = 2 and".into(), 2),
        ("delete from agent_bridge.events where sequence = 3 and".into(), 3),
        (format!("update agent_bridge.heads {} where", flip_bit("hash", "5")), 3),
    ];
    for (index, (statement, position)) in cases.into_iter().enumerate() {
        let name: Name = format!("w{index}").parse().unwrap();
        let log = journal.open(&name).await.unwrap();
        log.append(RecordBuilder::new(&name).build_commit(&["a", "b", "c"])).await.unwrap();
        assert_eq!(read_texts(&*log).await.unwrap().len(), 3);

        database.run_sql_as_superuser(&format!("{statement} workspace = '{name}'"));

        let Err(JournalError::Corrupted(corruption)) = read_texts(&*log).await else {
            panic!("{statement}")
        };
        assert_eq!(corruption.sequence, Sequence(position), "{statement}");
    }
}

#[tokio::test]
async fn tail_distinguishes_rewind_from_gap() -> Result<()> {
    let database = Database::migrated();
    let log = open(&database.create_login(DatabaseRole::Runtime), DatabaseRole::Runtime).await;
    let commit = RecordBuilder::new(&TEAM).build_commit(&["a", "b", "c"]);
    log.append(commit.clone()).await?;

    database.run_sql_as_superuser("delete from agent_bridge.events where sequence = 2");

    assert_matches!(log.read_tail(commit[0].head()).await, Err(JournalError::Corrupted(_)));
    let lost = RecordBuilder::new(&TEAM).build_commit(&["w", "x", "y", "z"]);
    for record in &lost[1..] {
        assert_eq!(log.read_tail(record.head()).await, Err(JournalError::Rewound));
    }
    Ok(())
}

#[tokio::test]
async fn failover_requires_new_epoch() -> Result<()> {
    let database = Database::create_on(&Server::start()).migrate();
    let proxy = Proxy::start(&database.server);
    let url = proxy.rewrite_url(&database.create_login(DatabaseRole::Runtime));
    let old = open(&url, DatabaseRole::Runtime).await;
    let mut builder = RecordBuilder::new(&TEAM);
    old.append(builder.build_commit(&["copied"])).await?;
    let standby = database.server.start_standby(false);
    old.append(builder.clone().build_commit(&["lost"])).await?;

    database.server.crash();
    standby.promote();
    proxy.set_upstream(&standby);

    assert_eq!(old.fetch(&[Sequence(2)]).await, Err(JournalError::Rewound));
    let log = open(&url, DatabaseRole::Runtime).await;
    assert_eq!(log.read_end().await?.needs_epoch, Some(EpochCause::Rewound));
    assert_eq!(
        log.append(builder.clone().build_commit(&["reused"])).await,
        Err(JournalError::Conflict)
    );
    log.append(builder.build_epoch(1_000)).await?;
    assert_eq!(log.read_end().await?.needs_epoch, None);
    assert_eq!(read_texts(&*log).await?, ["copied", "epoch"]);
    Ok(())
}

#[tokio::test]
async fn cancelled_replica_wait_is_retried() -> Result<()> {
    let database = Database::create_on(&Server::start()).migrate();
    let log = open(&database.create_login(DatabaseRole::Runtime), DatabaseRole::Runtime).await;
    let server = &database.server;
    let waiting = "from pg_stat_activity where wait_event = 'SyncRep' and query like '%.append(%'";
    server.set_parameter("synchronous_standby_names", "absent");
    // The server's processes apply a new setting at different times, so retry until an append
    // blocks.
    let mut builder = RecordBuilder::new(&TEAM);
    let append = loop {
        let log = log.clone();
        let commit = builder.build_commit(&["replicated"]);
        let append = tokio::spawn(async move { log.append(commit).await });
        let is_waiting = || !server.run_sql(&format!("select pid {waiting}")).is_empty();
        wait_until(async || append.is_finished() || is_waiting()).await;
        if !append.is_finished() {
            break append;
        }
    };

    server.run_sql(&format!("select pg_cancel_backend(pid) {waiting}"));

    let replica_wait_sql = "select count(*) > 0 from pg_stat_activity
        where wait_event = 'SyncRep' and query like '%await_replicas%'";
    wait_until(async || append.is_finished() || server.run_sql(replica_wait_sql) == "t").await;
    assert!(!append.is_finished());
    server.set_parameter("synchronous_standby_names", "");
    append.await.unwrap()?;
    assert_eq!(log.read_end().await?.head, builder.head);
    Ok(())
}

#[tokio::test]
async fn unresponsive_host_is_skipped() {
    let unresponsive = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("@{},", unresponsive.local_addr().unwrap());
    let url = Database::migrated().create_login(DatabaseRole::Runtime).replace('@', &hosts);

    let journal = connect(&format!("{url}?connect_timeout=2"), DatabaseRole::Runtime).await;

    assert_eq!(journal.list_workspaces().await, Ok(Vec::new()));
}

#[tokio::test]
async fn read_only_primary_is_abandoned() -> Result<()> {
    let old = Server::start();
    let url = Database::create_on(&old).migrate().create_login(DatabaseRole::Runtime);
    let new = old.start_standby(false);
    let (first_host, name) = url.rsplit_once('/').unwrap();
    let multi_host_url = format!("{first_host},127.0.0.1:{}/{name}", new.port());
    let idle = connect(&multi_host_url, DatabaseRole::Runtime).await;
    let busy = connect(&multi_host_url, DatabaseRole::Runtime).await;
    let logs = [idle.open(&TEAM).await?, busy.open(&TEAM).await?];

    old.set_parameter("default_transaction_read_only", "on");

    wait_until(async || idle.check_health().await.error.is_some()).await;
    wait_until(async || logs[1].publish_deadline(Head::default(), None).await.is_err()).await;
    new.promote();
    for log in logs {
        assert_eq!(log.read_end().await, Err(JournalError::Rewound));
    }
    busy.open(&TEAM)
        .await?
        .append(RecordBuilder::new(&TEAM).build_commit(&["on the new primary"]))
        .await
}
