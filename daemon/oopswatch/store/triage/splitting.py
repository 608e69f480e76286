"""Splitting some of a bug's crashes off. A bug that was merged gets back what was its own."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from sqlite3 import Connection, Row

from oopswatch.grouping import Signature
from oopswatch.kernel import Crash
from oopswatch.store import changes
from oopswatch.store.alerting import announcements
from oopswatch.store.changes import Decision, TriageAction, TriageResult
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import InvalidChange, UnknownId
from oopswatch.store.queries import bugs, reports
from oopswatch.store.recording import counters, joining
from oopswatch.store.recording.counters import CountedCrash
from oopswatch.store.recording.variants import add_keys, describe, sign, tell_apart
from oopswatch.store.records import is_sound
from oopswatch.store.triage import merging


@Decision
def split(
    action: TriageAction,
    ids: Sequence[str],
    titles: Sequence[str] = (),
    crashes: Sequence[str] = (),
) -> TriageResult:
    """Move the crashes with these titles or ids into a bug of their own, which is not announced.

    With neither, the bugs that were merged in leave, or if there are none, each further title does.
    The result has the old id first.
    """
    db = action.db
    old = bugs.find_id(db, bugs.only_one(ids)).bug
    if titles or crashes:
        chosen = _with_titles(db, old, titles)
        groups = [chosen + _set_apart(db, old, crashes, chosen)]
    else:
        groups = _by_home_and_title(db, old)
    part_of = {variant: part for part, group in enumerate(groups, 1) for variant in group}
    variants, family = _variants(db, old), merging.family(db, old)
    bug_id = family[0]["id"]
    if all(row["seq"] in part_of for row in variants if row["crashes"]):
        raise InvalidChange(f"that would leave {bug_id} with no crash: choose only some of them")
    before = {row["seq"]: changes.snapshot(db, row["seq"], is_split=True) for row in family}
    parts, heads = _parts_of_family(family, variants, part_of), []
    created = []
    for part in range(len(groups) + 1):
        own = [row for row in variants if part_of.get(row["seq"], 0) == part]
        members = [row for row in family if parts[row["seq"]] == part]
        if not members:
            new = joining.create(db, merged_into=own[0]["home"])
            before[new], members = changes.snapshot(db, new), merging.family(db, new)
            created.append(new)
        heads.append(_set_up(db, members, own, shown_note=family[0]["note"]))
    merging.move_variants(db, [old])
    for head in heads:
        _name_after_crashes(db, head, is_new=head != heads[0])
    tell_apart(db, heads)
    for new in created:
        announcements.inherit(db, new, old)
    others = [head for head in heads if head != old]
    summary = f"Split {', '.join(bugs.load(db, bug).id for bug in others)} off {bug_id}"
    for bug, snapshot in before.items():
        action.log(bug, summary, snapshot)
    return action.result(summary, [old, *others])


def _parts_of_family(
    family: Sequence[Row], variants: Sequence[Row], part_of: Mapping[int, int]
) -> dict[int, int]:
    """The part that each id goes with: that of its own title. Part 0 is the crashes that stay."""
    parts: dict[int, int] = {}
    for bug in family:
        own = [row for row in variants if row["home"] == bug["seq"] and row["crashes"]]
        own.sort(key=lambda row: row["title"] != bug["title"])
        found = [part_of.get(row["seq"], 0) for row in own] or [parts.get(bug["merged_into"], 0)]
        parts[bug["seq"]] = found[0] if bug["merged_into"] else min(found)
    return parts


def _set_up(
    db: Connection, members: Sequence[Row], variants: Sequence[Row], shown_note: str | None
) -> int:
    """Make one bug of these rows and variants, with the first row as its head."""
    head, *merged = members
    seqs = {row["seq"] for row in members}
    leads = [(head["seq"], row["seq"]) for row in merged if row["merged_into"] not in seqs]
    db.executemany("UPDATE bugs SET merged_into = ? WHERE seq = ?", [(None, head["seq"]), *leads])
    adopted = [(head["seq"], row["seq"]) for row in variants if row["home"] not in seqs]
    db.executemany("UPDATE variants SET home = ? WHERE seq = ?", adopted)
    # A merged bug's note that a person has taken out stays out.
    kept = [row["own_note"] for row in merged if merging.has_lines(shown_note, row["own_note"])]
    links = [row["own_link"] for row in members]
    merging.show_together(db, head["seq"], [head["own_note"], *kept], links)
    return int(head["seq"])


def _variants(db: Connection, bug: int) -> list[Row]:
    """A bug's variants, the oldest first, each with `crashes`, `is_key` and `first_title`."""
    query = """
        SELECT *, (SELECT total(count) FROM variant_counts WHERE variant = seq) AS crashes,
            title IN (SELECT key FROM bug_keys WHERE bug = :bug) AS is_key,
            (SELECT title FROM variants AS oldest
                WHERE oldest.seq = coalesce(variants.predecessor, variants.seq)) AS first_title
        FROM variants WHERE bug = :bug ORDER BY seq
    """
    return db.execute(query, {"bug": bug}).fetchall()


