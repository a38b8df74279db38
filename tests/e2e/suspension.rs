//! Long-running commands resume after a suspension that is longer than every request timeout.

use std::collections::HashMap;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// Also longer than the time after which a server closes an idle connection.
const SUSPENSION: Duration = Duration::from_secs(70);
/// Lets a process that has started send its long poll, which has no observable effect.
const POLL_START_DELAY: Duration = Duration::from_secs(3);

/// `create_command` takes an agent's name and a command line. One scenario covers every command,
/// so that they share one suspension.
fn assert_commands_resume(create_command: impl Fn(&str, &str) -> Command) {
    let send = |line: &str| create_command("lead", &format!("send {line}")).expect_json();
    let mut watch = create_command("watcher", "watch").start();
    let mut work = create_command("worker", "work -- tee -a runs").start();
    let mut wait = create_command("waiter", "wait --timeout-ms 65000").start();
    let mut ask = create_command("lead", "ask --target replier --timeout-ms 65000 why").start();
    let mut mcp = McpServer::start(&mut create_command("model", "mcp"));
    create_command("replier", "status").expect_json();
    send("--target watcher before");
    assert_eq!(watch.read_json_line()["content"], "before");
    let request = wait_for("the request to arrive", || {
        let inbox = create_command("replier", "inbox").expect_json();
        inbox["messages"][0]["id"].as_str().map(str::to_owned)
    });
    mcp.send_request("tools/call", json!({"name": "wait", "arguments": {"waitMs": 20_000}}));
    thread::sleep(POLL_START_DELAY);

    let processes = [&watch, &work, &wait, &ask, &mcp.process];
    processes.iter().for_each(|process| process.send_signal(Signal::STOP));
    thread::sleep(SUSPENSION);
    send("--target watcher,worker,waiter,model during");
    create_command("replier", &format!("reply --message-id {request} because")).expect_json();
    processes.iter().for_each(|process| process.send_signal(Signal::CONT));

    assert_eq!(watch.read_json_line()["content"], "during");
    assert_eq!(work.read_json_line()["ending"], "replied");
    assert_eq!(wait.wait_for_exit().exit_code, 0);
    assert_eq!(ask.wait_for_exit().expect_json(0)["reply"]["content"], "because");
    assert_eq!(mcp.read_response()["result"]["isError"], false);
    assert_eq!(mcp.call_tool("claim", json!({}))["message"]["content"], "during");
}

#[test]
fn commands_resume_on_local_store() {
    let home = Home::new();
    assert_commands_resume(|agent, line| {
        let mut command = home.build_command(line);
        command.env("AGENT_BRIDGE_AGENT", agent);
        command
    });
}

#[test]
fn commands_resume_on_gateway() {
    let [server_home, client_home] = [Home::new(), Home::new()];
    let agents = ["lead", "watcher", "worker", "waiter", "replier", "model"];
    let tokens =
        HashMap::from(agents.map(|agent| (agent, server_home.create_token("default", agent))));
    let gateway = Gateway::start(&server_home, "");
    assert_commands_resume(|agent, line| {
        let mut command = client_home.build_command(line);
        command.env("AGENT_BRIDGE_AGENT", agent);
        command.use_gateway(&gateway.url, &tokens[agent]);
        command
    });
}

#[test]
fn resumed_worker_skips_expired_lease() {
    let home = Home::new();
    let mut work = home.build_command("work --as worker --lease-ms 1000 -- tee -a runs").start();
    // The suspension must begin during a long poll, so that the claim is granted meanwhile.
    let delivery_id = wait_for("a claim during the suspension", || {
        work.send_signal(Signal::STOP);
        let sent = home.run("send --as lead --target worker --delivery-max-attempts 1 job");
        let list = format!("deliveries --as lead --message-id {}", as_str(&sent["message"]["id"]));
        let delivery = home.run(&list)["deliveries"][0].take();
        let delivery_id = as_str(&delivery["id"]).to_owned();
        if delivery["state"] != "pending" {
            return Some(delivery_id);
        }
        home.run(&format!("cancel --as lead {delivery_id}"));
        work.send_signal(Signal::CONT);
        thread::sleep(Duration::from_millis(200));
        None
    });
    thread::sleep(Duration::from_secs(3));

    work.send_signal(Signal::CONT);

    let report = work.read_json_line();
    assert_eq!((as_str(&report["deliveryId"]), as_str(&report["ending"])), (&*delivery_id, "lost"));
    assert!(!home.join("runs").exists());
}
