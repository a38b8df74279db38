//! The trait that declares an operation, and the list of all operations.

use bridge_model::{NewAttachments, WaitMs};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json::{Object, parse_to_object};
use crate::schemas::SchemaFn;
use crate::{RawInput, Result, Spec};

/// Expands to an array with the associated constant `$constant` of every operation.
///
/// This is the only list of operations. The server builds its registry from it, so an operation
/// without a handler does not compile.
#[macro_export]
macro_rules! map_operations {
    ($constant:ident) => {
        $crate::map_operations!($constant:
            GetCapabilities,
            GetStatus,
            GetMetrics,
            Publish,
            PublishBatch,
            MatchAgents,
            History,
            StreamMessages,
            Wait,
            RecordReceipts,
            ListFailures,
            AcknowledgeFailures,
            Ask,
            SendReply,
            GetTrail,
            DownloadAttachment,
            ReadAttachment,
            Search,
            MatchIds,
            ReadFeed,
            GetThread,
            GetOverview,
            GetActivity,
            ListThreads,
            ListQueues,
            ListDeadLetters,
            ListOpenRequests,
            WaitForChanges,
            Claim,
            Extend,
            Ack,
            Nack,
            ReportProgress,
            Defer,
            ClaimBatch,
            SettleBatch,
            AckAndClaim,
            Cancel,
            Requeue,
            CancelMessage,
            ControlQueue,
            OperateQueue,
            OperateDeliveries,
            ListGroups,
            RequestOffer,
            ListDeliveries,
            ListDeliveryEvents,
            Heartbeat,
            Leave,
            ReportHolds,
            ListPresence,
            ListAgents,
            SetProfile,
            ReportActivity,
            RemoveAgent,
            Reserve,
            RenewReservations,
            ReleaseReservations,
            ListReservations,
            CheckReservations,
            LookUpOperation,
            ListRetractions,
            Administer,
            Inventory,
            ControlAnyQueue,
            ChangeGroup,
            Erase,
            OfferImportPart,
            RecordArchive,
            AdoptRebuiltIndex,
            RemedyDeadLetters,
        )
    };
    ($constant:ident: $($operation:ident,)*) => {
        [$($crate::operations::$operation::$constant),*]
    };
}

pub static DEFINITIONS: &[Definition] = &map_operations!(DEFINITION);

/// Associates a [`Spec`] with the input and output types of its operation.
pub trait Operation: 'static {
    const SPEC: Spec;
    type Input: Clone + Serialize + DeserializeOwned + JsonSchema + Send + Sync;
    type Output: Serialize + DeserializeOwned + JsonSchema + Send;

    /// The long-poll duration that `input` requests, which is added to the request's timeout.
    fn wait_ms(_input: &Self::Input) -> Option<WaitMs> {
        None
    }

    /// Whether `input` has attachments. An operation with a [`Spec::upload_path`] must implement
    /// this and [`Self::attachments_mut`].
    fn has_attachments(_input: &Self::Input) -> bool {
        false
    }

    fn attachments_mut(_input: &mut Self::Input) -> Option<&mut NewAttachments> {
        None
    }
}

/// An operation with its types erased.
pub struct Definition {
    pub spec: Spec,
    pub input_schema: SchemaFn,
    pub output_schema: SchemaFn,
    /// Validates an input against the operation's type, and returns it as a JSON object.
    pub parse_input: fn(&RawInput) -> Result<Object>,
}

/// Implemented by every type in [`map_operations`].
pub trait Define {
    const DEFINITION: Definition;
}

impl<O: Operation> Define for O {
    const DEFINITION: Definition = Definition {
        spec: O::SPEC,
        input_schema: O::Input::json_schema,
        output_schema: O::Output::json_schema,
        parse_input: parse_to_object::<O::Input>,
    };
}
