"""A gateway on a temporary store, and the data on which bench/features.py measures it."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from conversations import Connection
from local import build_env

Request = tuple[str, str, dict[str, Any]]
BATCH_SIZE = 200
CONNECTION_COUNT = 100
LEASE_MS = 900_000


class Workspace:
    """The workspace of a running gateway. Commands run as the agent `worker`."""

    def __init__(self, executable: str, home: Path, server_pid: int, metrics_port: int) -> None:
        self.executable = executable
        self.home = home
        self.server_pid = server_pid
        self.metrics_port = metrics_port
        self.env = build_env(home, os.environ["PATH"])
        self.connection = Connection(home)

    def call_route(self, agent: str, path: str, body: dict[str, Any] | None = None) -> Any:
        self.connection.send(agent, path, body)
        return json.loads(self.connection.receive())

    def call_routes(self, requests: Iterable[Request]) -> Iterator[Any]:
        """Sends CONNECTION_COUNT requests at a time, so that they share a commit."""
        connections = [Connection(self.home, "main") for _ in range(CONNECTION_COUNT)]
        for batch in split_batches(requests, CONNECTION_COUNT):
            for connection, request in zip(connections, batch, strict=False):
                connection.send(*request)
            yield from [json.loads(item.receive()) for item in connections[: len(batch)]]

    def send_messages(self, sender: str, messages: Iterable[dict[str, Any]]) -> None:
        for batch in split_batches(messages, BATCH_SIZE):
            defaults = {"type": "request", "content": "Check the build and report back. " * 8}
            batch = [defaults | {"idempotencyKey": os.urandom(8).hex()} | item for item in batch]
            output = self.call_route(sender, "/v2/messages/batch", {"messages": batch})
            assert all(result.get("created") for result in output["results"]), output

    def get_server_cpu_ms(self) -> float:
        # This is the Linux clock id that clock_getcpuclockid(3) returns, which Python lacks.
        return time.clock_gettime(~self.server_pid << 3 | 2) * 1000


def split_batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def start_gateway(executable: str, home: Path) -> Iterator[Workspace]:
    metrics_port = find_free_port()
    flags = ["--port=0", f"--metrics-port={metrics_port}", "--log-level=error"]
    command = [executable, "serve", *flags]
    with subprocess.Popen(command, env={"HOME": str(home)}, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout and server.stdout.readline(), "serve exited before it was ready"
            yield Workspace(executable, home, server.pid, metrics_port)
        finally:
            server.terminate()


def populate_workspace(workspace: Workspace, scale: int) -> None:
    """Creates these for each unit of `scale`, which is at most 1,000:

    - 200 messages, of which 148 are unread mail for `worker`;
    - 50 open deliveries: 30 for `worker` under 10 order keys, and 20 in other queues;
    - 20 agents with a profile, of which 4 are present;
    - 2 failures of `worker`, each in its own queue;
    - 2 reservations, and a group for every 4 units.
    """
    names = [f"agent-{index}" for index in range(20 * scale)]
    dead_letter_names = names[: 2 * scale]
    mail = {"targets": ["worker"], "deliveryPolicy": {"mode": "mailbox"}}
    workspace.send_messages(
        "lead", (mail | {"threadId": f"thread-{index // 4}"} for index in range(148 * scale))
    )
    workspace.send_messages(
        "lead",
        ({"targets": ["worker"], "orderKey": f"key-{index // 3}"} for index in range(30 * scale)),
    )
    workspace.send_messages("worker", ({"targets": [name]} for name in dead_letter_names + names))
    claims = workspace.call_routes((name, "/v2/deliveries/claim", {}) for name in dead_letter_names)
    nack = {"error": "failed", "disposition": "dead"}
    requests: list[Request] = []
    for name, claim in zip(dead_letter_names, claims, strict=True):
        path = f"/v2/deliveries/{claim['delivery']['id']}/nack"
        requests.append((name, path, nack | {"leaseToken": claim["leaseToken"]}))
    requests += [(name, "/v2/profile", {"description": "Reviews changes"}) for name in names]
    requests += [(name, "/v2/presence/heartbeat", {"leaseMs": LEASE_MS}) for name in names[::5]]
    requests += [
        (name, "/v2/reservations/reserve", {"patterns": [f"src/{name}/**", f"docs/{name}.md"]})
        for name in names[:scale]
    ]
    assert all(output.get("granted", True) for output in workspace.call_routes(requests))
    for name in names[:scale:4]:
        command = [workspace.executable, "group", "add", f"team-{name}", name, "worker"]
        subprocess.run(command, env=workspace.env, check=True, stdout=subprocess.DEVNULL)
