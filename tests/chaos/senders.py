"""Agents that send numbered jobs through their outboxes, and record which sends were accepted."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
from abc import ABC, abstractmethod
from asyncio.subprocess import PIPE, Process
from dataclasses import dataclass
from random import Random
from typing import Any

from cluster import WORKER, Cluster
from service import Service

SEND_INTERVAL_SECONDS = 0.25
# Large jobs make a memory leak measurable, and make an outbox drain in several batches.
PADDING = "x" * 20_000
# High enough that injected faults alone never dead-letter a job.
MAX_ATTEMPTS = 100


@dataclass
class AcceptedSend:
    label: str
    message_id: str
    disposition: str


class Sender(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.accepted: list[AcceptedSend] = []
        # Labels of sends whose process was killed before it responded. Each may arrive at most
        # once.
        self.indeterminate_labels: set[str] = set()
        self.errors: list[str] = []

    async def send_until(self, stop_event: asyncio.Event) -> None:
        for number in itertools.count():
            await asyncio.sleep(SEND_INTERVAL_SECONDS)
            if stop_event.is_set():
                return
            label = f"{self.name}/{number}"
            if sent := await self.send_job(label, build_content(label)):
                self.accepted.append(
                    AcceptedSend(label, sent["message"]["id"], sent["disposition"])
                )

    @abstractmethod
    async def send_job(self, label: str, content: str) -> Any:
        """Returns the send's result, or None if it failed or its outcome is unknown."""


class CommandSender(Sender):
    """Runs one `send` process for each job.

    The processes exit too quickly for main.py's fault schedule, so this class injects the faults.
    """

    def __init__(self, name: str, cluster: Cluster, seed: int) -> None:
        super().__init__(name)
        self.cluster = cluster
        self.random = Random(f"{seed} {name}")

    async def send_job(self, label: str, content: str) -> Any:
        process = await asyncio.create_subprocess_exec(
            *[self.cluster.executable, "send", "--target", WORKER, "--content", content],
            *["--delivery-max-attempts", str(MAX_ATTEMPTS)],
            env=self.cluster.build_agent_env(self.name),
            stdout=PIPE,
            stderr=PIPE,
        )
        (output, error), _ = await asyncio.gather(process.communicate(), self.inject_fault(process))
        if process.returncode == 0:
            return json.loads(output)
        if process.returncode == -signal.SIGKILL:
            self.indeterminate_labels.add(label)
        else:
            self.errors.append(f"{label}: {error.decode()}")
        return None

    async def inject_fault(self, process: Process) -> None:
        random_value = self.random.random()
        delay = self.random.expovariate(1 / 0.01)
        await asyncio.sleep(delay)
        if random_value < 0.15:
            send_signal(process, signal.SIGKILL)
        elif random_value < 0.17:
            send_signal(process, signal.SIGSTOP)
            await asyncio.sleep(1)
            send_signal(process, signal.SIGCONT)


class McpSender(Sender):
    """Calls the `send` tool of an MCP server, which drains its outbox in the background."""

    def __init__(self, server: Service) -> None:
        super().__init__(server.name)
        self.server = server
        self.initialized_process: Process | None = None

    async def send_job(self, label: str, content: str) -> Any:
        if not (process := self.server.get_running_process()):
            return None
        policy = {"mode": "leased", "maxAttempts": MAX_ATTEMPTS}
        job = {"type": "job", "content": content, "targets": [WORKER], "deliveryPolicy": policy}
        try:
            await self.initialize_session(process)
            result = await send_request(
                process, label, "tools/call", {"name": "send", "arguments": job}
            )
        except (ConnectionError, asyncio.IncompleteReadError):
            self.indeterminate_labels.add(label)
            return None
        if result["isError"]:
            self.errors.append(f"{label}: {result['content']}")
            return None
        return result["structuredContent"]

    async def initialize_session(self, process: Process) -> None:
        if self.initialized_process is not process:
            client_info = {"name": "chaos", "version": "1"}
            initialize_params = {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": client_info,
            }
            await send_request(process, "initialize", "initialize", initialize_params)
            await write_message(process, {"method": "notifications/initialized"})
            self.initialized_process = process


def send_signal(process: Process, signal_number: signal.Signals) -> None:
    """Avoids Process.send_signal, which can reap an exited process and lose its exit code."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal_number)


def build_content(label: str) -> str:
    return f"{label} {PADDING}"


async def write_message(process: Process, message: dict[str, Any]) -> None:
    assert process.stdin
    process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    await process.stdin.drain()


async def send_request(
    process: Process, request_id: str, method: str, params: dict[str, Any]
) -> Any:
    assert process.stdout
    await write_message(process, {"id": request_id, "method": method, "params": params})
    response = json.loads(await process.stdout.readuntil())
    assert response["id"] == request_id and "result" in response, response
    return response["result"]
