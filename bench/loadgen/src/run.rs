//! Runs a workload on any driver. The loop is closed: each connection starts its next iteration
//! only when the previous one has completed.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::drivers::{Claim, Driver};
use crate::tracker::MessageTracker;
use crate::{Options, Workload};

const WARM_UP_DURATION: Duration = Duration::from_millis(500);
/// If a published message cannot be claimed within this time, it is reported as lost.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(30);

/// `per_second` counts messages, or requests in the read workload. Each latency covers one
/// iteration.
#[derive(Serialize)]
pub struct Report {
    per_second: f64,
    p50_ms: f64,
    p99_ms: f64,
    /// The number of messages or reads in the whole run, including the warm-up.
    total: u64,
}

struct Run {
    options: Options,
    measurement_window: Range<Instant>,
    tracker: RefCell<MessageTracker>,
    started_count: Cell<u64>,
    latencies: RefCell<Vec<Duration>>,
}

pub async fn run_workload<D: Driver>(options: Options) -> Result<Report> {
    let mut drivers = Vec::new();
    for index in 0..options.connections {
        drivers.push(D::connect(&options, index).await?);
    }
    let start_time = Instant::now();
    let run = Rc::new(Run {
        measurement_window: start_time + WARM_UP_DURATION
            ..start_time + WARM_UP_DURATION + Duration::try_from_secs_f64(options.seconds)?,
        tracker: MessageTracker::new(options.size).into(),
        started_count: Cell::new(0),
        latencies: RefCell::default(),
        options,
    });
    let mut tasks = tokio::task::JoinSet::new();
    for driver in drivers {
        tasks.spawn_local(run.clone().run_connection(driver));
    }
    while let Some(result) = tasks.join_next().await {
        result??;
    }
    run.build_report(start_time.elapsed())
}

impl Run {
    /// An iteration that ends outside the measurement window is completed, but not measured.
    async fn run_connection(self: Rc<Self>, mut driver: impl Driver) -> Result<()> {
        let mut unacked = Vec::new();
        while self.try_start_iteration() {
            let start_time = Instant::now();
            self.run_iteration(&mut driver, &mut unacked).await?;
            let end_time = Instant::now();
            if self.options.count.is_some() || self.measurement_window.contains(&end_time) {
                self.latencies.borrow_mut().push(end_time - start_time);
            }
        }
        if !unacked.is_empty() {
            driver.ack(&unacked).await?;
        }
        self.record_acks(&unacked)
    }

    fn try_start_iteration(&self) -> bool {
        let can_start = match self.options.count {
            Some(count) => self.started_count.get() < count,
            None => Instant::now() < self.measurement_window.end,
        };
        self.started_count.update(|started_count| {
            started_count + u64::from(can_start) * self.options.batch as u64
        });
        can_start
    }

    /// In the chain workload, `unacked` carries this iteration's claims to the next, which acks
    /// them.
    async fn run_iteration(
        &self,
        driver: &mut impl Driver,
        unacked: &mut Vec<Claim>,
    ) -> Result<()> {
        let Options { workload, batch, .. } = self.options;
        if workload == Workload::Read {
            return driver.read().await;
        }
        let texts = Vec::from_iter((0..batch).map(|_| self.tracker.borrow_mut().create_content()));
        driver.publish(&texts).await?;
        if workload == Workload::Publish {
            return Ok(());
        }
        if !unacked.is_empty() {
            let next = driver.ack_and_claim(unacked).await?;
            self.record_acks(&std::mem::replace(unacked, next))?;
        }
        let start_time = Instant::now();
        while unacked.len() < batch {
            ensure!(
                start_time.elapsed() < CLAIM_TIMEOUT,
                "timed out after {CLAIM_TIMEOUT:?} waiting to claim a message"
            );
            unacked.extend(driver.claim(batch - unacked.len()).await?);
        }
        if workload == Workload::Finish {
            driver.mark_read(unacked).await?;
        }
        if workload != Workload::Chain {
            driver.ack(unacked).await?;
            self.record_acks(&std::mem::take(unacked))?;
        }
        Ok(())
    }

    fn record_acks(&self, claims: &[Claim]) -> Result<()> {
        claims.iter().try_for_each(|claim| self.tracker.borrow_mut().record_ack(&claim.text))
    }

    fn build_report(&self, elapsed: Duration) -> Result<Report> {
        let unacked_count = self.tracker.borrow().count_unacked();
        let mut latencies = self.latencies.take();
        let is_complete = unacked_count == 0 || self.options.workload == Workload::Publish;
        ensure!(is_complete, "{unacked_count} messages were never acked");
        ensure!(!latencies.is_empty(), "no iteration completed within the measurement window");
        latencies.sort_unstable();
        let get_percentile_ms = |percent: usize| {
            latencies[(latencies.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0
        };
        let seconds = self.options.count.map_or(self.options.seconds, |_| elapsed.as_secs_f64());
        Ok(Report {
            per_second: (latencies.len() * self.options.batch) as f64 / seconds,
            p50_ms: get_percentile_ms(50),
            p99_ms: get_percentile_ms(99),
            total: self.started_count.get(),
        })
    }
}
