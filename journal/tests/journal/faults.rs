//! Segment files under torn writes, bit flips, a full disk and failed syncs.

use std::assert_matches;
use std::path::{Path, PathBuf};

use bridge_journal::disk::{Disk, SimulatedDisk};
use bridge_model::EpochCause;

use super::*;

async fn open_log(disk: &SimulatedDisk, workspace: &Name) -> Result<Arc<dyn Log>> {
    let journal = SegmentJournal::new(Arc::new(disk.clone()), "/journal");
    journal.with_segment_bytes(2000).open(workspace).await
}

/// Creates a disk whose log has one single-event commit for each text in `commits`.
async fn create_disk(commits: &[&str]) -> (SimulatedDisk, Arc<dyn Log>) {
    let disk = SimulatedDisk::default();
    let log = open_log(&disk, &TEAM).await.unwrap();
    let mut builder = RecordBuilder::new(&TEAM);
    for commit in commits {
        log.append(builder.build_commit(&[commit])).await.unwrap();
    }
    (disk, log)
}

fn find_files(disk: &SimulatedDisk, suffix: &str) -> Vec<(PathBuf, Vec<u8>)> {
    disk.files().into_iter().filter(|(path, _)| path.to_str().unwrap().ends_with(suffix)).collect()
}

fn overwrite_file(disk: &SimulatedDisk, path: &Path, bytes: &[u8]) {
    disk.create(path).unwrap().write_at(0, bytes).unwrap();
}

/// Returns the length of `bytes` without trailing zeros.
fn measure_used_bytes(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1
}

#[tokio::test]
async fn commits_survive_power_loss() {
    for seed in 0..300 {
        let mut disk = SimulatedDisk::default();
        let mut acknowledged = Vec::new();
        for boot in 0..3 {
            disk.lose_power_after((seed * 7 + boot * 13) % 41);
            let unacknowledged = write_until_failure(&disk, &mut acknowledged).await;
            disk = disk.reboot(seed * 3 + boot);

            let stored_texts = read_texts(&*open_log(&disk, &TEAM).await.unwrap()).await.unwrap();
            let with_unacknowledged = [acknowledged.clone(), unacknowledged].concat();
            assert!(
                stored_texts == acknowledged || stored_texts == with_unacknowledged,
                "seed {seed}, boot {boot}"
            );
            acknowledged = stored_texts;
        }
    }
}

/// Returns the texts of the commit whose append failed.
async fn write_until_failure(disk: &SimulatedDisk, acknowledged: &mut Vec<String>) -> Vec<String> {
    let Ok(log) = open_log(disk, &TEAM).await else { return Vec::new() };
    let mut builder = RecordBuilder::from_log(&*log).await;
    let log_end = log.read_end().await.unwrap();
    let mut epoch =
        log_end.needs_epoch.map(|_| builder.build_epoch(log_end.min_next_sequence.0 + 1000));
    loop {
        let long_text = format!("{:x>300}", acknowledged.len());
        let commit = epoch.take().unwrap_or_else(|| builder.build_commit(&[&long_text, "second"]));
        let commit_texts = commit.iter().map(decode_text).collect();
        if log.append(commit).await.is_err() {
            return commit_texts;
        }
        acknowledged.extend(commit_texts);
        if acknowledged.len().is_multiple_of(3) {
            let _ = log.flush_deferred_writes().await;
        }
    }
}

#[tokio::test]
async fn failed_sync_requires_reopening() -> Result<()> {
    let (disk, log) = create_disk(&["first"]).await;
    let mut builder = RecordBuilder::from_log(&*log).await;
    let commit = builder.build_commit(&["unconfirmed"]);
    disk.fail_next_sync();

    assert_matches!(log.append(commit.clone()).await, Err(JournalError::OutcomeUnknown(_)));
    assert_matches!(log.append(commit).await, Err(JournalError::Unavailable(_)));
    assert_eq!(log.read_after(Sequence(1), 9).await?, []);

    assert_eq!(read_texts(&*open_log(&disk, &TEAM).await?).await?, ["first", "unconfirmed"]);
    for seed in 0..20 {
        assert_eq!(
            read_texts(&*open_log(&disk.reboot(seed), &TEAM).await?).await?,
            ["first", "unconfirmed"]
        );
    }
    Ok(())
}

#[tokio::test]
async fn full_disk_rejects_only_writes() -> Result<()> {
    let (disk, log) = create_disk(&["first"]).await;
    let large_text = "x".repeat(5000);
    let commit = RecordBuilder::from_log(&*log).await.build_commit(&[&large_text]);
    disk.set_full(true);

    assert_eq!(log.append(commit.clone()).await, Err(JournalError::Full));
    assert_eq!(read_texts(&*open_log(&disk, &TEAM).await?).await?, ["first"]);

    disk.set_full(false);
    log.append(commit).await?;
    assert_eq!(read_texts(&*log).await?, ["first", &large_text]);
    Ok(())
}

