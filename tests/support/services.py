"""Loopback stand-ins for the services that take alerts. Each refuses what the real one would."""

import json
import re
from contextlib import asynccontextmanager
from datetime import datetime

from aiohttp import web
from aiohttp.test_utils import RawTestServer


def characters(text):
    """As JavaScript counts them, which is the stricter way."""
    return len(text.encode("utf-16-le")) // 2


def strings_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


def _within(text, limit):
    assert 0 < characters(text) <= limit, f"{characters(text)} characters, not 1 to {limit}"


def _slack(request, body, raw):
    _within(body["text"], 40_000)
    assert 0 < len(body["blocks"]) <= 50
    assert sum(map(characters, strings_in(body["blocks"]))) <= 11_000
    for block in body["blocks"]:
        if "text" in block:
            _within(block["text"]["text"], 150 if block["type"] == "header" else 3_000)
        else:
            parts = block["elements" if block["type"] == "context" else "fields"]
            assert 0 < len(parts) <= 10
            for part in parts:
                _within(part["text"], 2_000)
    return web.Response(text="ok")


def _discord(request, body, raw):
    assert request.query["wait"] == "true"
    assert body["allowed_mentions"] == {"parse": []}
    (embed,) = body["embeds"]
    _within(embed["title"], 256)
    assert characters(embed["description"]) <= 4_096
    assert len(embed["fields"]) <= 25
    assert re.match(r"https?://[^/]+\.", embed.get("url", "http://a.b"))
    for field in embed["fields"]:
        _within(field["name"], 256)
        _within(field["value"], 1_024)
    _within("".join([embed["title"], embed["description"], *strings_in(embed["fields"])]), 6_000)
    return web.json_response({"id": "1"})


def _teams(request, body, raw):
    assert len(raw) <= 20_000
    (attachment,) = body["attachments"]
    assert body["type"] == "message"
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert attachment["content"]["type"] == "AdaptiveCard"
    assert attachment["content"]["body"]
    return web.Response(status=202)


def _google_chat(request, body, raw):
    assert len(raw) <= 32_000
    _within(body["text"], 4_096)
    return web.json_response({"name": "spaces/s/messages/1"})


def _pagerduty(request, body, raw):
    assert len(raw) <= 512_000
    assert body["routing_key"]
    _within(body["dedup_key"], 255)
    assert body["event_action"] == "trigger"
    _within(body["payload"]["summary"], 1_024)
    _within(body["payload"]["source"], 255)
    assert body["payload"]["severity"] in ("critical", "error", "warning", "info")
    return web.json_response({"status": "success"}, status=202)


def _alertmanager(request, body, raw):
    (alert,) = body
    assert alert["labels"]["alertname"]
    assert all(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name) for name in alert["labels"])
    assert all(isinstance(value, str) and value for value in alert["labels"].values())
    assert datetime.fromisoformat(alert["startsAt"]) <= datetime.fromisoformat(alert["endsAt"])
    return web.Response()


SERVICES = {
    "slack": _slack,
    "discord": _discord,
    "teams": _teams,
    "google-chat": _google_chat,
    "pagerduty": _pagerduty,
    "alertmanager": _alertmanager,
}


@asynccontextmanager
async def imitating(service):
    """The settings of a webhook that posts to the stand-in, and each body or its fault."""
    taken = []

    async def handle(request):
        raw = await request.read()
        try:
            assert request.content_type == "application/json"
            response = SERVICES[service](request, json.loads(raw), raw)
        except (AssertionError, LookupError, ValueError) as error:
            taken.append(error)
            return web.Response(status=400)
        taken.append(json.loads(raw))
        return response

    async with RawTestServer(handle) as server:
        key = {"routing_key": "R0UT1NG"} if service == "pagerduty" else {}
        yield {"url": str(server.make_url("/hook?token=t")), "format": service, **key}, taken
