//! A deployment under load moves to PostgreSQL and back, and every read returns the same response.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use serde_json::{Value, json};
use test_postgres::{Database, DatabaseRole};

use super::{restore_to_database, start_cluster_node};
use crate::support::*;

/// Keeps the history within one page of 200 rows.
const MAX_ROUNDS_PER_PHASE: usize = 60;
const READ_PATHS: [&str; 7] = [
    "status",
    "history?limit=200&mailbox=all",
    "history?limit=200&receiptState=unread",
    "history?limit=200&receiptState=read",
    "history?latest=true&threadId=drill",
    "deliveries?limit=200",
    "deliveries?limit=200&state=dead",
];
/// The response fields that depend on the time or the backend.
const VOLATILE_FIELDS: [&str; 3] = ["cursor", "queueLagMs", "schemaVersion"];

struct Workload {
    lead: Token,
    worker: Token,
    next_round: AtomicUsize,
}

impl Workload {
    /// Sends one job. Together, the rounds leave deliveries in every state except `claimed`, read
    /// and unread messages, and a thread.
    fn run_round(&self, gateway: &Gateway, round: usize) {
        let lead = gateway.create_client(&self.lead);
        let worker = gateway.create_client(&self.worker);
        let message = lead.send_message(json!({
            "type": "task", "content": format!("round {round}"), "targets": ["worker"],
            "threadId": "drill", "data": {"round": round}, "idempotencyKey": round.to_string(),
            "deliveryPolicy": {"retryBaseDelayMs": 3_600_000, "retryMaxDelayMs": 3_600_000},
        }));
        if round.is_multiple_of(2) {
            worker.post_json("/v2/receipts", json!({"messageIds": [message["id"]]}));
        }
        if round.is_multiple_of(5) {
            worker.send_message(build_note("broadcast"));
            return;
        }
        let claim = worker.claim_next(json!({"messageId": message["id"]}));
        let nack = |disposition: &str| {
            let input = json!({"error": "failed", "disposition": disposition});
            worker.post_with_lease("nack", &claim, input)
        };
        let response = match round % 5 {
            1 => worker.ack_claim(&claim),
            2 => nack("retry"),
            3 => nack("dead"),
            _ => lead.post(&claim.to_path("cancel"), json!({})),
        };
        response.expect_success();
    }

    /// Runs `action` while two threads run rounds. They stop up to ten rounds after it returns.
    fn run_during(&self, gateway: &Gateway, action: impl FnOnce()) {
        let first_round = self.next_round.load(SeqCst);
        let end_round = AtomicUsize::new(first_round + MAX_ROUNDS_PER_PHASE);
        let run_rounds = || {
            while let round = self.next_round.fetch_add(1, SeqCst)
                && round < end_round.load(SeqCst)
            {
                self.run_round(gateway, round);
            }
        };
        thread::scope(|scope| {
            scope.spawn(run_rounds);
            scope.spawn(run_rounds);
            wait_until("the first rounds", || self.next_round.load(SeqCst) > first_round + 5);
            action();
            end_round.fetch_min(self.next_round.load(SeqCst) + 10, SeqCst);
        });
    }

    /// Returns the path and the response of each read that each agent can make.
    fn read_everything(&self, gateway: &Gateway) -> Vec<Value> {
        let mut reads = Vec::new();
        for client in [&self.lead, &self.worker].map(|token| gateway.create_client(token)) {
            let mut paths = Vec::from(READ_PATHS.map(String::from));
            for delivery in as_array(&client.get_json("/v2/deliveries?limit=200")["deliveries"]) {
                paths.push(format!("deliveries/{}/events", as_str(&delivery["id"])));
                paths.push(format!("messages/{}/trail", as_str(&delivery["messageId"])));
            }
            for path in paths {
                let mut response = client.get_json(&format!("/v2/{path}"));
                let fields = response.as_object_mut().unwrap();
                fields.retain(|field, _| !VOLATILE_FIELDS.contains(&field.as_str()));
                reads.push(json!({"path": path, "response": response}));
            }
        }
        reads
    }

    #[track_caller]
    fn assert_reads(&self, gateway: &Gateway, expected_reads: &[Value]) {
        let reads = self.read_everything(gateway);
        assert!(reads.len() == expected_reads.len() && reads.len() > 40);
        for (read, expected) in reads.iter().zip(expected_reads) {
            assert_eq!(read, expected);
        }
    }
}

#[test]
fn postgres_round_trip_preserves_every_read() {
    let home = Home::with_store();
    let database = Database::empty();
    let [lead, worker] = ["lead", "worker"].map(|agent| home.create_token("team", agent));
    let workload = Workload { lead, worker, next_round: AtomicUsize::new(0) };

    let gateway = Gateway::start(&home, "--no-rate-limits");
    workload.run_during(&gateway, || drop(home.run("dr backup --provider local --output a")));
    let first_id = &home.run("inbox --as worker --workspace team")["messages"][0]["id"];
    home.run(&format!("erase --workspace team --apply --message-id {}", as_str(first_id)));
    let local_reads = workload.read_everything(&gateway);
    drop(gateway);
    home.run("dr backup --provider local --base a --output b");

    restore_to_database(&home, &database, "--bundle a --bundle b");
    let node = start_cluster_node(&home, &database, "node");
    workload.assert_reads(&node, &local_reads);

    let auditor_url = database.create_login(DatabaseRole::Auditor);
    let back_up_database = |flags| {
        let line = format!("dr backup --provider postgres {flags}");
        home.build_database_command("DR_SOURCE", &auditor_url, &line).expect_json();
    };
    workload.run_during(&node, || back_up_database("--output c"));
    let postgres_reads = workload.read_everything(&node);
    drop(node);
    back_up_database("--base c --output d");

    home.run("dr restore --provider local --bundle c --bundle d --target restored");
    home.run("owner confirm --db restored");
    let gateway = Gateway::start(&home, "--no-rate-limits --db restored");
    workload.assert_reads(&gateway, &postgres_reads);
}
