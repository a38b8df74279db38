//! Records when credentials are used, and when their requests are denied.
//!
//! Invariant: repeated denials cannot fill the journal. The first denial with a given credential,
//! operation and reason is written immediately. Later ones in the same minute are counted, and
//! written as one event.

use bridge_journal::{EphemeralEntry, EphemeralNamespace, Quota};
use bridge_model::{CredentialId, Denial, DenialReason, Event, Name, Timestamp, codec};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::runtime::Batch;
use crate::{Result, Workspace};

const WINDOW_MS: i64 = 60_000;

#[derive(Default)]
pub(super) struct AuditState {
    denials: Mutex<HashMap<DenialKey, DenialCounter>>,
    /// When each credential's use was last stored.
    last_uses: Mutex<HashMap<CredentialId, Timestamp>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct DenialKey {
    credential: CredentialId,
    operation: &'static str,
    reason: DenialReason,
}

#[derive(Default)]
struct DenialCounter {
    written_at: Option<Timestamp>,
    unwritten_count: u64,
}

/// Counts a denial. Fails if the denial is due to be written and its commit fails.
pub async fn record_denial(
    workspace: &Workspace,
    credential: CredentialId,
    operation: &'static str,
    reason: DenialReason,
) -> Result<()> {
    let key = DenialKey { credential, operation, reason };
    let now = workspace.now();
    let denials = &workspace.command_state().audit.denials;
    let count = {
        let mut denials = denials.lock();
        let counter = denials.entry(key).or_default();
        counter.unwritten_count += 1;
        if counter.written_at.is_some_and(|written_at| is_within_window(written_at, now)) {
            return Ok(());
        }
        counter.written_at = Some(now);
        std::mem::take(&mut counter.unwritten_count)
    };
    workspace.submit(move |batch| stage_denial(batch, key, count)).await.inspect_err(|_| {
        let mut denials = denials.lock();
        let counter = denials.entry(key).or_default();
        counter.written_at = None;
        counter.unwritten_count += count;
    })
}

/// Submits the denials that have only been counted, and returns whether there were any.
pub(crate) fn flush_denials(workspace: &Workspace) -> bool {
    let mut denials = workspace.command_state().audit.denials.lock();
    denials.retain(|_, counter| counter.unwritten_count > 0);
    for (&key, counter) in denials.iter_mut() {
        counter.written_at = Some(workspace.now());
        let count = std::mem::take(&mut counter.unwritten_count);
        workspace.submit_detached(move |batch| stage_denial(batch, key, count));
    }
    !denials.is_empty()
}

/// Stores the time at which `credential` was used, at most once a minute and without waiting.
pub fn record_credential_use(workspace: &Workspace, credential: CredentialId) {
    let now = workspace.now();
    let mut last_uses = workspace.command_state().audit.last_uses.lock();
    let stored_at = last_uses.entry(credential).or_insert(Timestamp::MIN);
    if is_within_window(*stored_at, now) {
        return;
    }
    *stored_at = now;
    let Ok(key) = credential.to_string().parse() else { return };
    let entry = EphemeralEntry {
        namespace: EphemeralNamespace::CredentialUse,
        group: Name::SYSTEM,
        key,
        expires_at: Timestamp::MAX,
        value: codec::encode(&(credential, now)),
    };
    let workspace = workspace.clone();
    tokio::spawn(async move { workspace.put_ephemeral_entry(entry, Quota::UNLIMITED).await });
}

fn is_within_window(start: Timestamp, now: Timestamp) -> bool {
    (start..start.plus_ms(WINDOW_MS)).contains(&now)
}

fn stage_denial(batch: &mut Batch, key: DenialKey, count: u64) -> Result<()> {
    let DenialKey { credential, operation, reason } = key;
    let denial = Denial { credential, operation: Name::fixed(operation), reason, count };
    batch.begin_as_system();
    batch.stage_event(&Event::Denied(denial))
}
