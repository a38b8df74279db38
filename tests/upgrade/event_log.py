"""Reads a workspace's journal through `replay`."""

import json
from pathlib import Path
from typing import Any

from home import Home


class Journal:
    """The events of the store or database that the settings of `home` select."""

    def __init__(self, home: Home, executable: Path, *flags: str) -> None:
        lines = home.run_for_text(executable, "replay", "log", "--text", *flags).splitlines()
        self.events: list[Any] = [json.loads(line) for line in lines]

    def list_details(self, kind: str) -> list[Any]:
        return [event["detail"] for event in self.events if event["kind"] == kind]

    def list_messages(self) -> list[Any]:
        return [detail["message"] for detail in self.list_details("published")]

    def list_transitions(self, message: Any) -> list[tuple[str, int]]:
        """Returns the action and attempt number of each delivery event of `message`."""
        return [
            (detail["action"], detail["attempt"])
            for detail in self.list_details("delivery")
            if detail["messageSequence"] == message["sequence"]
        ]


def save_anchors(home: Home, executable: Path, *flags: str) -> list[str]:
    """Verifies the journal, and returns flags that make `replay verify` require its events."""
    anchors_path = home.path / "anchors.json"
    anchors_path.write_text(home.run_for_text(executable, "replay", "verify", *flags))
    return ["--anchors", str(anchors_path)]


def count_verified_events(home: Home, executable: Path, *flags: str) -> int:
    (workspace,) = home.run_for_json(executable, "replay", "verify", *flags)["workspaces"]
    return int(workspace["events"])
