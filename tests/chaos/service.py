"""A supervised process that can be killed or paused, and is restarted whenever it exits."""

import asyncio
import contextlib
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from dataclasses import dataclass, field
from pathlib import Path

import psutil

RESTART_DELAY_SECONDS = 0.5


@dataclass
class ResourceSample:
    rss_mib: float
    fd_count: int


@dataclass
class Service:
    name: str
    command: list[str]
    environment: dict[str, str]
    # If true, the process is paused but never killed, so that a leak accumulates over the whole
    # run.
    is_long_lived: bool = False
    # If true, signals also go to the process's descendants.
    signals_descendants: bool = False
    # If true, standard input and output are pipes.
    is_piped: bool = False
    process: Process | None = None
    samples: list[ResourceSample] = field(default_factory=list)
    # The code of each exit that was not caused by an injected fault.
    unexpected_exit_codes: list[int] = field(default_factory=list)
    has_active_fault: bool = False
    downtime_seconds: float | None = None

    @property
    def output_path(self) -> Path:
        return Path.home() / f"{self.name}.out"

    async def supervise(self) -> None:
        try:
            while True:
                self.process = await self.start()
                code = await self.process.wait()
                if self.downtime_seconds is None:
                    self.unexpected_exit_codes.append(code)
                await asyncio.sleep(self.downtime_seconds or RESTART_DELAY_SECONDS)
                self.downtime_seconds = None
        finally:
            self.send_signal(signal.SIGKILL)
            if self.process:
                await self.process.wait()

    async def start(self) -> Process:
        with (
            self.output_path.open("ab") as output,
            self.output_path.with_suffix(".log").open("ab") as log,
        ):
            return await asyncio.create_subprocess_exec(
                *self.command,
                env=self.environment,
                cwd=Path.home(),
                stdin=PIPE if self.is_piped else DEVNULL,
                stdout=PIPE if self.is_piped else output,
                stderr=log,
                limit=2**20,
            )

    def get_running_process(self) -> Process | None:
        return self.process if self.process and self.process.returncode is None else None

    async def kill(self, seconds: float) -> None:
        self.downtime_seconds = seconds
        self.send_signal(signal.SIGKILL)
        await asyncio.sleep(seconds)

    async def pause(self, seconds: float) -> None:
        self.send_signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        self.send_signal(signal.SIGCONT)

    def send_signal(self, signal_number: signal.Signals) -> None:
        if not (process := self.get_running_process()):
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            children = []
            if self.signals_descendants:
                # Suspend the parent first, so that it cannot fork after its children are listed.
                parent.suspend()
                children = parent.children(recursive=True)
            for target in [*children, parent]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    target.send_signal(signal_number)

    def record_sample(self) -> None:
        if process := self.get_running_process():
            with contextlib.suppress(psutil.NoSuchProcess):
                process_info = psutil.Process(process.pid)
                self.samples.append(
                    ResourceSample(process_info.memory_info().rss / 2**20, process_info.num_fds())
                )
