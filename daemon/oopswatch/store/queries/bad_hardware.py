"""The machines whose crashes point at their hardware."""

from collections import Counter
from sqlite3 import Connection

from msgspec import Struct

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.queries.stats import MACHINE_OF_RUN
from oopswatch.store.transactions import reads

MIN_OWN_BUGS = 4
"""Bugs that no other machine has had, before a machine is suspected."""

OWN_BUGS_RATIO = 4
"""Times the average of the others on its kernel, since a fuzzer finds rare bugs too."""


class SuspectMachine(Struct, frozen=True):
    """A machine that is likely to have bad hardware."""

    machine: str
    crashes: int
    bugs: int
    own_bugs: int
    """Unresolved ones that no other machine has had."""
    last_seen: str
    reason: str


@reads
def suspects(db: Connection) -> list[SuspectMachine]:
    """Machines that reported a hardware fault, or have far more bugs of their own than others.

    Bad memory crashes a kernel anywhere, so it shows as unrelated bugs that nobody else has. So
    does a new kernel, and a machine is therefore held only against those that ran the same.
    """
    is_wanted = "state = 'open' AND severity != 'notice'"
    reasons = dict(
        db.execute(
            f"""
            SELECT machine, 'reported a hardware fault: ' || min(title) FROM counts
            WHERE bug IN (SELECT seq FROM bugs WHERE hardware_fault AND {is_wanted})
            GROUP BY machine
            """
        )
    )
    rows = db.execute(
        f"""
        WITH own AS (
            SELECT (SELECT machine FROM counts WHERE bug = bugs.seq) AS machine, kernel,
                count(DISTINCT bug) AS found
            FROM bugs CROSS JOIN bug_kernels ON bug = seq
            WHERE machines = 1 AND {is_wanted} GROUP BY 1, 2)
        SELECT machine, found, sum(found) OVER (PARTITION BY kernel) - found, machines - 1, kernel
        FROM own JOIN (
            SELECT kernel, count(DISTINCT iif(count, machine, {MACHINE_OF_RUN})) AS machines
            FROM environments GROUP BY kernel) USING (kernel)
        """
    )
    own_bugs = Counter[str]()
    for machine, own, of_others, others, kernel in rows:
        own_bugs[machine] += own
        if kernel and others and own >= max(MIN_OWN_BUGS, OWN_BUGS_RATIO * of_others / others):
            reasons.setdefault(
                machine, f"has {own:,} bugs that no other machine on {kernel} has had"
            )
    found = []
    for machine, reason in reasons.items():
        crashes, bugs, last_seen = db.execute(
            "SELECT sum(count), count(DISTINCT bug), max(last_seen) FROM counts WHERE machine = ?",
            (machine,),
        ).fetchone()
        last_seen = to_rfc3339(last_seen)
        found.append(SuspectMachine(machine, crashes, bugs, own_bugs[machine], last_seen, reason))
    return sorted(found, key=lambda each: (-each.own_bugs, each.machine))
