"""Which bugs and crashes are wanted, and the SQL that says so."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.store.db.codec import storable

NOT_PRINTED = "-"
"""As a filter's `host` or `build`, it picks the crashes that have none."""

_OF_BUG = {
    "severity": "bugs.severity = :severity",
    "kind": "bugs.kind = :kind",
    "subsystem": """(instr(lower(subsystem), lower(:subsystem))
        OR instr(lower(suspect_subsystem), lower(:subsystem)))""",
    "own_subsystem": "subsystem = :own_subsystem",
    "file": """(file GLOB :file OR file GLOB rtrim(:file, '/') || '/*'
        OR suspect_file GLOB :file OR suspect_file GLOB rtrim(:file, '/') || '/*')""",
}
_OF_ENVIRONMENT = {
    "kernel": "kernel = :kernel",
    "build": f"build = iif(:build = '{NOT_PRINTED}', '', :build)",
    "source": "source = :source",
    "host": f"host = iif(:host = '{NOT_PRINTED}', '', :host)",
    "machine": "machine = :machine",
    # An edge's consoles are named `EDGE:NAME`, but a console of our own may have a colon too.
    "console": """(:console IN (source, host, machine)
        OR instr(source, :console || ':') = 1 AND coalesce(
            (SELECT stream GLOB 'edge:*' FROM crashes WHERE environment = environments.seq),
            EXISTS (SELECT 1 FROM cursors WHERE stream GLOB 'edge:*')))""",
    "labels": """labels IN (
        SELECT labels FROM (SELECT DISTINCT labels FROM environments) AS known WHERE NOT EXISTS (
            SELECT key, value FROM json_each(:labels)
            EXCEPT SELECT key, value FROM json_each(known.labels)))""",
}

_FRAME = re.compile(
    r"(?:\[[ \d.]+\] *)?(?:\? )?(?:RIP: )?(?:[0-9a-f]{4}:)?(\w+)[\w.]*"
    r"\+0x[0-9a-f]+(?:/0x[0-9a-f]+)?(?: [\w./-]+:\d+)?(?: \[[\w -]+\])?"
)
"""A line of a call trace, as it is pasted into a search."""

_FEW_CRASHES = 20_000
"""Up to here it is quicker to go from the matching environments to their bugs than the reverse."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """What a bug or a crash must be. None is anything."""

    text: str = ""
    """Words, each of which is in a title, note, link, stack, console or kernel, or starts an id."""
    severity: str | None = None
    kind: str | None = None
    file: str | None = None
    """A source file, a folder or a glob: the bug's own, or its first suspect's."""
    subsystem: str | None = None
    """Part of a name, in any case: likewise."""
    own_subsystem: str | None = None
    """The whole name of the bug's own, by which rates are counted."""
    panicked: bool | None = None
    seen_since: float | None = None
    kernel: str | None = None
    build: str | None = None
    source: str | None = None
    host: str | None = None
    machine: str | None = None
    console: str | None = None
    """The name of a console, host or machine, or of an edge, whose consoles are `EDGE:NAME`."""
    labels: Mapping[str, str] = field(default_factory=dict)
    test: str | None = None
    title: str | None = None
    """A crash's whole title."""

    @property
    def selects_environments(self) -> bool:
        """Whether it names a console, a machine, a kernel or labels."""
        return any(getattr(self, name) for name in _OF_ENVIRONMENT)

    @property
    def selects_crashes(self) -> bool:
        """Whether only some of a matching bug's crashes may match."""
        return self.selects_environments or self.test is not None or self.title is not None

    @property
    def changes_counts(self) -> bool:
        """Whether a bug's counts within it can differ from its own."""
        return self.selects_crashes or self.seen_since is not None


ANY = Filter()


class Where(NamedTuple):
    """An SQL condition, and the values to bind."""

    sql: str
    values: dict[str, object]


def on_environments(wanted: Filter) -> Where:
    """The condition on a row of `environments`."""
    values = _values(wanted)
    return Where(_all(_chosen(_OF_ENVIRONMENT, values)), values)


