"""Schemathesis hooks that shorten long polls, and give every second request valid ids and headers.

Random ids and lease tokens are always rejected, so those operations would otherwise never succeed.
"""

from __future__ import annotations

import itertools
import json
import os
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import schemathesis
from schemathesis import Case, HookContext, Response

MAX_WAIT_MS = 900_000
SHORT_WAIT_MS = 5
AGENT = "fuzzer"
SHOULD_USE_VALID_IDS: dict[str, Iterator[bool]] = defaultdict(
    lambda: itertools.cycle([True, False])
)


@schemathesis.hook
def before_call(context: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    body = case.body if isinstance(case.body, dict) else {}
    if case.path == "/v2/ask" and body.get("waitMs") is None:
        body["waitMs"] = SHORT_WAIT_MS
    for fields in (case.query, body):
        shorten_wait(fields)
    if next(SHOULD_USE_VALID_IDS[case.path]):
        use_valid_ids(case, body)


@schemathesis.hook
def after_call(context: HookContext, case: Case[Any], response: Response) -> None:
    if 200 <= response.status_code < 300:
        with open("succeeded-operations", "a") as log:
            print(case.operation.definition.raw["operationId"], file=log)


def shorten_wait(fields: dict[str, Any]) -> None:
    """Lowers a valid `waitMs` to SHORT_WAIT_MS. An invalid value is kept, to test its rejection."""
    wait_ms = fields.get("waitMs")
    for wait in wait_ms if isinstance(wait_ms, list) else [wait_ms]:
        try:
            if SHORT_WAIT_MS < float(str(wait)) <= MAX_WAIT_MS:
                fields["waitMs"] = SHORT_WAIT_MS
        except ValueError:
            continue


def use_valid_ids(case: Case[Any], body: dict[str, Any]) -> None:
    """Removes the generated identity headers, and substitutes the ids of a newly claimed job."""
    for header in ("agent", "instance", "operation-id"):
        case.headers.pop(f"x-agent-bridge-{header}", None)
    if case.path_parameters:
        job = create_claimed_job(is_dead=case.path.endswith("/requeue"))
        for fields in (case.path_parameters, body):
            fields.update({key: value for key, value in job.items() if key in fields})


def create_claimed_job(is_dead: bool) -> dict[str, str]:
    sent = post_json("/v2/messages", {"type": "job", "content": "work", "targets": [AGENT]})
    message = {"messageId": sent["message"]["id"]}
    claim = post_json("/v2/deliveries/claim", message)
    delivery_id = claim["delivery"]["id"]
    lease = {"leaseToken": claim["leaseToken"]}
    if is_dead:
        post_json(
            f"/v2/deliveries/{delivery_id}/nack", {**lease, "error": "no", "disposition": "dead"}
        )
    return {**message, **lease, "deliveryId": delivery_id, "operationId": sent["operationId"]}


def post_json(path: str, body: dict[str, Any]) -> Any:
    headers = {
        "authorization": f"Bearer {os.environ['GATEWAY_TOKEN']}",
        "content-type": "application/json",
        "x-agent-bridge-protocol-version": "2.1",
    }
    url = os.environ["GATEWAY_URL"] + path
    with urllib.request.urlopen(
        urllib.request.Request(url, json.dumps(body).encode(), headers)
    ) as response:
        return {
            **json.load(response),
            "operationId": response.headers["x-agent-bridge-operation-id"],
        }
