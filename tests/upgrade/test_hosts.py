"""`setup` upgrades the clients that release 1.0.0 installed.

The tests run the commands in each host's settings, but not the hosts themselves.
"""

import json
import shlex
import shutil
import uuid
from pathlib import Path
from unittest import TestCase

from home import NEW, OLD, Home, is_running_executable
from host_files import HOSTS, Host, find_files_missing_user_entries, write_user_files
from mcp_session import McpSession

SENDER = "mail-sender"


def install_executable(source: Path, destination: Path) -> Path:
    """Replaces the destination's inode, as `install` does, so that running processes continue."""
    destination.parent.mkdir(exist_ok=True)
    destination.unlink(missing_ok=True)
    shutil.copy2(source, destination)
    return destination


class HostsTest(TestCase):
    """Each test starts from a 1.0.0 client in each host, with unread mail and a running server."""

    def setUp(self) -> None:
        self.home = home = Home(self, "hosts", WORKSPACE="team")
        write_user_files(home.path)
        self.old_path = install_executable(OLD, home.path / "bin/agent-bridge")
        for host in HOSTS:
            install = ("clients", "install", host.name, "--identity", host.identity)
            home.run_for_json(self.old_path, *install)
            send = ("send", "--source", SENDER, "--target", host.identity)
            home.run_for_json(self.old_path, *send, f"mail for {host.name}")
        # From here on, only a client's own backend file selects its workspace.
        home.settings.clear()
        self.old_entries = {host: host.read_server_entry(home.path) for host in HOSTS}
        self.old_tool_names = McpSession(home, self.old_entries[HOSTS[0]]).list_tool_names()

    def test_setup_after_replacing_the_executable(self) -> None:
        new_path = install_executable(NEW, self.old_path)

        self.run_setup(new_path, expected_action="updated")

        self.assert_clients_run(new_path)

    def test_setup_from_another_directory(self) -> None:
        new_path = install_executable(NEW, self.home.path / "new/agent-bridge")

        self.run_setup(new_path, expected_action="updated")

        self.assert_clients_run(new_path)
        self.run_setup(new_path, expected_action="unchanged")

    def test_old_settings_run_the_replaced_executable_without_setup(self) -> None:
        self.assert_clients_run(install_executable(NEW, self.old_path))

    def run_setup(self, executable: Path, expected_action: str) -> None:
        report = self.home.run_for_json(executable, "setup")
        actions = {client["runtime"]: client["action"] for client in report["clients"]}
        self.assertEqual([actions[host.name] for host in HOSTS], len(HOSTS) * [expected_action])
        # Two checks need Codex itself: its executable, and the user's trust in `/hooks`.
        failed_checks = {check["name"] for check in report["failedChecks"]}
        self.assertLessEqual(failed_checks, {"codex-program", "codex-trust"}, report)

    def assert_clients_run(self, executable: Path) -> None:
        self.assertEqual(list(find_files_missing_user_entries(self.home.path)), [])
        for host in HOSTS:
            with self.subTest(host=host.name):
                self.assert_server_runs(host, executable)
                if host.hooks_file:
                    self.assert_hooks_run(host, executable)

    def assert_server_runs(self, host: Host, executable: Path) -> None:
        entry = host.read_server_entry(self.home.path)
        self.assertLessEqual(self.old_entries[host]["env"].items(), entry["env"].items())

        session = McpSession(self.home, entry)

        self.assertTrue(is_running_executable(session.server.pid, executable))
        self.assertEqual(session.version, self.home.run_for_text(NEW, "--version").strip())
        self.assertLessEqual(self.old_tool_names, session.list_tool_names())
        messages = session.call_tool("history")["messages"]
        self.assertEqual([message["content"] for message in messages], [f"mail for {host.name}"])
        self.assertTrue((self.home.store_path / "format-2").exists())

    def assert_hooks_run(self, host: Host, executable: Path) -> None:
        commands = host.read_hook_commands(self.home.path)
        for event, event_commands in commands.items():
            for command in event_commands:
                self.assertIn(str(executable), shlex.split(command), event)
        # An `--idle` hook waits in the background until its session ends.
        event = host.session_start_event
        (command,) = [command for command in commands[event] if "--idle" not in command]
        session_id = str(uuid.uuid4())
        hook_input = {
            "hook_event_name": event,
            "session_id": session_id,
            "conversation_id": session_id,
            "cwd": str(self.home.path),
        }

        result = self.home.run_unchecked(
            Path("/bin/sh"), "-c", command, input_text=json.dumps(hook_input)
        )

        self.assertEqual(result.returncode, 0, result)
        self.assertIn(f"1 unread message from {SENDER}", result.stdout)
