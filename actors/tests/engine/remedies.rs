//! The owner's bulk actions on the deliveries that a filter selects.

use bridge_actors::commands::{self, DeadLetterUpdate, DeadLetterUpdateCounts};
use bridge_model::delivery::{Command, Disposition, Remedy};
use bridge_model::{Name, Sequence};
use bridge_protocol::operations::DeadLetterFilter;
use serde_json::json;

use crate::fixture::{TestEngine, create_caller};

/// The number of messages that one call examines.
const PAGE_SIZE: usize = 1024;

/// Sends a job, and brings it into a state to which `action` applies.
async fn create_candidate(
    fixture: &TestEngine,
    action: Remedy,
    sender: &'static str,
    recipient: &'static str,
) {
    let job = json!({"type": "job", "content": "job", "targets": [recipient]});
    fixture.send_message(sender, job).await.unwrap();
    if action != Remedy::Cancel {
        let delivery = fixture.claim_next(recipient).await.unwrap().delivery;
        let holder = create_caller(recipient).to_holder(delivery.lease_token.unwrap());
        let error = "failed".parse().unwrap();
        let nack = Command::Nack { holder, error, disposition: Disposition::Dead, jitter: 0.0 };
        fixture.change_delivery(recipient, delivery.id, nack).await.unwrap();
    }
}

#[tokio::test]
async fn first_page_skips_other_recipients_and_sources() {
    for action in [Remedy::Cancel, Remedy::Requeue] {
        let fixture = TestEngine::new().await;
        for _ in 0..PAGE_SIZE {
            create_candidate(&fixture, action, "ann", "bob").await;
        }
        for (sender, recipient) in [("ann", "cat"), ("dan", "cat"), ("dan", "bob")] {
            create_candidate(&fixture, action, sender, recipient).await;
        }
        let workspace = fixture.open_workspace().await;

        for (source, recipient, changed) in
            [(None, Some("cat"), 2), (Some("dan"), None, 2), (Some("dan"), Some("bob"), 1)]
        {
            let (source, recipient) = (source.map(Name::fixed), recipient.map(Name::fixed));
            let filter = DeadLetterFilter { source, recipient, ..DeadLetterFilter::default() };
            let update =
                DeadLetterUpdate { action, filter, after: Sequence::ZERO, is_dry_run: true };
            let owner = Name::fixed("owner");

            let counts = commands::update_dead_letters(&workspace, &owner, update).await.unwrap();

            assert_eq!(counts, DeadLetterUpdateCounts { changed, expired: 0, resume_after: None });
        }
    }
}
