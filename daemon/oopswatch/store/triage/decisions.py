"""Deciding a bug's state, mutes, title, note and link; deleting it; and undoing."""

import re
from collections.abc import Mapping, Sequence
from sqlite3 import Connection

from oopswatch.grouping.releases import version_of
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import changes
from oopswatch.store.alerting import history as alert_history
from oopswatch.store.changes import TriageAction, TriageResult
from oopswatch.store.db.codec import labels_to_text, storable
from oopswatch.store.errors import InvalidChange, UnknownId
from oopswatch.store.queries import bugs
from oopswatch.store.recording import counters, resolution, variants
from oopswatch.store.records import COMMIT_CHARS, MuteTerms
from oopswatch.store.triage import merging

MAX_MUTE_S = 10 * 365 * 86_400
"""Any longer is as good as for good, and may not fit in a date."""

MAX_NOTE_CHARS = 4000
MAX_LINK_CHARS = 2000
MAX_TITLE_CHARS = 200

_LINK = re.compile(r"https?://[^\s/?#<>\"]+[^\s<>\"]*", re.IGNORECASE)


def mute(
    db: Connection,
    ids: Sequence[str],
    now: float,
    *,
    for_s: float | None = None,
    labels: Mapping[str, str] | None = None,
    who: str | None = None,
) -> TriageResult:
    """Raise no alert: for a time or for good, on consoles with these labels or on all."""
    until = None if for_s is None else now + min(for_s, MAX_MUTE_S)
    terms = MuteTerms(labels or {}, None if until is None else to_rfc3339(until))
    statements = (
        "DELETE FROM mutes WHERE bug = :bug AND until <= :now",
        "INSERT OR REPLACE INTO mutes (bug, labels, until) VALUES (:bug, :labels, :until)",
    )
    values = {"now": now, "labels": labels_to_text(terms.labels), "until": until}
    action = TriageAction(db, "mute", now, who)
    return _decide(db, ids, action, f"Muted {terms}", *statements, **values)


def unmute(
    db: Connection, ids: Sequence[str], now: float, *, who: str | None = None
) -> TriageResult:
    """Lift all of each bug's mutes."""
    action = TriageAction(db, "unmute", now, who)
    return _decide(db, ids, action, "Unmuted", "DELETE FROM mutes WHERE bug = :bug")


def resolve(
    db: Connection,
    ids: Sequence[str],
    now: float,
    *,
    fixed_in: str | None = None,
    who: str | None = None,
) -> TriageResult:
    """Call bugs fixed: in the release `fixed_in`, or else in any build that comes after now."""
    fixed_in = fixed_in and fixed_in.strip()
    if fixed_in is not None and not (version_of(fixed_in) and fixed_in.isprintable()):
        raise InvalidChange(
            f"expected a kernel release, such as 6.9, 6.10-rc2 or 6.1.0-21-amd64, not {fixed_in!r}"
        )
    summary = f"Resolved as fixed in {fixed_in}" if fixed_in else "Resolved"
    return _resolve(db, ids, TriageAction(db, "resolve", now, who), summary, fixed_in, fixed_in)


def resolve_by_commit(
    db: Connection,
    ids: Sequence[str],
    now: float,
    commit: str,
    releases: Sequence[str],
    *,
    who: str | None = None,
) -> TriageResult:
    """Call bugs fixed by a commit. `releases` has the first of each series that holds it."""
    where = f", in {', '.join(releases)}" if releases else ""
    summary = f"Resolved as fixed by {commit[:COMMIT_CHARS]}{where}"
    action = TriageAction(db, "resolve", now, who)
    return _resolve(db, ids, action, summary, commit, " ".join(releases))


def reopen(
    db: Connection, ids: Sequence[str], now: float, *, who: str | None = None
) -> TriageResult:
    """Take back `resolve`."""
    statements = (
        "UPDATE bugs SET state = 'open', fixed_in = NULL, fixed_releases = NULL WHERE seq = :bug",
        "DELETE FROM unfixed_builds WHERE bug = :bug",
    )
    return _decide(db, ids, TriageAction(db, "reopen", now, who), "Reopened", *statements)


def note(
    db: Connection, ids: Sequence[str], now: float, text: str, *, who: str | None = None
) -> TriageResult:
    """Replace each bug's note. An empty one removes it."""
    text = _within_limit(text.replace("\r\n", "\n"), "note", MAX_NOTE_CHARS)
    summary = f"Noted: {text}" if text else "Removed the note"
    return _annotate(db, ids, TriageAction(db, "note", now, who), summary, "note", text)


def link(
    db: Connection, ids: Sequence[str], now: float, url: str, *, who: str | None = None
) -> TriageResult:
    """Replace each bug's link, such as to a ticket. An empty one removes it."""
    url = _within_limit(url, "link", MAX_LINK_CHARS)
    if url and not (_LINK.fullmatch(url) and url.isprintable()):
        raise InvalidChange(f"expected a link that starts with https:// or http://, not {url!r}")
    summary = f"Linked to {url}" if url else "Removed the link"
    return _annotate(db, ids, TriageAction(db, "link", now, who), summary, "link", url)


