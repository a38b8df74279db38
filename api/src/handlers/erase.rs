//! Handles erasure, and lists erased messages for client caches.

use bridge_actors::{commands, queries};
use bridge_protocol::Result;
use bridge_protocol::operations::{
    Erase, EraseInput, ErasedPage, ListRetractions, Retractions, RetractionsInput,
};

use crate::{Call, Handler};

impl Handler for Erase {
    async fn run(call: &Call, input: EraseInput) -> Result<ErasedPage> {
        let operator = &call.caller()?.agent;
        Ok(commands::erase_messages(&call.workspace, operator, input).await?)
    }
}

impl Handler for ListRetractions {
    async fn run(call: &Call, input: RetractionsInput) -> Result<Retractions> {
        Ok(queries::list_retractions(&call.workspace, &call.caller()?.agent, input.after).await?)
    }
}
