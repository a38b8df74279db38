//! Mutation fuzzing of this project's own parsers. No input may cause a panic, a hang, or an
//! allocation whose size the input controls.
//!
//! Each test builds valid input layer by layer, and mutates a layer before computing its lengths
//! and hashes, so that mutations get past the checksums. `SEEDS=N` runs more seeds.

mod archives;
mod cursors;
mod journals;
mod mutator;

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};

use bridge_dr::RecoveryError;

use self::mutator::Mutator;
use crate::support::*;

/// Runs `case` once for each seed. Some input must be accepted, and each of `expected_errors` must
/// occur, which shows that the mutations reach that stage of the parser. An expected error is a
/// pattern for [`contains_pattern`], matched against an error's code and message.
fn run_fuzzer(
    min_seed_count: u64,
    expected_errors: &[&str],
    case: impl AsyncFn(&mut Mutator) -> anyhow::Result<()> + Send + 'static,
) {
    let requested_count = std::env::var("SEEDS").map_or(0, |count| count.parse().unwrap());
    let seed_count = min_seed_count.max(requested_count);
    let (sender, receiver) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        let runtime = create_runtime();
        for seed in 0..seed_count {
            let result = runtime.block_on(case(&mut Mutator::new(seed)));
            let _ = sender.send(result.map_err(describe_error));
        }
    });

    let mut accepted_count = 0;
    let mut errors = BTreeSet::new();
    for seed in 0..seed_count {
        match receiver.recv_timeout(TEST_TIMEOUT) {
            Ok(Ok(())) => accepted_count += 1,
            Ok(Err(error)) => {
                // A panic on a blocking thread is returned as an error.
                assert!(!error.contains("panicked"), "seed {seed}: {error}");
                errors.insert(error);
            }
            Err(RecvTimeoutError::Timeout) => panic!("seed {seed} timed out"),
            Err(RecvTimeoutError::Disconnected) => panic!("seed {seed} panicked"),
        }
    }
    worker.join().unwrap();
    assert!(accepted_count > 0, "no input was accepted: {errors:#?}");
    for expected in expected_errors {
        let has_occurred = errors.iter().any(|error| contains_pattern(error, expected));
        assert!(has_occurred, "no error matches {expected:?}: {errors:#?}");
    }
}

fn describe_error(error: anyhow::Error) -> String {
    let code = error.downcast_ref().and_then(RecoveryError::code);
    format!("{} {error}", code.unwrap_or_default())
}

fn create_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}
