//! The calls that a host has started, and the queue of their events.
//!
//! The *host* is the Python or Node.js program that has loaded this library.
//!
//! An event is the JSON array `[callId, kind, payload]`, where `kind` is an [`EventKind`]. The
//! host takes *chunks*, which are JSON arrays of events, so that it decodes many events in one call.
//!
//! Invariant: a call's last event is its only `result` or `error`, even if it panics or is
//! cancelled. The queue is bounded by the host's own calls and their workers' concurrency.

use std::collections::HashMap;
use std::fmt::Write;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bridge_client::with_traceparent;
use bridge_protocol::json::to_json;
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::call::run_call;
use crate::process_local::ProcessLocal;
use crate::worker::{JobTable, parse_job_result};
use crate::{Error, Result, Session, parse_json};

/// Further events start a new chunk, because a host limits the length of a string.
const MAX_CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) enum EventKind {
    /// The call's output, or null if it was cancelled.
    Result,
    /// An [`Error`].
    Error,
    /// A progress report on the request that the call is waiting for.
    Progress,
    /// A job for the host's handler, which must be passed to [`Channel::finish_job`].
    Job,
    /// The id of a job whose handler should stop.
    Cancellation,
    /// Text for the host's log.
    Warning,
}

impl EventKind {
    const fn as_str(self) -> &'static str {
        match self {
            Self::Result => "result",
            Self::Error => "error",
            Self::Progress => "progress",
            Self::Job => "job",
            Self::Cancellation => "cancellation",
            Self::Warning => "warning",
        }
    }
}

/// Dropping a channel cancels its calls. In a forked child, an inherited channel has none.
pub struct Channel(ProcessLocal<(Arc<ChannelState>, DropGuard)>);

pub(crate) struct ChannelState {
    /// Each chunk lacks its closing bracket.
    chunks: Mutex<Vec<String>>,
    notify_host: Box<dyn Fn() + Send + Sync>,
    next_id: AtomicI64,
    calls: Mutex<HashMap<i64, StopTokens>>,
    /// Cancelled when the host drops the channel. It is the parent of each call's `cancellation`.
    pub closed: CancellationToken,
    pub jobs: JobTable,
}

#[derive(Clone)]
pub(crate) struct StopTokens {
    pub cancellation: CancellationToken,
    pub drain: CancellationToken,
}

/// A call's handle to its channel.
#[derive(Clone)]
pub(crate) struct CallContext {
    pub channel: Arc<ChannelState>,
    pub tokens: StopTokens,
    call_id: i64,
}

impl Channel {
    /// `notify_host` is called on a runtime thread whenever the queue becomes non-empty, so one
    /// wake-up of the host serves every event that arrives before [`Self::take_events`].
    pub fn new(notify_host: impl Fn() + Send + Sync + 'static) -> Self {
        let closed = CancellationToken::new();
        let state = ChannelState {
            chunks: Mutex::default(),
            notify_host: Box::new(notify_host),
            next_id: AtomicI64::new(1),
            calls: Mutex::default(),
            closed: closed.clone(),
            jobs: JobTable::default(),
        };
        Self(ProcessLocal::new((Arc::new(state), closed.drop_guard())))
    }

    /// Starts `method` in the background, and returns the call's id.
    pub fn start_call(
        &self,
        session: &Session,
        method: String,
        input_json: String,
        traceparent: Option<String>,
    ) -> Result<i64> {
        let channel = self.require_state()?.clone();
        let connection = session.get_connection()?;
        let traceparent = traceparent.and_then(|text| text.parse().ok());
        let call_id = channel.allocate_id();
        let tokens = StopTokens {
            cancellation: channel.closed.child_token(),
            drain: CancellationToken::new(),
        };
        channel.calls.lock().insert(call_id, tokens.clone());
        let context = CallContext { channel, tokens, call_id };
        connection.clone().spawn_call(async move {
            let call = run_call(&connection, &context, &method, input_json);
            let result = AssertUnwindSafe(with_traceparent(traceparent, call)).catch_unwind().await;
            context.channel.calls.lock().remove(&call_id);
            let to_error = |_| Err(Error::from_internal_failure(format!("{method} panicked")));
            match result.unwrap_or_else(to_error) {
                Ok(output) => context.emit_json(EventKind::Result, &output),
                Err(error) => context.emit_json(EventKind::Error, &error.to_string()),
            }
        });
        Ok(call_id)
    }

