"""The files of the agent hosts that release 1.0.0 supports, with entries of the user's own."""

import json
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

USER_SERVER = {"command": "user-server", "args": ["--flag"]}
USER_HOOK = {"type": "command", "command": "user-hook"}
# The files' contents before release 1.0.0 is installed, by their path in the home directory.
USER_JSON_FILES: dict[str, Any] = {
    ".claude.json": {"theme": "dark", "mcpServers": {"user": USER_SERVER}},
    ".claude/settings.json": {
        "permissions": {"allow": ["Bash(ls)"]},
        "hooks": {"SessionStart": [{"hooks": [USER_HOOK]}]},
    },
    ".codex/hooks.json": {"hooks": {"SessionStart": [{"hooks": [USER_HOOK]}]}},
    ".gemini/settings.json": {
        "mcpServers": {"user": USER_SERVER},
        "hooks": {"SessionStart": [{"hooks": [USER_HOOK]}]},
    },
    ".cursor/mcp.json": {"mcpServers": {"user": USER_SERVER}},
    ".cursor/hooks.json": {"version": 1, "hooks": {"sessionStart": [{"command": "user-hook"}]}},
    ".config/Claude/claude_desktop_config.json": {"mcpServers": {"user": USER_SERVER}},
}
CODEX_CONFIG_FILE = ".codex/config.toml"
USER_CODEX_BLOCKS = [
    '# The user\'s comment.\nmodel = "user-model"\n',
    '[mcp_servers.user]\ncommand = "user-server"\n',
]


@dataclass(frozen=True)
class Host:
    name: str
    server_file: str
    hooks_file: str | None
    session_start_event: str = "SessionStart"

    @property
    def identity(self) -> str:
        """Differs from the default identity of both releases."""
        return f"{self.name}-agent"

    def read_server_entry(self, home_path: Path) -> Any:
        text = (home_path / self.server_file).read_text()
        if self.server_file == CODEX_CONFIG_FILE:
            return tomllib.loads(text)["mcp_servers"]["agent-bridge"]
        return json.loads(text)["mcpServers"]["agent-bridge"]

    def read_hook_commands(self, home_path: Path) -> dict[str, list[str]]:
        """Returns the shell commands of each event, other than the user's own."""
        if self.hooks_file is None:
            return {}
        hooks = json.loads((home_path / self.hooks_file).read_text())["hooks"]
        return {event: list(find_bridge_commands(entries)) for event, entries in hooks.items()}


HOSTS = [
    Host("claude-code", ".claude.json", ".claude/settings.json"),
    Host("codex", CODEX_CONFIG_FILE, ".codex/hooks.json"),
    Host("gemini", ".gemini/settings.json", ".gemini/settings.json"),
    Host("cursor", ".cursor/mcp.json", ".cursor/hooks.json", session_start_event="sessionStart"),
    Host("claude-desktop", ".config/Claude/claude_desktop_config.json", None),
]


def find_bridge_commands(entries: list[Any]) -> Iterator[str]:
    for entry in entries:
        if "hooks" in entry:
            yield from find_bridge_commands(entry["hooks"])
        elif entry["command"] != USER_HOOK["command"]:
            yield entry["command"]


def write_user_files(home_path: Path) -> None:
    for name, content in USER_JSON_FILES.items():
        (home_path / name).parent.mkdir(parents=True, exist_ok=True)
        (home_path / name).write_text(json.dumps(content, indent=2))
    (home_path / CODEX_CONFIG_FILE).write_text("\n".join(USER_CODEX_BLOCKS))


def contains_value(actual: Any, expected: Any) -> bool:
    """Whether `actual` equals `expected`, apart from additional object keys and list items."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return all(contains_value(actual.get(key), value) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return all(any(contains_value(item, value) for item in actual) for value in expected)
    return bool(actual == expected)


def find_files_missing_user_entries(home_path: Path) -> Iterator[str]:
    for name, expected in USER_JSON_FILES.items():
        if not contains_value(json.loads((home_path / name).read_text()), expected):
            yield name
    codex_config = (home_path / CODEX_CONFIG_FILE).read_text()
    if not all(block in codex_config for block in USER_CODEX_BLOCKS):
        yield CODEX_CONFIG_FILE
