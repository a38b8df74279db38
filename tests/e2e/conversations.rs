//! `ask`, `reply` and `trail`.

use bridge_model::DomainError;
use serde_json::json;

use crate::support::*;

#[test]
fn reply_answers_ask_and_acks_delivery() {
    let home = Home::new();
    let mut ask = home.build_command("ask --as lead --target bob --project p ready?").start();
    let Claim { message_id, lease_token, .. } = home.claim_next("bob");

    let sent = home
        .run(&format!("reply --as bob --message-id {message_id} --lease-token {lease_token} yes"));

    assert_eq!(sent["delivery"]["state"], "acked");
    let reply = &ask.wait_for_exit().expect_json(0)["reply"];
    assert_eq!(reply, &sent["message"]);
    assert_eq!(
        get_fields(reply, "replyToId causationId threadId project"),
        json!([message_id, message_id, message_id, "p"])
    );
    // The reply creates no delivery for the agent that asked.
    assert_eq!(home.run_with_code("pending --as lead", 1)["available"], false);
}

#[test]
fn reply_with_lease_is_idempotent() {
    let home = Home::new();
    home.run_with_code("ask --as lead --target bob --timeout-ms 0 ready?", 2);
    let Claim { message_id, lease_token, .. } = home.claim_next("bob");
    let reply = format!("reply --as bob --message-id {message_id} --lease-token {lease_token}");
    home.run(&format!("{reply} yes"));

    assert_eq!(home.run(&format!("{reply} yes"))["created"], false);
    assert_contains(home.expect_failure(&format!("{reply} no")), DomainError::KeyReused);

    let thread = home.run(&format!("history --as lead --mailbox all --thread-id {message_id}"));
    assert_eq!(get_contents(&thread), ["ready?", "yes"]);
}

#[test]
fn reply_with_lost_lease_is_not_sent() {
    let home = Home::new();
    home.run("send --as lead --target bob job");
    let claim = home.claim_next("bob");
    home.run(&format!("nack --as bob {} --error failed", claim.to_arguments()));
    let Claim { message_id, delivery_id, lease_token } = claim;

    let error = home.expect_failure(&format!(
        "reply --as bob --message-id {message_id} --lease-token {lease_token} late"
    ));

    assert_contains(error, DomainError::LeaseLost(delivery_id.parse().unwrap()));
    assert!(home.read_inbox("--as lead").is_empty());
}

#[test]
fn only_recipient_can_reply() {
    let home = Home::new();
    let id = home.send_message("--as lead --target bob job");

    let error = home.expect_failure(&format!("reply --as eve --message-id {id} hi"));

    assert_contains(error, DomainError::NotInInbox(id.parse().unwrap()));
    assert!(home.read_inbox("--as lead").is_empty());
}

#[test]
fn reply_with_lease_requires_settle_scope() {
    let home = Home::new();
    home.run("send --as lead --target bob job");
    let claim = home.claim_next("bob");
    let token = home.provision_token("--workspace default --identity bob --scope messages:write");
    let gateway = Gateway::start(&home, "");

    let response = gateway.create_client(&token).post(
        &format!("/v2/messages/{}/reply", claim.message_id),
        json!({"content": "done", "leaseToken": claim.lease_token}),
    );

    assert_eq!(response.get_error(), (403, "insufficient_scope"));
}

#[test]
fn ask_timeout_reports_unread_request() {
    let home = Home::new();
    home.run("send --as worker hello");

    let output =
        home.run_with_code("ask --as lead --target wroker --allow-unknown --timeout-ms 0 hi", 2);

    assert_eq!(output["unknownTargets"][0]["nearMatches"], json!(["worker"]));
    assert_eq!(output["delivery"]["state"], "pending");
    assert_contains(&output["note"], "has not read");
}

