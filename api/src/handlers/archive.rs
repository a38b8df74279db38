//! Handles archive imports and exports, and the adoption of a rebuilt index.

use bridge_actors::commands;
use bridge_model::{ArchiveAudit, ImportPart};
use bridge_protocol::Result;
use bridge_protocol::operations::{
    AdoptRebuiltIndex, ImportPartInput, NoInput, OfferImportPart, RecordArchive, RecordArchiveInput,
};

use crate::{Call, Handler};

impl Handler for OfferImportPart {
    async fn run(call: &Call, input: ImportPartInput) -> Result<NoInput> {
        let part: ImportPart = input.part.decode("part")?;
        commands::buffer_import_part(&call.workspace, input.request_id, input.number, part);
        Ok(NoInput {})
    }
}

impl Handler for RecordArchive {
    async fn run(call: &Call, input: RecordArchiveInput) -> Result<NoInput> {
        let audit: ArchiveAudit = input.audit.decode("audit")?;
        commands::record_archive(&call.workspace, &call.caller()?.agent, audit, input.parts)
            .await?;
        Ok(NoInput {})
    }
}

impl Handler for AdoptRebuiltIndex {
    async fn run(call: &Call, _: NoInput) -> Result<NoInput> {
        call.service.engine().adopt_rebuilt_index().await;
        Ok(NoInput {})
    }
}
