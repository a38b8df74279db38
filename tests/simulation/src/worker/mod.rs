//! The client's worker loop against the real service. All durations are in simulated time.

mod fixture;

use std::sync::Arc;
use std::time::Duration;

use bridge_client::worker::{
    Handler, Job, JobError, JobOutput, JobResult, ProgressReport, WorkOptions,
};
use bridge_model::Outcome;
use bridge_model::delivery::DeliveryState;
use bridge_protocol::operations::{Cancel, DeliveryInput};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use self::fixture::Fixture;

/// Fails every job until `duration` has passed, and always fails a job whose text is `poison`.
fn fail_for(duration: Duration) -> impl Handler {
    let recovered_at = Instant::now() + duration;
    move |job: Job| async move {
        sleep(Duration::from_millis(50)).await;
        if Instant::now() < recovered_at || job.message().content.as_str() == "poison" {
            return Err(JobError::Retryable("exit 1".into()));
        }
        JobOutput::from_text("done")
    }
}

async fn assert_jobs_survive(job_count: usize, outage: Duration, concurrency: usize) {
    let fixture = Fixture::start().await;
    let mut job_ids = Vec::new();
    for _ in 0..job_count {
        job_ids.push(fixture.send_job("job").await);
    }
    let recovered_at = Instant::now() + outage;
    let concurrency = concurrency.try_into().unwrap();
    fixture.spawn_worker(fail_for(outage), WorkOptions { concurrency, ..WorkOptions::default() });

    for job_id in job_ids {
        assert_eq!(fixture.wait_for_outcome(job_id).await.outcome, Outcome::Replied);
    }
    // The maximum backoff is five minutes, and the rest is for running the jobs.
    assert!(recovered_at.elapsed() < Duration::from_mins(6), "{:?}", recovered_at.elapsed());
}

#[tokio::test(start_paused = true)]
async fn few_jobs_survive_one_minute_outage() {
    for (job_count, concurrency) in [(1, 1), (1, 4), (2, 1), (4, 4)] {
        assert_jobs_survive(job_count, Duration::from_mins(1), concurrency).await;
    }
}

#[tokio::test(start_paused = true)]
async fn fifty_jobs_survive_one_hour_outage() {
    for concurrency in [1, 4, 128] {
        assert_jobs_survive(50, Duration::from_hours(1), concurrency).await;
    }
}

