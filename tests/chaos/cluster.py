"""Defines the processes of a chaos run: the command line and environment of each."""

import json
import os
import subprocess
from argparse import Namespace
from pathlib import Path
from typing import Any

from service import Service

WORKSPACE = "team"
WORKER = "worker"
# The reply includes the attempt number, so the audit can tell which attempt produced it. The sleep
# makes it likely that a fault interrupts a running job.
JOB_SCRIPT = (
    'read -r label _; cat >/dev/null; sleep 0.2; echo "$label attempt $AGENT_BRIDGE_ATTEMPT"'
)


class Cluster:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.executable: str = options.executable
        self.node_urls: list[str] = options.nodes
        self.credentials = json.loads((Path.home() / "credentials.json").read_text())
        self.auditor_env = build_env(
            AUDITOR_DATABASE_URL=options.auditor_url,
            CLICKHOUSE_URL=f"http://default:p%40ss%2FMARKER@127.0.0.1:{options.clickhouse_port}",
            WORKSPACE=WORKSPACE,
        )
        self.databases = [self.define_postgres(), self.define_clickhouse()]
        self.nodes = [self.define_node(number, url) for number, url in enumerate(self.node_urls, 1)]
        self.workers = [self.define_worker(number) for number in (1, 2, 3)]
        self.relays = [self.define_relay(number) for number in (1, 2)]
        self.mcp_servers = [self.define_mcp_server(number) for number in (1, 2)]
        self.bridge_services = self.nodes + self.workers + self.relays + self.mcp_servers

    def get_token(self, agent: str) -> str:
        principals = self.credentials["principals"]
        return str(next(entry["token"] for entry in principals if entry["agent"] == agent))

    def build_agent_env(self, name: str, url: str | None = None) -> dict[str, str]:
        """Returns the environment of the agent `name`. `url` defaults to the load balancer's."""
        url = url or self.credentials["url"]
        return build_env(URL=url, TOKEN=self.get_token(name), WORKSPACE=WORKSPACE, AGENT=name)

    def run_command(self, env: dict[str, str], *arguments: str) -> Any:
        command = [self.executable, *arguments]
        return json.loads(subprocess.check_output(command, env=env, timeout=300))

    def run_as_auditor(self, *arguments: str) -> Any:
        """Runs a command as the auditor, and returns the entry for WORKSPACE in its output."""
        workspaces = self.run_command(self.auditor_env, *arguments)["workspaces"]
        return next(entry for entry in workspaces if entry["workspace"] == WORKSPACE)

    def is_long_lived_node_up(self) -> bool:
        output = self.nodes[0].output_path
        return output.exists() and "listening on" in output.read_text()

    def are_databases_up(self) -> bool:
        command = [self.executable, "relay", "status"]
        status = subprocess.run(command, env=self.auditor_env, capture_output=True, check=False)
        return status.returncode == 0

    def define_postgres(self) -> Service:
        options = self.options
        command = [options.postgres_program, "-D", options.postgres_data]
        command += ["-p", options.postgres_port, "-h", "127.0.0.1", "-k", ""]
        if os.getuid() == 0:
            command = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *command]
        return Service("postgres", command, build_env(), signals_descendants=True)

    def define_clickhouse(self) -> Service:
        command = ["clickhouse-server", "--config-file=clickhouse.xml"]
        return Service("clickhouse", command, build_env(), signals_descendants=True)

    def define_node(self, number: int, url: str) -> Service:
        command = [self.executable, "serve", "--no-rate-limits", "--port", url.rsplit(":", 1)[1]]
        env = build_env(RUNTIME_DATABASE_URL=self.options.runtime_url)
        return Service(f"node-{number}", command, env, is_long_lived=number == 1)

    def define_worker(self, number: int) -> Service:
        command = [self.executable, "work", "--concurrency", "4", "--lease-ms", "3000"]
        command += ["--", "sh", "-c", JOB_SCRIPT]
        return Service(
            f"worker-{number}", command, self.build_agent_env(WORKER), is_long_lived=number == 1
        )

    def define_relay(self, number: int) -> Service:
        command = [self.executable, "relay"]
        return Service(f"relay-{number}", command, self.auditor_env, is_long_lived=number == 1)

    def define_mcp_server(self, number: int) -> Service:
        name = f"mcp-{number}"
        command = [self.executable, "mcp"]
        return Service(
            name, command, self.build_agent_env(name), is_long_lived=number == 1, is_piped=True
        )


def build_env(**env: str) -> dict[str, str]:
    prefixed = {f"AGENT_BRIDGE_{key}": value for key, value in env.items()}
    return {"HOME": os.environ["HOME"], "PATH": os.environ["PATH"], **prefixed}
