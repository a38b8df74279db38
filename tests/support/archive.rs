//! Portable archives, generated without the product's writer.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Home, write_private_file};

/// More messages than fit in one import request or one page of an erasure.
pub const BULK_MESSAGE_COUNT: usize = 1500;

/// Returns the digest of an archive's `body`, in the format of its footer.
pub fn compute_archive_digest(body: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(body)))
}

/// Generates an archive of broadcasts from the year 2020, for the workspace `default`.
pub fn generate_archive(message_count: usize, content: &str) -> String {
    let format_id = |number: usize| format!("00000000-0000-8000-8000-{number:012x}");
    // The keys are in canonical order, which `json!` preserves.
    let header = json!({
        "exportRequestId": format_id(0), "format": "agent-bridge.portable-archive",
        "kind": "header", "version": 1, "workspace": "default",
    });
    let mut body = format!("{header}\n");
    for number in 1..=message_count {
        let message = json!({
            "atribReceiptId": null, "causationId": null, "content": content,
            "contentType": "text/plain", "correlationId": null,
            "createdAt": "2020-01-01T00:00:00.000001Z", "data": null,
            "deliveryPolicy": {"mode": "mailbox"}, "expiresAt": null, "id": format_id(number),
            "idempotencyKey": null, "informedBy": [], "metadata": null, "priority": "info",
            "project": null, "replyToId": null, "source": "lead", "targets": [], "threadId": null,
            "type": "note",
        });
        body += &format!("{}\n", json!({"kind": "message", "message": message}));
    }
    let digest = compute_archive_digest(&body);
    let footer =
        json!({"digest": digest, "kind": "footer", "messages": message_count, "receipts": 0});
    format!("{body}{footer}\n")
}

impl Home {
    /// Creates a store with [`BULK_MESSAGE_COUNT`] messages, imported from the file `bulk`.
    pub fn with_bulk_history() -> Self {
        let home = Self::with_store();
        let archive = generate_archive(BULK_MESSAGE_COUNT, &"bulk ".repeat(400));
        write_private_file(home.join("bulk"), archive);
        home.run("archive import --provider local --file bulk --apply");
        home
    }
}
