//! Stores the length and BLAKE3 hash of each sled metadata file after a flush, and verifies them
//! before the database is opened.
//!
//! sled treats a missing, truncated or corrupt metadata file as a torn write. It then follows stale
//! pointers into reused space, and either mixes two states or loops forever.
//!
//! sled's metadata logs are append-only until a snapshot with the same or a higher number replaces
//! them. So the checksum of a prefix stays valid after a crash, and the checksum file needs no
//! sync.
//!
//! Copying an older index over these files leaves newer metadata that points into the older data
//! files. This is detected as a log that predates the checksum file but is not listed in it.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bridge_model::codec::{self, Decode, Encode};

/// Existing indexes use this file name.
const CHECKSUM_FILE: &str = "witness";
pub const METADATA_DIRECTORY: &str = "metadata";

#[derive(Encode, Decode)]
struct FileChecksum {
    name: String,
    length: usize,
    hash: [u8; 32],
}

pub fn save(database: &Path) -> io::Result<()> {
    let mut checksums = Vec::new();
    for name in list_metadata_files(database)? {
        match fs::read(database.join(METADATA_DIRECTORY).join(&name)) {
            // A metadata snapshot has just replaced the file.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => {
                let bytes = result?;
                let hash = blake3::hash(&bytes).into();
                checksums.push(FileChecksum { name, length: bytes.len(), hash });
            }
        }
    }
    let temporary_path = database.join(CHECKSUM_FILE).with_extension("new");
    fs::write(&temporary_path, codec::encode(&checksums))?;
    fs::rename(temporary_path, database.join(CHECKSUM_FILE))
}

pub fn verify(database: &Path) -> io::Result<()> {
    let checksums: Vec<FileChecksum> =
        codec::decode(&fs::read(database.join(CHECKSUM_FILE))?).map_err(io::Error::other)?;
    let names = list_metadata_files(database)?;
    let is_unlisted_log = |name: &&String| {
        name.starts_with("log_") && checksums.iter().all(|checksum| checksum.name != **name)
    };
    for name in names.iter().filter(is_unlisted_log) {
        if predates_checksums(database, name)? {
            let cause = format!("metadata file {name} remains from an overwritten index");
            return Err(io::Error::other(cause));
        }
    }
    // sled itself detects corruption inside a snapshot.
    let latest_snapshot = names.iter().filter_map(|name| name.strip_prefix("snapshot_")).max();
    for checksum in
        checksums.iter().filter(|checksum| parse_file_number(&checksum.name) > latest_snapshot)
    {
        let bytes = fs::read(database.join(METADATA_DIRECTORY).join(&checksum.name))?;
        if bytes.get(..checksum.length).is_none_or(|prefix| blake3::hash(prefix) != checksum.hash) {
            let cause = format!("metadata file {} does not match its checksum", checksum.name);
            return Err(io::Error::other(cause));
        }
    }
    Ok(())
}

/// Whether the metadata log `name` was last written before the checksum file. Returns false if its
/// ctime differs from its mtime, as after a copy or a rename, because the order is then unknown.
fn predates_checksums(database: &Path, name: &str) -> io::Result<bool> {
    let log = fs::metadata(database.join(METADATA_DIRECTORY).join(name))?;
    let checksum_file = fs::metadata(database.join(CHECKSUM_FILE))?;
    let log_ctime = (log.ctime(), log.ctime_nsec());
    Ok(log_ctime == (log.mtime(), log.mtime_nsec())
        && log_ctime < (checksum_file.ctime(), checksum_file.ctime_nsec()))
}

fn list_metadata_files(database: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(database.join(METADATA_DIRECTORY))? {
        names.extend(
            entry?.file_name().into_string().ok().filter(|name| parse_file_number(name).is_some()),
        );
    }
    Ok(names)
}

/// Returns the sixteen hex digits of a metadata file's name, which sort in numeric order.
fn parse_file_number(name: &str) -> Option<&str> {
    name.split_once('_').map(|(_, number)| number).filter(|number| number.len() == 16)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn stale_unlisted_log_is_rejected() {
        let directory = tempfile::tempdir().unwrap();
        let database = directory.path();
        fs::create_dir(database.join(METADATA_DIRECTORY)).unwrap();
        save(database).unwrap();
        let old_checksums = fs::read(database.join(CHECKSUM_FILE)).unwrap();
        fs::write(database.join(METADATA_DIRECTORY).join("log_0000000000000001"), "later").unwrap();
        assert!(verify(database).is_ok());

        // Longer than a tick of the file system's clock.
        std::thread::sleep(Duration::from_millis(20));
        fs::write(database.join(CHECKSUM_FILE), old_checksums).unwrap();

        assert!(verify(database).is_err());
    }
}