#[test]
fn ask_can_be_resumed_after_timeout() {
    let home = Home::new();
    let ask = "ask --as lead --target worker --timeout-ms 20 --idempotency-key once job";
    home.run_with_code(ask, 2);
    let id = home.claim_next("worker").message_id;

    let timed_out = home.build_command(ask).capture_output();
    let output = timed_out.expect_json(2);
    assert_eq!(output["delivery"]["state"], "claimed");
    assert_contains(&output["note"], "worker is working");

    let (_, resume_line) = timed_out.stderr.split_once("agent-bridge ").unwrap();
    let mut resumed = home.build_command(&format!("{resume_line} --as lead")).start();
    // A reply from an agent that is not a recipient does not end the wait.
    home.run(&format!("send --as eve --target lead --reply-to-id {id} unrelated"));
    home.run(&format!("reply --as worker --message-id {id} done"));
    let trail = resumed.wait_for_exit().expect_json(0);
    assert_eq!(get_column(&trail["replies"], "content"), ["unrelated", "done"]);
    assert_eq!(home.run(ask)["reply"]["content"], "done");
}

#[test]
fn ask_exits_3_when_work_ends_without_reply() {
    let home = Home::new();
    for (line, expected_outcome, expected_in_note) in [
        ("ack --as bob", "finished", "without a reply"),
        ("nack --as bob --dead --error broken", "dead", "broken"),
        ("cancel --as lead", "cancelled", "cancelled"),
    ] {
        let mut ask =
            home.build_command("ask --as lead --target bob --timeout-ms 600000 job").start();
        let claim = home.claim_next("bob");
        let arguments =
            if line.starts_with("cancel") { claim.delivery_id } else { claim.to_arguments() };

        home.run(&format!("{line} {arguments}"));

        let output = ask.wait_for_exit().expect_json(3);
        assert_eq!(get_fields(&output, "outcome reply"), json!([expected_outcome, null]));
        assert_contains(&output["note"], expected_in_note);
    }
}

/// Sends a job that `ann` reads and answers, and that `bob` nacks once and then acks. Returns the
/// start of its `trail` command line.
fn create_trail(home: &Home) -> String {
    let id = home.send_message("--as lead --target ann,bob --retry-base-ms 1 job");
    home.run(&format!("acknowledge --as ann --ids {id}"));
    home.settle_next("bob", "nack --error failed");
    home.settle_next("bob", "ack");
    home.run(&format!("reply --as ann --message-id {id} private"));
    format!("trail --message-id {id}")
}

#[test]
fn sender_trail_shows_every_recipient() {
    let home = Home::new();

    let recipients = &home.run(&format!("{} --as lead", create_trail(&home)))["recipients"];

    assert_eq!(get_column(recipients, "outcome"), ["replied", "finished"]);
    assert_eq!([&recipients[0]["read"], &recipients[1]["read"]], [true, false]);
    let actions = get_column(&recipients[1]["events"], "action");
    assert_eq!(actions, ["created", "claim", "nack_retry", "claim", "ack"]);
}

#[test]
fn recipient_trail_hides_other_recipients() {
    let home = Home::new();

    let trail = home.run(&format!("{} --as bob", create_trail(&home)));

    assert_eq!(get_column(&trail["recipients"], "agent"), ["bob"]);
    assert_eq!(trail["replies"], json!([]));
}

#[test]
fn trail_is_hidden_from_other_agents() {
    let home = Home::new();
    let id = home.send_message("--as lead --target bob job");

    let error = home.expect_failure(&format!("trail --as eve --message-id {id}"));

    assert_contains(error, DomainError::UnknownMessage(id.parse().unwrap()));
}

#[test]
fn trail_at_sequence_shows_past_state() {
    let home = Home::new();
    let line = create_trail(&home);
    let nack_event = &home.run(&format!("{line} --as lead"))["recipients"][1]["events"][2];

    let trail =
        home.run(&format!("{line} --view workspace --at {}", as_str(&nack_event["sequence"])));

    assert_eq!(get_fields(&trail, "outcome replies"), json!(["waiting", []]));
    assert_eq!(trail["recipients"][1]["delivery"]["lastError"], "failed");
}
