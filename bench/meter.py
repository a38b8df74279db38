#!/usr/bin/env python3
"""Runs the load generator, and adds the server's CPU time and peak memory to its report.

bench/meter.py SCENARIO SYSTEM PID[,PID...] LOADGEN ARGUMENT...

The server consists of the processes PID and their descendants.
"""

import contextlib
import json
import subprocess
import sys
import time

import psutil


def list_process_tree(roots: list[psutil.Process]) -> list[psutil.Process]:
    return [process for root in roots for process in [root, *root.children(recursive=True)]]


def get_cpu_seconds(roots: list[psutil.Process]) -> float:
    """Includes exited children, whose CPU time is added to their parent's when they are reaped."""
    seconds = 0.0
    for process in list_process_tree(roots):
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def get_memory_mib(roots: list[psutil.Process]) -> float:
    """Sums the proportional set size (PSS), so that PostgreSQL's shared buffers count once."""
    pss_bytes = 0
    for process in list_process_tree(roots):
        with contextlib.suppress(psutil.NoSuchProcess):
            pss_bytes += process.memory_full_info().pss
    return pss_bytes / 2**20


def main(scenario: str, system: str, pids: str, *command: str) -> None:
    roots = [psutil.Process(int(pid)) for pid in pids.split(",")]
    initial_cpu_seconds = get_cpu_seconds(roots)
    peak_mib = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as loadgen:
        while loadgen.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                loadgen.wait(timeout=1.5)
            peak_mib = max(peak_mib, get_memory_mib(roots))
        output = loadgen.communicate()[0]
    if loadgen.returncode:
        sys.exit(f"loadgen exited with code {loadgen.returncode} in {scenario!r} on {system}")
    time.sleep(0.1)
    report = json.loads(output)
    cpu_us = (get_cpu_seconds(roots) - initial_cpu_seconds) * 1e6 / report.pop("total")
    print(
        json.dumps(
            {"scenario": scenario, "system": system, **report, "cpu_us": cpu_us, "mib": peak_mib}
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
