"""What each target was told about each bug, which decides its next alerts.

A row stays on the bug that it was written for, and merged bugs are read together. So merging, and
taking a merge or a resolution back, need no change here and lose nothing.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from sqlite3 import Connection
from typing import NamedTuple, Self

import msgspec

from oopswatch.kernel import Crash, Severity, Suspect
from oopswatch.runtime.clock import to_unix_s
from oopswatch.store.alerting import outbox
from oopswatch.store.db.codec import labels_to_text, storable
from oopswatch.store.queries import bugs
from oopswatch.store.records import Bug, CommitResult, is_sound

MAX_MATCH_FIELDS = 256
"""Rows for one bug. Labels that differ on every console would otherwise make a row for each."""

_OF_BUG = f"bug IN ({bugs.WITH_MERGED})"
_LAST_ACTION = "(SELECT coalesce(max(action), 0) FROM changes)"
_SINCE_RESOLVED = """action >= (SELECT coalesce(max(action), 0) FROM changes
    WHERE changes.bug = :bug AND what = 'resolve' AND before IS NOT NULL)"""


class MatchFields(NamedTuple):
    """All that a target's rules can ask about a crash."""

    title: str
    kind: str
    severity: Severity
    panicked: bool
    labels: Mapping[str, str]
    files: Sequence[str] = ()
    subsystems: Sequence[str] = ()

    @classmethod
    def of(cls, crash: Crash, bug: Bug | None = None) -> Self:
        """A crash's fields. One that is too damaged for its title to be trusted takes the bug's."""
        of: Crash | Bug = crash
        title = crash.title
        if bug and not is_sound(crash) and title not in bug.keys:
            of, title = bug, bug.keys[0]
        places: list[Crash | Bug | Suspect] = [of, *crash.suspects[: of is crash]]
        files = [each.file for each in places if each.file]
        subsystems = [each.subsystem for each in places if each.subsystem]
        return cls(title, of.kind, of.severity, crash.panicked, crash.labels, files, subsystems)


class Told(msgspec.Struct, frozen=True, array_like=True):
    """The latest time that a target had an event about a bug."""

    target: str
    event: str
    time: float
    since_resolved: int
    alert: str | None
    """The id of the first; None if the event was implied by another, or by the bug's origin."""


class History:
    """What came before one stored crash. It is used inside that crash's transaction."""

    def __init__(self, db: Connection, result: CommitResult, now: float) -> None:
        self._db, self._crash, self.now = db, result.crash, now
        bug, self._home = db.execute(
            "SELECT crashes.bug, home FROM crashes JOIN variants ON variants.seq = variant"
            " WHERE id = ?",
            (result.crash.id,),
        ).fetchone()
        self._values = {"bug": bug, "home": self._home, "now": now, "machine": result.crash.machine}
        self.fields = MatchFields.of(result.crash, result.bug)
        self.is_muted = any(mute.covers(self.fields.labels) for mute in result.bug.mutes)

    def meet(self, kinds: Mapping[str, str]) -> None:
        """Note, for each target that is new, which crashes came before it."""
        self._db.executemany(
            """
            INSERT INTO targets (name, kind, known_fields)
            VALUES (?, ?, (SELECT coalesce(max(seq), 0) FROM match_fields))
            ON CONFLICT DO UPDATE SET known_fields = excluded.known_fields
                WHERE known_fields IS NULL
            """,
            kinds.items(),
        )

    def told(self, target: str) -> dict[str, Told]:
        """What `target` has had about the bug, by event."""
        return {each.event: each for each in self._told if each.target == target}

    def has_alerted(self, target: str) -> bool:
        """Whether `target` has had an alert that named the bug."""
        return any(each.alert for each in self._told if each.target == target)

    def known_to(self, target: str) -> list[MatchFields]:
        """The bug's crashes that were imported, or were there before `target` was."""
        rows = self._db.execute(
            f"SELECT fields FROM match_fields WHERE {_OF_BUG}"
            " AND (imported OR seq <= (SELECT known_fields FROM targets WHERE name = :target))",
            self._values | {"target": target},
        )
        return [MatchFields(**json.loads(fields)) for (fields,) in rows]

    def consoles_within(self, window_s: float) -> int:
        """How many consoles had the bug in the time that led up to its latest crash."""
        count: int = self._db.execute(
            "SELECT count(*) FROM bug_consoles WHERE bug = :bug"
            " AND last_seen >= (SELECT last_seen FROM bugs WHERE seq = :bug) - :window_s",
            self._values | {"window_s": window_s},
        ).fetchone()[0]
        return count

    def note_fault(self, target: str, quiet_s: float) -> bool:
        """Record a machine fault, and return whether it begins here, as far as `target` knows.

        Text that is read late has no dates, so the kernel's clock can show the quiet time too.
        """
        crash = self._crash
        values = self._values | {
            "target": target,
            "device": storable(crash.device or ""),
            "crash": crash.id,
            "labels": labels_to_text(crash.labels),
            "console": storable(crash.source or ""),
            "boot": crash.boot,
            "uptime_s": crash.uptime_s,
            "time": to_unix_s(crash.time, self.now),
            "quiet_s": quiet_s,
        }
        goes_on = self._db.execute(
            f"""
            SELECT 1 FROM faults WHERE target = :target AND machine = :machine AND {_OF_BUG}
                AND (crash = :crash OR device = :device AND {_SINCE_RESOLVED}
                    AND abs(:time - time) < :quiet_s
                    AND coalesce(:uptime_s - iif(console = :console AND boot != :boot, 0, uptime_s),
                        0) < :quiet_s)
            """,
            values,
        ).fetchone()
        self._db.execute(
            "INSERT OR REPLACE INTO faults VALUES (:target, :machine, :home, :device, :crash,"
            f" :labels, :console, :boot, :uptime_s, :time, :now, {_LAST_ACTION})",
            values,
        )
        return goes_on is None

    def imply(self, target: str, event: str) -> None:
        """Record that `target` needs no alert of this event any more."""
        _record(self._db, self._home, target, event, None, self.now)

    def announce(self, alert: outbox.Alert) -> None:
        """Queue an alert about the crash."""
        announce(self._db, alert, self._home, self._values["bug"], self.now)

    def remind(self, target: str, due_at: float) -> None:
        """Count this crash towards a reminder. One that is already planned keeps its time."""
        self._db.execute(
            "INSERT INTO reminders (bug, target, due_at, repeats, crash) VALUES (?, ?, ?, 1, ?)"
            " ON CONFLICT DO UPDATE SET repeats = repeats + 1, crash = excluded.crash",
            (self._home, target, due_at, self._crash.id),
        )

    def extend(self, *, imported: bool) -> None:
        """Add this crash's fields to the bug's."""
        fields = json.dumps(self.fields._asdict(), sort_keys=True, default=dict)
        self._db.execute(
            """
            INSERT INTO match_fields (bug, fields, imported) SELECT ?1, ?2, ?3
            WHERE NOT EXISTS (
                    SELECT 1 FROM match_fields WHERE (bug, fields, imported) = (?1, ?2, ?3))
                AND (SELECT count(*) FROM match_fields WHERE bug = ?1) < ?4
            """,
            (self._home, fields, imported, MAX_MATCH_FIELDS),
        )

    @cached_property
    def _told(self) -> list[Told]:
        # Read as one row: beside a busy parser, each row of a query waits its turn for the GIL.
        query = f"""
            SELECT json_group_array(json_array(target, event, time, {_SINCE_RESOLVED}, alert))
            FROM announcements WHERE {_OF_BUG}
        """
        (rows,) = self._db.execute(query, self._values).fetchone()
        told = msgspec.json.decode(rows, type=list[Told])
        return sorted(told, key=lambda each: (each.since_resolved, each.time))


