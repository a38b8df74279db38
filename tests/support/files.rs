//! Reading, writing and corrupting files.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

/// Lists the regular files at or under `path`, recursively.
pub fn list_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| list_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.is_file().then(|| path.into())),
    }
}

/// Whether any file at or under `path` contains `marker`.
pub fn any_file_contains(path: impl AsRef<Path>, marker: &str) -> bool {
    // A running node may delete a file after it has been listed.
    let read = |file| fs::read(file).unwrap_or_default();
    let contains_marker = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(marker);
    list_files(path.as_ref()).into_iter().map(read).any(contains_marker)
}

/// Returns the offset of the first occurrence of `needle`.
pub fn find_bytes(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    bytes.windows(needle.len()).position(|window| window == needle)
}

/// Overwrites the first occurrence of `marker` in each file at or under `path`.
#[track_caller]
pub fn overwrite_marker(path: &Path, marker: &str, replacement: &str) {
    assert!(any_file_contains(path, marker), "no file under {path:?} contains {marker}");
    for file in list_files(path) {
        let mut bytes = fs::read(&file).unwrap();
        if let Some(offset) = find_bytes(&bytes, marker.as_bytes()) {
            bytes[offset..offset + replacement.len()].copy_from_slice(replacement.as_bytes());
            fs::write(file, bytes).unwrap();
        }
    }
}

/// Replaces every occurrence of `old` in a text file, and returns the previous text.
#[track_caller]
pub fn replace_text(path: impl AsRef<Path>, old: &str, new: &str) -> String {
    let text = read_text(&path);
    assert!(text.contains(old), "expected {old} in: {text}");
    fs::write(path, text.replace(old, new)).unwrap();
    text
}

#[track_caller]
pub fn read_text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

#[track_caller]
pub fn read_json(path: impl AsRef<Path>) -> Value {
    read_text(path).parse().unwrap()
}

/// Writes a file, and creates its parent directories.
pub fn write_file(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// Writes a file that only its owner can read.
pub fn write_private_file(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    write_file(&path, contents);
    set_mode(path, 0o600);
}

pub fn open_for_append(path: impl AsRef<Path>) -> File {
    File::options().append(true).create(true).open(path).unwrap()
}

pub fn get_mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Sets the file's modification time to `age_seconds` ago.
pub fn set_file_age(path: impl AsRef<Path>, age_seconds: u64) {
    let modified_at = SystemTime::now() - Duration::from_secs(age_seconds);
    File::open(path).unwrap().set_modified(modified_at).unwrap();
}

/// Writes a self-signed certificate for 127.0.0.1 to `chain.pem`, and its key to `key.pem`.
/// The key starts with a byte-order mark, as some Windows editors save it.
pub fn write_tls_files(directory: &Path) {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    write_file(directory.join("chain.pem"), certified.cert.pem());
    write_file(
        directory.join("key.pem"),
        format!("\u{feff}{}", certified.signing_key.serialize_pem()),
    );
}
