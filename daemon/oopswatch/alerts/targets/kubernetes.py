"""Telling a cluster: an Event for each crash, and a Node condition while a machine fault lasts."""

import asyncio
import re
import ssl
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import aiohttp

from oopswatch.alerts.answers import Answer, judge
from oopswatch.alerts.message import Message, compose
from oopswatch.alerts.outcome import AttemptResult, Outcome
from oopswatch.alerts.settings import KubernetesSettings
from oopswatch.alerts.substitution import fill_argument, values_for
from oopswatch.alerts.text import clip
from oopswatch.runtime.clock import to_rfc3339, to_unix_s
from oopswatch.runtime.network import network_failure
from oopswatch.store import Pending

RECENT_S = 3_600
"""An older fault is history, which must not get a healthy node drained."""

MAX_MESSAGE_BYTES = 1_000

_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_MAX_NAME_CHARS = 253


class Kubernetes:
    """Makes the same requests as node-problem-detector. Making one again changes nothing."""

    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=settings.timeout_s), raise_for_status=True
        )
        self._tls: ssl.SSLContext | None = None

    async def aclose(self) -> None:
        """Drop the connections."""
        await self._session.close()

    async def send(self, pending: Pending, now: float) -> Outcome:
        """Bring the node up to date with an alert."""
        template, machine = self._settings.node, pending.alert.content["machine"]
        values = values_for(pending)
        node = (fill_argument(template, values) if template else machine).lower()
        if not _NODE_NAME.fullmatch(node):
            return Outcome(
                AttemptResult.REFUSED, "its machine is not named like a node: set `node`"
            )
        try:
            token = await asyncio.to_thread(self._read_credentials)
        except (OSError, ValueError) as error:
            reason = network_failure(error) or "it is not text"
            return Outcome(AttemptResult.RETRY, f"cannot read `token_file` or `ca_file`: {reason}")
        try:
            await self._update(node, pending, token, now)
        except aiohttp.ClientResponseError as error:
            return _judge(error, node, pending, now)
        except (aiohttp.ClientError, OSError, ValueError, LookupError) as error:
            return Outcome(
                AttemptResult.RETRY, network_failure(error) or "no usable answer in time"
            )
        return Outcome(AttemptResult.DELIVERED, f"recorded on the node {node}")

    def _read_credentials(self) -> str:
        """The token, which the kubelet replaces every hour."""
        self._tls = self._tls or ssl.create_default_context(cafile=self._settings.ca_file)
        return self._settings.token_file.read_text("utf-8-sig").strip()

    async def _update(self, name: str, pending: Pending, token: str, now: float) -> None:
        async def request(method: str, path: str, body: object = None) -> Any:
            media = "strategic-merge-patch+json" if method == "PATCH" else "json"
            async with self._session.request(
                method,
                f"{self._settings.server.rstrip('/')}/api/v1/{path}",
                json=body,
                headers={
                    "Authorization": f"Bearer {token}",
                    "Content-Type": f"application/{media}",
                },
                ssl=self._tls or True,
                allow_redirects=False,
            ) as response:
                return await response.json()

        message, crash = compose(pending.id, pending.alert), pending.alert.content["crash"]
        node = await request("GET", f"nodes/{name}/status")
        is_fault = crash and crash["per_machine"] and now - to_unix_s(crash["time"], now) < RECENT_S
        if (is_fault or not crash) and (condition := self._condition(node, pending, message)):
            await request("PATCH", f"nodes/{name}/status", {"status": {"conditions": [condition]}})
        if crash:
            await request("POST", "namespaces/default/events", _event(node, pending, message))

    def _condition(
        self, node: Mapping[str, Any], pending: Pending, message: Message
    ) -> dict[str, str] | None:
        """The node's condition after this alert; None if a later alert has overtaken it."""
        kind, crash = self._settings.condition, pending.alert.content["crash"]
        old: Mapping[str, str] = next(
            (each for each in node["status"].get("conditions", ()) if each["type"] == kind), {}
        )
        status, raised = str(bool(crash)), to_rfc3339(pending.raised_at)
        if raised < (old.get("lastHeartbeatTime") or ""):
            return None
        return {
            "type": kind,
            "status": status,
            "reason": _reason(crash) if crash else "NoFault",
            "message": _summary(message),
            "lastHeartbeatTime": raised,
            "lastTransitionTime": (old.get("status") == status and old.get("lastTransitionTime"))
            or raised,
        }


def _event(node: Mapping[str, Any], pending: Pending, message: Message) -> dict[str, Any]:
    name, crash = node["metadata"]["name"], pending.alert.content["crash"]
    suffix = pending.id.removeprefix("msg_")
    at = to_rfc3339(min(to_unix_s(crash["time"], pending.raised_at), pending.raised_at))
    return {
        "metadata": {"name": f"{name[: _MAX_NAME_CHARS - len(suffix) - 1].rstrip('.-')}.{suffix}"},
        # The kubelet gives a node's name as its uid, and `kubectl describe` looks for that.
        "involvedObject": {"kind": "Node", "apiVersion": "v1", "name": name, "uid": name},
        "type": "Warning",
        "reason": _reason(crash),
        "message": _summary(message),
        "source": {"component": "oopswatch", "host": name},
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    }


def _reason(crash: Mapping[str, Any]) -> str:
    """The crash's kind, as in `DiskError` or `KernelGpf`."""
    words = re.findall("[a-z0-9]+", crash["kind"].lower())
    return "".join(map(str.capitalize, words if crash["per_machine"] else ["kernel", *words]))


def _summary(message: Message) -> str:
    title = message.title if "Bug" in message.facts else message.headline
    facts = [
        f"{name}: {message.facts[name]}" for name in ("Device", "Bug") if name in message.facts
    ]
    return clip("; ".join(filter(None, [title, *facts, message.url])), MAX_MESSAGE_BYTES)


def _judge(error: aiohttp.ClientResponseError, node: str, pending: Pending, now: float) -> Outcome:
    outcome = judge(
        Answer(error.status, error.headers.get("Retry-After") if error.headers else None), now
    )
    match error.status:
        case HTTPStatus.CONFLICT if error.request_info.method == "POST":
            return Outcome(AttemptResult.DELIVERED, f"recorded on the node {node} already")
        case HTTPStatus.NOT_FOUND:
            verdict = outcome.verdict if pending.alert.content["crash"] else AttemptResult.DELIVERED
            return Outcome(verdict, f"the cluster has no node {node}")
        case HTTPStatus.UNAUTHORIZED | HTTPStatus.CONFLICT:
            return outcome._replace(verdict=AttemptResult.RETRY)
    return outcome
