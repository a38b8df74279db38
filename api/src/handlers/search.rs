//! Handles full-text search.

use std::time::Duration;

use bridge_actors::queries;
use bridge_model::{Name, limits};
use bridge_protocol::cursor::CursorScope;
use bridge_protocol::operations::{
    HistoryInput, Mailbox, ReceiptState, Search, SearchInput, SearchOutput, View,
};
use bridge_protocol::{ApiError, Result};

use crate::{Call, Handler};

impl Handler for Search {
    async fn run(call: &Call, input: SearchInput) -> Result<SearchOutput> {
        let workspace = &call.workspace;
        let as_of = call.resolve_view(input.view, input.at).await?;
        let (query, filters) = build_filters(&input)?.resolve(workspace.name(), &Name::SYSTEM)?;
        let scope =
            CursorScope::new(&(filters, &as_of.scope.viewer, &input.query, query.newest_first));
        let last_scanned = scope.decode_cursor(input.cursor.as_deref())?;
        let timeout = Duration::from_millis(limits::SEARCH_TIMEOUT_MS);
        let page =
            queries::search_messages(workspace, &as_of, input.query, &query, last_scanned, timeout)
                .await?;
        let delivery_states =
            queries::get_delivery_states(workspace, &as_of.scope, &page.messages).await?;
        Ok(SearchOutput {
            attachments: bridge_model::collect_attachments(&page.messages),
            messages: page.messages,
            delivery_states,
            complete: page.is_complete,
            cursor: page.last_scanned.map(|last| scope.encode_cursor(&last)),
        })
    }
}

/// Converts the filters of a search to those of a history read.
fn build_filters(input: &SearchInput) -> Result<HistoryInput> {
    let has_receipt_filter = input.receipt_state.is_some_and(|state| state != ReceiptState::Any);
    let has_agent_filter =
        has_receipt_filter || input.mailbox.is_some_and(|mailbox| mailbox != Mailbox::All);
    if has_agent_filter && input.view == Some(View::Workspace) {
        return Err(ApiError::invalid("view", "workspace has no mailbox or receiptState"));
    }
    Ok(HistoryInput {
        limit: input.limit,
        latest: input.latest,
        types: input.types.clone(),
        mailbox: input.mailbox.or((!has_receipt_filter).then_some(Mailbox::All)),
        receipt_state: input.receipt_state,
        include_expired: input.include_expired,
        source: input.source.clone(),
        project: input.project.clone(),
        since: input.since,
        thread_id: input.thread_id.clone(),
        ..HistoryInput::default()
    })
}
