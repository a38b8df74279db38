"""The asyncio client. The calls on one event loop share a channel, and use no thread or task."""

import asyncio
import contextvars
import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, Unpack, cast
from weakref import WeakKeyDictionary

from ._errors import BridgeError, create_error
from ._job import AsyncJob
from ._native import Channel
from ._operations import AsyncOperations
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


class AsyncClient(BaseClient, AsyncOperations):
    """A client for asyncio. Cancelling a task abandons its call, which may have taken effect."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        self.close()

    async def ask(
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
        return cast(AskOutput, await self._call("ask", *call))

    async def wait_for_outcome(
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
        return cast(GetTrailOutput, await self._call("wait_for_outcome", *call))

    async def sync(self) -> SyncReport:
        """Sends the outbox to the gateway, and refreshes the offline cache."""
        return cast(SyncReport, await self._call("sync", {}))

    async def work(
        self,
        handler: Callable[[AsyncJob], object],
        *,
        concurrency: int = 1,
        lease_ms: int | None = None,
        job_timeout_ms: int | None = None,
        stop: asyncio.Event | None = None,
    ) -> None:
        """Runs `handler` for each of this agent's jobs, in up to `concurrency` tasks.

        Once `stop` is set, it claims nothing more, and returns when the running jobs have ended.
        Cancelling this call cancels them instead, which uses none of their attempts.
        """
        if not callable(handler):
            raise TypeError("handler must be a function")
        dispatcher = get_dispatcher()
        channel = dispatcher.channel
        options = {
            "concurrency": concurrency,
            "lease_ms": lease_ms,
            "job_timeout_ms": job_timeout_ms,
        }
        call_id = self._start_call(channel, "work", options)
        result = dispatcher.add_call(call_id, HandlerTasks(self, channel, handler).handle_event)

        async def drain_on_stop(stop: asyncio.Event) -> None:
            await stop.wait()
            channel.drain_worker(call_id)

        drain_task = stop and asyncio.create_task(drain_on_stop(stop))
        try:
            await asyncio.shield(result)
        except asyncio.CancelledError:
            channel.cancel_call(call_id)
            with suppress(BridgeError):
                await result
            raise
        finally:
            if drain_task:
                drain_task.cancel()
            dispatcher.remove_call(call_id)

    async def _call(
        self, method: str, arguments: Mapping[str, object], listener: EventListener | None = None
    ) -> Any:
        dispatcher = get_dispatcher()
        call_id = self._start_call(dispatcher.channel, method, arguments)
        try:
            return await dispatcher.add_call(call_id, listener)
        finally:
            dispatcher.remove_call(call_id)


class Dispatcher:
    """Passes the events of one event loop's channel to their calls."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.channel, self._file_descriptor = Channel.for_event_loop()
        self._calls: dict[int, tuple[asyncio.Future[Any], EventListener | None]] = {}
        os.set_blocking(self._file_descriptor, False)
        loop.add_reader(self._file_descriptor, self._dispatch_events)

    def add_call(self, call_id: int, listener: EventListener | None) -> asyncio.Future[Any]:
        result = asyncio.get_running_loop().create_future()
        self._calls[call_id] = (result, listener)
        return result

    def remove_call(self, call_id: int) -> None:
        """Cancels the call unless it has ended."""
        if self._calls.pop(call_id, None):
            self.channel.cancel_call(call_id)

    def _dispatch_events(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._file_descriptor, 256)
        for chunk in self.channel.take_events():
            for event in json.loads(chunk):
                self._dispatch_event(*event)

    def _dispatch_event(self, call_id: int, kind: str, payload: Any) -> None:
        result, listener = self._calls.get(call_id, (None, None))
        if result is None or result.done():
            return
        if kind == "result":
            del self._calls[call_id]
            result.set_result(payload)
        elif kind == "error":
            del self._calls[call_id]
            result.set_exception(create_error(payload))
        elif kind == "warning":
            logger.warning("%s", payload)
        elif listener:
            try:
                listener(kind, payload)
            except Exception as error:  # noqa: BLE001 (the caller receives it)
                result.set_exception(error)


_dispatchers: WeakKeyDictionary[asyncio.AbstractEventLoop, Dispatcher] = WeakKeyDictionary()


def get_dispatcher() -> Dispatcher:
    loop = asyncio.get_running_loop()
    return _dispatchers.get(loop) or _dispatchers.setdefault(loop, Dispatcher(loop))


class HandlerTasks:
    """Runs each job in a task, with a copy of the context in which `work` was called."""

    def __init__(
        self, client: AsyncClient, channel: Channel, handler: Callable[[AsyncJob], object]
    ) -> None:
        self._client = client
        self._channel = channel
        self._handler = handler
        self._context = contextvars.copy_context()
        self._tasks: dict[int, asyncio.Task[str]] = {}

    def handle_event(self, kind: str, payload: Any) -> None:
        if kind == "job":
            self._start_task(AsyncJob(self._client, self._channel, payload))
        elif task := self._tasks.get(payload):
            task.cancel()

    def _start_task(self, job: AsyncJob) -> None:
        task = asyncio.create_task(self._run_job(job), context=self._context.copy())
        self._tasks[job._id] = task
        # A callback also runs for a task that is cancelled before it starts.
        task.add_done_callback(lambda _: self._finish_job(job))

    async def _run_job(self, job: AsyncJob) -> str:
        if job.is_cancelled:
            return CANCELLED_RESULT
        current_traceparent.set(job.traceparent)
        output = self._handler(job)
        return encode_output(await output if inspect.isawaitable(output) else output)

    def _finish_job(self, job: AsyncJob) -> None:
        task = self._tasks.pop(job._id)
        if task.cancelled() or isinstance(task.exception(), KeyboardInterrupt):
            job._finish(CANCELLED_RESULT)
        elif error := task.exception():
            job._fail(error)
        else:
            job._finish(task.result())
