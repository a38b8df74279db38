#!/usr/bin/env python3
"""Measures the gateway client: send latency online and offline, and the outbox's drain rate.

bench/edge.py AGENT_BRIDGE REFERENCE_PATH REFERENCE_CREDENTIALS
bench/edge.py AGENT_BRIDGE --rate-limited

REFERENCE_PATH is a PATH on which `agent-bridge` is the TypeScript package. REFERENCE_CREDENTIALS
is a credentials file for that package's running gateway, in the format that tests/gateway.sh
prints. Requires hyperfine. With --rate-limited, only the drain is measured, under the default rate
limits.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from local import measure_command_ms
from mcp import McpServer

Environment = dict[str, str]
BACKLOG_SIZE = 10_000
SEND_ARGUMENTS = "send --target worker hello"


def run_command(executable: str, command_line: str, env: Environment) -> Any:
    return json.loads(subprocess.check_output([executable, *command_line.split()], env=env))


def build_client_env(home: str, url: str, principal: dict[str, str]) -> Environment:
    settings = {"url": url} | {key: principal[key] for key in ("workspace", "agent", "token")}
    variables = {f"AGENT_BRIDGE_{key.upper()}": value for key, value in settings.items()}
    return {"HOME": home, "PATH": os.environ["PATH"], **variables}


@contextmanager
def run_gateway(executable: str, flags: str, port: int, home: str) -> Iterator[None]:
    command = [executable, *f"serve --log-level error --port {port} {flags}".split()]
    with subprocess.Popen(command, env={"HOME": home}, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            yield
        finally:
            process.terminate()


def enroll_agent(executable: str, port: int, home: str) -> Environment:
    url = f"http://127.0.0.1:{port}"
    provision = "owner provision --workspace team --identity lead --scope-set release-a-full"
    issued = run_command(executable, f"{provision} --gateway-url {url}", {"HOME": home})
    token = json.loads(Path(issued["enrollmentFile"]).read_text())["token"]
    return build_client_env(home, url, {"workspace": "team", "agent": "lead", "token": token})


def queue_backlog(executable: str, env: Environment) -> None:
    server = McpServer([executable, "mcp"], env)
    start_time = time.perf_counter()
    for index in range(BACKLOG_SIZE):
        sent = server.call_tool("send", type="job", content=f"{index:<256}", targets=["worker"])
        assert sent["disposition"] == "queued"
    print(f"Queueing over MCP: {BACKLOG_SIZE / (time.perf_counter() - start_time):.0f} a second")
    server.close()


def measure_drain(executable: str, env: Environment) -> None:
    start_time = time.perf_counter()
    report = run_command(executable, "sync --max-push 100000 --max-pages 0", env)
    seconds = time.perf_counter() - start_time
    assert report["pending"] == report["blocked"] == 0, report
    print(
        f"Drain: {report['pushed']} in {seconds:.2f} s, {report['pushed'] / seconds:.0f} a second"
    )

    contents: list[str] = []
    cursor_flag = ""
    list_command = "sent --type job --limit 200"
    while (page := run_command(executable, f"{list_command} {cursor_flag}", env))["messages"]:
        contents += [message["content"] for message in page["messages"]]
        cursor_flag = f"--cursor {page['cursor']}"
    assert list(map(int, contents)) == list(range(BACKLOG_SIZE)), (
        "messages are missing, duplicated or reordered"
    )


def measure_reference_gateway(executable: str, reference_path: str, credentials_file: str) -> None:
    credentials = json.loads(Path(credentials_file).read_text())
    with (
        tempfile.TemporaryDirectory() as reference_home,
        tempfile.TemporaryDirectory() as bridge_home,
    ):
        env = build_client_env(reference_home, credentials["url"], credentials["principals"][0])
        path = {"PATH": f"{reference_path}:{env['PATH']}"}
        reference_ms = measure_command_ms(f"agent-bridge {SEND_ARGUMENTS}", env | path, 15)
        print(f"The reference: {reference_ms:.0f} ms")
        cross_implementation_ms = measure_command_ms(
            f"{executable} {SEND_ARGUMENTS}", env | {"HOME": bridge_home}, 50
        )
        print(f"Our client, the reference's gateway: {cross_implementation_ms:.1f} ms")


def main(executable: str, arguments: list[str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    is_rate_limited = arguments == ["--rate-limited"]
    send_command = f"{executable} {SEND_ARGUMENTS}"
    flags = "" if is_rate_limited else "--no-rate-limits"
    with tempfile.TemporaryDirectory() as home:
        env = enroll_agent(executable, port, home)
        queue_backlog(executable, env)
        if not is_rate_limited:
            latency_ms = measure_command_ms(send_command, env, 50)
            print(f"Gateway down, with a full outbox: {latency_ms:.1f} ms")
            with socket.create_server(("127.0.0.1", port)):
                latency_ms = measure_command_ms(send_command, env, 3)
                print(f"A listener that never responds: {latency_ms:.0f} ms")
        with run_gateway(executable, flags, port, home):
            measure_drain(executable, env)
            if not is_rate_limited:
                latency_ms = measure_command_ms(send_command, env, 100)
                print(f"Online, with a full cache: {latency_ms:.1f} ms")
                new_cache_env = env | {"AGENT_BRIDGE_EDGE_DB": f"{home}/new-cache"}
                latency_ms = measure_command_ms(send_command, new_cache_env, 100)
                print(f"Online, with a new cache: {latency_ms:.1f} ms")
                measure_reference_gateway(executable, *arguments)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), sys.argv[2:])
