"""A minimal MCP client, which starts a stdio server from a host's entry as the host would."""

import json
import subprocess
import threading
from typing import Any

from home import TIMEOUT_SECONDS, Home


class McpSession:
    def __init__(self, home: Home, server_entry: Any) -> None:
        with (home.path / "mcp.log").open("ab") as log:
            self.server = subprocess.Popen(
                [server_entry["command"], *server_entry["args"]],
                env=home.build_environment() | server_entry["env"],
                cwd=home.path,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        home.test.enterContext(self.server)
        home.test.addCleanup(self.server.kill)
        parameters = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "upgrade-test", "version": "1"},
        }
        self.version: str = self.send_request("initialize", parameters)["serverInfo"]["version"]
        self.write_message({"method": "notifications/initialized"})

    def write_message(self, message: dict[str, Any]) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def send_request(self, method: str, parameters: dict[str, Any]) -> Any:
        assert self.server.stdout
        self.write_message({"id": method, "method": method, "params": parameters})
        # Killing a server that does not respond ends the read.
        timeout_timer = threading.Timer(TIMEOUT_SECONDS, self.server.kill)
        timeout_timer.start()
        line = self.server.stdout.readline()
        timeout_timer.cancel()
        assert line, f"the MCP server did not respond to {method}; see mcp.log"
        response = json.loads(line)
        assert "result" in response, response
        return response["result"]

    def list_tool_names(self) -> set[str]:
        return {tool["name"] for tool in self.send_request("tools/list", {})["tools"]}

    def call_tool(self, name: str) -> Any:
        result = self.send_request("tools/call", {"name": name, "arguments": {}})
        assert not result.get("isError"), result
        return result["structuredContent"]
