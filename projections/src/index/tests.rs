use std::collections::BTreeMap;

use bridge_model::codec;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

type Rows = BTreeMap<Vec<u8>, u64>;

fn generate_key(rng: &mut StdRng) -> Vec<u8> {
    vec![rng.random_range(0..4), rng.random_range(0..8), rng.random()]
}

fn write_random_batch(index: &Index, model: &mut Rows, rng: &mut StdRng) {
    let mut batch = Batch::default();
    if rng.random_bool(0.2) {
        // Emptying whole leaves makes sled merge them.
        let prefix = rng.random_range(0..4);
        model.extract_if(.., |key, _| key[0] == prefix).for_each(|(key, _)| batch.remove(key));
    }
    for _ in 0..rng.random_range(1..900) {
        let key = generate_key(rng);
        let value = rng.random();
        batch.insert(key.as_slice(), codec::encode(&value));
        model.insert(key, value);
    }
    index.apply(batch).unwrap();
}

fn read_all_rows(index: &Index) -> Result<Rows> {
    let mut rows = Rows::new();
    index.scan_forward(&[], &[], |key, value| rows.insert(key.to_vec(), value).is_none())?;
    Ok(rows)
}

fn assert_matches_model(index: &Index, model: &Rows, key: &[u8]) {
    assert_eq!(index.get(key), Ok(model.get(key).copied()));
    let (prefix, suffix) = key.split_at(1);
    let same_prefix = model.iter().filter(|(other, _)| other.starts_with(prefix));
    let mut above = Vec::new();
    let mut below = Vec::new();
    let push_value = |values: &mut Vec<u64>, value| {
        values.push(value);
        values.len() < 300
    };
    index.scan_forward(prefix, suffix, |_, value| push_value(&mut above, value)).unwrap();
    index.scan_backward(prefix, suffix, |_, value| push_value(&mut below, value)).unwrap();
    let expected = same_prefix.clone().filter(|(other, _)| ***other >= *key).take(300);
    assert!(expected.map(|(_, value)| value).eq(&above));
    let expected = same_prefix.rev().filter(|(other, _)| ***other <= *key).take(300);
    assert!(expected.map(|(_, value)| value).eq(&below));
}

#[test]
fn index_matches_btree_map() {
    let directory = tempfile::tempdir().unwrap();
    let mut model = Rows::new();
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..6 {
        let store = IndexStore::new(directory.path().join("index"));
        let index = store.open_or_create().unwrap().index;
        assert_eq!(read_all_rows(&index).as_ref(), Ok(&model));
        for _ in 0..10 {
            write_random_batch(&index, &mut model, &mut rng);
            (0..10).for_each(|_| assert_matches_model(&index, &model, &generate_key(&mut rng)));
            if rng.random() {
                index.flush().unwrap();
                if rng.random() {
                    index.evict_leaves().unwrap();
                }
            }
        }
        store.close();
    }
}

#[test]
fn crash_discards_unflushed_batches() {
    let directory = tempfile::tempdir().unwrap();
    let mut model = Rows::new();
    let root = directory.path().join("index");
    let mut rng = StdRng::seed_from_u64(5);
    let store = IndexStore::new(&root);
    let index = store.open_or_create().unwrap().index;
    write_random_batch(&index, &mut model, &mut rng);
    index.flush().unwrap();

    let mut unflushed = model.clone();
    (0..20).for_each(|_| write_random_batch(&index, &mut unflushed, &mut rng));
    assert_eq!(read_all_rows(&index), Ok(unflushed));

    let crashed = tempfile::tempdir().unwrap();
    for (path, bytes) in read_files(&root) {
        write_file(crashed.path(), path.strip_prefix(&root).unwrap(), &bytes);
    }
    let recovered = IndexStore::new(crashed.path());
    assert_eq!(read_all_rows(&recovered.open_existing().unwrap().index), Ok(model));
    [store, recovered].iter().for_each(IndexStore::close);
}

#[test]
fn eviction_hides_no_rows() {
    let directory = tempfile::tempdir().unwrap();
    let mut model = Rows::new();
    let store = IndexStore::new(directory.path().join("index"));
    let index = store.open_or_create().unwrap().index;
    write_random_batch(&index, &mut model, &mut StdRng::seed_from_u64(3));
    index.flush().unwrap();

    std::thread::scope(|scope| {
        let evictor = scope.spawn(|| (0..10).try_for_each(|_| index.evict_leaves()));
        while !evictor.is_finished() {
            assert_eq!(read_all_rows(&index).as_ref(), Ok(&model));
        }
        assert_eq!(evictor.join().unwrap(), Ok(()));
    });
    store.close();
}

#[test]
#[cfg(target_os = "linux")]
fn full_disk_replaces_index() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().join("index");
    let store = IndexStore::new(&root);
    store.open_or_create().unwrap();
    store.close();
    let database = fs::read_dir(&root).unwrap().next().unwrap().unwrap().path();
    for slab in fs::read_dir(database.join("slabs")).unwrap().flatten() {
        if slab.metadata().unwrap().len() == 0 {
            fs::remove_file(slab.path()).unwrap();
            std::os::unix::fs::symlink("/dev/full", slab.path()).unwrap();
        }
    }

    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let store = IndexStore::new(&root);
        let index = store.open_existing().unwrap().index;
        write_random_batch(&index, &mut Rows::new(), &mut StdRng::seed_from_u64(4));
        assert!(index.flush().is_err() && read_all_rows(&index).is_err());
        drop(index);
        assert_eq!(read_all_rows(&store.open_or_create().unwrap().index), Ok(Rows::new()));
        store.close();
        sender.send(()).unwrap();
    });
    receiver.recv_timeout(Duration::from_secs(60)).unwrap();
}

/// Reads every non-empty file under `directory`, recursively.
fn read_files(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| match fs::read(&path) {
        Ok(bytes) => vec![(path, bytes)],
        Err(_) => read_files(&path),
    });
    files.filter(|(_, bytes)| !bytes.is_empty()).collect()
}

fn write_file(directory: &Path, name: &Path, bytes: &[u8]) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

#[test]
fn corruption_gives_error_or_earlier_state() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().join("index");
    let mut model = Rows::new();
    let mut rng = StdRng::seed_from_u64(2);
    let mut states = vec![Rows::new()];
    for _ in 0..2 {
        let store = IndexStore::new(&root);
        let index = store.open_or_create().unwrap().index;
        for _ in 0..3 {
            write_random_batch(&index, &mut model, &mut rng);
            index.flush().unwrap();
            states.push(model.clone());
        }
        store.close();
    }
    let intact = read_files(&root);

    for (corrupt_path, bytes) in &intact {
        let mut flipped = bytes.clone();
        flipped[rng.random_range(0..bytes.len())] ^= 4;
        for corrupt_bytes in
            [None, Some(&bytes[..0]), Some(&bytes[..bytes.len() / 2]), Some(&flipped)]
        {
            let copy = tempfile::tempdir().unwrap();
            for (path, bytes) in &intact {
                let Some(bytes) =
                    (if path == corrupt_path { corrupt_bytes } else { Some(&bytes[..]) })
                else {
                    continue;
                };
                write_file(copy.path(), path.strip_prefix(&root).unwrap(), bytes);
            }
            let store = IndexStore::new(copy.path());
            if let Some(Ok(rows)) = store.open_existing().map(|open| read_all_rows(&open.index)) {
                assert!(
                    states.contains(&rows),
                    "{corrupt_path:?} with {:?} bytes",
                    corrupt_bytes.map(<[u8]>::len)
                );
            }
            store.close();
        }
    }
}
