//! Handles the console's lists of threads, dead letters and requests, and its change notification.

use bridge_actors::queries;
use bridge_model::{BodyHash, Sequence, collect_attachments};
use bridge_protocol::Result;
use bridge_protocol::cursor::CursorScope;
use bridge_protocol::operations::{
    Changes, ChangesInput, DeadLettersInput, DeadLettersOutput, GetThread, ListDeadLetters,
    ListOpenRequests, ListThreads, OpenRequestsInput, OpenRequestsOutput, ThreadInput,
    ThreadOutput, ThreadsInput, ThreadsOutput, WaitForChanges, to_timeout,
};

use crate::input::to_page_size;
use crate::{Call, Handler};

const MAX_LISTED_REQUESTS: usize = 50;

impl Handler for WaitForChanges {
    async fn run(call: &Call, input: ChangesInput) -> Result<Changes> {
        let agent = call.caller.as_ref().map(|caller| &caller.agent);
        let timeout = to_timeout(input.wait_ms);
        let changes =
            queries::wait_for_changes(&call.workspace, agent, input.after, timeout).await?;
        // The event that ended the wait may have revoked the credential.
        call.revalidate_credential().await?;
        Ok(changes)
    }
}

impl Handler for ListThreads {
    async fn run(call: &Call, input: ThreadsInput) -> Result<ThreadsOutput> {
        let as_of = call.resolve_view(input.view, input.at).await?;
        let scope = CursorScope::new(&(call.workspace.name(), &as_of.scope.viewer));
        let before = scope.decode_cursor(input.cursor.as_deref())?.unwrap_or(Sequence::MAX);
        let page = queries::list_threads(&call.workspace, &as_of.scope, before).await?;
        let cursor = page.resume_before.map(|before| scope.encode_cursor(&before));
        Ok(ThreadsOutput { threads: page.items, cursor })
    }
}

impl Handler for GetThread {
    async fn run(call: &Call, input: ThreadInput) -> Result<ThreadOutput> {
        let workspace = &call.workspace;
        let as_of = call.resolve_view(input.view, input.at).await?;
        let limit = to_page_size(input.limit);
        let scope = CursorScope::new(&(workspace.name(), &as_of.scope.viewer, &input.thread_id));
        let before = scope.decode_cursor(input.cursor.as_deref())?.or(input.before);
        let before = before.unwrap_or(Sequence::MAX);
        let thread = queries::resolve_thread(workspace, &as_of.scope, &input.thread_id).await?;
        let version =
            queries::compute_thread_version(workspace, &as_of.scope, &thread, before, limit)?;
        if input.known_version.as_ref() == Some(&version) {
            return Ok(ThreadOutput { version: Some(version), ..ThreadOutput::default() });
        }
        let page = queries::read_thread(workspace, &as_of.scope, &thread, before, limit).await?;
        let messages = Vec::from_iter(page.items.iter().map(|entry| entry.message.clone()));
        Ok(ThreadOutput {
            thread_id: Some(thread.id),
            version: Some(version),
            entries: page.items,
            delivery_states: queries::get_delivery_states(workspace, &as_of.scope, &messages)
                .await?,
            attachments: collect_attachments(&messages),
            cursor: page.resume_before.map(|before| scope.encode_cursor(&before)),
        })
    }
}

impl Handler for ListDeadLetters {
    async fn run(call: &Call, input: DeadLettersInput) -> Result<DeadLettersOutput> {
        let as_of = call.resolve_view(input.view, input.at).await?;
        let recipient = input.recipient.as_ref();
        let scope = CursorScope::new(&(call.workspace.name(), &as_of.scope.viewer, recipient));
        let before = scope.decode_cursor(input.cursor.as_deref())?.unwrap_or(Sequence::MAX);
        let page =
            queries::list_dead_letters(&call.workspace, &as_of.scope, recipient, before).await?;
        let cursor = page.resume_before.map(|before| scope.encode_cursor(&before));
        Ok(DeadLettersOutput { dead_letters: page.items, cursor })
    }
}

impl Handler for ListOpenRequests {
    async fn run(call: &Call, input: OpenRequestsInput) -> Result<OpenRequestsOutput> {
        let mut positions = queries::find_open_requests(&call.workspace, &call.caller()?.agent)?;
        let count = positions.len();
        let sequences = Vec::from_iter(positions.iter().map(|position| position.message));
        let version = BodyHash::new(&sequences).to_uuid().to_string();
        let is_known = input.known_version.as_ref() == Some(&version);
        positions.truncate(if is_known { 0 } else { MAX_LISTED_REQUESTS });
        let requests = queries::load_open_requests(&call.workspace, &positions).await?;
        Ok(OpenRequestsOutput { requests, count, version })
    }
}
