"""Whether a crash of a resolved bug means that the bug is back."""

from sqlite3 import Connection

from oopswatch.kernel import Crash
from oopswatch.store import changes
from oopswatch.store.recording.counters import Environment
from oopswatch.store.records import is_sound
from oopswatch.store.releases import is_older


def mark_unfixed(db: Connection, bug: int, seen_in: int) -> None:
    """Let `bug` crash quietly on every build that the bug `seen_in` has been seen on."""
    db.execute(
        "INSERT OR IGNORE INTO unfixed_builds"
        " SELECT ?, kernel, build, banner FROM counts WHERE bug = ?",
        (bug, seen_in),
    )


def reopen_if_returned(
    db: Connection, bug: int, crash: Crash, environment: Environment, now: float
) -> bool:
    """Whether a bug that was once resolved has crashed on a kernel that should have the fix.

    It stays true for later crashes there, since each webhook may be waiting for another of them.
    """
    state, fixed_in, was_resolved = db.execute(
        "SELECT state, fixed_in, EXISTS (SELECT 1 FROM unfixed_builds WHERE bug = seq)"
        " FROM bugs WHERE seq = ?",
        (bug,),
    ).fetchone()
    if not was_resolved:
        return False
    if not environment.kernel:
        has_returned = is_sound(crash)  # One that lost its kernel's name is most likely an old one.
    elif fixed_in:
        has_returned = not is_older(environment.kernel, fixed_in)
    else:
        has_returned = not _is_unfixed(db, bug, environment)
    if has_returned and state == "resolved":
        db.execute("UPDATE bugs SET state = 'open' WHERE seq = ?", (bug,))
        db.execute("DELETE FROM mutes WHERE bug = ? AND ends_on_return", (bug,))
        kernel = f"{environment.kernel} {environment.build}".strip() or "an unknown kernel"
        # A new build can have the very name of one that was known to be unfixed.
        why = ", a new build" if environment.kernel and not fixed_in else ""
        changes.TriageAction(db, "return", now).log(bug, f"Came back on {kernel}{why}")
    return has_returned


def _is_unfixed(db: Connection, bug: int, environment: Environment) -> bool:
    """Whether the bug had been seen on this build, or on a newer release, when it was resolved."""
    rows = db.execute(
        "SELECT banner FROM unfixed_builds"
        " WHERE bug = :bug AND kernel = :kernel AND :build IN ('', build)",
        environment._asdict() | {"bug": bug},
    )
    banners = {banner for (banner,) in rows}
    # Banners tell two builds apart only if both are known.
    if banners and (environment.banner in ("", *banners) or banners == {""}):
        return True
    releases = db.execute("SELECT DISTINCT kernel FROM unfixed_builds WHERE bug = ?", (bug,))
    return any(is_older(environment.kernel, release) for (release,) in releases.fetchall())