def _with_successors(db: Connection, bug: int, variants: Sequence[int]) -> list[int]:
    """These variants, and those in which their crashes have been counted since a re-keying."""
    chosen = set(variants)
    return [row["seq"] for row in _variants(db, bug) if chosen & {row["seq"], row["predecessor"]}]


def _by_home_and_title(db: Connection, bug: int) -> list[list[int]]:
    """The variants of each merged bug, or else of each title but the bug's own."""
    groups: dict[tuple[int, str], list[int]] = {}
    variants, own = _variants(db, bug), bugs.load(db, bug)
    named = [row for row in variants if row["home"] == bug and row["crashes"] and row["is_key"]]
    named.sort(key=lambda row: row["title"] != own.keys[0])
    further = {row["first_title"] for row in named} - {row["first_title"] for row in named[:1]}
    merged = {row["home"] for row in variants if row["crashes"]} - {bug}
    for row in variants:
        if row["home"] in merged:
            groups.setdefault((row["home"], ""), []).append(row["seq"])
        elif not merged and row["first_title"] in further:
            groups.setdefault((bug, row["first_title"]), []).append(row["seq"])
    if not groups:
        raise InvalidChange(f"the crashes of {own.id} have one title: choose those to split off")
    return list(groups.values())


def _with_titles(db: Connection, bug: int, titles: Sequence[str]) -> list[int]:
    wanted = set(map(storable, titles))
    rows = [row for row in _variants(db, bug) if row["crashes"] and row["title"] in wanted]
    if missing := wanted - {row["title"] for row in rows}:
        raise InvalidChange(f"no crash of {bugs.load(db, bug).id} is titled {min(missing)!r}")
    return _with_successors(db, bug, [row["seq"] for row in rows])


def _set_apart(db: Connection, bug: int, ids: Sequence[str], leaving: list[int]) -> list[int]:
    """Variants that hold these crashes and no other, apart from those that are `leaving` anyway."""
    rows = {}
    for crash_id, _, seq in (bugs.find_id(db, each) for each in ids):
        row = db.execute("SELECT * FROM crashes WHERE seq = ?", (seq,)).fetchone()
        if row is None or row["bug"] != bug:
            raise UnknownId(f"{bugs.load(db, bug).id} has no crash with the id {crash_id!r}")
        rows[row["seq"]] = row
    variants = []
    for variant in _variants(db, bug):
        chosen = [row for row in rows.values() if row["variant"] == variant["seq"]]
        if chosen and variant["seq"] not in leaving:
            is_whole = len(chosen) == variant["crashes"]
            variants.append(variant["seq"] if is_whole else _divide(db, variant, chosen))
    return variants


def _divide(db: Connection, variant: Row, crashes: Sequence[Row]) -> int:
    """Move some of a variant's crashes to a new one. Later ones go to the more similar stack."""
    bug = variant["bug"]
    copied = "bug, home, title, kind, severity, frames, signature"
    query = f"INSERT INTO variants ({copied}) SELECT {copied} FROM variants WHERE seq = ?"
    (new,) = db.execute(f"{query} RETURNING seq", (variant["seq"],)).fetchone()
    for row in crashes:
        db.execute("UPDATE crashes SET variant = ? WHERE seq = ?", (new, row["seq"]))
        entry = CountedCrash.from_row(row)
        counters.recount(db, entry, entry._replace(variant=new))
    add_keys(db, variant["seq"], [variant["title"]])
    for each in (variant["seq"], new):
        if (crash := _sample(db, bug, each)) and is_sound(crash):
            sign(db, each, Signature.of(crash))
    return int(new)


def _name_after_crashes(db: Connection, seq: int, *, is_new: bool) -> None:
    """Name a bug after its oldest variant, unless it has a title that is still its own."""
    variants = [row for row in _variants(db, seq) if row["crashes"]]
    for row in variants:
        add_keys(db, row["seq"], [row["title"]] if is_new else [])
    is_named = "SELECT 1 FROM bugs JOIN bug_keys ON bug = seq AND key = title WHERE seq = ?"
    if db.execute(is_named, (seq,)).fetchone():
        return
    first = max(variants, key=itemgetter("is_key"))
    bare = Crash(title=first["title"], kind=first["kind"], severity=first["severity"])
    sample = _sample(db, seq, first["seq"])
    describe(db, seq, sample if sample and storable(sample.title) == bare.title else bare)
    add_keys(db, first["seq"], [first["title"]])
    db.execute("UPDATE bugs SET started_by = '' WHERE seq = ?", (seq,))


def _sample(db: Connection, bug: int, variant: int) -> Crash | None:
    """The latest crash of a variant that still has its report."""
    row = db.execute(
        "SELECT crash FROM reports JOIN crashes ON seq = crash"
        " WHERE reports.bug = ? AND variant = ? ORDER BY reports.time DESC",
        (bug, variant),
    ).fetchone()
    return reports.load(db, row["crash"]) if row else None
