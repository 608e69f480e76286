"""What a storm's held alerts become: one digest, or as many as it takes to list them all."""

import html
from collections.abc import Sequence
from sqlite3 import Connection

from oopswatch.alerts.formats import Format, discord, google_chat, slack, teams
from oopswatch.alerts.message import Entry, by_urgency, entry_lines
from oopswatch.alerts.text import how_many_fit
from oopswatch.store import Alert
from oopswatch.store.alerting import outbox, throttle
from oopswatch.store.queries import bugs

MAX_PARTS = 12
"""Room for 500 long titles even in Discord. More would be a storm of their own."""

_ROOM: dict[Format, int] = {
    "slack": slack.MAX_ENTRIES_BYTES,
    "discord": discord.MAX_ENTRIES_BYTES,
    "teams": teams.MAX_ENTRIES_BYTES,
    "google-chat": google_chat.MAX_ENTRIES_BYTES,
}
"""The other formats have room for all that `throttle.take_held` gives."""


def send_held(db: Connection, target: str, target_format: Format, now: float) -> None:
    """Queue what a storm has held back from a target."""
    if throttle.release_if_alone(db, target):
        return
    entries = [_entry(held) for held in throttle.take_held(db, target)]
    room = _ROOM.get(target_format)
    for part in filter(None, _split(entries, room) if room else [entries]):
        digest = {"url": bugs.page_url(db), "entries": part}
        content = {"bug": None, "crash": None, "digest": digest}
        outbox.add(db, Alert(target, "digest", content), None, now)


def _split(entries: Sequence[Entry], room: int) -> list[Sequence[Entry]]:
    rest = by_urgency(entries)
    # No service's escaping makes a line longer than this does.
    lines = [html.escape(line) for line in entry_lines(rest)]
    parts: list[Sequence[Entry]] = []
    while rest and len(parts) < MAX_PARTS - 1:
        fitting = how_many_fit(lines, room)
        parts.append(rest[:fitting])
        rest, lines = rest[fitting:], lines[fitting:]
    return [*parts, rest]


def _entry(held: throttle.Held) -> Entry:
    content = held.latest.content
    crash, source = content["crash"] or {}, content.get("source") or {}
    return {
        "event": held.latest.event,
        "alerts": held.alerts,
        "bug": content["bug"],
        "console": crash.get("host") or crash.get("source") or source.get("name"),
    }
