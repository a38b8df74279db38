#!/usr/bin/env python3
"""Measures each feature through HTTP, the command line and MCP, in a small and a large workspace.

bench/features.py AGENT_BRIDGE

The large workspace has 200,000 messages, 50,000 open deliveries and 20,000 agents, and the small
one has a thousandth of each. Every call uses the gateway's local socket. Requires Linux.
"""

import contextlib
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from mcp import McpServer
from workspace import LEASE_MS, Workspace, populate_workspace, start_gateway

Variables = dict[str, str]
SCALES = [1, 1000]
SAMPLE_COUNT = 9
FILE_SIZES = {"1kB": 1000, "8MiB": 8 << 20}
# The commands that are expected to report a timeout and a conflict.
EXIT_CODES = {"ask": 2, "reservations check": 3}
INTERFACES = ["HTTP", "CLI", "MCP"]


class Client:
    """Runs calls on `interface`. A call is a route, a command or a tool, with its input."""

    def __init__(self, workspace: Workspace, server: McpServer, interface: str) -> None:
        self.workspace = workspace
        self.server = server
        self.interface = interface

    def run_call(self, call: str) -> str:
        runners = {"HTTP": self.call_route, "CLI": self.run_command, "MCP": self.call_tool}
        return runners[self.interface](call).decode()

    def call_route(self, call: str) -> bytes:
        path, _, body = call.partition(" ")
        connection = self.workspace.connection
        if path == "/metrics":
            listener = http.client.HTTPConnection("127.0.0.1", self.workspace.metrics_port)
            listener.request("GET", path)
            return listener.getresponse().read()
        if path == "/v2/uploads/messages":
            content_type = "multipart/form-data; boundary=boundary"
            connection.send_payload("worker", path, self.build_upload(body), content_type)
            return connection.receive()
        connection.send_payload("worker", path, body.encode())
        output = page = connection.receive()
        while path == "/v2/operator/deliveries" and (cursor := json.loads(page).get("cursor")):
            connection.send("worker", path, json.loads(body) | {"cursor": cursor})
            output += (page := connection.receive())
        return output

    def build_upload(self, file_name: str) -> bytes:
        part = "--boundary\r\ncontent-disposition: form-data; name="
        message = json.dumps({"type": "request", "content": "file", "targets": ["worker"]})
        header = f'{part}"message"\r\n\r\n{message}\r\n{part}"file"; filename="{file_name}"\r\n\r\n'
        content = Path(file_name).read_bytes()
        return header.encode() + content + b"\r\n--boundary--\r\n"

    def run_command(self, call: str) -> bytes:
        command = [self.workspace.executable, *call.split()]
        pipe, merged = subprocess.PIPE, subprocess.STDOUT
        with subprocess.Popen(
            command, env=self.workspace.env, stdout=pipe, stderr=merged
        ) as process:
            assert process.stdout
            if command[1] == "tail":
                first_line = process.stdout.readline()
                process.terminate()
                return first_line
            output = process.stdout.read()
        exit_codes = (code for prefix, code in EXIT_CODES.items() if call.startswith(prefix))
        assert process.returncode == next(exit_codes, 0), output
        return output

    def call_tool(self, call: str) -> bytes:
        tool, _, arguments = call.partition(" ")
        params = {"name": tool, "arguments": json.loads(arguments or "{}")}
        result = self.server.get_result("tools/call", params)
        assert not result.get("isError"), result
        return str(result["content"][0]["text"]).encode()


def send_job(
    client: Client, sender: str = "lead", target: str = "worker", **fields: Any
) -> Variables:
    body = {"type": "request", "content": "job", "targets": [target], **fields}
    message_id = client.workspace.call_route(sender, "/v2/messages", body)["message"]["id"]
    return {"message": message_id, "short": message_id[-8:]}


def send_urgent_job(client: Client, **fields: Any) -> Variables:
    """Sends the job that the next claim takes."""
    return send_job(client, priority="urgent", **fields)


def claim_message(client: Client, agent: str, job: Variables) -> Variables:
    body = {"messageId": job["message"], "leaseMs": LEASE_MS}
    claim = client.workspace.call_route(agent, "/v2/deliveries/claim", body)
    return job | {"delivery": claim["delivery"]["id"], "token": claim["leaseToken"]}


def claim_job(client: Client) -> Variables:
    job = send_job(client)
    if client.interface != "MCP":
        return claim_message(client, "worker", job)
    client.call_tool(f'receive {{"messageId":"{job["message"]}"}}')
    return job


def delegate_job(client: Client) -> Variables:
    return send_job(client, "worker", "helper")


def create_dead_letter(client: Client) -> Variables:
    job = claim_message(client, "failing", send_job(client, "worker", "failing"))
    body = {"leaseToken": job["token"], "error": "failed", "disposition": "dead"}
    client.workspace.call_route("failing", f"/v2/deliveries/{job['delivery']}/nack", body)
    return job


def ask_with_choices(client: Client) -> Variables:
    body = {"target": "worker", "content": "Deploy?", "choices": ["yes", "no"], "waitMs": 0}
    return {"message": client.workspace.call_route("lead", "/v2/ask", body)["messageId"]}


