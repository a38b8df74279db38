//! A store, or a directory in it, that is deleted or replaced while it is served.
//!
//! The node is suspended during each change, so that it cannot observe a partial one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const DELETIONS: [&str; 3] =
    [r#"rm -r "$0""#, r#"rm -r "$0/journal""#, r#"rm -r "$0"/journal/default-*"#];

/// Each puts `copy`, or a part of it, where the store was.
const REPLACEMENTS: [&str; 5] = [
    r#"mv "$0" moved; mv copy "$0""#,
    r#"mv "$0/journal" moved; mv copy/journal "$0""#,
    r#"mv "$0"/journal/default-* moved; mv copy/journal/default-* "$0/journal""#,
    r#"mkdir moved; mv "$0"/* moved; mv copy/* "$0""#,
    r#"cp -a copy/journal "$0""#,
];

/// A gateway that has acknowledged one send since `copy` was taken.
fn serve_after_copy(home: &Home) -> (Gateway, HttpClient) {
    let token = home.create_token("default", "reader");
    home.run("send --source lead kept");
    home.copy_store();
    let gateway = Gateway::start(home, "--no-rate-limits");
    let client = gateway.create_client(&token);
    assert!(try_send(&client, "lost"));
    (gateway, client)
}

/// Whether the send was acknowledged.
fn try_send(client: &HttpClient, content: &str) -> bool {
    let message = build_note(content);
    client
        .try_request("POST", "/v2/messages", &message)
        .is_some_and(|response| response.status < 300)
}

#[track_caller]
fn assert_failed_exit(gateway: &mut Gateway, home: &Home) {
    assert_eq!(gateway.process.wait_for_exit().exit_code, 1);
    let log = gateway.read_log();
    let is_cause =
        |line: &&str| line.contains("ERROR") && line.contains("deleted, moved or replaced");
    let cause = log.lines().find(is_cause).unwrap_or_else(|| panic!("{log}"));
    assert!(cause.contains(home.store_path().to_str().unwrap()), "{cause}");
}

/// The hash of each regular file under `directory`.
fn hash_files(directory: &Path) -> BTreeMap<PathBuf, blake3::Hash> {
    let hash_file = |path: PathBuf| (path.clone(), blake3::hash(&fs::read(path).unwrap()));
    list_files(directory).into_iter().map(hash_file).collect()
}

#[test]
fn gateway_rejects_sends_after_deletion() {
    for script in DELETIONS {
        let home = Home::new();
        let (mut gateway, client) = serve_after_copy(&home);

        run_while_suspended(gateway.process.pid(), || home.run_script(script));

        assert!(!try_send(&client, "late"), "{script}");
        assert_failed_exit(&mut gateway, &home);
    }
}

#[test]
fn idle_gateway_exits_after_deletion() {
    for script in DELETIONS {
        let home = Home::new();
        let (mut gateway, _) = serve_after_copy(&home);

        run_while_suspended(gateway.process.pid(), || home.run_script(script));

        assert_failed_exit(&mut gateway, &home);
    }
}

#[test]
fn gateway_does_not_modify_replacement() {
    for script in REPLACEMENTS {
        let home = Home::new();
        let (mut gateway, client) = serve_after_copy(&home);
        // The index belongs to the replacement only if the script moves all of `copy`.
        let is_whole_store = !script.contains("journal");
        let replaced =
            if is_whole_store { home.store_path() } else { home.store_path().join("journal") };

        // The seal of the last commit and the flush of the index are still pending.
        let expected = run_while_suspended(gateway.process.pid(), || {
            home.run_script(script);
            hash_files(&replaced)
        });

        assert!(!try_send(&client, "late"), "{script}");
        assert_failed_exit(&mut gateway, &home);
        assert_eq!(hash_files(&replaced), expected, "{script}");
        home.run("replay verify");
    }
}

#[test]
fn local_send_reaches_replacement() {
    for script in REPLACEMENTS.into_iter().chain([r#"cp -a copy/. "$0""#]) {
        let home = Home::new();
        home.run("send --source lead kept");
        home.copy_store();
        home.run("send --source lead lost");
        let node_pid = home.find_node_pid().unwrap();
        run_while_suspended(node_pid, || home.run_script(script));

        home.run("send --source lead new");

        assert_ne!(home.find_node_pid(), Some(node_pid), "{script}");
        let page = home.run("inbox --as reader");
        assert_eq!(get_contents(&page), ["kept", "new"], "{script}");
        home.run("replay verify");
    }
}