def retitle(
    db: Connection, bug_id: str, now: float, title: str, *, who: str | None = None
) -> TriageResult:
    """Show a bug under another title; an empty one restores the parser's. Its keys stay."""
    title = _within_limit(title, "title", MAX_TITLE_CHARS)
    if not title.isprintable():
        raise InvalidChange("expected a title of one line, with no control characters")
    summary = f"Retitled to: {title}" if title else "Restored the original title"
    statement = "UPDATE bugs SET custom_title = nullif(:title, '') WHERE seq = :bug"
    action = TriageAction(db, "retitle", now, who)
    return _decide(db, [bug_id], action, summary, statement, title=title)


def delete(
    db: Connection, ids: Sequence[str], now: float, *, who: str | None = None
) -> TriageResult:
    """Erase bugs with their reports and counts. One that crashes again is a new bug.

    The rows of their crashes stay until they are pruned, so that reading one again does nothing.
    """
    chosen, action = bugs.seqs_of(db, ids), TriageAction(db, "delete", now, who)
    result = action.result("Deleted", chosen)
    # Whoever names a merged bug may not know of the merge, and there is no undoing this.
    if merged := set(ids) - {bug.id for bug in result.bugs}:
        raise InvalidChange(f"{min(merged)} was merged into another bug: delete that by its own id")
    for bug in chosen:
        counters.clear(db, bug)
        alert_history.delete(db, bug)
        for statement in (
            *(
                f"DELETE FROM {table} WHERE bug IN ({bugs.WITH_MERGED})"
                for table in ("reports", "bug_keys", "mutes", "unfixed_builds")
            ),
            f"UPDATE changes SET summary = '', before = NULL WHERE bug IN ({bugs.WITH_MERGED})",
            f"UPDATE variants SET frames = '', {variants.UNSIGNED} WHERE bug = :bug",
            "UPDATE crashes SET timed = TRUE WHERE bug = :bug",  # No run may count them again.
            "UPDATE bugs SET state = 'deleted', custom_title = NULL, note = NULL, link = NULL,"
            f" own_note = NULL, own_link = NULL WHERE seq IN ({bugs.WITH_MERGED})",
        ):
            db.execute(statement, {"bug": bug})
        action.log(bug, "Deleted")
    variants.tell_apart(db, chosen)
    return result._replace(undoable=False)


def undo(db: Connection, action: int | None, now: float, *, who: str | None = None) -> TriageResult:
    """Put back what an action replaced; with None, what the latest one did."""
    change = changes.find(db, action)
    if change is None:
        raise UnknownId("there is nothing to undo" if action is None else f"no change {action}")
    if change.what in ("delete", "return", "undo"):
        raise InvalidChange(f"change {change.action} ({change.what}) cannot be undone")
    if not change.undoable:
        raise InvalidChange(
            f"change {change.action} was undone already, or one of its bugs has changed since"
        )
    undoing, restored = TriageAction(db, "undo", now, who), []
    for bug, summary, snapshot in changes.take_snapshots(db, change.action):
        snapshot.restore(db, bug)
        undoing.log(bug, f"Undid: {summary}")
        restored.append(bug)
    if change.what in ("merge", "split"):
        merging.move_variants(db, restored)
        variants.tell_apart(db, restored)
    result = undoing.result(f"Undid: {change.summary}", restored)
    return result._replace(bugs=[bug for bug in result.bugs if bug.count], undoable=False)


def _decide(
    db: Connection,
    ids: Sequence[str],
    action: TriageAction,
    summary: str,
    *statements: str,
    **values: object,
) -> TriageResult:
    chosen = bugs.seqs_of(db, ids)
    for bug in chosen:
        action.log(bug, summary, changes.snapshot(db, bug))
        for statement in statements:
            db.execute(statement, values | {"bug": bug})
    return action.result(summary, chosen)


def _resolve(
    db: Connection,
    ids: Sequence[str],
    action: TriageAction,
    summary: str,
    fixed_in: str | None,
    releases: str | None,
) -> TriageResult:
    statements = (
        "UPDATE bugs SET state = 'resolved', fixed_in = :fixed_in, fixed_releases = :releases"
        " WHERE seq = :bug",
        resolution.MARK_UNFIXED,
        # A mute from before the fix must not hide that the fix has failed.
        "UPDATE mutes SET ends_on_return = TRUE WHERE bug = :bug AND labels = '{}'",
    )
    return _decide(db, ids, action, summary, *statements, fixed_in=fixed_in, releases=releases)


def _annotate(
    db: Connection, ids: Sequence[str], action: TriageAction, summary: str, column: str, text: str
) -> TriageResult:
    statement = f"UPDATE bugs SET {column} = nullif(:text, '') WHERE seq = :bug"
    result = _decide(db, ids, action, summary, statement, text=text)
    for bug in bugs.seqs_of(db, ids):
        merging.keep_own(db, bug, column, text)
    return result


def _within_limit(text: str, name: str, max_chars: int) -> str:
    if len(text := text.strip()) > max_chars:
        raise InvalidChange(
            f"a {name} can have {max_chars:,} characters, and this has {len(text):,}"
        )
    return storable(text)
