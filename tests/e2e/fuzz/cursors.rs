//! Cursors, which are unauthenticated input from any caller.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bridge_model::{Name, Sequence, Timestamp};
use bridge_protocol::cursor::CursorScope;

use super::{Mutator, run_fuzzer};

fn mutate_cursor(cursor: &str, mutator: &mut Mutator) -> String {
    let json = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap()).unwrap();
    let encoded = BASE64_URL_SAFE_NO_PAD.encode(mutator.mutate_json(2, &json));
    String::from_utf8_lossy(&mutator.mutate_bytes(8, encoded.into())).into()
}

#[test]
fn cursor_is_rejected_or_in_range() {
    let scope = CursorScope::new(&"filters");
    let position = Sequence(7);
    let get_error = |cursor: &str| scope.decode_history_cursor(Some(cursor)).err().unwrap();
    let malformed = get_error("!").to_string();
    let other_scope_cursor = CursorScope::new(&"other").encode_history_cursor(position);
    let scope_mismatch = get_error(&other_scope_cursor).to_string();
    assert_ne!(malformed, scope_mismatch);

    run_fuzzer(3000, &[&malformed, &scope_mismatch], async move |mutator| {
        let sequence = if mutator.is_selected(2) {
            let cursor = mutate_cursor(&scope.encode_history_cursor(position), mutator);
            scope.decode_history_cursor(Some(&cursor))?.sequence
        } else {
            let key = (position, Timestamp::from_millis(1), Name::fixed("team"));
            let cursor = mutate_cursor(&scope.encode_cursor(&key), mutator);
            let key: Option<(Sequence, Timestamp, Name)> = scope.decode_cursor(Some(&cursor))?;
            key.unwrap().0
        };
        assert!(sequence <= Sequence::MAX);
        Ok(())
    });
}
