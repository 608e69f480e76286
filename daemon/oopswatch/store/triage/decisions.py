"""Decisions that leave a bug's crashes where they are: its state, mutes, title, note and link."""

import re
from collections.abc import Callable, Mapping, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import changes
from oopswatch.store.alerting import history as alert_history
from oopswatch.store.db.codec import labels_to_text, storable
from oopswatch.store.errors import InvalidChange
from oopswatch.store.queries import bugs
from oopswatch.store.recording import resolution
from oopswatch.store.records import Bug, MuteTerms
from oopswatch.store.releases import is_release

MAX_MUTE_S = 10 * 365 * 86_400
"""Any longer is as good as for good, and may not fit in a date."""

MAX_NOTE_CHARS = 4000
MAX_LINK_CHARS = 2000
MAX_TITLE_CHARS = 200

_LINK = re.compile(r"https?://[^\s/?#<>\"]+[^\s<>\"]*", re.IGNORECASE)


class TriageResult(NamedTuple):
    """What an action did."""

    action: int
    """The number by which to undo it."""
    summary: str
    bugs: list[Bug]
    undoable: bool = True


def mute(
    db: Connection,
    ids: Sequence[str],
    now: float,
    *,
    for_s: float | None = None,
    labels: Mapping[str, str] | None = None,
) -> TriageResult:
    """Raise no alert: for a time or for good, on consoles with these labels or on all."""
    until = None if for_s is None else now + min(for_s, MAX_MUTE_S)

    def change(bug: int) -> None:
        db.execute("DELETE FROM mutes WHERE bug = ? AND until <= ?", (bug, now))
        db.execute(
            "INSERT OR REPLACE INTO mutes (bug, labels, until) VALUES (?, ?, ?)",
            (bug, labels_to_text(labels or {}), until),
        )

    terms = MuteTerms(labels or {}, None if until is None else to_rfc3339(until))
    return _decide(db, ids, now, "mute", f"Muted {terms}", change)


def unmute(db: Connection, ids: Sequence[str], now: float) -> TriageResult:
    """Lift all of each bug's mutes."""

    def change(bug: int) -> None:
        db.execute("DELETE FROM mutes WHERE bug = ?", (bug,))

    return _decide(db, ids, now, "unmute", "Unmuted", change)


def resolve(
    db: Connection, ids: Sequence[str], now: float, *, fixed_in: str | None = None
) -> TriageResult:
    """Call bugs fixed: in the release `fixed_in`, or else in any build that comes after now."""
    fixed_in = fixed_in and fixed_in.strip()
    if fixed_in is not None and not (is_release(fixed_in) and fixed_in.isprintable()):
        raise InvalidChange(
            f"expected a kernel release, such as 6.9, 6.10-rc2 or 6.1.0-21-amd64, not {fixed_in!r}"
        )

    def change(bug: int) -> None:
        query = "UPDATE bugs SET state = 'resolved', fixed_in = ? WHERE seq = ?"
        db.execute(query, (fixed_in, bug))
        resolution.mark_unfixed(db, bug, seen_in=bug)
        # A mute from before the fix must not hide that the fix has failed.
        db.execute("UPDATE mutes SET ends_on_return = TRUE WHERE bug = ? AND labels = '{}'", (bug,))
        alert_history.forget_alerts(db, bug)

    summary = f"Resolved as fixed in {fixed_in}" if fixed_in else "Resolved"
    return _decide(db, ids, now, "resolve", summary, change)


def reopen(db: Connection, ids: Sequence[str], now: float) -> TriageResult:
    """Take back `resolve`."""

    def change(bug: int) -> None:
        db.execute("UPDATE bugs SET state = 'open', fixed_in = NULL WHERE seq = ?", (bug,))
        db.execute("DELETE FROM unfixed_builds WHERE bug = ?", (bug,))

    return _decide(db, ids, now, "reopen", "Reopened", change)


def note(db: Connection, ids: Sequence[str], now: float, text: str) -> TriageResult:
    """Replace each bug's note. An empty one removes it."""
    text = _within_limit(text.replace("\r\n", "\n"), "note", MAX_NOTE_CHARS)
    summary = f"Noted: {text}" if text else "Removed the note"
    return _decide(db, ids, now, "note", summary, _setter(db, "note", text))


def link(db: Connection, ids: Sequence[str], now: float, url: str) -> TriageResult:
    """Replace each bug's link, such as to a ticket. An empty one removes it."""
    url = _within_limit(url, "link", MAX_LINK_CHARS)
    if url and not (_LINK.fullmatch(url) and url.isprintable()):
        raise InvalidChange(f"expected a link that starts with https:// or http://, not {url!r}")
    summary = f"Linked to {url}" if url else "Removed the link"
    return _decide(db, ids, now, "link", summary, _setter(db, "link", url))


def retitle(db: Connection, bug_id: str, now: float, title: str) -> TriageResult:
    """Show a bug under another title; an empty one restores the parser's. Its keys stay."""
    title = _within_limit(title, "title", MAX_TITLE_CHARS)
    if not title.isprintable():
        raise InvalidChange("expected a title of one line, with no control characters")
    summary = f"Retitled to: {title}" if title else "Restored the original title"
    return _decide(db, [bug_id], now, "retitle", summary, _setter(db, "custom_title", title))


def _decide(
    db: Connection,
    ids: Sequence[str],
    now: float,
    what: str,
    summary: str,
    change: Callable[[int], object],
) -> TriageResult:
    chosen, action = bugs.seqs_of(db, ids), changes.TriageAction(db, what, now)
    for bug in chosen:
        action.log(bug, storable(summary), changes.snapshot(db, bug))
        change(bug)
    return TriageResult(action.number, summary, [bugs.load(db, bug) for bug in chosen])


def _setter(db: Connection, column: str, text: str) -> Callable[[int], object]:
    query = f"UPDATE bugs SET {column} = ? WHERE seq = ?"
    return lambda bug: db.execute(query, (text or None, bug))


def _within_limit(text: str, name: str, max_chars: int) -> str:
    if len(text := text.strip()) > max_chars:
        raise InvalidChange(
            f"a {name} can have {max_chars:,} characters, and this has {len(text):,}"
        )
    return storable(text)
