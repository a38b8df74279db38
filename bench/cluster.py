#!/usr/bin/env python3
"""Measures the latencies that bench/cluster.sh reports.

bench/cluster.py wake SENDING_NODE WAITING_NODE   requires PUBLISHER_TOKEN and WORKER_TOKEN
bench/cluster.py send NODE < TOKENS               sends one message with each token
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from http.client import HTTPConnection

WAKE_SAMPLE_COUNT = 200
JOB = {"type": "work", "content": "x" * 256, "targets": ["worker"]}


def connect(url: str) -> HTTPConnection:
    return HTTPConnection(url.removeprefix("http://"))


def send_request(node: HTTPConnection, token: str, path: str, body: object) -> None:
    headers = {
        "authorization": f"Bearer {token}",
        "content-type": "application/json",
        "x-agent-bridge-protocol-version": "2.1",
    }
    node.request("POST", path, json.dumps(body).encode(), headers)


def read_response(node: HTTPConnection) -> dict[str, object]:
    response = node.getresponse()
    body: dict[str, object] = json.load(response)
    if response.status >= 300:
        sys.exit(f"{response.status}: {body}")
    return body


def measure_wake_latency(sending_url: str, waiting_url: str) -> Iterator[float]:
    """Yields the seconds from a send on one node until a waiting claim on another returns it."""
    sending_node, waiting_node = connect(sending_url), connect(waiting_url)
    for _ in range(WAKE_SAMPLE_COUNT):
        claim = {"waitMs": 10_000, "leaseMs": 600_000}
        send_request(waiting_node, os.environ["WORKER_TOKEN"], "/v2/deliveries/claim", claim)
        time.sleep(0.02)
        start_time = time.perf_counter()
        send_request(sending_node, os.environ["PUBLISHER_TOKEN"], "/v2/messages", JOB)
        if read_response(waiting_node)["delivery"] is None:
            sys.exit("the waiting claim timed out without a delivery")
        yield time.perf_counter() - start_time
        read_response(sending_node)


def measure_send_latency(url: str) -> Iterator[float]:
    node = connect(url)
    for token in sys.stdin.read().split():
        start_time = time.perf_counter()
        send_request(node, token, "/v2/messages", JOB)
        read_response(node)
        yield time.perf_counter() - start_time


def main(benchmark: str, *urls: str) -> None:
    times_ms = [
        1000 * seconds
        for seconds in (
            measure_wake_latency(*urls) if benchmark == "wake" else measure_send_latency(*urls)
        )
    ]
    percentiles = statistics.quantiles(times_ms, n=100)
    report = {"p50_ms": percentiles[49], "p99_ms": percentiles[98], "max_ms": max(times_ms)}
    print(json.dumps({name: round(ms, 2) for name, ms in report.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
