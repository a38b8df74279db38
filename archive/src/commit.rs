//! Writes imports and archive audit events to a journal, through a client with the owner role.

use bridge_client::Client;
use bridge_journal::{Head, History, Role};
use bridge_model::{ArchiveAudit, Event, Name};
use bridge_projections::decode_event;
use bridge_protocol::operations::{
    ImportPartInput, OfferImportPart, Packed, RecordArchive, RecordArchiveInput,
};

use crate::{Plan, Result};

impl Plan {
    /// Imports everything new, atomically. Calls `on_sent` with the message count of each part.
    pub async fn apply(self, owner: &Client, on_sent: impl Fn(u64)) -> Result<()> {
        let request_id = self.audit.request;
        let audit = Packed::encode(&self.audit);
        let mut parts = 0;
        for part in self.into_parts() {
            let input = ImportPartInput { request_id, number: parts, part: Packed::encode(&part) };
            owner.call::<OfferImportPart>(&input).await?;
            on_sent(part.messages.len() as u64);
            parts += 1;
        }
        owner.call::<RecordArchive>(&RecordArchiveInput { audit, parts }).await?;
        Ok(())
    }
}

/// Records an export in the owner's workspace, once its file is published.
pub async fn record_export(owner: &Client, audit: &ArchiveAudit) -> Result<()> {
    owner
        .call::<RecordArchive>(&RecordArchiveInput { audit: Packed::encode(audit), parts: 0 })
        .await?;
    Ok(())
}

pub async fn is_audited(history: &History, workspace: &Name, audit: &ArchiveAudit) -> Result<bool> {
    let mut scan = history.scan(workspace, Head::default()).await?;
    while let Some(page) = scan.next_page().await? {
        for record in page.iter().filter(|record| record.envelope().principal.role == Role::Owner) {
            if matches!(decode_event(record)?, Event::Archived(recorded) if recorded == *audit) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
