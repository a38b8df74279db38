//! Detects data of the TypeScript package, and provides the migration instructions.
//!
//! Creating a new store beside that data would silently show an empty inbox. So a command that
//! detects the data fails with these instructions.

pub const MIGRATION_STEPS: &str = "To migrate: (1) finish or cancel open work and run `sync`, because open \
    deliveries, queued sends and credentials are not migrated; (2) with the TypeScript package, run \
    `agent-bridge archive export` for each workspace; (3) move the old database aside, or choose a \
    new one; (4) with this program, run `init` (or `migrate`), then `archive import --apply` for \
    each file, and `owner provision` for each credential. See docs/archives.md";

/// The instructions for users of the v1 Supabase table.
pub const LEGACY_IMPORT_STEPS: &str = "a Supabase shared_context table is imported once, and not used in \
    place: set AGENT_BRIDGE_LEGACY_DATABASE_URL, and run `agent-bridge archive import-legacy \
    --provider local --workspace NAME --apply`. Projects become labels in that one workspace, so \
    nothing needs reconciling. See docs/archives.md";

pub fn is_sqlite(file_prefix: &[u8]) -> bool {
    file_prefix.starts_with(b"SQLite format 3\0")
}

pub fn is_typescript_bundle(file_prefix: &[u8]) -> bool {
    file_prefix.starts_with(b"AGENT-BRIDGE-DR!")
}
