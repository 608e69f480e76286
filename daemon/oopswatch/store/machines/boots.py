"""Each machine's boots, as its consoles have shown them."""

from collections.abc import Mapping
from sqlite3 import Connection
from typing import Any

from oopswatch.store.db.codec import storable


def since(db: Connection, machine: str, crash: Mapping[str, Any], happened_at: float) -> int:
    """How many boots a machine has begun since the one in which it had this crash.

    One console shows its boots in order, whatever the machine's clock says. Another console's boot
    is a later one if it began after the crash, and does not show the same crash.
    """
    values = {
        "machine": machine,
        "console": storable(crash["source"] or ""),
        "key": crash.get("boot"),
        "crash": crash["id"],
        "happened_at": happened_at,
    }
    (count,) = db.execute(
        """
        WITH own AS (SELECT seq, is_over FROM boots WHERE machine = :machine AND key = :key)
        SELECT max(coalesce((SELECT is_over FROM own), 0), coalesce(max(later), 0)) FROM (
            SELECT count(*) AS later FROM boots
            WHERE machine = :machine AND key IS NOT :key AND iif(console = :console,
                seq > (SELECT seq FROM own), started > :happened_at AND crash IS NOT :crash)
            GROUP BY console)
        """,
        values,
    ).fetchone()
    return int(count)
