//! Duplicate detection by an idempotency key.

use crate::fixture::TestEngine;

#[tokio::test]
async fn default_key_identifies_its_message() {
    let fixture = TestEngine::new().await;
    let id = "01a2f8d4-f70e-773f-bcf0-995ca52bc57d";
    let key = format!("agent-bridge:id:{id}");
    let message = serde_json::json!({"type": "note", "content": "one", "idempotencyKey": key});
    let mut with_id = message.clone();
    with_id["id"] = id.into();
    let first = fixture.send_message("ann", with_id).await.unwrap();

    let repeat = fixture.send_message("ann", message.clone()).await.unwrap();
    let other_sender = fixture.send_message("bob", message).await.unwrap();

    assert_eq!((repeat.created, repeat.message), (false, first.message));
    assert!(other_sender.created);
}
