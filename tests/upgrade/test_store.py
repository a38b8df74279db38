"""The new release takes over a local store whose 1.0.0 background node is running."""

import json
import signal
from typing import Any
from unittest import TestCase

from event_log import Journal, count_verified_events, save_anchors
from home import NEW, NEWER_FORMAT_ERROR, OLD, Home, Process, is_running_executable, wait_until

SEND = ("send", "--source=lead")
SEND_MAIL = (*SEND, "--target=reader", "--delivery-mode=mailbox")
SEND_JOB = (*SEND, "--target=worker")
CLAIM = ("claim", "--as=worker", "--lease-ms=600000")
LONG_POLL = ("claim", "--as=poller", "--wait-ms=600000")


def list_contents(messages: list[Any]) -> list[str]:
    return [message["content"] for message in messages]


class StoreTest(TestCase):
    """Each test starts from a store with read and unread mail, a live lease and a queued job."""

    def setUp(self) -> None:
        self.home = home = Home(self, "store")
        read_mail = home.run_for_json(OLD, *SEND_MAIL, "read")["message"]
        home.run_for_json(OLD, "acknowledge", "--as=reader", "--ids", read_mail["id"])
        self.unread_mail = home.run_for_json(OLD, *SEND_MAIL, "--idempotency-key=key", "unread")
        home.run_for_json(OLD, *SEND_JOB, "leased")
        self.claim = home.run_for_json(OLD, *CLAIM)
        self.queued_job = home.run_for_json(OLD, *SEND_JOB, "queued")["message"]

    def upgrade_store(self) -> None:
        """Runs the new release's first command, and asserts that it replaces the old node."""
        old_pid = self.home.get_node_pid()
        self.assertTrue(is_running_executable(old_pid, OLD))

        self.home.run_for_json(NEW, "inbox", "--as=reader")

        self.assertTrue(is_running_executable(self.home.get_node_pid(), NEW))
        wait_until("the old node has exited", lambda: not is_running_executable(old_pid, OLD))
        markers = [path.name for path in self.home.store_path.glob("format-*")]
        self.assertEqual(markers, ["format-2"])

    def start_old_long_poll(self) -> Process:
        long_poll = self.home.start_process("long-poll", OLD, *LONG_POLL)
        # The node records an agent when its first request arrives.
        wait_until(
            "the long poll has reached the node",
            lambda: Journal(self.home, OLD, "--agent=poller").events,
        )
        self.assertTrue(long_poll.is_running())
        return long_poll

    def test_history_is_extended_without_rewriting(self) -> None:
        messages = Journal(self.home, OLD).list_messages()
        anchor_flags = save_anchors(self.home, OLD)

        self.upgrade_store()
        messages.append(self.home.run_for_json(NEW, *SEND_MAIL, "new")["message"])

        journal = Journal(self.home, NEW)
        self.assertEqual(journal.list_messages(), messages)
        self.assertEqual(count_verified_events(self.home, NEW, *anchor_flags), len(journal.events))

    def test_only_unread_mail_is_unread(self) -> None:
        self.upgrade_store()

        page = self.home.run_for_json(NEW, "inbox", "--as=reader", "--receipt-state=unread")

        self.assertEqual(page["messages"], [self.unread_mail["message"]])

    def test_lease_stays_live_and_queued_job_is_claimed_once(self) -> None:
        self.upgrade_store()

        next_claim = self.home.run_for_json(NEW, *CLAIM)
        self.assertEqual(next_claim["message"], self.queued_job)
        self.assertIsNone(self.home.run_for_json(NEW, *CLAIM))
        for claim in (self.claim, next_claim):
            lease = (claim["delivery"]["id"], claim["leaseToken"])
            self.home.run_for_json(NEW, "ack", "--as=worker", *lease)
            transitions = Journal(self.home, NEW).list_transitions(claim["message"])
            self.assertEqual(transitions, [("claim", 1), ("ack", 1)])

    def test_idempotency_key_names_its_first_message(self) -> None:
        self.upgrade_store()

        repeat = self.home.run_for_json(NEW, *SEND_MAIL, "--idempotency-key=key", "unread")
        conflict = self.home.run_unchecked(NEW, *SEND_MAIL, "--idempotency-key=key", "different")

        self.assertEqual(repeat["message"], self.unread_mail["message"])
        self.assertFalse(repeat["created"])
        self.assertEqual(conflict.returncode, 1, conflict)
        contents = list_contents(Journal(self.home, NEW).list_messages())
        self.assertEqual(contents, ["read", "unread", "leased", "queued"])

    def test_cursor_resumes_after_its_page(self) -> None:
        cursor = self.home.run_for_json(OLD, "inbox", "--as=reader", "--limit=1")["cursor"]
        self.upgrade_store()
        self.home.run_for_json(NEW, *SEND_MAIL, "new")

        page = self.home.run_for_json(NEW, "inbox", "--as=reader", "--cursor", cursor)

        self.assertEqual(list_contents(page["messages"]), ["unread", "new"])

    def test_old_long_poll_neither_loses_nor_repeats_a_job(self) -> None:
        long_poll = self.start_old_long_poll()

        self.upgrade_store()
        job = self.home.run_for_json(NEW, *SEND, "--target=poller", "job")["message"]

        # The old client fails if it reconnects before the new node is listening.
        if long_poll.wait_for_exit() == 0:
            claim = json.loads(long_poll.output_path.read_text())
        else:
            self.assertIn(NEWER_FORMAT_ERROR, long_poll.log_path.read_text())
            claim = self.home.run_for_json(NEW, *LONG_POLL)
        self.assertEqual(claim["message"], job)
        self.assertEqual(Journal(self.home, NEW).list_transitions(job), [("claim", 1)])

    def test_old_long_poll_that_reconnects_late_uses_the_new_node(self) -> None:
        long_poll = self.start_old_long_poll()

        long_poll.child.send_signal(signal.SIGSTOP)
        self.upgrade_store()
        long_poll.child.send_signal(signal.SIGCONT)
        job = self.home.run_for_json(NEW, *SEND, "--target=poller", "job")["message"]

        self.assertEqual(long_poll.wait_for_exit(), 0, long_poll.log_path.read_text())
        self.assertEqual(json.loads(long_poll.output_path.read_text())["message"], job)

    def test_restarted_watch_resumes_from_its_checkpoint(self) -> None:
        old_watch = self.home.start_process("old-watch", OLD, "watch", "--as=reader")
        wait_until("watch has printed the mail", lambda: len(old_watch.read_json_lines()) == 2)

        self.upgrade_store()
        old_watch.terminate()
        self.home.run_for_json(NEW, *SEND_MAIL, "new")
        new_watch = self.home.start_process("new-watch", NEW, "watch", "--as=reader")

        wait_until("watch has printed a message", new_watch.read_json_lines)
        self.assertEqual(list_contents(new_watch.read_json_lines()), ["new"])

    def test_old_release_rejects_the_store_but_restores_its_backup(self) -> None:
        local_flag = "--provider=local"
        self.home.run_for_json(OLD, "dr", "backup", local_flag, "--output=full.abdr")
        messages = Journal(self.home, OLD).list_messages()
        self.upgrade_store()
        # A client checks the format only if no node is listening.
        self.home.stop_node()

        rejection = self.home.run_unchecked(OLD, *SEND_MAIL, "old")
        self.home.run_for_json(
            OLD, "dr", "restore", local_flag, "--bundle=full.abdr", "--target=old"
        )

        self.assertIn(NEWER_FORMAT_ERROR, rejection.stderr)
        self.assertEqual(Journal(self.home, NEW).list_messages(), messages)
        self.assertEqual(Journal(self.home, OLD, "--db=old").list_messages(), messages)
