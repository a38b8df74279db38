#!/usr/bin/env python3
"""Measures the stdio MCP server against the reference implementation, and hook latency.

bench/mcp.py AGENT_BRIDGE REFERENCE_PATH

REFERENCE_PATH is a PATH on which `agent-bridge-mcp` is the TypeScript package. Requires Linux.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Environment = dict[str, str]
ROUND_COUNT = 5
STARTUP_SAMPLE_COUNT = 5
CYCLE_COUNT = 500
JOB = {"type": "job", "content": "x" * 256, "targets": ["worker"]}


class McpServer:
    """A stdio MCP server process. The constructor completes `initialize` and `tools/list`."""

    def __init__(self, command: list[str], env: Environment) -> None:
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        self.process = subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=null)
        client_info = {"name": "bench", "version": "1"}
        initialize_params = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": client_info,
        }
        self.get_result("initialize", initialize_params)
        self.write_message({"method": "notifications/initialized"})
        self.get_result("tools/list", {})

    def write_message(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def send_request(self, method: str, params: dict[str, Any]) -> Any:
        assert self.process.stdout
        self.write_message({"id": time.monotonic_ns() // 1000, "method": method, "params": params})
        return json.loads(self.process.stdout.readline())

    def get_result(self, method: str, params: dict[str, Any]) -> Any:
        return self.send_request(method, params)["result"]

    def call_tool(self, tool: str, **arguments: Any) -> Any:
        params = {"name": tool, "arguments": arguments}
        return self.get_result("tools/call", params)["structuredContent"]

    def run_cycle(self) -> None:
        self.call_tool("send", **JOB)
        claim = self.call_tool("claim")
        self.call_tool(
            "acknowledge", deliveryId=claim["delivery"]["id"], leaseToken=claim["leaseToken"]
        )

    def call_every_tool(self) -> None:
        """Calls each tool once. Errors from tools that have required arguments are ignored."""
        for tool in self.get_result("tools/list", {})["tools"]:
            arguments = {"waitMs": 0} if "waitMs" in tool["inputSchema"]["properties"] else {}
            self.send_request("tools/call", {"name": tool["name"], "arguments": arguments})

    def close(self) -> None:
        self.process.communicate()


def read_private_memory_mib(pid: int) -> float:
    """Returns the resident memory that is not file-backed: the cost of one more server process.

    The executable's pages are excluded, because all processes that run it share them.
    """
    _, resident_pages, shared_pages, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    return (resident_pages - shared_pages) * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure_median_ms(action: Callable[[], object], run_count: int) -> float:
    def time_once_ms() -> float:
        start_time = time.perf_counter()
        action()
        return (time.perf_counter() - start_time) * 1000

    return statistics.median(time_once_ms() for _ in range(run_count))


def measure_server(command: list[str], env: Environment) -> dict[str, float]:
    def time_startup_ms() -> float:
        start_time = time.perf_counter()
        server = McpServer(command, env)
        elapsed = time.perf_counter() - start_time
        server.close()
        return elapsed * 1000

    startup_ms = statistics.median(time_startup_ms() for _ in range(STARTUP_SAMPLE_COUNT))
    server = McpServer(command, env)
    server.run_cycle()
    initial_mib = read_private_memory_mib(server.process.pid)
    batch_ms = measure_median_ms(lambda: list(map(McpServer.run_cycle, [server] * CYCLE_COUNT)), 3)
    server.call_every_tool()
    final_mib = read_private_memory_mib(server.process.pid)
    server.close()
    return {
        "Start, to the list of tools (ms)": startup_ms,
        "Private memory after one cycle (MiB)": initial_mib,
        f"Private memory after {3 * CYCLE_COUNT} cycles and every tool (MiB)": final_mib,
        "Cycles a second": CYCLE_COUNT / batch_ms * 1000,
    }


def compare_servers(*programs: tuple[list[str], Environment]) -> None:
    """Prints a table of `programs`, which are measured alternately, each time on a new store."""

    def measure_on_new_store(command: list[str], env: Environment) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as home:
            return measure_server(command, env | {"HOME": home})

    rounds = [[measure_on_new_store(*program) for program in programs] for _ in range(ROUND_COUNT)]
    print("| | Reference | Agent Bridge | Ratio | Worst round |\n|---|---|---|---|---|")
    for name in rounds[0][0]:
        pairs = [(reference[name], bridge[name]) for reference, bridge in rounds]
        reference, bridge = map(statistics.median, zip(*pairs, strict=True))
        ratios = [max(pair) / min(pair) for pair in pairs]
        median, worst = statistics.median(ratios), min(ratios)
        print(f"| {name} | {reference:.1f} | {bridge:.1f} | {median:.1f} | {worst:.1f} |")


def measure_idle_hook_ms(executable: str, env: Environment) -> float:
    """Times the installed hook command, including its shell, when there is no new message."""
    install_command = [executable, "clients", "install", "claude-code", "--identity", "worker"]
    hooks_path = Path(json.loads(subprocess.check_output(install_command, env=env))["hooksPath"])
    hooks = json.loads(hooks_path.read_text())["hooks"]
    hook_command = hooks["PostToolUse"][0]["hooks"][0]["command"]
    event = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": env["HOME"]}

    def run_hook() -> bytes:
        return subprocess.check_output(
            hook_command, shell=True, env=env, input=json.dumps(event).encode()
        )

    def run_idle_hook() -> None:
        assert not run_hook()

    subprocess.check_output([executable, "send", "hello"], env=env | {"AGENT_BRIDGE_AGENT": "lead"})
    assert b"from lead" in run_hook()
    return measure_median_ms(run_idle_hook, 200)


def main(executable: str, reference_path: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        bridge_env = {"HOME": home, "PATH": os.environ["PATH"], "AGENT_BRIDGE_AGENT": "worker"}
        reference_env = bridge_env | {"PATH": f"{reference_path}:{bridge_env['PATH']}"}
        compare_servers((["agent-bridge-mcp"], reference_env), ([executable, "mcp"], bridge_env))
        print(f"\nHook with no new messages: {measure_idle_hook_ms(executable, bridge_env):.1f} ms")
        shell_ms = measure_median_ms(
            lambda: subprocess.run("exec true", shell=True, check=True), 200
        )
        print(f"Of that, starting any program through a shell: {shell_ms:.1f} ms")
        server = McpServer([executable, "mcp"], bridge_env)
        for _ in range(2000):
            server.call_tool("send", **JOB)
        server.close()
        print(
            f"With 2000 unread and unclaimed: {measure_idle_hook_ms(executable, bridge_env):.1f} ms"
        )


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), sys.argv[2])
