//! Lists deliveries and their events.

use bridge_actors::{DeliveryQuery, queries};
use bridge_protocol::Result;
use bridge_protocol::cursor::CursorScope;
use bridge_protocol::operations::{
    DeliveriesInput, DeliveriesOutput, DeliveryEventsInput, DeliveryEventsOutput, ListDeliveries,
    ListDeliveryEvents,
};

use crate::input::to_page_size;
use crate::{Call, Handler};

impl Handler for ListDeliveries {
    async fn run(call: &Call, input: DeliveriesInput) -> Result<DeliveriesOutput> {
        let agent = &call.caller()?.agent;
        let role = input.role.unwrap_or_default();
        let mut states = input.states.into_vec();
        states.sort_unstable();
        let scope = CursorScope::new(&(
            call.workspace.name(),
            agent,
            role,
            &states,
            input.message_id,
            &input.recipient,
        ));
        let query = DeliveryQuery {
            role,
            states,
            message: input.message_id,
            recipient: input.recipient,
            exclude_scheduled: input.exclude_scheduled.unwrap_or_default(),
            after: scope.decode_cursor(input.cursor.as_deref())?.unwrap_or_default(),
            limit: to_page_size(input.limit),
        };
        let deliveries = queries::list_deliveries(&call.workspace, agent, &query).await?;
        let cursor = deliveries
            .get(query.limit - 1)
            .map(|last| scope.encode_cursor(&(last.id.message(), last.id.target())));
        Ok(DeliveriesOutput { deliveries, cursor })
    }
}

impl Handler for ListDeliveryEvents {
    async fn run(call: &Call, input: DeliveryEventsInput) -> Result<DeliveryEventsOutput> {
        let agent = &call.caller()?.agent;
        let limit = to_page_size(input.limit);
        let scope = CursorScope::new(&(call.workspace.name(), agent, input.delivery_id));
        let after = scope.decode_cursor(input.cursor.as_deref())?.unwrap_or_default();
        let events =
            queries::list_delivery_events(&call.workspace, agent, input.delivery_id, after, limit)
                .await?;
        let cursor = events.get(limit - 1).map(|last| scope.encode_cursor(&last.sequence));
        Ok(DeliveryEventsOutput { events, cursor })
    }
}
