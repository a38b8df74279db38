#!/usr/bin/env python3
"""Measures local command latency against the reference implementation, and wake-up latency.

bench/local.py AGENT_BRIDGE REFERENCE_PATH

REFERENCE_PATH is a PATH on which `agent-bridge` is the TypeScript package. Requires hyperfine.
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

COMMANDS = ["send --target worker hello", "inbox", "pending"]
WAKE_SAMPLE_COUNT = 40


def build_env(home: Path, path: str) -> dict[str, str]:
    return {"HOME": str(home), "PATH": path, "AGENT_BRIDGE_AGENT": "worker"}


def measure_command_ms(
    command: str, env: dict[str, str], run_count: int, prepare: str | None = None
) -> float:
    report_path = Path(env["HOME"], "report.json")
    flags = ["--shell=none", "--style=none", "--warmup=2", f"--runs={run_count}"]
    flags += [f"--export-json={report_path}"] + ([f"--prepare={prepare}"] if prepare else [])
    subprocess.run(["hyperfine", *flags, command], env=env, check=True, stderr=subprocess.DEVNULL)
    return float(json.loads(report_path.read_text())["results"][0]["median"]) * 1000


def build_stop_command(store: Path) -> str:
    stop_request = f"curl -s -X POST --unix-socket {store}/node.sock http://localhost/local/stop"
    return f"sh -c '{stop_request}; flock {store}/owner.lock true'"


def measure_wake_ms(executable: str, env: dict[str, str], store: Path, agent: str) -> float:
    """Returns the time from writing a send request until `wait` prints, including the commit."""
    body = json.dumps({"type": "job", "content": "wake", "targets": [agent]})
    request = (
        "POST /v2/messages HTTP/1.1\r\nx-agent-bridge-workspace: default\r\n"
        "x-agent-bridge-agent: lead\r\ncontent-type: application/json\r\n"
        f"content-length: {len(body)}\r\n\r\n{body}"
    )
    wait_command = [executable, "wait", "--for", "work"]
    with (
        subprocess.Popen(
            wait_command, env=env | {"AGENT_BRIDGE_AGENT": agent}, stdout=subprocess.PIPE
        ) as waiter,
        socket.socket(socket.AF_UNIX) as node,
    ):
        assert waiter.stdout
        node.connect(str(store / "node.sock"))
        time.sleep(0.05)
        start_time = time.perf_counter()
        node.sendall(request.encode())
        waiter.stdout.read(1)
        return (time.perf_counter() - start_time) * 1000


def main(executable: str, reference_path: str) -> None:
    with (
        tempfile.TemporaryDirectory() as bridge_home,
        tempfile.TemporaryDirectory() as reference_home,
    ):
        bridge_env = build_env(Path(bridge_home), os.environ["PATH"])
        reference_env = build_env(Path(reference_home), f"{reference_path}:{os.environ['PATH']}")
        store = Path(bridge_home, ".agent-bridge/store")
        print("| Command | Reference | Warm | Cold |\n|---|---|---|---|")
        for command in COMMANDS:
            reference_ms = measure_command_ms(f"agent-bridge {command}", reference_env, 15)
            warm_ms = measure_command_ms(f"{executable} {command}", bridge_env, 100)
            cold_ms = measure_command_ms(
                f"{executable} {command}", bridge_env, 20, build_stop_command(store)
            )
            cells = [f"{ms:.1f} ms (1/{reference_ms / ms:.0f})" for ms in (warm_ms, cold_ms)]
            print(f"| `{command.split()[0]}` | {reference_ms:.0f} ms | {' | '.join(cells)} |")
        wake_times_ms = [
            measure_wake_ms(executable, bridge_env, store, f"waiter-{index}")
            for index in range(WAKE_SAMPLE_COUNT)
        ]
        median_ms = statistics.median(wake_times_ms)
        print(f"\nWake: median {median_ms:.2f} ms, worst {max(wake_times_ms):.2f} ms")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), sys.argv[2])
