"""Compares the responses that clients received with the journal.

Each check_* function yields one message for each violation that it finds.
"""

import json
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from cluster import WORKER, Cluster
from senders import Sender, build_content
from service import ResourceSample, Service

# Leak thresholds: the allowed growth from the middle third of a run to the last third. The first
# third is ignored as warm-up.
MAX_RSS_GROWTH_MIB = 8
MAX_FD_GROWTH = 6


@dataclass
class Job:
    id: str
    sequence: str
    label: str
    is_intact: bool


class Journal:
    def __init__(self, cluster: Cluster) -> None:
        self.event_count = 0
        self.message_ids: list[str] = []
        self.jobs: list[Job] = []
        # The content of each reply, keyed by the job's message id.
        self.replies: dict[str, list[str]] = defaultdict(list)
        # The attempt numbers that were acked, keyed by the job's message sequence.
        self.acks: dict[str, list[int]] = defaultdict(list)
        self.actions: Counter[str] = Counter()
        command = [cluster.executable, "replay", "log", "--provider", "postgres", "--text"]
        with subprocess.Popen(command, env=cluster.auditor_env, stdout=subprocess.PIPE) as process:
            for line in process.stdout or []:
                self.apply_event(line)
        assert process.returncode == 0, f"`replay log` exited with code {process.returncode}"

    def apply_event(self, line: bytes) -> None:
        event = json.loads(line)
        detail = event["detail"]
        self.event_count += 1
        if event["kind"] == "delivery":
            self.actions[detail["action"]] += 1
            if detail["action"] == "ack":
                self.acks[detail["messageSequence"]].append(detail["attempt"])
        elif event["kind"] == "published":
            message = detail["message"]
            content = message["content"]
            label = content.split()[0]
            self.message_ids.append(message["id"])
            if message["source"] == WORKER:
                self.replies[message["replyToId"]].append(content.strip())
            else:
                is_intact = content == build_content(label)
                self.jobs.append(Job(message["id"], message["sequence"], label, is_intact))


def check_sends(journal: Journal, sender: Sender) -> Iterator[str]:
    yield from (f"a send failed: {error}" for error in sender.errors)
    jobs = [job for job in journal.jobs if job.label.startswith(f"{sender.name}/")]
    counts = Counter(job.label for job in jobs)
    yield from (f"{label} arrived {count} times" for label, count in counts.items() if count > 1)
    yield from (f"{job.label} has corrupted content" for job in jobs if not job.is_intact)
    yield from (f"{sent.label} was lost" for sent in sender.accepted if sent.label not in counts)
    arrived = [(job.label, job.id) for job in jobs if job.label not in sender.indeterminate_labels]
    if arrived != [(sent.label, sent.message_id) for sent in sender.accepted]:
        yield f"the journal's jobs from {sender.name} differ from its accepted sends"
    if not sender.accepted:
        yield f"{sender.name} has no accepted sends"


def check_jobs_acked_once(journal: Journal) -> Iterator[str]:
    for job in journal.jobs:
        acks = journal.acks[job.sequence]
        replies = journal.replies[job.id]
        if len(acks) != 1 or replies != [f"{job.label} attempt {acks[0]}"]:
            yield f"{job.label} has acked attempts {acks} and replies {replies}; expected one each"


def check_worker_reports(journal: Journal, worker: Service) -> Iterator[str]:
    sequences = {job.id: job.sequence for job in journal.jobs}
    reports = [json.loads(line) for line in worker.output_path.read_text().splitlines()]
    replied = [report for report in reports if report["ending"] == "replied"]
    for report in replied:
        if journal.acks[sequences.get(report["messageId"], "")] != [report["attempt"]]:
            yield f"{worker.name} reported a reply that is not acked in the journal: {report}"
    if not replied:
        yield f"{worker.name} completed no jobs"


def check_node_history(journal: Journal, cluster: Cluster, url: str) -> Iterator[str]:
    returned_ids: list[str] = []
    env = cluster.build_agent_env(WORKER, url)
    history_command = ["history", "--mailbox=all", "--limit=200"]
    page = cluster.run_command(env, *history_command)
    while page["messages"] and page["source"] == "remote":
        returned_ids += [message["id"] for message in page["messages"]]
        page = cluster.run_command(env, *history_command, "--cursor", page["cursor"])
    if returned_ids != journal.message_ids:
        yield f"{url} returned {len(returned_ids)} message ids, which differ from the journal's"


def check_hash_chain(journal: Journal, cluster: Cluster) -> Iterator[str]:
    verified = cluster.run_as_auditor("replay", "verify", "--provider=postgres")
    if verified["events"] != journal.event_count:
        yield f"{verified['events']} of {journal.event_count} events were verified"


def check_relay_counts(journal: Journal, cluster: Cluster) -> Iterator[str]:
    counts = cluster.run_as_auditor("relay", "status")
    undelivered_count = sum(counts[key] for key in ("fenced", "poison", "lag", "missing", "undone"))
    if undelivered_count or counts["delivered"] != journal.event_count:
        yield f"expected the relay to have delivered all {journal.event_count} events: {counts}"


def check_exit_codes(service: Service) -> Iterator[str]:
    """Allows exit code 1 from a restarted process: it fails to start while its database is down."""
    if any(service.is_long_lived or code != 1 for code in service.unexpected_exit_codes):
        yield f"{service.name} exited unexpectedly, with codes {service.unexpected_exit_codes}"


def compute_medians_by_third(service: Service) -> list[ResourceSample]:
    size = len(service.samples) // 3
    parts = [service.samples[start : start + size] for start in (0, size, 2 * size)]
    return [
        ResourceSample(
            median(sample.rss_mib for sample in part),
            round(median(sample.fd_count for sample in part)),
        )
        for part in parts
    ]


def check_resource_growth(service: Service) -> Iterator[str]:
    _, middle, last = compute_medians_by_third(service)
    if last.rss_mib > middle.rss_mib + MAX_RSS_GROWTH_MIB:
        yield f"{service.name} grew from {middle.rss_mib:.0f} to {last.rss_mib:.0f} MiB"
    if last.fd_count > middle.fd_count + MAX_FD_GROWTH:
        yield f"{service.name} grew from {middle.fd_count} to {last.fd_count} file descriptors"


def find_violations(journal: Journal, cluster: Cluster, senders: list[Sender]) -> Iterator[str]:
    yield from check_hash_chain(journal, cluster)
    yield from check_relay_counts(journal, cluster)
    yield from check_jobs_acked_once(journal)
    for sender in senders:
        yield from check_sends(journal, sender)
    for worker in cluster.workers:
        yield from check_worker_reports(journal, worker)
    for url in cluster.node_urls:
        yield from check_node_history(journal, cluster, url)
    for service in cluster.bridge_services:
        yield from check_exit_codes(service)
        if service.is_long_lived:
            yield from check_resource_growth(service)