/// Sends three jobs, and checks that one slot acks each in its first attempt.
async fn assert_jobs_are_acked(fixture: &Fixture) {
    let mut job_ids = Vec::new();
    for _ in 0..3 {
        job_ids.push(fixture.send_job("job").await);
    }
    fixture.spawn_worker(|_: Job| async { Ok(JobOutput::Finished) }, WorkOptions::default());

    for job_id in job_ids {
        let delivery = fixture.wait_for_outcome(job_id).await.delivery.unwrap();
        assert_eq!((delivery.state, delivery.attempt), (DeliveryState::Acked, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn busy_worker_settles_and_claims_in_one_request() {
    let fixture = Fixture::start().await;

    assert_jobs_are_acked(&fixture).await;

    let bodies = fixture.request_bodies.lock();
    let texts = bodies.iter().map(|body| String::from_utf8_lossy(body));
    let count =
        texts.filter(|text| text.contains("settle_batch") && text.contains("claim_batch")).count();
    assert_eq!(count, 3);
}

#[tokio::test(start_paused = true)]
async fn job_sends_own_ack_if_batch_fails() {
    assert_jobs_are_acked(&Fixture::start_without_routes(&["calls", "settle-batch"]).await).await;
}

#[tokio::test(start_paused = true)]
async fn poison_job_dies_after_its_attempts() {
    let fixture = Fixture::start().await;
    fixture.spawn_worker(fail_for(Duration::ZERO), WorkOptions::default());

    let status = fixture.wait_for_outcome(fixture.send_job("poison").await).await;

    assert_eq!((status.outcome, status.delivery.unwrap().attempt), (Outcome::Dead, 5));
}

#[tokio::test(start_paused = true)]
async fn poison_jobs_do_not_stall_other_jobs() {
    for (poison_count, arrival_seconds) in [(1, 3), (1, 40), (1, 200), (20, 40), (20, 400)] {
        let fixture = Fixture::start().await;
        let mut poison_ids = Vec::new();
        for _ in 0..poison_count {
            fixture.send_job("job").await;
            poison_ids.push(fixture.send_job("poison").await);
        }
        fixture.spawn_worker(fail_for(Duration::ZERO), WorkOptions::default());
        sleep(Duration::from_secs(arrival_seconds)).await;

        let job_id = fixture.send_job("job").await;
        sleep(Duration::from_secs(2)).await;

        let outcome = fixture.get_status(job_id).await.outcome;
        assert_eq!(outcome, Outcome::Replied, "{poison_count} jobs, {arrival_seconds} s");
        for poison_id in poison_ids {
            assert_eq!(fixture.wait_for_outcome(poison_id).await.outcome, Outcome::Dead);
        }
    }
}

/// Runs two jobs, with a handler that is unavailable for its first `run_count` runs. Returns the
/// seconds from each of those runs to the next.
async fn measure_pauses(run_count: usize, until: Option<&'static str>) -> Vec<u64> {
    let fixture = Fixture::start().await;
    let job_ids = [fixture.send_job("first").await, fixture.send_job("second").await];
    let start_times = Arc::new(Mutex::new(Vec::new()));
    let handler_times = start_times.clone();
    let handler = move |_: Job| {
        handler_times.lock().push(Instant::now());
        std::future::ready(if handler_times.lock().len() > run_count {
            Ok(JobOutput::Finished)
        } else {
            let until = until.map(|time| time.parse().unwrap());
            Err(JobError::Unavailable { reason: "usage limit".into(), until })
        })
    };
    fixture.spawn_worker(handler, WorkOptions::default());
    for job_id in job_ids {
        let status = fixture.wait_for_outcome(job_id).await;
        assert_eq!((status.outcome, status.delivery.unwrap().attempt), (Outcome::Finished, 1));
    }
    let start_times = start_times.lock();
    start_times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).take(run_count).collect()
}

#[tokio::test(start_paused = true)]
async fn deferral_pauses_claims_until_its_time() {
    assert_eq!(measure_pauses(1, Some("20m")).await, [1200]);
}

#[tokio::test(start_paused = true)]
async fn deferral_without_future_time_backs_off() {
    assert_eq!(measure_pauses(8, None).await, [5, 10, 20, 40, 80, 160, 300, 300]);
    assert_eq!(measure_pauses(2, Some("2001-01-01T00:00:00Z")).await, [5, 10]);
}

#[tokio::test(start_paused = true)]
async fn deferred_output_does_not_pause_claims() {
    let fixture = Fixture::start().await;
    let [deferred_id, other_id] = [fixture.send_job("later").await, fixture.send_job("now").await];
    let handler = async |job: Job| -> JobResult {
        Ok(match job.message().content.as_str() {
            "later" => JobOutput::Deferred { until: "1h".parse().unwrap(), reason: None },
            _ => JobOutput::Finished,
        })
    };
    fixture.spawn_worker(handler, WorkOptions::default());

    sleep(Duration::from_secs(2)).await;

    assert_eq!(fixture.get_status(other_id).await.outcome, Outcome::Finished);
    assert!(fixture.get_status(deferred_id).await.delivery.unwrap().deferral.is_some());
}

#[tokio::test(start_paused = true)]
async fn coalesced_progress_keeps_checkpoint() {
    let fixture = Fixture::start().await;
    let handler = async |job: Job| -> JobResult {
        if let Some(checkpoint) = job.checkpoint() {
            return Err(JobError::Permanent(checkpoint.as_str().into()));
        }
        for step in 1..=1000 {
            let checkpoint = (step == 500).then(|| "500".parse().unwrap());
            job.report_progress(ProgressReport { checkpoint, ..format!("step {step}").into() });
            sleep(Duration::from_millis(5)).await;
        }
        Err(JobError::Retryable("crash".into()))
    };
    fixture.spawn_worker(handler, WorkOptions::default());

    let status = fixture.wait_for_outcome(fixture.send_job("job").await).await;

    assert_eq!(status.delivery.unwrap().last_error.unwrap().as_str(), "500");
    assert_eq!(status.progress.unwrap().text.as_str(), "step 1000");
    // The journal holds about twenty reports, and not a thousand.
    assert!(status.events.last().unwrap().sequence.0 < 40, "{:?}", status.events);
}

#[tokio::test(start_paused = true)]
async fn handler_sees_cancellation() {
    let fixture = Fixture::start().await;
    let cancelled = Arc::new(Notify::new());
    let handler_cancelled = cancelled.clone();
    let handler = move |job: Job| {
        let cancelled = handler_cancelled.clone();
        async move {
            job.wait_for_cancellation().await;
            cancelled.notify_one();
            JobOutput::from_text("late")
        }
    };
    fixture.spawn_worker(handler, WorkOptions::default());
    let job_id = fixture.send_job("job").await;
    sleep(Duration::from_secs(2)).await;

    let delivery_id = fixture.get_status(job_id).await.delivery.unwrap().id;
    fixture.sender.call::<Cancel>(&DeliveryInput { delivery_id }).await.unwrap();

    tokio::time::timeout(Duration::from_secs(11), cancelled.notified()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn result_after_timeout_is_discarded() {
    let fixture = Fixture::start().await;
    let handler = async |job: Job| -> JobResult {
        job.wait_for_cancellation().await;
        Ok(JobOutput::Finished)
    };
    let job_timeout = Some(Duration::from_secs(1));
    fixture.spawn_worker(handler, WorkOptions { job_timeout, ..WorkOptions::default() });

    let status = fixture.wait_for_outcome(fixture.send_job("job").await).await;

    assert_eq!(status.outcome, Outcome::Dead);
}

#[tokio::test(start_paused = true)]
async fn panic_uses_one_attempt() {
    let fixture = Fixture::start().await;
    let handler = async |job: Job| -> JobResult {
        assert_eq!(job.delivery().attempt, 2, "the first attempt panics on purpose");
        Ok(JobOutput::Finished)
    };
    fixture.spawn_worker(handler, WorkOptions::default());

    let status = fixture.wait_for_outcome(fixture.send_job("job").await).await;

    assert_eq!((status.outcome, status.delivery.unwrap().attempt), (Outcome::Finished, 2));
}

#[tokio::test(start_paused = true)]
async fn backend_without_deferral_or_progress_still_runs_jobs() {
    let fixture = Fixture::start_without_routes(&["/defer", "/progress"]).await;
    let handler = async |job: Job| -> JobResult {
        job.report_progress("started");
        match job.delivery().attempt {
            1 => Err(JobError::Unavailable { reason: "usage limit".into(), until: None }),
            2..5 => Err(JobError::Retryable("exit 1".into())),
            _ => Ok(JobOutput::Finished),
        }
    };
    fixture.spawn_worker(handler, WorkOptions::default());

    let status = fixture.wait_for_outcome(fixture.send_job("job").await).await;

    assert_eq!((status.outcome, status.progress), (Outcome::Finished, None));
}
