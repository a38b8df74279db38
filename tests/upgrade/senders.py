"""Threads that send numbered jobs to a cluster, and record each send that is acknowledged."""

import http.client
import itertools
import json
import threading
import time
import uuid
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

from home import OLD, TIMEOUT_SECONDS, Home

WORKER = "worker"
SEND_INTERVAL_SECONDS = 0.05
# High enough that expired leases alone never dead-letter a job.
MAX_ATTEMPTS = 100


def send_request(
    url: str, path: str, headers: dict[str, str] | None = None, body: Any = None
) -> tuple[int | None, bytes]:
    """POSTs `body` if there is one. The status is None if no complete response arrives."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=TIMEOUT_SECONDS)
    try:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, content, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    except (OSError, http.client.HTTPException):
        return None, b""
    finally:
        connection.close()


class Sender(ABC):
    """Sends until it is stopped, as the agent that the settings of `home` select."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.name = home.settings["AGENT"]
        # The message id and content of each acknowledged send, in order.
        self.acknowledged: list[tuple[str, str]] = []
        self.stop_event = threading.Event()
        self.task = home.test.enterContext(ThreadPoolExecutor(1)).submit(self.send_until_stopped)
        home.test.addCleanup(self.stop_event.set)

    def send_until_stopped(self) -> None:
        for number in itertools.count():
            if self.stop_event.wait(SEND_INTERVAL_SECONDS):
                return
            content = f"{self.name}/{number}"
            self.acknowledged.append((self.send_job(content), content))

    def count_acknowledged(self) -> int:
        """Raises the thread's exception if it has failed."""
        if self.task.done():
            self.task.result()
        return len(self.acknowledged)

    def stop(self) -> None:
        self.stop_event.set()
        self.task.result()

    @abstractmethod
    def send_job(self, content: str) -> str:
        """Returns the message's id."""


class CommandSender(Sender):
    """Runs the `send` command of release 1.0.0, which uses its outbox during an outage."""

    def send_job(self, content: str) -> str:
        flags = ("--target", WORKER, "--delivery-max-attempts", str(MAX_ATTEMPTS))
        return str(self.home.run_for_json(OLD, "send", *flags, content)["message"]["id"])


class HttpSender(Sender):
    """Repeats each request under its idempotency key until a node acknowledges it."""

    def send_job(self, content: str) -> str:
        headers = {
            "authorization": f"Bearer {self.home.settings['TOKEN']}",
            "content-type": "application/json",
            "x-agent-bridge-protocol-version": "2.1",
        }
        job = {
            "type": "request",
            "content": content,
            "targets": [WORKER],
            "idempotencyKey": str(uuid.uuid4()),
            "deliveryPolicy": {"mode": "leased", "maxAttempts": MAX_ATTEMPTS},
        }
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            status, body = send_request(self.home.settings["URL"], "/v2/messages", headers, job)
            if status in (200, 201):
                return str(json.loads(body)["message"]["id"])
            is_retryable = status in (None, 502, 503, 504) and time.monotonic() < deadline
            assert is_retryable, f"sending {content} failed with status {status}: {body!r}"
            time.sleep(SEND_INTERVAL_SECONDS)
