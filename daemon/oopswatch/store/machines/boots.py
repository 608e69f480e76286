"""Each machine's boots, as its consoles have shown them."""

from collections.abc import Mapping
from sqlite3 import Connection
from typing import Any

import msgspec

from oopswatch.kernel import EARLIER_BOOT, Boot, Crash
from oopswatch.runtime.clock import to_unix_s
from oopswatch.store.db.codec import DAY_S, storable

KEPT_BOOTS = 16
"""For each machine, besides those of the last day, for which an action may still be waiting."""


def record(db: Connection, boot: Boot, machine: str, now: float) -> bool:
    """Store what is known of a boot. Returns whether any of it is news."""
    values = {
        name: storable(value) if isinstance(value, str) else value
        for name, value in msgspec.structs.asdict(boot).items()
    }
    started = min(to_unix_s(boot.time, now), now) if boot.has_start else None
    values |= {"machine": machine, "started": started, "now": now}
    is_news = db.execute(
        """
        INSERT INTO boots (machine, key, console, started, kernel, ended, uptime_s, stored_at)
        VALUES (:machine, :key, coalesce(:source, ''), :started, :kernel, :ended, :uptime_s, :now)
        ON CONFLICT DO UPDATE SET kernel = coalesce(:kernel, kernel), ended = :ended,
            uptime_s = coalesce(:uptime_s, uptime_s)
        WHERE (coalesce(:kernel, kernel), :ended) IS NOT (kernel, ended)
        """,
        values,
    ).rowcount
    if is_news:
        db.execute(
            f"""
            DELETE FROM boots WHERE machine = :machine AND stored_at < :now - {DAY_S} AND seq < (
                SELECT seq FROM boots WHERE machine = :machine
                ORDER BY seq DESC LIMIT 1 OFFSET {KEPT_BOOTS - 1})
            """,
            values,
        )
    return bool(is_news)


def note_crash(db: Connection, read: Crash, crash_id: str | None, machine: str, now: float) -> None:
    """Note that the boot in which a crash was read shows the stored crash with this id."""
    if read.boot not in (None, EARLIER_BOOT):
        db.execute(
            "INSERT INTO boots (machine, key, console, crash, stored_at) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET crash = excluded.crash",
            (machine, storable(read.boot or ""), storable(read.source or ""), crash_id, now),
        )


def since(db: Connection, machine: str, crash: Mapping[str, Any], happened_at: float) -> int:
    """At least how many boots a machine has begun since the one in which it had this crash.

    One console shows its boots in order, whatever the machine's clock says. Another console's boot
    is a later one if it began after the crash, and does not show the same crash.
    """
    values = {
        "machine": machine,
        "console": storable(crash["source"] or ""),
        "key": storable(crash.get("boot") or ""),
        "crash": crash["id"],
        "happened_at": happened_at,
    }
    (count,) = db.execute(
        """
        SELECT coalesce(max(later), 0) FROM (
            SELECT count(*) AS later FROM boots
            WHERE machine = :machine AND key != :key AND iif(console = :console,
                seq > (SELECT seq FROM boots WHERE machine = :machine AND key = :key),
                started > :happened_at AND crash IS NOT :crash)
            GROUP BY console)
        """,
        values,
    ).fetchone()
    return max(int(count), int(values["key"] == EARLIER_BOOT))
