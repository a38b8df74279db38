"""The blocking client. Each call has its own channel, so threads can share a client."""

import contextvars
import inspect
import json
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Unpack, cast

from ._errors import BridgeError, create_error
from ._job import Job
from ._native import Channel, park_thread
from ._operations import Operations
from ._results import CANCELLED_RESULT, encode_output
from ._session import (
    BaseClient,
    EventListener,
    ProgressListener,
    SyncReport,
    build_ask_fields,
    build_wait_call,
    current_traceparent,
    logger,
)
from .types import AskFields, AskOutput, GetTrailOutput

# How long a blocked call can delay a signal handler, such as the one for Ctrl-C.
SIGNAL_POLL_INTERVAL_MS = 50


class Client(BaseClient, Operations):
    """A client whose methods block, release the GIL, and can be interrupted with Ctrl-C."""

    def ask(
        self,
        target: str | Sequence[str],
        content: str,
        *,
        timeout_ms: int | None = None,
        on_progress: ProgressListener | None = None,
        **fields: Unpack[AskFields],
    ) -> AskOutput:
        """Sends a request, and waits for its outcome for `timeout_ms`, by default 60000."""
        call = build_wait_call(build_ask_fields(target, content, fields), timeout_ms, on_progress)
        return cast(AskOutput, self._call("ask", *call))

    def wait_for_outcome(
        self,
        message_id: str,
        *,
        quorum: int | None = None,
        timeout_ms: int | None = None,
        on_progress: ProgressListener | None = None,
    ) -> GetTrailOutput:
        """Waits as `ask` does for a message that has been sent, and returns its trail."""
        request = {"message_id": message_id, "quorum": quorum}
        call = build_wait_call(request, timeout_ms, on_progress)
        return cast(GetTrailOutput, self._call("wait_for_outcome", *call))

    def sync(self) -> SyncReport:
        """Sends the outbox to the gateway, and refreshes the offline cache."""
        return cast(SyncReport, self._call("sync", {}))

    def work(
        self,
        handler: Callable[[Job], object],
        *,
        concurrency: int = 1,
        lease_ms: int | None = None,
        job_timeout_ms: int | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        """Runs `handler` for each of this agent's jobs, on up to `concurrency` threads.

        Once `stop` is set, it claims nothing more, and returns when the running jobs have ended.
        Ctrl-C cancels them instead, which uses none of their attempts.
        """
        if not callable(handler) or inspect.iscoroutinefunction(handler):
            raise TypeError("handler must be a blocking function; for a coroutine, use AsyncClient")
        channel = Channel.for_thread()
        options = {
            "concurrency": concurrency,
            "lease_ms": lease_ms,
            "job_timeout_ms": job_timeout_ms,
        }
        pool = HandlerPool(self, channel, handler, concurrency)
        call = BlockingCall(channel, self._start_call(channel, "work", options), pool.handle_event)
        try:
            call.wait_for_result(stop)
        except BaseException:
            if not call.has_ended:
                channel.cancel_call(call.id)
                with suppress(BridgeError):
                    call.wait_for_result()
            raise
        finally:
            pool.stop_threads()

    def _call(
        self, method: str, arguments: Mapping[str, object], listener: EventListener | None = None
    ) -> Any:
        channel = Channel.for_thread()
        call = BlockingCall(channel, self._start_call(channel, method, arguments), listener)
        try:
            return call.wait_for_result()
        finally:
            channel.cancel_call(call.id)


class BlockingCall:
    """The only call on its channel. The wait can be resumed after an interrupt."""

    def __init__(self, channel: Channel, call_id: int, listener: EventListener | None) -> None:
        self.id = call_id
        self.has_ended = False
        self._channel = channel
        self._listener = listener
        self._events: deque[tuple[int, str, Any]] = deque()

    def wait_for_result(self, stop: threading.Event | None = None) -> Any:
        while True:
            if stop is not None and stop.is_set():
                self._channel.drain_worker(self.id)
            for chunk in self._channel.take_events():
                self._events.extend(json.loads(chunk))
            if not self._events:
                park_thread(SIGNAL_POLL_INTERVAL_MS)
                continue
            _, kind, payload = self._events.popleft()
            self.has_ended = kind in ("result", "error")
            if kind == "result":
                return payload
            if kind == "error":
                raise create_error(payload)
            if kind == "warning":
                logger.warning("%s", payload)
            elif self._listener:
                self._listener(kind, payload)


class HandlerPool:
    """Runs handlers on daemon threads, so that one that ignores cancellation cannot block exit."""

    def __init__(
        self, client: Client, channel: Channel, handler: Callable[[Job], object], max_threads: int
    ) -> None:
        self._client = client
        self._channel = channel
        self._handler = handler
        self._max_threads = max_threads
        self._thread_count = 0
        self._context = contextvars.copy_context()
        self._jobs: dict[int, Job] = {}
        self._queue: SimpleQueue[Job | None] = SimpleQueue()

    def handle_event(self, kind: str, payload: Any) -> None:
        if kind == "job":
            self._enqueue_job(Job(self._client, self._channel, payload))
        elif job := self._jobs.get(payload):
            job._cancellation.set()

    def stop_threads(self) -> None:
        for job in list(self._jobs.values()):
            job._cancellation.set()
        for _ in range(self._thread_count):
            self._queue.put(None)

    def _enqueue_job(self, job: Job) -> None:
        self._jobs[job._id] = job
        self._queue.put(job)
        if self._thread_count < min(len(self._jobs), self._max_threads):
            self._thread_count += 1
            threading.Thread(target=self._run_jobs, name="agent-bridge-job", daemon=True).start()

    def _run_jobs(self) -> None:
        while job := self._queue.get():
            self._context.copy().run(self._run_job, job)
            del self._jobs[job._id]

    def _run_job(self, job: Job) -> None:
        current_traceparent.set(job.traceparent)
        try:
            job._finish(CANCELLED_RESULT if job.is_cancelled else encode_output(self._handler(job)))
        except BaseException as error:  # noqa: BLE001 (even SystemExit only fails the job)
            job._fail(error)
