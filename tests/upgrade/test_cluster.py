"""The rolling upgrade of docs/cluster.md replaces two 1.0.0 nodes while clients send and work.

`run` has started PostgreSQL and the load balancer, and release 1.0.0 has created the schema.
"""

import json
import os
from collections import defaultdict
from pathlib import Path
from unittest import TestCase

from event_log import Journal, count_verified_events, save_anchors
from home import NEW, OLD, Home, Process, wait_until
from senders import WORKER, CommandSender, HttpSender, Sender, send_request

NODE_URLS = os.environ["NODE_URLS"].split()
OLD_NODE_URLS, NEW_NODE_URLS = NODE_URLS[:2], NODE_URLS[2:]
CREDENTIALS = json.loads((Path.home() / "credentials.json").read_text())
POSTGRES_FLAG = "--provider=postgres"
# The number of sends by each sender, and of replies by the worker, between two steps.
JOBS_PER_STEP = 20
# The reply names the attempt that produced it. The sleep keeps leases live across each step.
JOB_SCRIPT = 'content=$(cat); sleep 0.1; echo "$content attempt $AGENT_BRIDGE_ATTEMPT"'


def get_database_url(login: str) -> str:
    return os.environ["DATABASE_URL_TEMPLATE"].format(login=login)


def wait_for_readiness(urls: list[str], expected_status: int) -> None:
    wait_until(
        f"/readyz returns {expected_status} on {urls}",
        lambda: all(send_request(url, "/readyz")[0] == expected_status for url in urls),
    )


