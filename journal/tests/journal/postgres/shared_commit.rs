//! Appends of several workspaces that share one commit.

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, join_all};
use futures_util::stream::FuturesOrdered;

use super::*;

const WORKSPACE_COUNT: usize = 6;
/// The appends that start first are sent by themselves, and the others form one group.
const UNGROUPED_APPEND_COUNT: usize = 2;

async fn open_logs(url: &str) -> Vec<(Name, Arc<dyn Log>)> {
    let journal = connect(url, DatabaseRole::Runtime).await;
    let mut logs = Vec::new();
    for index in 0..WORKSPACE_COUNT {
        let name: Name = format!("team{index}").parse().unwrap();
        logs.push((name.clone(), journal.open(&name).await.unwrap()));
    }
    logs
}

/// Each workspace gets a different number of events, so a wrong slice of the parts is detected.
fn list_texts(index: usize) -> Vec<String> {
    (0..=index).map(|number| format!("text {index}.{number}")).collect()
}

fn list_appends(logs: &[(Name, Arc<dyn Log>)]) -> impl Iterator<Item = BoxFuture<'_, Result<()>>> {
    logs.iter().enumerate().map(|(index, (name, log))| {
        let texts = list_texts(index);
        let texts = Vec::from_iter(texts.iter().map(String::as_str));
        log.append(RecordBuilder::new(name).build_commit(&texts))
    })
}

async fn append_concurrently(logs: &[(Name, Arc<dyn Log>)]) -> Vec<Result<()>> {
    join_all(list_appends(logs)).await
}

async fn assert_stored_once(logs: &[(Name, Arc<dyn Log>)]) {
    for (index, (_, log)) in logs.iter().enumerate() {
        assert_eq!(read_texts(&**log).await.unwrap(), list_texts(index));
    }
}

#[tokio::test]
async fn workspaces_share_one_transaction() {
    let database = Database::migrated();
    let logs = open_logs(&database.create_login(DatabaseRole::Runtime)).await;

    assert_eq!(append_concurrently(&logs).await, vec![Ok(()); WORKSPACE_COUNT]);

    assert_stored_once(&logs).await;
    let sql = "select count(distinct moved_by) from agent_bridge.heads";
    assert_eq!(database.run_sql_as_superuser(sql), (UNGROUPED_APPEND_COUNT + 1).to_string());
}

#[tokio::test]
async fn conflict_affects_only_its_workspace() {
    let mut logs = open_logs(&Database::migrated().create_login(DatabaseRole::Runtime)).await;
    let (name, log) = logs.last().unwrap();
    log.append(RecordBuilder::new(name).build_commit(&["earlier"])).await.unwrap();

    let mut results = append_concurrently(&logs).await;

    assert_eq!(results.pop(), Some(Err(JournalError::Conflict)));
    assert_eq!(results, vec![Ok(()); WORKSPACE_COUNT - 1]);
    let (_, log) = logs.pop().unwrap();
    assert_eq!(read_texts(&*log).await.unwrap(), ["earlier"]);
    assert_stored_once(&logs).await;
}

#[tokio::test]
async fn locked_workspace_delays_no_other() {
    let database = Database::migrated();
    let logs = open_logs(&database.create_login(DatabaseRole::Runtime)).await;
    let (_, lock) = logs.last().unwrap().1.acquire_write_lock(Head::default()).await.unwrap();
    let mut appends = FuturesOrdered::from_iter(list_appends(&logs));

    for _ in 1..WORKSPACE_COUNT {
        assert_eq!(appends.next().await, Some(Ok(())));
    }

    // A statement that had waited for the lock would have included the locked workspace.
    let sql = format!(
        "select count(*) from agent_bridge.heads where moved_by =
          (select moved_by from agent_bridge.heads where workspace = 'team{UNGROUPED_APPEND_COUNT}')"
    );
    let expected_count = WORKSPACE_COUNT - UNGROUPED_APPEND_COUNT - 1;
    assert_eq!(database.run_sql_as_superuser(&sql), expected_count.to_string());
    lock.unwrap().append([].into()).await.unwrap();
    assert_eq!(appends.next().await, Some(Ok(())));
    assert_stored_once(&logs).await;
}

#[tokio::test]
async fn lost_reply_stores_each_append_once() {
    let database = Database::migrated();
    let proxy = Proxy::start(&database.server);
    let logs = open_logs(&proxy.rewrite_url(&database.create_login(DatabaseRole::Runtime))).await;
    proxy.inject_fault(&list_texts(UNGROUPED_APPEND_COUNT)[0], Fault::LoseReply);

    assert_eq!(append_concurrently(&logs).await, vec![Ok(()); WORKSPACE_COUNT]);

    assert!(proxy.has_triggered_all_faults());
    assert_stored_once(&logs).await;
}
