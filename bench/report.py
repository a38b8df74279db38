#!/usr/bin/env python3
"""Prints the JSON lines from meter.py as a Markdown table, and optionally draws a bar chart.

bench/report.py RESULTS.jsonl [CHART.svg]
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt  # type: ignore[import-not-found,unused-ignore]

CHART_SCENARIO = "64 connections"


@dataclass
class Result:
    scenario: str
    system: str
    per_second: float
    p50_ms: float
    p99_ms: float
    cpu_us: float
    mib: float


def select_median_runs(results: list[Result]) -> list[Result]:
    """Returns the run with the median throughput for each scenario and system, by scenario."""
    runs: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        runs.setdefault(result.scenario, {}).setdefault(result.system, []).append(result)
    groups = [group for systems in runs.values() for group in systems.values()]
    return [sorted(group, key=lambda run: run.per_second)[len(group) // 2] for group in groups]


def print_table(results: list[Result]) -> None:
    print("| Scenario | System | Per second | p50 ms | p99 ms | CPU µs each | MiB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for previous, row in zip([None, *results], results, strict=False):
        scenario = "" if previous and previous.scenario == row.scenario else row.scenario
        print(
            f"| {scenario} | {row.system} | {row.per_second:,.0f} | {row.p50_ms:.2f} "
            f"| {row.p99_ms:.2f} | {row.cpu_us:,.0f} | {row.mib:.0f} |"
        )


def draw_chart(results: list[Result], path: str) -> None:
    rows = sorted(
        (row for row in results if row.scenario == CHART_SCENARIO), key=lambda row: row.per_second
    )
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart"})
    figure, axes = plt.subplots(figsize=(7.5, 0.38 * len(rows) + 0.7), layout="constrained")
    colours = ["#2563eb" if "Agent Bridge" in row.system else "#9ca3af" for row in rows]
    bars = axes.barh([row.system for row in rows], [row.per_second for row in rows], color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=4)
    axes.set_title(
        f"Publish, claim and ack per second: {CHART_SCENARIO}, every write synced", size=10
    )
    axes.margins(x=0.12)
    axes.set_xticks([])
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text().splitlines()
    rows = select_median_runs([Result(**json.loads(line)) for line in lines])
    print_table(rows)
    if len(sys.argv) > 2:
        draw_chart(rows, sys.argv[2])
