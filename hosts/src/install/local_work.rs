//! Counts the unfinished work in a client's local store before the client switches to a gateway.
//! The switch migrates no data, so the user is warned first.

use anyhow::{Error, Result};
use bridge_client::Client;
use bridge_client::local::Store;
use bridge_model::PageLimit;
use bridge_model::delivery::DeliveryState::{Claimed, Pending, Retrying};
use bridge_protocol::operations::{
    DeliveriesInput, GetStatus, History, HistoryInput, ListDeliveries, NoInput, ReceiptState, Side,
};
use serde::Serialize;

use super::backend::read_backend_values;
use super::{Installation, Installer};

/// `unread` and `sent_work` are capped at [`PageLimit::MAX`].
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnfinishedWork {
    unread: usize,
    incoming_work: u64,
    sent_work: usize,
}

impl Installer {
    /// Warns of the `existing` client's unfinished work in a local store, and returns its counts.
    pub(super) async fn check_local_work(
        &self,
        existing: Option<&Installation>,
    ) -> Result<Option<UnfinishedWork>> {
        let values = read_backend_values(existing)?;
        let (Some(existing), Some(db), Some(workspace)) =
            (existing, values.get("DB"), values.get("WORKSPACE"))
        else {
            return Ok(None);
        };
        let store = Store::at(db.as_ref());
        if values.contains_key("TOKEN") || !store.exists().unwrap_or(false) {
            return Ok(None);
        }
        let agent = &existing.identity;
        let client =
            Client::local(store, workspace.parse().map_err(Error::msg)?, self.launcher.clone());
        match count_unfinished_work(&client.acting_as(agent.clone(), None)).await {
            Ok(UnfinishedWork { unread: 0, incoming_work: 0, sent_work: 0 }) => Ok(None),
            Ok(counts @ UnfinishedWork { unread, incoming_work, sent_work }) => {
                (self.on_warning)(&format!(
                    "{agent} leaves {unread} unread, {incoming_work} unfinished incoming and \
                     {sent_work} unfinished sent in the local store. To reach them, run commands \
                     with --as {agent} --provider local --workspace {workspace} --db {db}"
                ));
                Ok(Some(counts))
            }
            Err(error) => {
                (self.on_warning)(&format!("The local store may hold unfinished work: {error}"));
                Ok(None)
            }
        }
    }
}

async fn count_unfinished_work(client: &Client) -> Result<UnfinishedWork> {
    let limit = Some(PageLimit::MAX);
    let unread_query =
        HistoryInput { receipt_state: Some(ReceiptState::Unread), limit, ..Default::default() };
    let states = vec![Pending, Claimed, Retrying].try_into().map_err(Error::msg)?;
    let sent_query =
        DeliveriesInput { role: Some(Side::Publisher), states, limit, ..Default::default() };
    let queue = client.call::<GetStatus>(&NoInput {}).await?.queue;
    Ok(UnfinishedWork {
        unread: client.call::<History>(&unread_query).await?.messages.len(),
        incoming_work: queue.pending + queue.claimed + queue.retrying,
        sent_work: client.call::<ListDeliveries>(&sent_query).await?.deliveries.len(),
    })
}