    /// Abandons a call, which may have taken effect. A worker first cancels and releases its jobs.
    pub fn cancel_call(&self, call_id: i64) {
        if let Some(tokens) = self.get_tokens(call_id) {
            tokens.cancellation.cancel();
        }
    }

    /// Makes a worker stop claiming, and end once its running jobs have ended.
    pub fn drain_worker(&self, call_id: i64) {
        if let Some(tokens) = self.get_tokens(call_id) {
            tokens.drain.cancel();
        }
    }

    /// Returns the queued events in chunks.
    pub fn take_events(&self) -> Vec<String> {
        let chunks =
            self.get_state().map_or_default(|state| std::mem::take(&mut *state.chunks.lock()));
        chunks.into_iter().map(|chunk| chunk + "]").collect()
    }

    /// Passes a handler's result to its worker. Does nothing if the job has ended.
    pub fn finish_job(&self, job_id: i64, result_json: String) {
        if let Some(state) = self.get_state() {
            state.jobs.send_result(job_id, parse_job_result(result_json));
        }
    }

    /// Queues a progress report. Does nothing if the job has ended.
    pub fn report_progress(&self, job_id: i64, report_json: String) -> Result<()> {
        let report: bridge_client::worker::ProgressReport = parse_json(report_json)?;
        if let Some(job) = self.require_state()?.jobs.get_job(job_id) {
            job.report_progress(report);
        }
        Ok(())
    }

    /// Also true once the job has ended. A handler can poll it while it blocks the event loop.
    pub fn is_job_cancelled(&self, job_id: i64) -> bool {
        let job = self.get_state().and_then(|state| state.jobs.get_job(job_id));
        job.is_none_or(|job| job.is_cancelled())
    }

    fn get_tokens(&self, call_id: i64) -> Option<StopTokens> {
        self.get_state()?.calls.lock().get(&call_id).cloned()
    }

    fn get_state(&self) -> Option<&Arc<ChannelState>> {
        self.0.get().map(|(state, _)| state)
    }

    fn require_state(&self) -> Result<&Arc<ChannelState>> {
        let message = "this job or event loop belongs to the parent of this forked process";
        self.get_state().ok_or_else(|| Error::from_internal_failure(message))
    }
}

impl ChannelState {
    /// Returns an id for a call or a job.
    pub fn allocate_id(&self) -> i64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }
}

impl CallContext {
    pub fn emit_event(&self, kind: EventKind, payload: &impl Serialize) {
        self.emit_json(kind, &encode_json(payload));
    }

    fn emit_json(&self, kind: EventKind, payload_json: &str) {
        let mut chunks = self.channel.chunks.lock();
        let was_empty = chunks.is_empty();
        let chunk = match chunks.last_mut().filter(|chunk| chunk.len() < MAX_CHUNK_BYTES) {
            Some(chunk) => chunk,
            None => chunks.push_mut(String::new()),
        };
        let separator = if chunk.is_empty() { '[' } else { ',' };
        let _ = write!(chunk, "{separator}[{},\"{}\",{payload_json}]", self.call_id, kind.as_str());
        drop(chunks);
        if was_empty {
            (self.channel.notify_host)();
        }
    }
}

pub(crate) fn encode_json(value: &impl Serialize) -> String {
    String::from_utf8(to_json(value)).expect("JSON is UTF-8")
}
