"""Deciding a bug's state, mutes, title, note and link; deleting it; and undoing."""

import re
from collections.abc import Mapping, Sequence

from oopswatch.grouping.releases import version_of
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import changes
from oopswatch.store.alerting import announcements
from oopswatch.store.changes import Decision, TriageAction, TriageResult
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


@Decision
def mute(
    action: TriageAction,
    ids: Sequence[str],
    for_s: float | None = None,
    labels: Mapping[str, str] | None = None,
) -> TriageResult:
    """Raise no alert: for a time or for good, on consoles with these labels or on all."""
    until = None if for_s is None else action.now + min(for_s, MAX_MUTE_S)
    terms = MuteTerms(labels or {}, None if until is None else to_rfc3339(until))
    statements = (
        "DELETE FROM mutes WHERE bug = :bug AND until <= :now",
        "INSERT OR REPLACE INTO mutes (bug, labels, until) VALUES (:bug, :labels, :until)",
    )
    values = {"now": action.now, "labels": labels_to_text(terms.labels), "until": until}
    return _decide(action, ids, f"Muted {terms}", *statements, **values)


@Decision
def unmute(action: TriageAction, ids: Sequence[str]) -> TriageResult:
    """Lift all of each bug's mutes."""
    return _decide(action, ids, "Unmuted", "DELETE FROM mutes WHERE bug = :bug")


@Decision
def resolve(
    action: TriageAction,
    ids: Sequence[str],
    fixed_in: str | None = None,
    releases: Sequence[str] | None = None,
) -> TriageResult:
    """Call bugs fixed: in the release `fixed_in`, or else in any build that comes after now.

    With `releases`, `fixed_in` is a commit, and they are the first of each series that holds it.
    """
    fixed_in = fixed_in and fixed_in.strip()
    if fixed_in is None:
        summary = "Resolved"
    elif releases is not None:
        summary = f"Resolved as fixed by {fixed_in[:COMMIT_CHARS]}"
        summary += f", in {', '.join(releases)}" if releases else ""
    elif version_of(fixed_in) and fixed_in.isprintable():
        summary = f"Resolved as fixed in {fixed_in}"
    else:
        raise InvalidChange(
            f"expected a kernel release, such as 6.9, 6.10-rc2 or 6.1.0-21-amd64, not {fixed_in!r}"
        )
    statements = (
        "UPDATE bugs SET state = 'resolved', fixed_in = :fixed_in, fixed_releases = :releases"
        " WHERE seq = :bug",
        resolution.MARK_UNFIXED,
        # A mute from before the fix must not hide that the fix has failed.
        "UPDATE mutes SET ends_on_return = TRUE WHERE bug = :bug AND labels = '{}'",
    )
    listed = fixed_in if releases is None else " ".join(releases)
    return _decide(action, ids, summary, *statements, fixed_in=fixed_in, releases=listed)


@Decision
def reopen(action: TriageAction, ids: Sequence[str]) -> TriageResult:
    """Take back `resolve`."""
    statements = (
        "UPDATE bugs SET state = 'open', fixed_in = NULL, fixed_releases = NULL WHERE seq = :bug",
        "DELETE FROM unfixed_builds WHERE bug = :bug",
    )
    return _decide(action, ids, "Reopened", *statements)


@Decision
def note(action: TriageAction, ids: Sequence[str], text: str) -> TriageResult:
    """Replace each bug's note. An empty one removes it."""
    text = _within_limit(text.replace("\r\n", "\n"), "note", MAX_NOTE_CHARS)
    summary = f"Noted: {text}" if text else "Removed the note"
    return _annotate(action, ids, summary, "note", text)


@Decision
def link(action: TriageAction, ids: Sequence[str], url: str) -> TriageResult:
    """Replace each bug's link, such as to a ticket. An empty one removes it."""
    url = _within_limit(url, "link", MAX_LINK_CHARS)
    if url and not (_LINK.fullmatch(url) and url.isprintable()):
        raise InvalidChange(f"expected a link that starts with https:// or http://, not {url!r}")
    summary = f"Linked to {url}" if url else "Removed the link"
    return _annotate(action, ids, summary, "link", url)


@Decision
def retitle(action: TriageAction, ids: Sequence[str], title: str) -> TriageResult:
    """Show one bug under another title; an empty one restores the parser's. Its keys stay."""
    title = _within_limit(title, "title", MAX_TITLE_CHARS)
    if not title.isprintable():
        raise InvalidChange("expected a title of one line, with no control characters")
    summary = f"Retitled to: {title}" if title else "Restored the original title"
    statement = "UPDATE bugs SET custom_title = nullif(:title, '') WHERE seq = :bug"
    return _decide(action, [bugs.only_one(ids)], summary, statement, title=title)


@Decision
def delete(action: TriageAction, ids: Sequence[str]) -> TriageResult:
    """Erase bugs with their reports and counts. One that crashes again is a new bug.

    The rows of their crashes stay until they are pruned, so that reading one again does nothing.
    """
    db, chosen = action.db, bugs.seqs_of(action.db, ids)
    # Whoever names a crash or a merged bug may not know what else goes, and there is no undoing.
    for named, whole, _, is_crash in (bugs.look_up(db, each) for each in ids):
        if is_crash:
            raise InvalidChange(f"{named} is one crash, and only its whole bug {whole.id} can go")
        if named != whole.id:
            raise InvalidChange(f"{named} was merged into another bug: delete that by its own id")
    result = action.result("Deleted", chosen)
    for bug in chosen:
        counters.clear(db, bug)
        announcements.delete(db, bug)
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


@Decision
def undo(action: TriageAction, number: int | None) -> TriageResult:
    """Put back what an action replaced; with None, what the latest one did."""
    db, change = action.db, changes.find(action.db, number)
    if change is None:
        raise UnknownId("there is nothing to undo" if number is None else f"no change {number}")
    if change.what in ("delete", "return", "undo"):
        raise InvalidChange(f"change {change.action} ({change.what}) cannot be undone")
    if not change.undoable:
        raise InvalidChange(
            f"change {change.action} was undone already, or one of its bugs has changed since"
        )
    restored = []
    for bug, summary, snapshot in changes.take_snapshots(db, change.action):
        snapshot.restore(db, bug)
        action.log(bug, f"Undid: {summary}")
        restored.append(bug)
    if change.what in ("merge", "split"):
        merging.move_variants(db, restored)
        variants.tell_apart(db, restored)
    result = action.result(f"Undid: {change.summary}", restored)
    return result._replace(bugs=[bug for bug in result.bugs if bug.count], undoable=False)


def _decide(
    action: TriageAction, ids: Sequence[str], summary: str, *statements: str, **values: object
) -> TriageResult:
    chosen = bugs.seqs_of(action.db, ids)
    for bug in chosen:
        action.log(bug, summary, changes.snapshot(action.db, bug))
        for statement in statements:
            action.db.execute(statement, values | {"bug": bug})
    return action.result(summary, chosen)


def _annotate(
    action: TriageAction, ids: Sequence[str], summary: str, column: str, text: str
) -> TriageResult:
    statement = f"UPDATE bugs SET {column} = nullif(:text, '') WHERE seq = :bug"
    result = _decide(action, ids, summary, statement, text=text)
    for bug in bugs.seqs_of(action.db, ids):
        merging.keep_own(action.db, bug, column, text)
    return result


def _within_limit(text: str, name: str, max_chars: int) -> str:
    if len(text := text.strip()) > max_chars:
        raise InvalidChange(
            f"a {name} can have {max_chars:,} characters, and this has {len(text):,}"
        )
    return storable(text)
