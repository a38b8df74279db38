//! Keeps the index's files when the process or the system has no free file descriptor.
//!
//! Invariant: `EMFILE` and `ENFILE` never delete the index, because they do not indicate
//! corruption. A flush is postponed while few descriptors are free. If sled fails regardless, the
//! database is abandoned as after a crash, and reopened at its last flush.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::checksums::METADATA_DIRECTORY;

/// An upper bound on the files that a flush and the metadata compaction after it open at once.
const FLUSH_DESCRIPTORS: usize = 8;

/// Whether `message` reports `EMFILE` or `ENFILE`. sled wraps each I/O error in a new one, which
/// keeps the text and drops the error number.
pub fn is_descriptor_exhaustion(message: &str) -> bool {
    [Errno::MFILE, Errno::NFILE]
        .into_iter()
        .any(|errno| message.contains(&format!("(os error {})", errno.raw_os_error())))
}

/// Whether `FLUSH_DESCRIPTORS` descriptors are free. Any other error is left for the flush to report.
pub fn has_free_descriptors(directory: &Path) -> bool {
    let probes: io::Result<Vec<File>> =
        (0..FLUSH_DESCRIPTORS).map(|_| File::open(directory)).collect();
    !probes.is_err_and(|error| is_descriptor_exhaustion(&error.to_string()))
}

/// Makes the abandoned database in `directory` openable again, and returns its new path.
///
/// An abandoned database never closes its files, so it holds `flock` on two directory inodes, and
/// its compaction thread may still use the old path. After an error the call can be repeated.
pub fn release_locks(directory: &Path) -> io::Result<PathBuf> {
    let renamed = directory.with_file_name(rand::random::<u32>().to_string());
    fs::rename(directory, &renamed)?;
    replace_directory_inode(&renamed.join(METADATA_DIRECTORY))?;
    replace_directory_inode(&renamed)?;
    Ok(renamed)
}

/// Moves the entries of `directory` into a new directory of the same name. Only the listing needs a
/// descriptor, and it precedes every change.
fn replace_directory_inode(directory: &Path) -> io::Result<()> {
    let names = fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name()));
    let names = names.collect::<io::Result<Vec<_>>>()?;
    let replacement = directory.with_extension("new");
    fs::create_dir(&replacement)?;
    for name in names {
        fs::rename(directory.join(&name), replacement.join(&name))?;
    }
    fs::rename(replacement, directory)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use bridge_model::codec;
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    use crate::index::{Batch, Index, IndexStore};

    const SUBPROCESS_VARIABLE: &str = "DESCRIPTOR_TEST_SUBPROCESS";
    const ROW_COUNT: u32 = 20_000;

    /// Runs `test` in a process of its own, because the descriptor limit applies to every thread.
    fn run_in_subprocess(test: impl FnOnce()) {
        if std::env::var_os(SUBPROCESS_VARIABLE).is_some() {
            return test();
        }
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]);
        let output = command.env(SUBPROCESS_VARIABLE, "1").output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}");
    }

    fn run_with_descriptor_limit<T>(limit: u64, action: impl FnOnce() -> T) -> T {
        let original = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..original }).unwrap();
        let result = action();
        setrlimit(Resource::Nofile, original).unwrap();
        result
    }

    /// Sets every `step`th row to `version`, and flushes.
    fn write_rows(index: &Index, step: usize, version: u32) -> crate::Result<u64> {
        let mut batch = Batch::default();
        for key in (0..ROW_COUNT).step_by(step) {
            batch.insert(&key.to_be_bytes()[..], codec::encode(&version));
        }
        index.apply(batch).and_then(|()| index.flush())
    }

    fn read_row(store: &IndexStore, key: u32) -> Option<u32> {
        store.open_existing().expect("the index was deleted").index.get(&key.to_be_bytes()).unwrap()
    }

    #[test]
    fn emfile_during_open_keeps_the_index() {
        run_in_subprocess(|| {
            let directory = tempfile::tempdir().unwrap();
            let root = directory.path().join("index");
            let store = IndexStore::new(&root);
            write_rows(&store.open_or_create().unwrap().index, 1, 7).unwrap();
            store.close();

            // Each limit fails at a different `open`, from the listing of `root` to sled's slabs.
            for limit in [0, 4, 5, 6, 7, 8, 40] {
                let store = IndexStore::new(&root);
                run_with_descriptor_limit(limit, || {
                    assert!(store.open_or_create().is_none() && store.check_available().is_err());
                });
                store.0.lock().retry_at = None;
                assert_eq!(read_row(&store, 1), Some(7), "limit {limit}");
                assert_eq!(store.check_available(), Ok(()));
                store.close();
            }
        });
    }

    #[test]
    fn emfile_during_flush_keeps_the_index() {
        run_in_subprocess(|| {
            let directory = tempfile::tempdir().unwrap();
            let store = IndexStore::new(directory.path().join("index"));
            let index = store.open_or_create().unwrap().index;
            write_rows(&index, 1, 0).unwrap();

            // sled opens a file only when its metadata log is full.
            let failed_version = run_with_descriptor_limit(0, || {
                (1..2000).find(|version| write_rows(&index, 100, *version).is_err()).unwrap()
            });

            assert!(index.check_valid().is_err());
            assert_eq!(read_row(&store, 1), Some(0));
            let version = read_row(&store, 0).unwrap();
            assert!((failed_version - 1..=failed_version).contains(&version));
            assert_eq!(read_row(&store, ROW_COUNT - 100), Some(version));
            write_rows(&store.open_existing().unwrap().index, 100, 0).unwrap();
            store.close();
        });
    }
}
