//! Compares the engine with the reference model under random operations. A failure prints its seed.

use std::collections::BTreeSet;

use bridge_actors::{DeliveryQuery, Error, commands, queries};
use bridge_model::delivery::{Command, DeliveryState, DeliveryView, Disposition};
use bridge_model::{DeliveryId, DomainError, ErrorText, LeaseMs, MessageId, Name, Priority};
use bridge_projections::IndexStore;
use bridge_protocol::operations::{HistoryQuery, Mailbox, ReceiptState};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::fixture::{AGENTS, LEASE_MS, TestEngine, WORKSPACE, create_caller, wait_until};
use crate::reference_model::{MAX_ATTEMPTS, ModelMessage, RETRY_MS, ReferenceModel};

/// Step numbers from this value up to 99 restart the engine.
const FIRST_RESTART_STEP: u32 = 97;
const KINDS: [&str; 3] = ["request", "result", "note"];
const PROJECTS: [Option<&str>; 3] = [None, Some("red"), Some("blue")];

#[tokio::test]
async fn single_node_matches_reference_model() {
    let seeds = std::env::var("SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    let mut reached_states = BTreeSet::new();
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut run = TestRun::new(seed).await;
        for _ in 0..200 {
            run.run_step(100).await;
        }
        run.compare_after_restarts().await;
        reached_states.extend(run.model.deliveries.iter().map(|delivery| delivery.state));
    }
    assert_eq!(reached_states, DeliveryState::ALL.into());
}

#[tokio::test]
async fn cluster_matches_reference_model() {
    for seed in 0..std::env::var("SEEDS").map_or(2, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let mut run = TestRun::new(seed).await;
        let url = test_postgres::Database::migrated().owner_url();
        let mut nodes = Vec::new();
        for _ in 0..3 {
            nodes.push(run.fixture.start_cluster_node(&url).await);
        }
        for _ in 0..200 {
            run.fixture.engine = run.choose(&nodes);
            run.run_step(FIRST_RESTART_STEP).await;
        }
        let live_state = run.compare_and_dump_state().await;
        run.fixture.engine = run.fixture.start_cluster_node(&url).await;
        assert_eq!(run.compare_and_dump_state().await, live_state, "on a new node");
    }
}

struct TestRun {
    fixture: TestEngine,
    model: ReferenceModel,
    rng: StdRng,
    /// The request that created each message of the model.
    requests: Vec<Value>,
    delivery_ids: Vec<DeliveryId>,
    /// Every lease that was granted, with the index of its delivery in the model.
    leases: Vec<(usize, DeliveryView)>,
}

impl TestRun {
    async fn new(seed: u64) -> Self {
        Self {
            fixture: TestEngine::new().await,
            model: ReferenceModel::default(),
            rng: StdRng::seed_from_u64(seed),
            requests: Vec::new(),
            delivery_ids: Vec::new(),
            leases: Vec::new(),
        }
    }

