"""The new release replaces a 1.0.0 gateway on a store, and drains a 1.0.0 client's outbox."""

from pathlib import Path
from unittest import TestCase

from event_log import Journal
from home import NEW, OLD, Home, Process, wait_until


def start_gateway(home: Home, name: str, executable: Path, port: str) -> tuple[Process, str]:
    """Returns the gateway and its URL, once it is listening."""
    gateway = home.start_process(name, executable, "serve", "--port", port)
    wait_until(f"{name} is listening", lambda: gateway.output_path.read_text().endswith("\n"))
    return gateway, gateway.output_path.read_text().split()[-1]


def enroll_client(server: Home, client: Home, url: str) -> None:
    enrollment_flag = f"--enrollment-file={server.path}/.agent-bridge/enrollments/lead.json"
    provision = ("owner", "provision", "--identity=lead", "--scope-set=release-a-full")
    server.run_for_json(OLD, *provision, "--workspace=team", "--gateway-url", url, enrollment_flag)
    client.run_for_json(OLD, "enroll", enrollment_flag)


class GatewayTest(TestCase):
    def test_old_outbox_drains_once_and_in_order(self) -> None:
        server, client = Home(self, "gateway", WORKSPACE="team"), Home(self, "client")
        old_gateway, url = start_gateway(server, "old-gateway", OLD, "0")
        enroll_client(server, client, url)
        send = ("send", "--target=worker")
        sends = [client.run_for_json(OLD, *send, "online")]
        self.assertEqual(old_gateway.terminate(), 0)
        sends += [client.run_for_json(OLD, *send, f"offline {number}") for number in range(3)]
        self.assertEqual([sent["disposition"] for sent in sends], ["committed"] + 3 * ["queued"])

        start_gateway(server, "new-gateway", NEW, url.rsplit(":", 1)[1])
        reports = [client.run_for_json(NEW, "sync") for _ in range(2)]

        counts = [(report["pushed"], report["pending"], report["blocked"]) for report in reports]
        self.assertEqual(counts, [(3, 0, 0), (0, 0, 0)])
        self.assertEqual(
            [
                (message["id"], message["content"])
                for message in Journal(server, NEW).list_messages()
            ],
            [(sent["message"]["id"], sent["message"]["content"]) for sent in sends],
        )
