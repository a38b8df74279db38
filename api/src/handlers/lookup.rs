//! Reports whether an operation was committed.

use bridge_actors::queries;
use bridge_model::Event;
use bridge_protocol::Result;
use bridge_protocol::operations::{LookUpOperation, OperationInput, OperationOutput};

use crate::{Call, Handler};

impl Handler for LookUpOperation {
    async fn run(
        call: &Call,
        OperationInput { operation_id }: OperationInput,
    ) -> Result<OperationOutput> {
        let record = queries::find_operation(&call.workspace, call.caller()?, operation_id).await?;
        let (message_id, transition) = match record.as_ref().map(|record| &record.event) {
            Some(Event::Published(header)) => (Some(header.id), None),
            Some(Event::Delivery(transition)) => (None, Some(transition)),
            _ => (None, None),
        };
        Ok(OperationOutput {
            operation_id,
            committed: record.is_some(),
            sequence: record.as_ref().map(|record| record.sequence),
            committed_at: record.as_ref().map(|record| record.time),
            message_id,
            delivery_id: transition.map(|transition| transition.delivery),
            delivery_state: transition.map(|transition| transition.after.state),
        })
    }
}
