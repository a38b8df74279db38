use std::ops::RangeInclusive;

use bridge_model::{MessageId, Name, NewMessage};
use bridge_protocol::operations::HistoryQuery;
use tempfile::TempDir;

use super::*;
use crate::gateway::Owner;

fn create_cache(directory: &TempDir) -> Cache {
    let owner = Owner {
        url: "https://bridge.example.com".into(),
        workspace: Name::fixed("team"),
        agent: Name::fixed("ann"),
    };
    Cache::new(EdgeDirectory::new(directory.path(), owner))
}

fn build_broadcasts(sender: &'static str, sequences: RangeInclusive<u64>) -> Vec<Arc<Message>> {
    let build_broadcast = |sequence: u64| {
        let message = NewMessage::new(Name::fixed("note"), "text".parse().unwrap());
        let id = MessageId::from_v1_number(sequence as i64);
        let message =
            message.complete(&Name::fixed("team"), &Name::fixed(sender), id, crate::now());
        Arc::new(Message { sequence: Sequence(sequence), ..message.unwrap() })
    };
    sequences.map(build_broadcast).collect()
}

fn to_page(messages: &[Arc<Message>]) -> Page<'_> {
    Page { messages, ..Page::default() }
}

fn build_retractions(epoch: u64, position: u64, erased: &[Arc<Message>]) -> Retractions {
    let message_ids = erased.iter().map(|message| message.id).collect();
    Retractions { epoch: Sequence(epoch), message_ids, position: Sequence(position), more: false }
}

fn read_first_page(cache: &Cache) -> (Vec<u64>, u64) {
    let page = cache.read_page(&HistoryQuery { limit: 3, ..HistoryQuery::default() });
    (page.messages.iter().map(|message| message.sequence.0).collect(), page.complete_through.0)
}

#[test]
fn sent_messages_do_not_evict_received_messages() {
    let directory = TempDir::new().unwrap();
    let cache = create_cache(&directory);
    cache.store_page(to_page(&build_broadcasts("bob", 1..=1)), Some(InvalidationCursor::default()));

    cache.store_page(
        to_page(&build_broadcasts("ann", 2..=MAX_MESSAGES as u64 + 3)),
        Some(InvalidationCursor::default()),
    );

    assert_eq!(cache.count_messages(), MAX_MESSAGES + 1);
    assert_eq!(read_first_page(&cache).0, [1, 4, 5]);
}

#[test]
fn storing_stale_page_rewinds_cursor() {
    let directory = TempDir::new().unwrap();
    let cache = create_cache(&directory);
    let erased = build_broadcasts("bob", 5..=5);
    let stale_cursor = cache
        .apply_retractions(InvalidationCursor::default(), &build_retractions(0, 6, &[]))
        .unwrap();
    cache.apply_retractions(stale_cursor, &build_retractions(0, 9, &erased)).unwrap();

    cache.store_page(to_page(&erased), Some(stale_cursor));

    assert_eq!(cache.read_state().invalidation_cursor.position, Some(Sequence(6)));
    cache
        .apply_retractions(
            cache.read_state().invalidation_cursor,
            &build_retractions(0, 9, &erased),
        )
        .unwrap();
    assert_eq!(cache.count_messages(), 0);
}

#[test]
fn replaced_history_clears_cache() {
    for retractions in [build_retractions(1000, 1000, &[]), build_retractions(0, 4, &[])] {
        let directory = TempDir::new().unwrap();
        let cache = create_cache(&directory);
        let cursor = cache
            .apply_retractions(InvalidationCursor::default(), &build_retractions(0, 9, &[]))
            .unwrap();
        assert_eq!(cache.store_page(to_page(&build_broadcasts("bob", 7..=9)), Some(cursor)), 3);

        cache.apply_retractions(cursor, &retractions).unwrap();

        assert_eq!(cache.count_messages(), 0);
    }
}

#[test]
fn page_is_complete_only_up_to_first_gap() {
    let directory = TempDir::new().unwrap();
    let cache = create_cache(&directory);
    let messages = build_broadcasts("bob", 1..=9);
    let range = Some(PulledRange { after: Sequence::ZERO, through: Sequence(2).into() });
    cache
        .store_page(Page { range, ..to_page(&messages[..2]) }, Some(InvalidationCursor::default()));
    cache.store_page(to_page(&messages[7..]), Some(InvalidationCursor::default()));
    assert_eq!(read_first_page(&cache), (vec![1, 2, 8], 2));

    fs::write(cache.list_entries()[1].get_path(&cache.path), "damaged").unwrap();

    assert_eq!(read_first_page(&cache), (vec![1, 8, 9], 1));
}

fn encode_output(message: &Message) -> bytes::Bytes {
    serde_json::json!({"message": message, "created": true}).to_string().into()
}

#[tokio::test(start_paused = true)]
async fn burst_of_sends_is_written_together() {
    let directory = tempfile::tempdir().unwrap();
    let cache = create_cache(&directory);
    let other_process = create_cache(&directory);

    for message in build_broadcasts("ann", 1..=100) {
        cache.store_sent_message(encode_output(&message));
    }
    assert_eq!(other_process.count_messages(), deferred::MAX_IMMEDIATE_WRITES);

    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(other_process.count_messages(), 100);
}

#[tokio::test(start_paused = true)]
async fn retraction_removes_deferred_message() {
    let directory = tempfile::tempdir().unwrap();
    let cache = create_cache(&directory);
    let messages = build_broadcasts("ann", 1..=100);
    messages.iter().for_each(|message| cache.store_sent_message(encode_output(message)));

    let retractions = build_retractions(0, 101, &messages[99..]);
    cache.apply_retractions(InvalidationCursor::default(), &retractions).unwrap();

    assert_eq!(cache.count_messages(), 99);
}