@cache
def upload_file(client: Client, file_name: str) -> Variables:
    output = json.loads(client.call_route(f"/v2/uploads/messages {file_name}"))
    return {"message": output["message"]["id"]}


def post_request(path: str, **body: Any) -> Callable[[Client], Variables]:
    def prepare(client: Client) -> Variables:
        client.workspace.call_route("worker", path, body)
        return {}

    return prepare


class Feature(NamedTuple):
    """In `expected` and the calls, `$name` is a variable that `prepare` returns, or `$unique`."""

    name: str
    expected: str
    """A regular expression that the output of every call must contain."""
    http: str
    cli: str
    mcp: str = ""
    prepare: Callable[[Client], Variables] = lambda _: {}
    """Runs before each call, and is not timed."""


SEND = '/v2/messages {"type":"request","content":"job",'
SENT = r'"created": ?true|^{"messageId"'
# fmt: off
FEATURES = [
    # This is first, because the tool `receive` marks failures as read.
    Feature("List failures", '"error": ?"failed"', "/v2/failures?limit=20", "failures"),
    Feature("Send", SENT, SEND + '"targets":["helper"]}',
            "send --target helper job", 'send {"content":"job","targets":["helper"]}'),
    Feature("Send with an order key", SENT, SEND + '"targets":["worker"],"orderKey":"key-0"}',
            "send --target worker --order-key key-0 job",
            'send {"content":"job","targets":["worker"],"orderKey":"key-0"}'),
    Feature("Claim with an order key", "$message", '/v2/deliveries/claim {"leaseMs":900000}',
            "claim --lease-ms 900000", "receive",
            lambda client: send_urgent_job(client, orderKey=os.urandom(8).hex())),
    Feature("Report progress", "claimed",
            '/v2/deliveries/$delivery/progress {"leaseToken":"$token","text":"half"}',
            "progress $delivery $token half", 'progress {"messageId":"$message","text":"half"}',
            claim_job),
    Feature("Defer", "retrying|deferred",
            '/v2/deliveries/$delivery/defer {"leaseToken":"$token","until":"1h"}',
            "defer $delivery $token --until 1h",
            'settle {"messageId":"$message","outcome":"defer","until":"1h"}', claim_job),
    Feature("Ask the sender a question", "needsInput|needs_input",
            '/v2/messages/$message/reply {"leaseToken":"$token","content":"?","needsInput":true}',
            "reply --message-id $message --lease-token $token --needs-input ?",
            'reply {"messageId":"$message","content":"?","needsInput":true}', claim_job),
    Feature("Ask with choices, without waiting", "waiting|timeout",
            '/v2/ask {"target":"helper","content":"?","choices":["yes","no"],"waitMs":0}',
            "ask --target helper --choice yes --choice no --timeout-ms 0 ?",
            'ask {"targets":["helper"],"content":"?","choices":["yes","no"],"waitMs":0}'),
    Feature("Answer with a choice", "acked", '/v2/messages/$message/reply {"content":"yes"}',
            "reply --message-id $message yes", 'reply {"messageId":"$message","content":"yes"}',
            ask_with_choices),
    Feature("Get a job's status", "pending", "/v2/messages/$message/trail",
            "trail --message-id $message", 'status {"messageId":"$message"}', delegate_job),
    Feature("Cancel a message", "cancelled", "/v2/messages/$message/cancel {}",
            "cancel --message-id $message", 'cancel {"messageId":"$message"}', delegate_job),
    Feature("Pause a queue", '"pausedBy"', '/v2/queue {"action":"pause"}',
            "queue pause worker", 'configure {"paused":true}',
            post_request("/v2/queue", action="resume")),
    Feature("Resume a queue", '"paused": ?false|^{}', '/v2/queue {"action":"resume"}',
            "queue resume worker", 'configure {"paused":false}',
            post_request("/v2/queue", action="pause")),
    Feature("Limit a queue", "5000", '/v2/queue {"action":"set","maxActive":5000}',
            "queue set worker --max-active 5000", 'configure {"maxActive":5000}',
            post_request("/v2/queue", action="set", maxActive=1000)),
    Feature("Send to a group", SENT, SEND + '"group":"team-agent-0"}',
            "send --group team-agent-0 job", 'send {"content":"job","group":"team-agent-0"}'),
    Feature("Claim a group job", "$message", '/v2/deliveries/claim {"leaseMs":900000}',
            "claim --lease-ms 900000", "receive",
            partial(send_urgent_job, target="group:team-agent-0")),
    Feature("List groups", "team-agent-0", "/v2/groups", "group list"),
    Feature("Set a profile", "$unique|^{}", '/v2/profile {"status":"$unique"}',
            "profile set --status $unique", 'configure {"status":"$unique"}'),
    Feature("List agents", "Reviews changes", "/v2/agents?limit=20", "agents", "agents"),
    Feature("Reserve", '"granted": ?true', '/v2/reservations/reserve {"patterns":["lib/*.rs"]}',
            "reserve lib/*.rs", 'reserve {"patterns":["lib/*.rs"]}',
            post_request("/v2/reservations/release")),
    Feature("Release", '"released": ?[12]', "/v2/reservations/release {}", "release",
            'reserve {"release":true}', post_request("/v2/reservations/reserve", patterns=["a:b"])),
    Feature("Check a reserved path", "agent-0",
            '/v2/reservations/check {"patterns":["docs/agent-0.md"]}',
            "reservations check docs/agent-0.md"),
    Feature("List reservations", "docs/agent-", "/v2/reservations?limit=20", "reservations",
            "reserve"),
    Feature("Resolve a short id", "$message", "/v2/ids?fragment=$short",
            "trail --message-id $short", prepare=delegate_job),
    Feature("Read a thread", "Check the build", "/v2/thread?threadId=thread-1", "read thread-1",
            'read {"threadId":"thread-1"}'),
    Feature("Read unread threads", "$short", "/v2/feed?backlog=10&unread=true", "read",
            prepare=send_job),
    Feature("Tail, to the first line", "worker", "/v2/feed?backlog=10", "tail"),
    Feature("Cancel one job by filter", r'"changed": ?1\b',
            '/v2/operator/deliveries {"remedy":"cancel","filter":{"recipient":"obsolete"}}',
            "owner cancel --recipient obsolete", prepare=partial(send_job, target="obsolete")),
    Feature("Dismiss one job by filter", r'"changed": ?1\b',
            '/v2/operator/deliveries {"remedy":"dismiss","filter":{"recipient":"failing"}}',
            "owner dismiss --recipient failing", prepare=create_dead_letter),
    Feature("Scrape metrics", "agent_bridge_requests_total{", "/metrics", ""),
    *(Feature(f"Attach {name}", SENT, f"/v2/uploads/messages {name}",
              f"send --target worker --attach {name} file",
              f'send {{"content":"file","targets":["worker"],"attachments":["{name}"]}}')
      for name in FILE_SIZES),
    *(Feature(f"Download {name}", f'^x{{{size}}}|"path"',
              f"/v2/messages/$message/attachment?name={name}",
              f"attachment get --message-id $message --name {name}",
              f'read {{"messageId":"$message","attachment":"{name}","save":true}}',
              partial(upload_file, file_name=name))
      for name, size in FILE_SIZES.items()),
]
# fmt: on


