//! The `traceparent` under which a task makes its calls.

use bridge_model::TraceParent;

tokio::task_local! {
    static TRACEPARENT: Option<TraceParent>;
}

/// Runs `future`, and links each message that it sends to `traceparent`.
pub fn with_traceparent<T>(
    traceparent: Option<TraceParent>,
    future: impl Future<Output = T>,
) -> impl Future<Output = T> {
    TRACEPARENT.scope(traceparent, future)
}

pub fn get_traceparent() -> Option<TraceParent> {
    TRACEPARENT.try_get().ok().flatten()
}
