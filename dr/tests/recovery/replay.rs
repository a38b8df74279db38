//! Verification, event listing, past state and index rebuilds.

use std::assert_matches;

use bridge_journal::{Chain, Head};
use bridge_model::delivery::DeliveryState;
use bridge_projections::{decode_event, decode_private_payload};

use super::*;

#[tokio::test]
async fn anchor_detects_truncation_and_rehashing() {
    let node = TestNode::new().await;
    for content in ["first", "second", "third"] {
        node.try_send(json!({"type": "note", "content": content})).await.unwrap();
    }
    let anchor = verify_workspace(&node.to_history(), &TEAM, &[]).await.unwrap().anchor;
    let anchors = [anchor.to_string().parse().unwrap()];
    node.send("later").await;
    assert_eq!(verify_workspace(&node.to_history(), &TEAM, &anchors).await.unwrap().events, 4);
    let reader = node.to_history().open_reader(&TEAM).await.unwrap();

    for sequences in [&[1, 2][..], &[1, 3, 4]] {
        let forgery = create_private_directory();
        let mut head = Head::default();
        let log = open_journal(forgery.path()).open(&TEAM).await.unwrap();
        for &sequence in sequences {
            let original = reader.find_record(Sequence(sequence)).await.unwrap().unwrap();
            let event = decode_event(&original).unwrap();
            let private = decode_private_payload(&original).unwrap().unwrap();
            let mut builder = RecordBuilder::for_system(Chain::new(&TEAM), node.clock.now());
            let forged = builder.build(head, head.sequence.next(), &event, private);
            head = forged.head();
            log.append([forged].into()).await.unwrap();
        }
        let forged = History::new(ReadOnlySegmentSource::new(forgery.path().join("journal")));

        assert!(verify_workspace(&forged, &TEAM, &[]).await.is_ok());
        let error = verify_workspace(&forged, &TEAM, &anchors).await.unwrap_err();
        assert_matches!(error, RecoveryError::AnchorLost { sequence: Sequence(3) });
    }
}

#[tokio::test]
async fn log_filters_select_events() {
    let node = TestNode::new().await;
    let job = node.send("job").await;
    let delivery = node.claim().await.unwrap();
    node.clock.advance_ms(1000);
    node.settle(&delivery, Some("error text")).await.unwrap();
    node.try_send(json!({"type": "note", "content": "x", "targets": ["other"]})).await.unwrap();

    for (filter, expected) in [
        (EventFilter { message_id: Some(job.id), ..EventFilter::default() }, &[1, 2, 3][..]),
        (EventFilter { agent: Some(WORKER), ..EventFilter::default() }, &[1, 2, 3]),
        (EventFilter { agent: Some(LEAD), ..EventFilter::default() }, &[1, 4]),
        (EventFilter { kinds: vec![EventKind::Delivery], ..EventFilter::default() }, &[2, 3]),
        (EventFilter { since: Some(node.clock.now()), ..EventFilter::default() }, &[3, 4]),
        (EventFilter { until: Some(job.created_at), ..EventFilter::default() }, &[1, 2]),
    ] {
        let events = list_log_entries(&node.to_history(), filter.clone()).await;
        let sequences = Vec::from_iter(events.iter().map(|event| event.sequence.0));
        assert_eq!(sequences, expected, "{filter:?}");
    }
}

#[tokio::test]
async fn log_omits_text_by_default_and_lease_tokens_always() {
    let node = TestNode::new().await;
    node.send("private text").await;
    let delivery = node.claim().await.unwrap();
    node.settle(&delivery, Some("error text")).await.unwrap();
    let serialize_log = async |with_text| {
        json!(
            list_log_entries(
                &node.to_history(),
                EventFilter { with_text, ..EventFilter::default() }
            )
            .await
        )
        .to_string()
    };

    let without_text = serialize_log(false).await;
    let with_text = serialize_log(true).await;

    for text in ["private text", "error text"] {
        assert!(with_text.contains(text) && !without_text.contains(text), "{text}");
    }
    assert!(!with_text.contains(&delivery.lease_token.unwrap().to_string()));
}

#[tokio::test]
async fn log_detail_depends_on_the_kind() {
    let node = TestNode::new().await;
    let credential_id = node.provision("token").await;
    let id = node.send("job").await.id;
    node.claim().await.unwrap();
    node.erase(Erasure::Messages(vec![id])).await;

    let events = json!(list_log_entries(&node.to_history(), EventFilter::default()).await);

    let change = json!({"action": "provision", "credentialId": credential_id, "agent": WORKER});
    assert_eq!(events[0]["detail"]["change"], change);
    let published = json!({"messageId": id, "source": LEAD, "targets": [WORKER], "priority": "info", "erased": true});
    assert_eq!(events[1]["detail"].to_string(), published.to_string());
    assert_eq!(events[2]["detail"]["action"], "claim");
    assert_eq!(events[4]["detail"], json!({"messageIds": [id]}));
}

#[tokio::test]
async fn state_is_replayed_to_a_point() {
    let node = TestNode::new().await;
    let first = node.send("first").await;
    let second = node.send("second").await;
    node.clock.advance_ms(1000);
    node.settle(&node.claim().await.unwrap(), None).await.unwrap();
    let worker = Caller::local(WORKER);
    let workspace = node.open_workspace().await;
    let token = node.generate_idempotency_token();
    commands::record_receipts(&workspace, &worker, token, vec![first.id]).await.unwrap();
    let history = node.to_history();
    let get_state_at = async |point| {
        let query = AgentQuery { agent: WORKER, limit: 5 };
        let state = replay_state(&history, &TEAM, point, Some(query)).await;
        state.unwrap().agents.remove(0)
    };
    let to_counts = |state: AgentState| {
        (
            state.inbox,
            state.unread,
            state.queue[&DeliveryState::Pending],
            state.queue[&DeliveryState::Acked],
        )
    };

    assert_eq!(to_counts(get_state_at(Moment::Sequence(first.sequence)).await), (1, 1, 1, 0));
    assert_eq!(to_counts(get_state_at(Moment::Time(second.created_at)).await), (2, 2, 2, 0));
    assert_eq!(to_counts(get_state_at(Moment::END).await), (2, 1, 1, 1));
    let detail = get_state_at(Moment::END).await.detail.unwrap();
    let read: Vec<_> = detail.messages.iter().map(|entry| (entry.id, entry.read)).collect();
    assert_eq!(read, [(second.id, false), (first.id, true)]);
    assert_eq!(detail.open_deliveries[0].message_id, second.id);
}

#[tokio::test]
async fn running_engine_adopts_a_rebuilt_index() {
    let node = TestNode::new().await;
    node.send("before").await;
    let node = node.restart(|_| ()).await;
    let index = node.directory.path().join("index");
    let rebuilt_index = IndexStore::rebuilt_index_path(&index);
    node.send("during").await;
    assert_eq!(
        rebuild_index(&node.to_history(), Some(&index)).await.unwrap()[0].1.sequence,
        Sequence(2)
    );
    assert!(rebuilt_index.exists());
    node.send("after").await;

    node.engine.adopt_rebuilt_index().await;

    assert_eq!(node.read_inbox().await, ["before", "during", "after"]);
    assert!(!rebuilt_index.exists());
}
