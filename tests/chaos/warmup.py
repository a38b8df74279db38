"""Fills a node's bounded caches before the run, so that later memory growth indicates a leak.

The index's cache is full after about 80,000 events, which is more than a whole run generates.
"""

import json
from http.client import HTTPConnection
from typing import Any

AGENT = "warmup"
BATCH_COUNT = 200
BATCH_SIZE = 200


def fill_caches(node_url: str, token: str) -> None:
    """Sends, claims and acks jobs in a separate workspace, which the audit does not read."""
    connection = HTTPConnection(node_url.removeprefix("http://"), timeout=60)
    headers = {
        "authorization": f"Bearer {token}",
        "content-type": "application/json",
        "x-agent-bridge-protocol-version": "2.1",
    }

    def post_json(path: str, body: dict[str, Any]) -> Any:
        connection.request("POST", path, json.dumps(body), headers)
        response = connection.getresponse()
        assert response.status < 300, response.read()
        return json.load(response)

    job = {"type": "job", "content": "x" * 1000, "targets": [AGENT]}
    for batch_index in range(BATCH_COUNT):
        jobs = [
            {**job, "idempotencyKey": f"{batch_index}/{job_index}"}
            for job_index in range(BATCH_SIZE)
        ]
        post_json("/v2/messages/batch", {"messages": jobs})
        claims = post_json("/v2/deliveries/claim-batch", {"limit": BATCH_SIZE})["claims"]
        acks = [
            {"deliveryId": claim["delivery"]["id"], "leaseToken": claim["leaseToken"]}
            for claim in claims
        ]
        post_json("/v2/deliveries/settle-batch", {"settlements": acks})
    connection.close()