#[tokio::test]
async fn torn_commit_is_quarantined() -> Result<()> {
    let (disk, log) = create_disk(&["first"]).await;
    let start = measure_used_bytes(&find_files(&disk, ".segment")[0].1);
    log.append(RecordBuilder::from_log(&*log).await.build_commit(&["torn", "torn too"])).await?;
    let (path, original) = find_files(&disk, ".segment").remove(0);

    for length in start + 1..measure_used_bytes(&original) {
        let disk = disk.reboot(0);
        overwrite_file(&disk, &path, &original[..length]);
        // The second iteration checks that an epoch is still required after another restart.
        for _ in 0..2 {
            let log = open_log(&disk, &TEAM).await?;
            assert_eq!(read_texts(&*log).await?, ["first"], "truncated at {length}");
            assert_eq!(log.read_end().await?.needs_epoch, Some(EpochCause::TailQuarantined));
            let [(torn_path, torn_bytes)] = &find_files(&disk, ".torn")[..] else {
                panic!("truncated at {length}")
            };
            assert_eq!(torn_bytes, &original[start..measure_used_bytes(&original[..length])]);
            assert_eq!(log.list_quarantined_files(), [torn_path.to_str().unwrap()]);
        }
    }
    Ok(())
}

#[tokio::test]
async fn bit_flip_is_reported() -> Result<()> {
    let (disk, log) = create_disk(&["a"; 12]).await;
    let ends: Vec<_> =
        find_files(&disk, ".segment").iter().map(|(_, bytes)| measure_used_bytes(bytes)).collect();
    log.flush_deferred_writes().await?;
    open_log(&disk, &OTHER)
        .await?
        .append(RecordBuilder::new(&OTHER).build_commit(&["intact"]))
        .await?;
    let mut segments = find_files(&disk, ".segment");
    segments.retain(|(path, _)| path.to_str().unwrap().contains("team"));
    assert_eq!(segments.len(), 2);

    for ((path, original), end) in segments.iter().zip(ends) {
        for position in 0..end {
            // Without its offsets a closed segment is scanned, so its frames are verified too.
            find_files(&disk, ".offsets")
                .iter()
                .for_each(|(path, _)| overwrite_file(&disk, path, &[]));
            let mut flipped = original.clone();
            flipped[position] ^= 0x10;
            overwrite_file(&disk, path, &flipped);

            let result = async { read_texts(&*open_log(&disk, &TEAM).await?).await }.await;

            let Err(JournalError::Corrupted(corruption)) = result else {
                panic!("byte {position}: {result:?}")
            };
            assert!(corruption.location.ends_with(path.to_str().unwrap()), "{corruption}");
            assert_eq!(disk.files()[path], flipped);
        }
        assert_eq!(read_texts(&*open_log(&disk, &OTHER).await?).await?, ["intact"]);
        overwrite_file(&disk, path, original);
    }
    Ok(())
}

#[tokio::test]
async fn recovery_completes_erasure() -> Result<()> {
    let secret = "hunter2 ".repeat(150);
    let mut interrupted_count = 0;
    for seed in 0..60 {
        let (disk, log) = create_disk(&[&secret]).await;
        let erasure = RecordBuilder::from_log(&*log).await.build_erasure(1);
        disk.lose_power_after(seed % 5);
        let result = log.append(erasure).await;
        let disk = disk.reboot(seed);

        let stored_texts = read_texts(&*open_log(&disk, &TEAM).await?).await?;

        let has_secret =
            disk.files().values().any(|bytes| bytes.windows(7).any(|window| window == b"hunter2"));
        if stored_texts.len() == 2 {
            assert_eq!((stored_texts[0].as_str(), has_secret), ("Erased", false), "seed {seed}");
            interrupted_count += u32::from(result.is_err());
        } else {
            assert!(result.is_err() && stored_texts == [secret.clone()], "seed {seed}");
        }
    }
    assert!(interrupted_count > 0, "no seed lost power between the commit and its erasure");
    Ok(())
}

#[tokio::test]
async fn newer_format_is_rejected() {
    let (disk, _log) = create_disk(&["first"]).await;
    let (path, mut bytes) = find_files(&disk, ".segment").remove(0);
    let hash_offset = 12 + usize::from(bytes[8]);
    bytes[12] += 1;
    let hash = blake3::hash(&bytes[..hash_offset]);
    bytes[hash_offset..hash_offset + 32].copy_from_slice(hash.as_bytes());
    overwrite_file(&disk, &path, &bytes);
    let original_files = disk.files();

    let Err(JournalError::Unsupported(reason)) = open_log(&disk, &TEAM).await else {
        panic!("expected JournalError::Unsupported")
    };

    assert!(reason.contains("format 2") && reason.contains("upgrade"), "{reason}");
    assert_eq!(disk.files(), original_files);
}
