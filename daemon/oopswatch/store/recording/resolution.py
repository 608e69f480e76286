"""Whether a crash of a resolved bug means that the bug is back."""

from collections.abc import Sequence
from sqlite3 import Connection

from oopswatch.grouping.releases import has_fix, is_older
from oopswatch.kernel import Crash
from oopswatch.store import changes
from oopswatch.store.recording.counters import Environment
from oopswatch.store.records import is_sound
from oopswatch.store.transactions import reads, writes

MARK_UNFIXED = """
    INSERT OR IGNORE INTO unfixed_builds
    SELECT bug, kernel, build, banner FROM counts WHERE bug = :bug
"""
"""SQL that lets `:bug` crash quietly on every build that it has been seen on."""


@reads
def fixing_commits(db: Connection) -> list[str]:
    """The commits by which bugs were resolved."""
    query = "SELECT DISTINCT fixed_in FROM bugs WHERE fixed_in != fixed_releases AND count > 0"
    return [commit for (commit,) in db.execute(query)]


@writes
def set_fixed_releases(db: Connection, commit: str, releases: Sequence[str]) -> None:
    """Record which releases hold a commit by now. It is no decision, and so leaves no history."""
    query = "UPDATE bugs SET fixed_releases = ? WHERE fixed_in = ?"
    db.execute(query, (" ".join(releases), commit))


def reopen_if_returned(
    db: Connection, bug: int, crash: Crash, environment: Environment, now: float
) -> bool:
    """Whether a bug that was once resolved has crashed on a kernel that should have the fix.

    It stays true for later crashes there, since each webhook may be waiting for another of them.
    """
    state, releases, was_resolved = db.execute(
        "SELECT state, fixed_releases, EXISTS (SELECT 1 FROM unfixed_builds WHERE bug = seq)"
        " FROM bugs WHERE seq = ?",
        (bug,),
    ).fetchone()
    if not was_resolved:
        return False
    has_returned, why = None, ""
    if not environment.kernel:
        has_returned = is_sound(crash)  # One that lost its kernel's name is most likely an old one.
    elif releases:
        has_returned = has_fix(environment.kernel, releases.split(), crash.build, crash.banner)
    if has_returned is None:
        # A new build can have the very name of one that was known to be unfixed.
        has_returned, why = not _is_unfixed(db, bug, environment), ", a new build"
    if has_returned and state == "resolved":
        db.execute("UPDATE bugs SET state = 'open' WHERE seq = ?", (bug,))
        db.execute("DELETE FROM mutes WHERE bug = ? AND ends_on_return", (bug,))
        kernel = f"{environment.kernel} {environment.build}".strip() or "an unknown kernel"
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
