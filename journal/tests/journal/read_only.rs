//! Reads real segment files through [`ReadOnlySegmentSource`], alongside their writer.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use bridge_journal::disk::RealDisk;
use tempfile::TempDir;

use super::*;

struct Fixture {
    directory: TempDir,
    log: Arc<dyn Log>,
    builder: RecordBuilder,
    history: History,
}

impl Fixture {
    async fn new(segment_bytes: u64) -> Result<Self> {
        let directory = TempDir::new()?;
        let root = directory.path().join("journal");
        let journal = SegmentJournal::new(Arc::new(RealDisk), &root);
        let log = journal.with_segment_bytes(segment_bytes).open(&TEAM).await?;
        let history = History::new(ReadOnlySegmentSource::new(root));
        Ok(Self { directory, log, builder: RecordBuilder::new(&TEAM), history })
    }

    fn read_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entry = fs::read_dir(self.directory.path().join("journal")).unwrap().next().unwrap();
        let paths = fs::read_dir(entry.unwrap().path()).unwrap().map(|file| file.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// Calls `change` with the first file that contains `word`, and its offset, and saves the file.
    fn edit_file(&self, word: &str, change: impl FnOnce(&mut [u8], usize)) {
        let find =
            |bytes: &[u8]| bytes.windows(word.len()).position(|window| window == word.as_bytes());
        let file = self.read_files().into_iter().find(|(_, bytes)| find(bytes).is_some());
        let (path, mut bytes) = file.unwrap();
        let offset = find(&bytes).unwrap();
        change(&mut bytes, offset);
        fs::write(path, bytes).unwrap();
    }
}

/// Returns the texts that a scan yields, and its final result.
async fn scan_texts(history: &History) -> (Vec<String>, Result<()>) {
    let mut scan = history.scan(&TEAM, Head::default()).await.unwrap();
    let mut texts = Vec::new();
    loop {
        match scan.next_page().await {
            Ok(Some(page)) => texts.extend(page.iter().map(decode_text)),
            result => return (texts, result.map(drop)),
        }
    }
}

#[tokio::test]
async fn reads_large_segments() -> Result<()> {
    let mut fixture = Fixture::new(1 << 20).await?;
    let written = Vec::from_iter((0..300).map(|number| "x".repeat(number * 997 % 40_000)));
    for commit in written.chunks(70) {
        let commit = Vec::from_iter(commit.iter().map(String::as_str));
        fixture.log.append(fixture.builder.build_commit(&commit)).await?;
    }

    let (texts, result) = scan_texts(&fixture.history).await;
    assert!(texts == written && result.is_ok(), "{result:?}");
    let fetched = fixture.log.fetch(&Vec::from_iter((1..=300).step_by(2).map(Sequence))).await?;
    assert!(fetched.iter().map(decode_text).eq(written.into_iter().step_by(2)));
    Ok(())
}

#[tokio::test]
async fn follows_writer_without_modifying_files() -> Result<()> {
    let mut fixture = Fixture::new(2000).await?;
    assert_eq!(fixture.history.read_head(&TEAM).await?, Head::default());
    for round in 1..=60 {
        let commit = match round % 20 {
            0 => fixture.builder.build_epoch(round << 32),
            _ => fixture.builder.build_commit(&["one", "two"]),
        };
        fixture.log.append(commit).await?;
        assert_eq!(fixture.history.read_head(&TEAM).await?, fixture.builder.head);
        fixture.log.flush_deferred_writes().await?;
        assert_eq!(fixture.history.read_head(&TEAM).await?, fixture.builder.head);
    }
    let original_files = fixture.read_files();

    assert_eq!(scan_texts(&fixture.history).await, (read_texts(&*fixture.log).await?, Ok(())));
    assert_eq!(fixture.history.list_workspaces().await?, [TEAM]);
    assert_eq!(fixture.read_files(), original_files);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_erasure_is_not_corruption() -> Result<()> {
    let Fixture { directory: _directory, log, mut builder, history } = Fixture::new(4000).await?;
    let writer = tokio::spawn(async move {
        for round in 0..60 {
            log.append(builder.build_commit(&[&"secret ".repeat(200), "kept"])).await.unwrap();
            log.append(builder.build_erasure(round * 3 + 1)).await.unwrap();
        }
    });
    while !writer.is_finished() {
        scan_texts(&history).await.1?;
    }
    writer.await.unwrap();
    assert_eq!(scan_texts(&history).await.0, ["Erased", "kept", "erasure"].repeat(60));
    Ok(())
}

#[tokio::test]
async fn scan_stops_at_first_corruption() -> Result<()> {
    for corrupt_sequence in [1, 7, 30, 40] {
        let mut fixture = Fixture::new(2000).await?;
        for number in 1..=40 {
            fixture
                .log
                .append(fixture.builder.build_commit(&[&format!("<event {number}>")]))
                .await?;
        }
        fixture.log.flush_deferred_writes().await?;
        fixture
            .edit_file(&format!("<event {corrupt_sequence}>"), |bytes, offset| bytes[offset] ^= 1);

        let (texts, result) = scan_texts(&fixture.history).await;

        let Err(JournalError::Corrupted(corruption)) = result else { panic!("{result:?}") };
        assert_eq!(
            (texts.len() as u64, corruption.sequence),
            (corrupt_sequence - 1, Sequence(corrupt_sequence))
        );
    }
    Ok(())
}

#[tokio::test]
async fn zeroing_without_erasure_is_corruption() -> Result<()> {
    let mut fixture = Fixture::new(100).await?;
    fixture.log.append(fixture.builder.build_commit(&["victim"])).await?;
    fixture.log.append(fixture.builder.build_commit(&["later"])).await?;
    // The salt, the format and the length come before the text.
    fixture.edit_file("victim", |bytes, offset| bytes[offset - 34..offset + 6].fill(0));

    let result = scan_texts(&fixture.history).await.1;

    let Err(JournalError::Corrupted(corruption)) = result else { panic!("{result:?}") };
    assert_eq!(corruption.sequence, Sequence(1));
    assert!(corruption.cause.contains("no event erased it"), "{corruption}");
    Ok(())
}

#[tokio::test]
async fn interrupted_erasure_hides_text() -> Result<()> {
    let mut fixture = Fixture::new(100).await?;
    fixture.log.append(fixture.builder.build_commit(&["secret"])).await?;
    let unerased = fixture.read_files();
    fixture.log.append(fixture.builder.build_erasure(1)).await?;
    for (path, bytes) in unerased {
        fs::write(&path, bytes)?;
    }

    assert_eq!(
        scan_texts(&fixture.history).await,
        (vec!["Erased".into(), "erasure".into()], Ok(()))
    );
    Ok(())
}

#[tokio::test]
async fn erasure_reclaims_space() -> Result<()> {
    let mut fixture = Fixture::new(4 << 20).await?;
    fixture.log.append(fixture.builder.build_commit(&[&"x".repeat(1 << 20), "kept"])).await?;

    fixture.log.append(fixture.builder.build_erasure(1)).await?;

    assert!(fixture.read_files().values().map(Vec::len).sum::<usize>() < 4096);
    fixture.log.append(fixture.builder.build_commit(&["later"])).await?;
    assert_eq!(read_texts(&*fixture.log).await?, ["Erased", "kept", "erasure", "later"]);
    assert_eq!(scan_texts(&fixture.history).await, (read_texts(&*fixture.log).await?, Ok(())));
    Ok(())
}