    fn choose<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())].clone()
    }

    /// Chooses one of the last five indexes below `count`, which are the most likely to be open.
    fn choose_recent_index(&mut self, count: usize) -> Option<usize> {
        (count > 0).then(|| self.rng.random_range(count.saturating_sub(5)..count))
    }

    /// Runs the operation for a random step number below `step_limit`, which is at most 100.
    async fn run_step(&mut self, step_limit: u32) {
        let agent = self.choose(&AGENTS);
        match self.rng.random_range(0..step_limit) {
            0..18 => self.send_message(agent).await,
            18..22 => self.resend_message().await,
            22..29 => self.mark_read(agent).await,
            29..47 => self.claim_next(agent).await,
            47..65 => self.settle_lease().await,
            65..73 => self.cancel_or_requeue(agent).await,
            73..81 => self.fixture.clock.advance_ms(self.rng.random_range(0..6) * 1000),
            81..FIRST_RESTART_STEP => self.compare_reads(agent).await,
            FIRST_RESTART_STEP => self.fixture.restart().await,
            98 => self.fixture.restart_without_index().await,
            _ => self.fixture.simulate_power_loss(self.rng.random()).await,
        }
        if self.model.apply_expiries(self.fixture.now()) {
            for agent in AGENTS {
                let matches_model = async || {
                    self.list_actual_deliveries(agent).await == self.list_expected_deliveries(agent)
                };
                wait_until(&format!("the expiries of {agent}"), matches_model).await;
            }
        }
    }

    async fn send_message(&mut self, sender: &'static str) {
        let now = self.fixture.now();
        let targets = Vec::from_iter(AGENTS.into_iter().filter(|_| self.rng.random_bool(0.4)));
        let is_delayed = !targets.is_empty() && self.rng.random_bool(0.2);
        let message = ModelMessage {
            id: MessageId(uuid::Builder::from_random_bytes(self.rng.random()).into_uuid()),
            text: format!("message {}", self.requests.len()),
            sender,
            targets,
            kind: self.choose(&KINDS),
            project: self.choose(&PROJECTS),
            priority: self.choose(&[Priority::Info, Priority::High, Priority::Urgent]),
            sent_at: now,
            not_before: is_delayed.then(|| now.plus_ms(2000)),
            expires_at: self.rng.random_bool(0.3).then(|| now.plus_ms(7000)),
            readers: Vec::new(),
        };
        let policy = json!({
            "maxAttempts": MAX_ATTEMPTS, "retryBaseDelayMs": RETRY_MS, "retryMaxDelayMs": RETRY_MS,
            "retryJitterRatio": 0, "notBefore": message.not_before,
        });
        let request = json!({
            "id": message.id, "type": message.kind, "content": message.text,
            "targets": message.targets, "project": message.project, "priority": message.priority,
            "expiresAt": message.expires_at, "idempotencyKey": message.text,
            "deliveryPolicy": (!message.targets.is_empty()).then_some(policy),
        });
        let published = self.fixture.send_message(sender, request.clone()).await.unwrap();
        assert!(published.created);
        let ids = (0..message.targets.len())
            .map(|index| DeliveryId::new(message.id, published.message.sequence, index));
        self.delivery_ids.extend(ids);
        self.requests.push(request);
        self.model.send_message(message);
    }

    async fn resend_message(&mut self) {
        let Some(count) = Some(self.requests.len()).filter(|count| *count > 0) else { return };
        let index = self.rng.random_range(0..count);
        let message = &self.model.messages[index];
        let mut request = self.requests[index].clone();
        request["id"] = Value::Null;
        let repeat = self.fixture.send_message(message.sender, request.clone()).await.unwrap();
        assert_eq!((repeat.created, repeat.message.id), (false, message.id));
        request["content"] = "changed".into();
        assert_eq!(
            self.fixture.send_message(message.sender, request).await,
            Err(DomainError::KeyReused.into())
        );
    }

    async fn mark_read(&mut self, agent: &'static str) {
        let Some(index) = self.choose_recent_index(self.requests.len()) else { return };
        let workspace = self.fixture.open_workspace().await;
        let ids = vec![self.model.messages[index].id];
        let recorded = commands::record_receipts(
            &workspace,
            &create_caller(agent),
            self.fixture.generate_token(),
            ids,
        )
        .await;
        assert_eq!(recorded, Ok(self.model.mark_read(agent, index).into()));
    }

    async fn claim_next(&mut self, agent: &'static str) {
        let claimed = self.fixture.claim_next(agent).await.map(|claimed| claimed.delivery);
        let index = self.model.claim_next(agent, self.fixture.now());
        assert_eq!(
            claimed.as_ref().map(|view| view.id),
            index.map(|index| self.delivery_ids[index])
        );
        self.leases.extend(index.zip(claimed));
    }

    async fn settle_lease(&mut self) {
        let Some(lease_index) = self.choose_recent_index(self.leases.len()) else { return };
        let (index, lease) = &self.leases[lease_index];
        let now = self.fixture.now();
        let delivery = &mut self.model.deliveries[*index];
        let holder = create_caller(delivery.recipient).to_holder(lease.lease_token.unwrap());
        let lease_ms = LeaseMs::clamped(LEASE_MS as u32);
        let error = ErrorText::fixed("failed");
        let (command, is_allowed) = match self.rng.random_range(0..3) {
            0 => (Command::Extend { holder, lease_ms }, delivery.extend(lease.attempt, now)),
            1 => (Command::Ack { holder }, delivery.ack(lease.attempt)),
            _ => {
                let nack =
                    Command::Nack { holder, error, disposition: Disposition::Retry, jitter: 0.0 };
                (nack, delivery.nack(lease.attempt, now))
            }
        };
        let outcome = self.fixture.change_delivery(delivery.recipient, lease.id, command).await;
        let expected =
            is_allowed.then_some(delivery.state).ok_or(DomainError::LeaseLost(lease.id).into());
        assert_eq!(outcome.map(|delivery| delivery.state), expected);
    }

    async fn cancel_or_requeue(&mut self, random_agent: &'static str) {
        let Some(index) = self.choose_recent_index(self.delivery_ids.len()) else { return };
        let delivery = &mut self.model.deliveries[index];
        let actor = if self.rng.random_bool(0.8) { delivery.message.sender } else { random_agent };
        let (command, is_allowed) = match (Name::fixed(actor), self.rng.random()) {
            (agent, true) => (Command::Cancel { agent }, delivery.cancel(actor)),
            (agent, false) => {
                (Command::Requeue { agent }, delivery.requeue(actor, self.fixture.now()))
            }
        };
        match self.fixture.change_delivery(actor, self.delivery_ids[index], command).await {
            Ok(view) => assert!(is_allowed && view.state == delivery.state, "{view:?}"),
            Err(error) => assert!(!is_allowed && matches!(error, Error::Rejected(_)), "{error}"),
        }
    }

    async fn list_actual_deliveries(
        &self,
        agent: &'static str,
    ) -> Vec<(DeliveryId, DeliveryState, u32)> {
        let deliveries = self.fixture.list_deliveries(agent, DeliveryQuery::default()).await;
        deliveries.iter().map(|delivery| (delivery.id, delivery.state, delivery.attempt)).collect()
    }

    fn list_expected_deliveries(&self, agent: &str) -> Vec<(DeliveryId, DeliveryState, u32)> {
        let deliveries = self.model.deliveries.iter().zip(&self.delivery_ids);
        let visible = deliveries
            .filter(|(delivery, _)| [delivery.recipient, delivery.message.sender].contains(&agent));
        visible.map(|(delivery, id)| (*id, delivery.state, delivery.attempt)).collect()
    }

    fn generate_query(&mut self) -> HistoryQuery {
        let (mailbox, receipt_state) = self.choose(&[
            (Mailbox::Inbox, ReceiptState::Any),
            (Mailbox::Inbox, ReceiptState::Unread),
            (Mailbox::Inbox, ReceiptState::Read),
            (Mailbox::Sent, ReceiptState::Any),
            (Mailbox::All, ReceiptState::Any),
        ]);
        let age_ms = self.rng.random_range(0..12) * 1000;
        HistoryQuery {
            mailbox,
            receipt_state,
            kinds: KINDS
                .into_iter()
                .filter(|_| self.rng.random_bool(0.25))
                .map(Name::fixed)
                .collect(),
            source: self.choose(&[None, None, Some("ann")]).map(Name::fixed),
            project: self.choose(&[None, None, Some("red")]).map(Name::fixed),
            since: self.rng.random_bool(0.25).then(|| self.fixture.now().plus_ms(-age_ms)),
            include_expired: self.rng.random(),
            newest_first: self.rng.random_bool(0.25),
            ..HistoryQuery::default()
        }
    }

    async fn compare_reads(&mut self, agent: &'static str) {
        let now = self.fixture.now();
        for query in [self.generate_query(), self.generate_query()] {
            let expected = self.model.read_contents(agent, &query, now);
            assert_eq!(
                self.fixture.read_contents(agent, query.clone()).await,
                expected,
                "{query:?}"
            );
        }
        let state = self.choose(&DeliveryState::ALL);
        let mut expected = self.list_expected_deliveries(agent);
        assert_eq!(self.list_actual_deliveries(agent).await, expected);
        expected.retain(|(_, delivery_state, _)| *delivery_state == state);
        let query = DeliveryQuery { states: vec![state], ..DeliveryQuery::default() };
        assert_eq!(self.fixture.list_deliveries(agent, query).await.len(), expected.len());

        let counts =
            queries::count_queue(&self.fixture.open_workspace().await, &Name::fixed(agent))
                .unwrap();
        let agent_deliveries =
            self.model.deliveries.iter().filter(|delivery| delivery.recipient == agent);
        let due =
            agent_deliveries.clone().filter(|delivery| delivery.is_due_for(agent, now)).count();
        let in_state = agent_deliveries.filter(|delivery| delivery.state == state).count();
        assert_eq!((counts.due, counts.count_in_state(state)), (due as u64, in_state as u64));
    }

    async fn compare_after_restarts(&mut self) {
        let live_state = self.compare_and_dump_state().await;
        self.fixture.restart_without_index().await;
        assert_eq!(self.compare_and_dump_state().await, live_state, "after a replay from zero");
        self.fixture.restart().await;
        assert_eq!(
            self.compare_and_dump_state().await,
            live_state,
            "after a checkpoint and its tail"
        );

        self.fixture.engine.stop().await;
        let index = IndexStore::new(self.fixture.index_path());
        assert!(
            index.read_checkpoint(&WORKSPACE).is_some(),
            "there is no checkpoint to start from"
        );
        index.close();
        self.fixture.start().await;
        assert_eq!(self.compare_and_dump_state().await, live_state, "after a checkpoint alone");
        self.fixture.engine.stop().await;
    }

    async fn compare_and_dump_state(&mut self) -> Vec<Value> {
        for agent in AGENTS {
            self.compare_reads(agent).await;
        }
        self.fixture.dump_state().await
    }
}
