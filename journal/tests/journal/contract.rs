//! The contract of a journal. Each test runs against both back ends.

use std::assert_matches;

use bridge_journal::disk::RealDisk;

use super::*;

macro_rules! on_every_journal {
    ($($test:ident),* $(,)?) => {
        mod segments {
            use super::*;
            $(#[tokio::test]
            async fn $test() -> Result<()> {
                let directory = tempfile::tempdir().unwrap();
                let journal = SegmentJournal::new(Arc::new(RealDisk), directory.path().join("journal"));
                super::$test(&journal.with_segment_bytes(700)).await
            })*
        }

        mod postgres {
            use super::*;
            $(#[tokio::test]
            async fn $test() -> Result<()> {
                let database = test_postgres::Database::migrated();
                super::$test(&PostgresJournal::connect(&database.owner_url(), DatabaseRole::Operator).await?).await
            })*
        }
    };
}

on_every_journal!(
    records_survive_reopening,
    stale_append_conflicts,
    workspaces_are_isolated,
    only_epoch_skips_sequences,
    erasure_preserves_chain,
    alias_resolves_to_workspace,
    quota_counts_unexpired_entries,
);

async fn records_survive_reopening(journal: &dyn Journal) -> Result<()> {
    let log = journal.open(&TEAM).await?;
    let mut builder = RecordBuilder::new(&TEAM);
    let mut appended = Vec::new();
    for number in 0..40 {
        let commit = builder.build_commit(&[&format!("{number}a"), &format!("{number}b")]);
        log.append(commit.clone()).await?;
        appended.extend(commit.iter().cloned());
    }

    let log = journal.open(&TEAM).await?;

    assert_eq!(read_texts(&*log).await?, appended.iter().map(decode_text).collect::<Vec<_>>());
    let fetched = log.fetch(&[Sequence(80), Sequence(1), Sequence(33)]).await?;
    assert_eq!(fetched, [79, 0, 32].map(|index| appended[index].clone()));
    let with_gaps = Vec::from_iter((1..=80).filter(|number| number % 3 != 0).chain([80, 2]));
    let fetched = log.fetch(&Vec::from_iter(with_gaps.iter().copied().map(Sequence))).await?;
    assert!(fetched.iter().eq(with_gaps.iter().map(|number| &appended[*number as usize - 1])));
    assert_matches!(
        log.fetch(&[Sequence(80), Sequence(81)]).await,
        Err(JournalError::Corrupted(_))
    );
    Ok(())
}

async fn stale_append_conflicts(journal: &dyn Journal) -> Result<()> {
    let log = journal.open(&TEAM).await?;
    let mut builder = RecordBuilder::new(&TEAM);
    let mut stale_builder = builder.clone();
    log.append(builder.build_commit(&["first"])).await?;

    assert_eq!(
        log.append(stale_builder.build_commit(&["stale"])).await,
        Err(JournalError::Conflict)
    );
    // This record has the next sequence, but follows a record that was never stored.
    assert_eq!(
        log.append(stale_builder.build_commit(&["orphan"])).await,
        Err(JournalError::Conflict)
    );
    assert_eq!(read_texts(&*log).await?, ["first"]);
    Ok(())
}

async fn workspaces_are_isolated(journal: &dyn Journal) -> Result<()> {
    let names = ["../Team", "Team", "team", "チーム"].map(Name::fixed);
    for name in &names {
        journal
            .open(name)
            .await?
            .append(RecordBuilder::new(name).build_commit(&[name.as_str()]))
            .await?;
    }
    for name in &names {
        assert_eq!(read_texts(&*journal.open(name).await?).await?, [name.as_str()]);
    }
    assert!(read_texts(&*journal.open(&OTHER).await?).await?.is_empty());
    assert_eq!(journal.list_workspaces().await?, names);
    Ok(())
}

async fn only_epoch_skips_sequences(journal: &dyn Journal) -> Result<()> {
    let log = journal.open(&TEAM).await?;
    let mut builder = RecordBuilder::new(&TEAM);
    log.append(builder.build_commit(&["before"])).await?;
    let gap = builder.clone().build_record("gap", |envelope| envelope.sequence = Sequence(5));
    assert_eq!(log.append([gap].into()).await, Err(JournalError::Conflict));

    log.append(builder.build_epoch(1_000_000)).await?;
    log.append(builder.build_commit(&["after"])).await?;

    let log = journal.open(&TEAM).await?;
    assert_eq!(read_texts(&*log).await?, ["before", "epoch", "after"]);
    assert_eq!(log.read_after(Sequence(7), 1).await?[0].sequence(), Sequence(1_000_000));
    Ok(())
}

async fn erasure_preserves_chain(journal: &dyn Journal) -> Result<()> {
    let log = journal.open(&TEAM).await?;
    let mut builder = RecordBuilder::new(&TEAM);
    log.append(builder.build_commit(&["secret", "kept", "also kept"])).await?;
    log.append(builder.build_erasure(1)).await?;

    for log in [log, journal.open(&TEAM).await?] {
        assert_eq!(read_texts(&*log).await?, ["Erased", "kept", "also kept", "erasure"]);
    }
    Ok(())
}

async fn alias_resolves_to_workspace(journal: &dyn Journal) -> Result<()> {
    let alias = Alias::from_key(b"token");
    let record =
        RecordBuilder::new(&TEAM).build_record("issued", |envelope| envelope.aliases.push(alias));
    assert_eq!(journal.resolve_alias(&alias).await?, None);

    journal.open(&TEAM).await?.append([record].into()).await?;

    assert_eq!(journal.resolve_alias(&alias).await?, Some(TEAM));
    Ok(())
}

async fn quota_counts_unexpired_entries(journal: &dyn Journal) -> Result<()> {
    let log = journal.open(&TEAM).await?;
    let start_time = Timestamp::from_millis(0);
    let later_time = Timestamp::from_millis(10);
    let quota = Quota { per_group: 1, total: 2 };
    let build_entry = |group, key, expiry_ms| EphemeralEntry {
        namespace: EphemeralNamespace::Presence,
        group: Name::fixed(group),
        key: Name::fixed(key),
        expires_at: Timestamp::from_millis(expiry_ms),
        value: vec![expiry_ms as u8],
    };
    for (group, key, expiry_ms, is_stored) in [
        ("a", "one", 5, true),
        ("a", "two", 5, false),
        ("b", "one", 10, true),
        ("c", "one", 10, false),
        ("a", "one", 20, true),
    ] {
        assert_eq!(
            log.put_entry(build_entry(group, key, expiry_ms), quota, start_time).await?,
            is_stored
        );
    }
    assert!(log.put_entry(build_entry("c", "one", 30), quota, later_time).await?);
    log.flush_deferred_writes().await?;

    let log = journal.open(&TEAM).await?;
    let entries = log.list_entries(EphemeralNamespace::Presence, later_time).await?;
    assert_eq!(entries, [build_entry("a", "one", 20), build_entry("c", "one", 30)]);
    assert_eq!(log.list_entries(EphemeralNamespace::CredentialUse, later_time).await?, []);
    assert_eq!(
        journal.open(&OTHER).await?.list_entries(EphemeralNamespace::Presence, later_time).await?,
        []
    );
    Ok(())
}
