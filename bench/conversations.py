#!/usr/bin/env python3
"""Measures the console, `search` and `ask` on a store that contains a million messages.

bench/conversations.py AGENT_BRIDGE [HOME]

If HOME is given, its store is populated on the first run and reused by later runs. Requires
Chromium, and `npm ci` in api/console.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MESSAGE_COUNT = 1_000_000
CONNECTION_COUNT = 125
FIRST_VIEW_SCRIPT = Path(__file__).parent.parent / "api/console/tests/first-view.ts"


class Connection:
    """An HTTP connection to the local node. send and receive are separate, so calls can overlap."""

    def __init__(self, home: Path, instance: str | None = None) -> None:
        self.instance_header = f"x-agent-bridge-instance: {instance}\r\n" if instance else ""
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(home / ".agent-bridge/store/node.sock"))

    def send(self, agent: str, path: str, body: dict[str, Any] | None = None) -> None:
        self.send_payload(agent, path, b"" if body is None else json.dumps(body).encode())

    def send_payload(
        self, agent: str, path: str, payload: bytes, content_type: str = "application/json"
    ) -> None:
        self.socket.sendall(
            f"{'POST' if payload else 'GET'} {path} HTTP/1.1\r\n"
            f"x-agent-bridge-workspace: default\r\nx-agent-bridge-agent: {agent}\r\n"
            f"x-agent-bridge-protocol-version: 2.1\r\ncontent-type: {content_type}\r\n"
            f"{self.instance_header}content-length: {len(payload)}\r\n\r\n".encode()
            + payload
        )

    def receive(self) -> bytes:
        headers, _, body = self.socket.recv(65536).partition(b"\r\n\r\n")
        length = int(headers.partition(b"content-length: ")[2].partition(b"\r")[0])
        buffer = bytearray(body)
        while len(buffer) < length:
            buffer += self.socket.recv(1 << 20)
        assert headers.startswith(b"HTTP/1.1 20"), buffer
        return bytes(buffer)

    def time_request_ms(self, path: str, body: dict[str, Any] | None = None) -> float:
        start_time = time.perf_counter()
        self.send("lead", path, body)
        self.receive()
        return (time.perf_counter() - start_time) * 1000


def build_message(index: int, mode: str) -> dict[str, Any]:
    return {
        "type": "task",
        "content": f"Job {index}: {'check the build and report back ' * 8}"[:256],
        "targets": [f"worker-{index % 8}"],
        "threadId": f"thread-{index // 4}",
        "deliveryPolicy": {"mode": mode},
    }


def populate_store(home: Path) -> None:
    """Sends MESSAGE_COUNT messages. One in ten is a leased job, which is claimed and acked."""
    connections = [Connection(home) for _ in range(CONNECTION_COUNT)]
    for first_index in range(0, MESSAGE_COUNT, CONNECTION_COUNT):
        is_work = first_index // CONNECTION_COUNT % 10 == 0
        indexed_connections = list(enumerate(connections, first_index))
        for index, connection in indexed_connections:
            connection.send(
                "lead", "/v2/messages", build_message(index, "leased" if is_work else "mailbox")
            )
        for connection in connections:
            connection.receive()
        if not is_work:
            continue
        for index, connection in indexed_connections:
            connection.send(f"worker-{index % 8}", "/v2/deliveries/claim", {})
        for index, connection in indexed_connections:
            lease = json.loads(connection.receive())["delivery"]
            path = f"/v2/deliveries/{lease['id']}/ack"
            connection.send(f"worker-{index % 8}", path, {"leaseToken": lease["leaseToken"]})
        for connection in connections:
            connection.receive()


def print_row(label: str, times_ms: list[float]) -> None:
    median = statistics.median(times_ms)
    p99 = sorted(times_ms)[len(times_ms) * 99 // 100]
    print(f"| {label} | {median:.2f} | {p99:.2f} | {max(times_ms):.2f} | {len(times_ms)} |")


class BridgeCli:
    def __init__(self, program: str, home: Path) -> None:
        self.program = program
        self.home = home
        self.env = {"HOME": str(home), "PATH": os.environ["PATH"]}
        self.env["AGENT_BRIDGE_IDLE_EXIT_SECONDS"] = "10"

    def start(self, command_line: str, output: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        command = [self.program, *command_line.split()]
        return subprocess.Popen(command, env=self.env, stdout=output, stderr=subprocess.DEVNULL)

    def time_command_ms(self, command_line: str) -> float:
        start_time = time.perf_counter()
        assert self.start(command_line).wait() == 0, command_line
        return (time.perf_counter() - start_time) * 1000


def time_ask(bridge: BridgeCli) -> None:
    with bridge.start("work --as echo -- cat") as worker:
        times = [bridge.time_command_ms("ask --as lead --target echo hello") for _ in range(520)]
        worker.terminate()
    print_row("`ask` through `work -- cat`", times[20:])


def time_search(bridge: BridgeCli) -> None:
    writer = Connection(bridge.home)
    no_match_search = "search --as lead nowhere"
    print_row(
        "`search`, reading every message",
        [bridge.time_command_ms(no_match_search) for _ in range(5)],
    )
    common_word_search = "search --as lead build --latest"
    print_row(
        "`search` for a common word",
        [bridge.time_command_ms(common_word_search) for _ in range(20)],
    )

    def time_send_ms() -> float:
        time.sleep(0.001)
        return writer.time_request_ms("/v2/messages", build_message(0, "mailbox"))

    print_row("A send, alone", [time_send_ms() for _ in range(1000)])
    times_during_search = []
    for _ in range(3):
        with bridge.start(no_match_search) as search:
            while search.poll() is None:
                times_during_search.append(time_send_ms())
    print_row("A send, during a search", times_during_search)


def time_console(bridge: BridgeCli) -> None:
    browser_command = ["node", str(FIRST_VIEW_SCRIPT)]
    with bridge.start("console", subprocess.PIPE) as console:
        result = subprocess.run(
            browser_command, stdin=console.stdout, stdout=subprocess.PIPE, check=False
        )
        console.terminate()
    for label, times in json.loads(result.stdout).items():
        print_row(f"The console's {label}", times)
    reader = Connection(bridge.home)
    sequences = range(1000, MESSAGE_COUNT, MESSAGE_COUNT // 50)
    print_row(
        "An overview at a past sequence",
        [reader.time_request_ms(f"/v2/overview?at={sequence}") for sequence in sequences],
    )


def main(program: str, persistent_home: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        bridge = BridgeCli(os.path.abspath(program), Path(persistent_home or temp_directory))
        is_new = not (bridge.home / ".agent-bridge").exists()
        bridge.time_command_ms("inbox --as lead")
        if is_new:
            populate_store(bridge.home)
        print("| Milliseconds | Median | 99% | Worst | Runs |\n|---|---|---|---|---|")
        time_console(bridge)
        time_search(bridge)
        time_ask(bridge)


if __name__ == "__main__":
    main(*sys.argv[1:])
