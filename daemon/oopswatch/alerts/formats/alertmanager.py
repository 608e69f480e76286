"""Prometheus Alertmanager's API v2."""

import re
from collections.abc import Mapping
from typing import Any

from oopswatch.alerts.message import MAX_LINE_BYTES, Message, Request
from oopswatch.alerts.text import clip, without_tags
from oopswatch.runtime.clock import to_rfc3339, to_unix_s
from oopswatch.text import printable

URLS = r".*/api/v2/alerts"

FIRING_S = 3_600
"""A crash has no end. This outlasts any usual `group_wait`, and no usual `repeat_interval`."""

_SOURCE_LABELS = {"alertname": "KernelConsoleDown", "event": "source.down", "severity": "warning"}
"""The same for `source.up`: Alertmanager ends the alert that has the same labels."""


def payload(request: Request) -> list[dict[str, Any]]:
    """The body of the request. Its receivers pass annotations on to chat without escaping them."""
    message, content, now = request.message(), request.alert.content, request.now
    annotations = {"summary": message.heading, "description": message.details, "link": message.link}
    starts = min(now, to_unix_s(content.get("source", {}).get("since"), now))
    alert = {
        "labels": _labels(message, content),
        "annotations": {name: without_tags(text) for name, text in annotations.items() if text},
        "startsAt": to_rfc3339(starts),
        "endsAt": to_rfc3339(now if message.event == "source.up" else now + FIRING_S),
    }
    return [alert | {"generatorURL": message.url} if message.url else alert]


def _labels(message: Message, content: Mapping[str, Any]) -> dict[str, str]:
    bug, console = content["bug"] or {}, content["crash"] or content.get("source") or {}
    labels = {
        "subsystem": console.get("subsystem"),
        **{_label_name(name): value for name, value in console.get("labels", {}).items()},
        "alertname": "KernelCrashDigest" if message.entries else "KernelCrash",
        "event": message.event,
        "severity": message.urgency,
        "bug": bug.get("id"),
        "kind": bug.get("kind"),
        "console": console.get("host") or console.get("source") or console.get("name"),
        "machine": content.get("machine"),
        "device": console.get("device"),
        "digest": message.key if message.entries else None,
        **(_SOURCE_LABELS if "source" in content else {}),
    }
    return {
        name: clip(printable(value), MAX_LINE_BYTES, without_tags)
        for name, value in labels.items()
        if value
    }


def _label_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]|^(?=\d|$)", "_", name)
