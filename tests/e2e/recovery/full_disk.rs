//! A store on a real file system that has no space left: a tmpfs in a private mount namespace.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// A home whose store is on a tmpfs of 24 MiB.
struct SmallDisk {
    home: Home,
    mount_path: PathBuf,
    /// Holds the mount namespace. Ending it removes the store, which ends its node.
    _holder: Process,
}

impl SmallDisk {
    fn mount() -> Self {
        let home = Home::new();
        let script = "mkdir disk; mount -t tmpfs -o size=24m tmpfs disk; echo mounted; exec cat";
        let mut unshare = home.build_program("unshare", "--map-root-user --mount sh -ec");
        let mut holder = unshare.arg(script).stdin(Stdio::piped()).start();
        assert_eq!(holder.read_line(), "mounted", "these tests need unprivileged user namespaces");
        let mount_path = PathBuf::from(format!("/proc/{}/cwd/disk", holder.pid()));
        fs::create_dir(mount_path.join("store")).unwrap();
        bridge_store::files::create_directory(home.store_path().parent().unwrap()).unwrap();
        symlink(mount_path.join("store"), home.store_path()).unwrap();
        Self { home, mount_path, _holder: holder }
    }

    /// Takes every free block, as another program would.
    fn fill(&self) {
        let mut file = open_for_append(self.get_filler_path());
        let error = io::copy(&mut io::repeat(1), &mut file).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    fn get_filler_path(&self) -> PathBuf {
        self.mount_path.join("filler")
    }

    fn get_free_bytes(&self) -> u64 {
        let stats = rustix::fs::statvfs(&self.mount_path).unwrap();
        stats.f_bavail * stats.f_frsize
    }
}

#[track_caller]
fn assert_disk_reported(report: &Value) {
    let checks = report["checks"].as_array().unwrap();
    let check = checks.iter().find(|check| check["name"] == "disk-space");
    assert_eq!(check.map(|check| &check["status"]), Some(&json!("degraded")), "{report}");
}

#[test]
fn erase_frees_disk_full_of_messages() {
    let disk = SmallDisk::mount();
    let home = &disk.home;
    let token = home.create_token("default", "lead");
    let gateway = Gateway::start(home, "--no-rate-limits");
    let client = gateway.create_client(&token);
    for size in [60_000, 1000, 1] {
        let message = build_job("worker", &"x".repeat(size));
        let mut responses = (0..2000).map(|_| client.post("/v2/messages", message.clone()));
        assert_eq!(
            responses.find(|response| response.status != 201).unwrap().get_error().1,
            "storage_full"
        );
    }
    let mut remote_doctor = home.build_command("doctor --as lead --workspace default");
    remote_doctor.use_gateway(&gateway.url, &token);
    assert_disk_reported(&remote_doctor.expect_json_with_code(2));
    assert_disk_reported(&home.run_with_code("doctor --as lead", 2));

    home.run("erase --before 2100-01-01 --apply");

    assert_eq!(remote_doctor.expect_json()["status"], "ok");
    client.post_json("/v2/messages", json!({"type": "note", "content": "x".repeat(60_000)}));
    home.run("replay verify");
}

#[test]
fn erase_works_without_free_space() {
    let disk = SmallDisk::mount();
    let home = &disk.home;
    let send = |content: &str| home.run(&format!("send --source lead {}", content.repeat(8000)));
    let sent = ["first-", "second-", "third-"].map(|content| (content, send(content)));

    for (content, result) in sent {
        home.stop_node(Signal::TERM);
        disk.fill();

        home.run(&format!("erase --message-id {} --apply", as_str(&result["message"]["id"])));

        assert!(disk.get_free_bytes() > 0, "{content}");
        assert!(!any_file_contains(home.store_path().join("journal"), content));
    }
    home.run("replay verify");
}

#[test]
fn retention_can_be_set_on_full_disk() {
    let disk = SmallDisk::mount();
    let home = &disk.home;
    home.run("send --source lead first");
    disk.fill();
    // Uses up the space that the open segment had allocated ahead.
    for size in [4000, 1] {
        let line = format!("send --source lead {}", "x".repeat(size));
        assert!((0..100).any(|_| home.build_command(&line).capture_output().exit_code != 0));
    }

    assert_eq!(home.run("retention --days 30 --apply")["days"], 30);
}

#[test]
fn writes_resume_when_space_returns() {
    let disk = SmallDisk::mount();
    let home = &disk.home;
    home.run("send --source lead first");
    disk.fill();
    let large_send = format!("send --source lead {}", "x".repeat(60_000));
    home.expect_failure(&large_send);
    assert_disk_reported(&home.run_with_code("doctor --as lead", 2));
    assert_eq!(get_contents(&home.run("inbox --as reader")), ["first"]);

    fs::remove_file(disk.get_filler_path()).unwrap();

    assert_eq!(home.run("doctor --as lead")["status"], "ok");
    home.run(&large_send);
}
