"""Applies load, injects faults, drains the queues, and audits the journal. Started by `run`."""

import asyncio
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random

import audit
import warmup
from cluster import WORKER, Cluster
from senders import CommandSender, McpSender, Sender
from service import Service

FAULT_INTERVAL_SECONDS = (0.5, 3.5)
# The range includes faults both shorter and longer than the lease duration, the lock timeout and
# the load balancer's health check interval.
FAULT_DURATION_SECONDS = (0.2, 7.0)
WAIT_TIMEOUT_SECONDS = 120


async def inject_faults(cluster: Cluster, seed: int, seconds: float) -> Counter[str]:
    random = Random(seed)
    fault_counts = Counter[str]()
    # Nodes are listed twice, which doubles their probability of being selected.
    targets = cluster.databases + cluster.bridge_services + cluster.nodes
    async with asyncio.TaskGroup() as fault_tasks:
        while seconds > 0:
            interval = random.uniform(*FAULT_INTERVAL_SECONDS)
            duration = random.uniform(*FAULT_DURATION_SECONDS)
            target = random.choice(targets)
            is_kill = random.random() < 0.6
            await asyncio.sleep(interval)
            seconds -= interval
            if target.get_running_process() and not target.has_active_fault:
                fault = "kill" if is_kill and not target.is_long_lived else "pause"
                fault_counts[f"{target.name.split('-')[0]} {fault}s"] += 1
                fault_tasks.create_task(inject_fault(target, fault, duration))
    return fault_counts


async def inject_fault(target: Service, fault: str, seconds: float) -> None:
    with (Path.home() / "faults.log").open("a") as log:
        now = time.strftime("%H:%M:%S", time.gmtime())
        print(f"{now} {fault} {target.name} for {seconds:.1f} s", file=log)
    target.has_active_fault = True
    await (target.kill(seconds) if fault == "kill" else target.pause(seconds))
    target.has_active_fault = False


async def sample_resources(services: list[Service]) -> None:
    while True:
        await asyncio.sleep(1)
        for service in services:
            service.record_sample()


async def wait_until(description: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            if await asyncio.to_thread(condition):
                return
        except subprocess.CalledProcessError:
            pass
        await asyncio.sleep(1)
    raise TimeoutError(f"timed out after {WAIT_TIMEOUT_SECONDS} s waiting until {description}")


async def drain_cluster(cluster: Cluster, senders: list[Sender]) -> None:
    def is_drained() -> bool:
        sync_command = ["sync", "--max-push=10000", "--max-pages=1"]
        return all(
            cluster.run_command(cluster.build_agent_env(sender.name), *sync_command)["pending"] == 0
            for sender in senders
        )

    def is_finished() -> bool:
        list_command = ["deliveries", "--state=pending,claimed,retrying", "--limit=1"]
        return not cluster.run_command(cluster.build_agent_env(WORKER), *list_command)["deliveries"]

    def is_relayed() -> bool:
        return bool(cluster.run_as_auditor("relay", "status")["lag"] == 0)

    await wait_until("the outboxes are empty", is_drained)
    await wait_until("every job has ended", is_finished)
    # A worker writes its read receipt after its reply, so allow time for the last receipts.
    await asyncio.sleep(2)
    await wait_until("the relay has caught up", is_relayed)


def print_summary(journal: audit.Journal, cluster: Cluster, senders: list[Sender]) -> None:
    accepted = Counter(sent.disposition for sender in senders for sent in sender.accepted)
    indeterminate_labels = {label for sender in senders for label in sender.indeterminate_labels}
    arrived_count = sum(job.label in indeterminate_labels for job in journal.jobs)
    print(f"accepted sends: {format_counts(accepted)}")
    print(
        f"sends killed before their response: {len(indeterminate_labels)}, "
        f"of which {arrived_count} arrived"
    )
    print(
        f"journal: {journal.event_count} events, {len(journal.jobs)} jobs; "
        f"{format_counts(journal.actions)}"
    )
    for service in cluster.bridge_services:
        if service.is_long_lived:
            usage = [
                f"{sample.rss_mib:.0f} MiB, {sample.fd_count} fds"
                for sample in audit.compute_medians_by_third(service)
            ]
            print(f"{service.name}, by thirds: {'; '.join(usage)}")


def format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))


async def run_workload(cluster: Cluster, seed: int, seconds: float) -> list[str]:
    senders: list[Sender] = [CommandSender(f"command-{number}", cluster, seed) for number in (1, 2)]
    senders += [McpSender(server) for server in cluster.mcp_servers]
    stop_event = asyncio.Event()
    async with asyncio.TaskGroup() as load_tasks:
        sampling_task = load_tasks.create_task(sample_resources(cluster.bridge_services))
        for sender in senders:
            load_tasks.create_task(sender.send_until(stop_event))
        print(f"faults: {format_counts(await inject_faults(cluster, seed, seconds))}")
        stop_event.set()
        sampling_task.cancel()
    await drain_cluster(cluster, senders)
    journal = await asyncio.to_thread(audit.Journal, cluster)
    print_summary(journal, cluster, senders)
    return await asyncio.to_thread(list, audit.find_violations(journal, cluster, senders))


async def run_chaos_test(options: Namespace) -> list[str]:
    cluster = Cluster(options)
    main_task = asyncio.current_task()
    assert main_task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main_task.cancel)
    async with asyncio.TaskGroup() as services:
        tasks = [services.create_task(database.supervise()) for database in cluster.databases]
        await wait_until("the databases are up", cluster.are_databases_up)
        tasks += [services.create_task(service.supervise()) for service in cluster.bridge_services]
        await wait_until("a node is up", cluster.is_long_lived_node_up)
        await asyncio.to_thread(
            warmup.fill_caches, cluster.node_urls[0], cluster.get_token(warmup.AGENT)
        )
        violations = await run_workload(cluster, options.seed, options.seconds)
        for task in tasks:
            task.cancel()
    return violations


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    for name in ("executable", "clickhouse-port", "runtime-url", "auditor-url"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("program", "data", "port"):
        parser.add_argument(f"--postgres-{name}", required=True)
    parser.add_argument("--nodes", nargs="+", required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    print(f"seed {options.seed}, {options.seconds:.0f} s", flush=True)
    if violations := asyncio.run(run_chaos_test(options)):
        sys.exit("\n".join([*violations[:50], f"FAILED: {len(violations)} violations"]))
    print("every acknowledged operation is accounted for")


if __name__ == "__main__":
    main()
