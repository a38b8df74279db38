"""Runs the executables of both releases in a temporary home directory."""

import contextlib
import json
import os
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import TestCase

OLD = Path(os.environ["OLD_EXECUTABLE"])
NEW = Path(os.environ["NEW_EXECUTABLE"])
TIMEOUT_SECONDS = 60
# The part of the error with which release 1.0.0 rejects data that the new release has opened.
NEWER_FORMAT_ERROR = "newer than this release"


def wait_until(description: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {TIMEOUT_SECONDS} s waiting until {description}")
        time.sleep(0.1)


def is_running_executable(pid: int, executable: Path) -> bool:
    """Returns False if the process has exited, or runs a file other than `executable`."""
    try:
        return executable.samefile(f"/proc/{pid}/exe")
    except FileNotFoundError:
        return False


@dataclass
class Process:
    """A child process whose standard output and standard error are files."""

    child: subprocess.Popen[bytes]
    output_path: Path
    log_path: Path

    def is_running(self) -> bool:
        return self.child.poll() is None

    def wait_for_exit(self) -> int:
        return self.child.wait(TIMEOUT_SECONDS)

    def terminate(self) -> int:
        """Sends SIGTERM, and returns the exit code."""
        self.child.terminate()
        return self.wait_for_exit()

    def read_json_lines(self) -> list[Any]:
        """Parses the complete lines of standard output."""
        return [json.loads(line) for line in self.output_path.read_text().split("\n")[:-1]]


class Home:
    """A home directory and a cleared environment. Its processes end when `test` does.

    Each keyword argument named `settings` is a variable without its `AGENT_BRIDGE_` prefix.
    """

    def __init__(self, test: TestCase, name: str, **settings: str) -> None:
        self.test = test
        self.path = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=Path.home()))
        self.store_path = self.path / ".agent-bridge/store"
        self.settings = settings
        test.addCleanup(self.stop_node)

    def build_environment(self, **settings: str) -> dict[str, str]:
        variables = {
            f"AGENT_BRIDGE_{key}": value for key, value in (self.settings | settings).items()
        }
        # The caller's PATH may have agent hosts, for which `setup` would install clients.
        return {"HOME": str(self.path), "PATH": f"{self.path}/bin:/usr/bin:/bin", **variables}

    def run_unchecked(
        self, executable: Path, *arguments: str, input_text: str = "", **settings: str
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [str(executable), *arguments],
            env=self.build_environment(**settings),
            cwd=self.path,
            input=input_text,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )

    def run_for_text(self, executable: Path, *arguments: str, **settings: str) -> str:
        """Returns standard output. Fails unless the command exits 0."""
        result = self.run_unchecked(executable, *arguments, input_text="", **settings)
        self.test.assertEqual(result.returncode, 0, result)
        return result.stdout

    def run_for_json(self, executable: Path, *arguments: str, **settings: str) -> Any:
        return json.loads(self.run_for_text(executable, *arguments, **settings))

    def start_process(self, name: str, executable: Path, *arguments: str) -> Process:
        output_path, log_path = self.path / f"{name}.out", self.path / f"{name}.log"
        with output_path.open("wb") as output, log_path.open("wb") as log:
            child = subprocess.Popen(
                [str(executable), *arguments],
                env=self.build_environment(),
                cwd=self.path,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
            )
        self.test.addCleanup(child.wait)
        self.test.addCleanup(child.kill)
        return Process(child, output_path, log_path)

    def get_node_pid(self) -> int:
        """Returns the id of the process that listens on the local store's socket."""
        credentials = struct.Struct("iII")
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.store_path / "node.sock"))
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
        pid: int = credentials.unpack(peer)[0]
        return pid

    def stop_node(self) -> None:
        """Stops the local store's node, if it has one, and waits until it has exited."""
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError, ProcessLookupError):
            pid = self.get_node_pid()
            os.kill(pid, signal.SIGTERM)
            wait_until(f"node {pid} has exited", lambda: not Path(f"/proc/{pid}/exe").exists())