def announce(db: Connection, alert: outbox.Alert, home: int, bug: int, now: float) -> None:
    """Queue an alert about `bug`, and record it on `home`: that bug, or one merged into it."""
    values = {"bug": bug, "target": alert.target}
    first = db.execute(
        f"SELECT alert FROM announcements WHERE {_OF_BUG} AND target = :target"
        " AND alert IS NOT NULL ORDER BY bug != :bug, seq",
        values,
    ).fetchone()
    alert_id = outbox.add(db, alert, home, now, follows=first and first[0])
    _record(db, home, alert.target, alert.event, alert_id, now)
    db.execute(f"DELETE FROM reminders WHERE {_OF_BUG} AND target = :target", values)


def inherit(db: Connection, new: int, old: int) -> None:
    """Count the crashes that were split off into a new bug as known, as imported ones are."""
    values = {"new": new, "bug": old}
    db.execute(
        """
        INSERT OR IGNORE INTO match_fields (bug, fields, imported)
        SELECT :new, json_object('title', counts.title, 'kind', variants.kind,
                'severity', variants.severity, 'panicked', counts.panics > 0,
                'labels', json(labels), 'files', json_array(coalesce(bugs.file, '')),
                'subsystems', json_array(coalesce(bugs.subsystem, ''))), TRUE
        FROM counts JOIN variants ON variants.seq = variant JOIN bugs ON bugs.seq = counts.bug
        WHERE counts.bug = :new
        """,
        values,
    )
    db.execute(
        "INSERT OR IGNORE INTO faults SELECT target, machine, :new, device, crash, labels, console,"
        f" boot, uptime_s, time, stored_at, action FROM faults WHERE {_OF_BUG}",
        values,
    )


def delete(db: Connection, bug: int) -> None:
    """Drop every reference to a bug. Its alerts stay in the outbox, with their content."""
    db.execute(f"UPDATE outbox SET bug = NULL WHERE {_OF_BUG}", {"bug": bug})
    for table in ("announcements", "match_fields", "faults", "reminders"):
        db.execute(f"DELETE FROM {table} WHERE {_OF_BUG}", {"bug": bug})


def _record(
    db: Connection, bug: int, target: str, event: str, alert_id: str | None, now: float
) -> None:
    db.execute(
        f"""
        INSERT INTO announcements (bug, target, event, time, action, alert)
        VALUES (?, ?, ?, ?, {_LAST_ACTION}, ?) ON CONFLICT DO UPDATE
        SET time = excluded.time, action = excluded.action, alert = coalesce(alert, excluded.alert)
        """,
        (bug, target, event, now, alert_id),
    )