def on_counts(db: Connection, wanted: Filter, *, indexed: bool = False) -> Where:
    """The condition on a row of `counts` or `crashes`.

    Unless `indexed`, SQLite is kept from looking rows up by their environment, because the caller
    has a better way to find them.
    """
    where, values = on_environments(wanted)
    conditions = _chosen({"test": "test = :test AND test != ''", "title": "title = :title"}, values)
    if wanted.selects_environments:
        query = f"SELECT json_group_array(seq) FROM environments WHERE {where}"
        values["environments"] = db.execute(query, values).fetchone()[0]
        column = "environment" if indexed else "+environment"
        conditions.append(f"{column} IN (SELECT value FROM json_each(:environments))")
    return Where(_all(conditions), values)


def on_crashes(db: Connection, wanted: Filter) -> Where:
    """The condition on a row of `crashes`."""
    where, values = on_counts(db, wanted, indexed=_has_few_crashes(db, *on_environments(wanted)))
    own = {"panicked": "panicked = :panicked", "seen_since": "time >= :seen_since"}
    # This only spares the walk through all the crashes since an old kernel's last.
    own["kernel"] = "time <= (SELECT max(last_seen) FROM bug_kernels WHERE kernel = :kernel)"
    of_bug = [*_chosen(_OF_BUG, values), *_words(db, wanted, values), "state != 'deleted'"]
    bug = f"EXISTS (SELECT 1 FROM bugs WHERE bugs.seq = crashes.bug AND {_all(of_bug)})"
    return Where(_all([where, *_chosen(own, values), bug]), values)


def figures_within(db: Connection, wanted: Filter) -> tuple[dict[str, str], dict[str, object]]:
    """SQL for the `count`, `consoles`, `first_seen` and `last_seen` of a row of `bugs`.

    They are of its crashes that match the filter. The values to bind come second.
    """
    where, values = on_counts(db, wanted)
    since = "TRUE" if wanted.seen_since is None else "last_seen >= :seen_since"
    counts = f"""FROM variants CROSS JOIN variant_counts ON variant = variants.seq
        WHERE bug = bugs.seq AND {where} AND {since}"""
    console = "(SELECT source || ' ' || host FROM environments WHERE seq = environment)"
    figures = {
        "count": f"(SELECT sum(count) {counts})",
        "consoles": f"(SELECT count(DISTINCT {console}) {counts})",
        "first_seen": f"(SELECT min(first_seen) {counts})",
        "last_seen": f"(SELECT max(last_seen) {counts})" if wanted.selects_crashes else "last_seen",
    }
    if wanted.seen_since is not None:
        # Only the crashes' rows tell which are recent. Where those are pruned, this is the least.
        rows = f"FROM crashes WHERE bug = bugs.seq AND time >= :seen_since AND {where}"
        surely = f"(SELECT sum(iif(first_seen >= :seen_since, count, 1)) {counts})"
        figures["count"] = f"max((SELECT count(*) {rows}), {surely})"
        figures["first_seen"] = f"coalesce((SELECT min(time) {rows}), :seen_since)"
    return figures, values


def on_bugs(db: Connection, wanted: Filter) -> Where:
    """The condition on a row of `bugs`."""
    is_rare = wanted.test is not None or (
        wanted.selects_environments and _has_few_crashes(db, *on_environments(wanted))
    )
    where, values = on_counts(db, wanted, indexed=is_rare)
    own = {"panicked": "(panics > 0) = :panicked", "seen_since": "last_seen >= :seen_since"}
    conditions = ["bugs.count > 0", *_chosen(_OF_BUG | own, values)]
    # It must have been seen recently there, and not just anywhere.
    recently = "" if wanted.seen_since is None else " AND last_seen >= :seen_since"
    if wanted.kernel is not None:  # Far fewer rows to look at, and often all there is to ask.
        query = f"SELECT bug FROM bug_kernels WHERE kernel = :kernel{recently}"
        conditions.append(f"bugs.seq IN ({query})")
    if replace(wanted, kernel=None).selects_crashes:
        conditions.append(_has_counts(where + recently, is_rare=is_rare))
    return Where(_all([*conditions, *_words(db, wanted, values)]), values)


