"""Prometheus Alertmanager's API v2."""

import re
from collections.abc import Mapping
from typing import Any

from oopswatch.alerts.message import MAX_LINE_BYTES, Message
from oopswatch.alerts.text import clip, printable, without_tags
from oopswatch.store.db.codec import to_rfc3339

FIRING_S = 3_600
"""A crash has no end. This outlasts any usual `group_wait`, and no usual `repeat_interval`."""

_NAMES = {"source.down": "KernelConsoleDown", "digest": "KernelCrashDigest"}


def payload(message: Message, content: Mapping[str, Any], now: float) -> list[dict[str, Any]]:
    """The body of the request. Its receivers pass annotations on to chat without escaping them."""
    description = "\n\n".join(filter(None, [*message.paragraphs, "\n".join(message.entries)]))
    alert = {
        "labels": _labels(message, content),
        "annotations": {
            "summary": without_tags(message.heading),
            "description": without_tags(description),
        },
        "startsAt": to_rfc3339(now),
        "endsAt": to_rfc3339(now + FIRING_S),
    }
    return [alert | {"generatorURL": message.url} if message.url else alert]


def _labels(message: Message, content: Mapping[str, Any]) -> dict[str, str]:
    bug, console = content["bug"] or {}, content["crash"] or content.get("source") or {}
    labels = {
        **{_label_name(name): value for name, value in console.get("labels", {}).items()},
        "alertname": _NAMES.get(message.event, "KernelCrash"),
        "event": message.event,
        "severity": message.urgency,
        "bug": bug.get("id"),
        "kind": bug.get("kind"),
        "console": console.get("host") or console.get("source") or console.get("name"),
        "digest": message.key if message.entries else None,
    }
    return {
        name: clip(printable(value), MAX_LINE_BYTES, without_tags)
        for name, value in labels.items()
        if value
    }


def _label_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]|^(?=\d|$)", "_", name)