class ClusterTest(TestCase):
    def setUp(self) -> None:
        # The nodes share a home directory, so old and new projections are in one directory.
        self.node_home = Home(self, "nodes", RUNTIME_DATABASE_URL=get_database_url("gateway"))
        self.owner = Home(self, "owner", DATABASE_URL=get_database_url("owner"))
        self.operator = Home(self, "operator", OPERATOR_DATABASE_URL=get_database_url("operator"))
        self.auditor = Home(
            self, "auditor", AUDITOR_DATABASE_URL=get_database_url("auditor"), WORKSPACE="team"
        )

    def test_rolling_upgrade_finishes_each_acknowledged_job_once(self) -> None:
        old_nodes = [self.start_node(OLD, url) for url in OLD_NODE_URLS]
        wait_for_readiness([*OLD_NODE_URLS, CREDENTIALS["url"]], 200)
        old_worker = self.start_worker(OLD)
        senders = [
            CommandSender(self.create_agent_home("command-sender")),
            HttpSender(self.create_agent_home("http-sender")),
        ]
        self.wait_for_progress(senders, old_worker)
        self.operator.run_for_json(OLD, "replay", "snapshot", POSTGRES_FLAG)
        anchor_flags = save_anchors(self.auditor, OLD, POSTGRES_FLAG)

        # 1. Start the new nodes. They log `waiting to start`, and do not listen yet.
        new_nodes = [self.start_node(NEW, url) for url in NEW_NODE_URLS]
        wait_until(
            "the new nodes are waiting",
            lambda: all("waiting to start" in node.log_path.read_text() for node in new_nodes),
        )
        self.wait_for_progress(senders, old_worker)
        self.assertEqual([send_request(url, "/healthz")[0] for url in NEW_NODE_URLS], [None, None])

        # 2. Run the new release's `migrate`. The new nodes become ready, and the old ones not.
        self.owner.run_for_json(NEW, "migrate")
        wait_for_readiness(NEW_NODE_URLS, 200)
        wait_for_readiness(OLD_NODE_URLS, 503)
        self.wait_for_progress(senders, old_worker)

        # 3. Stop the old nodes.
        self.assertEqual([node.terminate() for node in old_nodes], [0, 0])
        self.wait_for_progress(senders, old_worker)

        # The changelog's remaining steps: write a new snapshot, and upgrade the clients.
        self.operator.run_for_json(NEW, "replay", "snapshot", POSTGRES_FLAG)
        new_worker = self.start_worker(NEW)
        self.assertEqual(old_worker.terminate(), 0)
        self.wait_for_progress(senders, new_worker)
        self.drain_jobs(senders)
        self.assertEqual(new_worker.terminate(), 0)

        journal = Journal(self.auditor, NEW, POSTGRES_FLAG)
        self.assert_jobs_match_sends(journal, senders)
        self.assert_jobs_finished_once(journal)
        self.assert_nodes_serve(journal)
        verified_count = count_verified_events(self.auditor, NEW, POSTGRES_FLAG, *anchor_flags)
        self.assertEqual(verified_count, len(journal.events))

    def create_agent_home(self, agent: str, url: str = CREDENTIALS["url"]) -> Home:
        (token,) = [
            entry["token"] for entry in CREDENTIALS["principals"] if entry["agent"] == agent
        ]
        return Home(self, agent, URL=url, TOKEN=token, WORKSPACE="team", AGENT=agent)

    def start_node(self, executable: Path, url: str) -> Process:
        port = url.rsplit(":", 1)[1]
        serve = ("serve", "--no-rate-limits", "--port", port)
        return self.node_home.start_process(f"node-{port}", executable, *serve)

    def start_worker(self, executable: Path) -> Process:
        work = ("work", "--concurrency=8", "--lease-ms=5000", "--", "sh", "-c", JOB_SCRIPT)
        return self.create_agent_home(WORKER).start_process("work", executable, *work)

    def wait_for_progress(self, senders: list[Sender], worker: Process) -> None:
        def count_progress() -> list[int]:
            self.assertTrue(worker.is_running(), f"the worker exited; see {worker.log_path}")
            reply_count = sum(report["ending"] == "replied" for report in worker.read_json_lines())
            return [reply_count, *(sender.count_acknowledged() for sender in senders)]

        targets = [count + JOBS_PER_STEP for count in count_progress()]
        wait_until(
            f"the counts of replies and sends reach {targets}",
            lambda: all(count >= target for count, target in zip(count_progress(), targets)),
        )

    def drain_jobs(self, senders: list[Sender]) -> None:
        for sender in senders:
            sender.stop()
        wait_until(
            "the outboxes are empty",
            lambda: all(
                sender.home.run_for_json(NEW, "sync")["pending"] == 0 for sender in senders
            ),
        )
        worker_home = self.create_agent_home(WORKER)
        list_open = ("deliveries", "--state=pending,claimed,retrying", "--limit=1")
        wait_until(
            "every job has ended",
            lambda: not worker_home.run_for_json(NEW, *list_open)["deliveries"],
        )

    def assert_jobs_match_sends(self, journal: Journal, senders: list[Sender]) -> None:
        for sender in senders:
            jobs = [job for job in journal.list_messages() if job["source"] == sender.name]
            self.assertEqual([(job["id"], job["content"]) for job in jobs], sender.acknowledged)

    def assert_jobs_finished_once(self, journal: Journal) -> None:
        """Asserts that each job has one ack, and one reply from the attempt that was acked."""
        jobs, replies = [], defaultdict(list)
        for message in journal.list_messages():
            if message["source"] == WORKER:
                replies[message["replyToId"]].append(message["content"].strip())
            else:
                jobs.append(message)
        for job in jobs:
            transitions = journal.list_transitions(job)
            attempts = [attempt for action, attempt in transitions if action == "ack"]
            self.assertEqual(len(attempts), 1, f"{job['content']} has the events {transitions}")
            self.assertEqual(replies[job["id"]], [f"{job['content']} attempt {attempts[0]}"])

    def assert_nodes_serve(self, journal: Journal) -> None:
        """Asserts that each new node's history has the journal's messages, in order."""
        history = ("history", "--mailbox=all", "--limit=200")
        for url in NEW_NODE_URLS:
            home = self.create_agent_home(WORKER, url)
            messages, page = [], home.run_for_json(NEW, *history)
            while page["messages"]:
                self.assertEqual(page["source"], "remote")
                messages += page["messages"]
                page = home.run_for_json(NEW, *history, "--cursor", page["cursor"])
            self.assertEqual(messages, journal.list_messages())