def measure_call_ms(client: Client, feature: Feature, call: str) -> list[float]:
    """Returns the medians of the elapsed time and of the gateway's CPU time."""
    workspace = client.workspace
    samples = []
    for _ in range(SAMPLE_COUNT):
        variables = {"unique": os.urandom(8).hex()}
        variables |= feature.prepare(client)
        resolved_call = Template(call).substitute(variables)
        start_cpu_ms, start_time = workspace.get_server_cpu_ms(), time.perf_counter()
        output = client.run_call(resolved_call)
        elapsed_ms = (time.perf_counter() - start_time) * 1000
        samples.append((elapsed_ms, workspace.get_server_cpu_ms() - start_cpu_ms))
        expected = Template(feature.expected).substitute(variables)
        assert re.search(expected, output), f"{resolved_call}: no {expected!r} in {output[:500]!r}"
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def measure_features(workspace: Workspace) -> list[list[float | None]]:
    """Returns a row for each feature: the time on each interface, then the CPU time on HTTP."""
    server = McpServer([workspace.executable, "mcp", "--tools=core"], workspace.env)
    rows = []
    for feature in FEATURES:
        calls = zip(INTERFACES, [feature.http, feature.cli, feature.mcp], strict=True)
        medians = [
            measure_call_ms(Client(workspace, server, interface), feature, call) if call else None
            for interface, call in calls
        ]
        assert medians[0]
        rows.append([median[0] if median else None for median in medians] + [medians[0][1]])
    server.close()
    return rows


def print_table(tables: list[list[list[float | None]]]) -> None:
    print("Median milliseconds, in the small / the large workspace.\n")
    print("| Feature | HTTP | CLI | MCP | Gateway CPU for HTTP |\n|---|---|---|---|---|")
    for feature, *rows in zip(FEATURES, *tables, strict=True):
        columns = zip(*rows, strict=True)
        cells = [" / ".join(f"{ms:.2f}" for ms in column if ms is not None) for column in columns]
        print(f"| {feature.name} | {' | '.join(cells)} |")


def measure_new_workspace(executable: str, scale: int) -> list[list[float | None]]:
    with tempfile.TemporaryDirectory() as home, start_gateway(executable, Path(home)) as workspace:
        populate_workspace(workspace, scale)
        return measure_features(workspace)


def main(executable: str) -> None:
    with tempfile.TemporaryDirectory() as worktree, contextlib.chdir(worktree):
        # The MCP server attaches only the files of its git worktree.
        subprocess.run(["git", "init", "--quiet"], check=True)
        for name, size in FILE_SIZES.items():
            Path(name).write_bytes(b"x" * size)
        print_table([measure_new_workspace(executable, scale) for scale in SCALES])


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