def _words(db: Connection, wanted: Filter, values: dict[str, object]) -> list[str]:
    """A condition on `bugs` for each word of the text. Adds to `values`."""
    conditions = []
    for number, word in enumerate(_FRAME.sub(r"\1", storable(wanted.text)).split()):
        name = f"word_{number}"
        if word.isascii():
            values[name], holds = word.lower(), f"instr(lower({{}}), :{name})".format
        else:  # SQLite knows the cases of ASCII letters only.
            values[name], holds = _in_any_case(word), f"{{}} GLOB :{name}".format
        places = [
            *map(holds, _SEARCHED_COLUMNS),
            f"bugs.seq IN (SELECT bug FROM bug_keys WHERE {holds('key')})",
            f"bugs.seq IN (SELECT bug FROM variants WHERE {holds('title')} OR {holds('frames')})",
            *(f"bugs.seq IN ({query.format(word=f':{name}')})" for query in _SEARCHED_IDS),
        ]
        in_environment = " OR ".join(map(holds, ("source", "host", "machine", "kernel")))
        query = f"SELECT json_group_array(seq) FROM environments WHERE {in_environment}"
        values[f"environments_{number}"] = found = db.execute(query, values).fetchone()[0]
        if found != "[]":
            listed = f"IN (SELECT value FROM json_each(:environments_{number}))"
            is_rare = _has_few_crashes(db, f"seq {listed}", values)
            column = "environment" if is_rare else "+environment"
            places.append(_has_counts(f"{column} {listed}", is_rare=is_rare))
        conditions.append(f"({' OR '.join(places)})")
    return conditions


def _in_any_case(word: str) -> str:
    """A GLOB pattern for text that holds the word."""
    cases = ({c, *(each for each in (c.lower(), c.upper()) if len(each) == 1)} for c in word)
    parts = ("^" if "^" in each else f"[{''.join(each)}]" for each in cases)
    return f"*{''.join(parts)}*"


_SEARCHED_COLUMNS = (
    *("bugs.title", "custom_title", "distinction", "note", "link", "file", "subsystem"),
    *("suspect", "suspect_file", "suspect_subsystem"),
)
_SEARCHED_IDS = (
    """WITH RECURSIVE led_to(bug) AS (
        SELECT seq FROM bugs WHERE id BETWEEN {word} AND {word} || 'g'
        UNION SELECT merged_into FROM bugs JOIN led_to ON seq = bug WHERE merged_into)
    SELECT bug FROM led_to""",
    # Fewer digits start too many crashes' ids to mean one.
    "SELECT bug FROM crashes WHERE length({word}) >= 6 AND id BETWEEN {word} AND {word} || 'g'",
)


def _has_counts(where: str, *, is_rare: bool) -> str:
    """The condition that a bug has a row of `counts` for which `where` holds."""
    if is_rare:
        return f"""bugs.seq IN (
            SELECT bug FROM variant_counts CROSS JOIN variants ON seq = variant WHERE {where})"""
    return f"""EXISTS (
        SELECT 1 FROM variants CROSS JOIN variant_counts ON variant = variants.seq
        WHERE bug = bugs.seq AND {where})"""


def _has_few_crashes(db: Connection, where: str, values: Mapping[str, object]) -> bool:
    query = f"SELECT total(count) <= {_FEW_CRASHES} FROM environments WHERE {where}"
    return bool(db.execute(query, values).fetchone()[0])


def _values(wanted: Filter) -> dict[str, object]:
    given = {each.name: getattr(wanted, each.name) for each in fields(wanted)}
    values: dict[str, object] = {
        name: storable(value) if isinstance(value, str) else value for name, value in given.items()
    }
    return values | {"labels": json.dumps(dict(wanted.labels)) if wanted.labels else None}


def _chosen(conditions: Mapping[str, str], values: Mapping[str, object]) -> list[str]:
    return [sql for name, sql in conditions.items() if values[name] is not None]


def _all(conditions: list[str]) -> str:
    return " AND ".join(conditions) or "TRUE"
