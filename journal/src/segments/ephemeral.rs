//! One workspace's ephemeral entries: kept in memory, and saved to a file to survive a restart.

use std::collections::BTreeMap;

use bridge_model::{Name, Timestamp, codec};

use super::directory::WorkspaceDirectory;
use crate::{EphemeralEntry, EphemeralNamespace, Quota, Result};

const FILE_NAME: &str = "notices";

/// An entry's namespace, group and key.
type EntryId = (EphemeralNamespace, Name, Name);

pub struct EntryTable {
    entries: BTreeMap<EntryId, EphemeralEntry>,
    is_dirty: bool,
}

impl EntryTable {
    /// An unreadable file is treated as empty, because the writers of entries refresh them.
    pub fn load(directory: &WorkspaceDirectory) -> Self {
        let bytes = directory.disk().read_file(&directory.path.join(FILE_NAME));
        let entries: Vec<EphemeralEntry> =
            codec::decode(&bytes.ok().flatten().unwrap_or_default()).unwrap_or_default();
        let entries = entries.into_iter().map(|entry| (get_id(&entry), entry)).collect();
        Self { entries, is_dirty: false }
    }

    pub fn put_entry(&mut self, entry: EphemeralEntry, quota: Quota, now: Timestamp) -> bool {
        let id = get_id(&entry);
        if self.entries.get(&id).is_none_or(|existing| existing.expires_at <= now) {
            self.entries.retain(|_, existing| now < existing.expires_at);
            let live_entries = || self.list_entries(entry.namespace, now);
            let group_count = live_entries().filter(|other| other.group == entry.group).count();
            if group_count >= quota.per_group || live_entries().count() >= quota.total {
                return false;
            }
        }
        self.entries.insert(id, entry);
        self.is_dirty = true;
        true
    }

    pub fn list_entries(
        &self,
        namespace: EphemeralNamespace,
        now: Timestamp,
    ) -> impl Iterator<Item = &EphemeralEntry> {
        let entries = self.entries.values();
        entries.filter(move |entry| entry.namespace == namespace && now < entry.expires_at)
    }

    /// Returns the bytes for [`save_entries`], if the table has changed since the last call.
    pub fn take_unsaved(&mut self) -> Option<Vec<u8>> {
        let was_dirty = std::mem::take(&mut self.is_dirty);
        was_dirty.then(|| codec::encode(&self.entries.values().collect::<Vec<_>>()))
    }
}

/// Replaces the file by a rename. Nothing is synced, because entries need not be durable.
pub fn save_entries(directory: &WorkspaceDirectory, bytes: &[u8]) -> Result<()> {
    let disk = directory.disk();
    disk.create_directory(&directory.journal.root)?;
    disk.create_directory(&directory.path)?;
    let path = directory.path.join(FILE_NAME);
    let temporary_path = path.with_extension("new");
    disk.create(&temporary_path)?.write_at(0, bytes)?;
    Ok(disk.rename(&temporary_path, &path)?)
}

fn get_id(entry: &EphemeralEntry) -> EntryId {
    (entry.namespace, entry.group.clone(), entry.key.clone())
}
