//! Behaviour specific to the PostgreSQL journal, tested against real servers.

mod faults;
mod poolers;
mod privileges;
mod schema;
mod shared_commit;
mod tls;

use std::assert_matches;
use std::time::Duration;

use test_postgres::{Database, Fault, Proxy, Server};

use super::*;

async fn connect(url: &str, role: DatabaseRole) -> PostgresJournal {
    PostgresJournal::connect(url, role).await.unwrap()
}

async fn open(url: &str, role: DatabaseRole) -> Arc<dyn Log> {
    connect(url, role).await.open(&TEAM).await.unwrap()
}

/// Polls `condition` until it holds, and panics after 30 seconds.
async fn wait_until(mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), polling)
        .await
        .expect("the condition did not hold within 30 s");
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_writers_keep_one_chain() {
    let url = Database::migrated().create_login(DatabaseRole::Runtime);
    let write = async |url: String, writer: usize| {
        let log = open(&url, DatabaseRole::Runtime).await;
        let mut builder = RecordBuilder::new(&TEAM);
        let mut count = 0;
        while count < 20 {
            // Half of the writers take the write lock, and half append without it.
            let (tail, write_lock) = match writer % 2 {
                0 => log.acquire_write_lock(builder.head).await.unwrap(),
                _ => (log.read_tail(builder.head).await.unwrap(), None),
            };
            tail.records.iter().for_each(|record| builder.head.advance(record).unwrap());
            let commit = builder.clone().build_commit(&[&format!("{writer}.{count}")]);
            let appended = match write_lock {
                Some(write_lock) => write_lock.append(commit).await,
                None => log.append(commit).await,
            };
            match appended {
                Ok(()) => count += 1,
                Err(error) => assert_eq!(error, JournalError::Conflict),
            }
        }
    };
    let writers: tokio::task::JoinSet<_> =
        (0..4).map(|writer| write(url.clone(), writer)).collect();
    writers.join_all().await;

    let mut stored_texts = read_texts(&*open(&url, DatabaseRole::Auditor).await).await.unwrap();
    assert_eq!(stored_texts.len(), 80);
    stored_texts.sort();
    stored_texts.dedup();
    assert_eq!(stored_texts.len(), 80);
}

#[tokio::test]
async fn multi_statement_commit_is_atomic() -> Result<()> {
    let database = Database::migrated();
    let large_text = "x".repeat(1 << 20);
    let log = open(&database.create_login(DatabaseRole::Runtime), DatabaseRole::Runtime).await;
    let mut builder = RecordBuilder::new(&TEAM);
    let commit = builder.build_commit(&[&*large_text; 10]);
    let forbidden = [commit.to_vec(), builder.build_erasure(1).to_vec()].concat();

    assert_matches!(log.append(forbidden.into()).await, Err(JournalError::Denied(_)));
    assert_eq!(log.read_end().await?.head, Head::default());

    log.append(commit.clone()).await?;
    let tail = log.read_tail(Head::default()).await?;
    assert!(!tail.is_complete && tail.records == commit[..8]);
    assert!(log.read_tail(commit[7].head()).await?.is_complete);
    Ok(())
}

#[tokio::test]
async fn planner_statistics_omit_private_text() -> Result<()> {
    let database = Database::migrated();
    let log = open(&database.create_login(DatabaseRole::Runtime), DatabaseRole::Runtime).await;
    log.append(RecordBuilder::new(&TEAM).build_commit(&["one", "two", "three"])).await?;

    database.run_sql_as_superuser("analyze agent_bridge.events");

    let sampled = "select string_agg(attname, ' ' order by attname) from pg_stats
        where tablename = 'events'";
    assert_eq!(database.run_sql_as_superuser(sampled), "is_landmark public sequence workspace");
    Ok(())
}

#[tokio::test]
async fn notifies_of_appends_and_overdue_deadlines() -> Result<()> {
    let url = Database::migrated().create_login(DatabaseRole::Runtime);
    let mut notifications = connect(&url, DatabaseRole::Runtime).await.subscribe().unwrap();
    assert_eq!(notifications.recv().await, Some(ChangeNotification::Unknown));

    open(&url, DatabaseRole::Runtime)
        .await
        .append(RecordBuilder::new(&TEAM).build_commit(&["one"]))
        .await?;

    wait_until(async || {
        notifications.recv().await == Some(ChangeNotification::Appended(TEAM, Sequence(1)))
    })
    .await;
    wait_until(async || notifications.recv().await == Some(ChangeNotification::Due(TEAM))).await;
    Ok(())
}

#[tokio::test]
async fn restore_is_atomic_and_never_overwrites() -> Result<()> {
    let database = Database::empty();
    let commit = RecordBuilder::new(&TEAM).build_commit(&["restored"]);
    let url = database.owner_url();
    let mut abandoned = PostgresDestination::create(&url).await?;
    abandoned.append(&TEAM, commit.clone()).await?;
    drop(abandoned);

    let mut destination = PostgresDestination::create(&url).await?;
    destination.append(&TEAM, commit).await?;
    assert_eq!(connect(&url, DatabaseRole::Auditor).await.list_workspaces().await?, []);
    destination.publish().await?;

    assert_eq!(read_texts(&*open(&url, DatabaseRole::Auditor).await).await?, ["restored"]);
    assert_eq!(PostgresDestination::create(&url).await.err(), Some(DatabaseSetupError::NotEmpty));
    Ok(())
}
