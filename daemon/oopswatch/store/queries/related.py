"""The bugs that a person should look at beside one: its namesakes and its likely duplicates."""

import math
from collections import Counter
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.grouping.likeness import likeness, rarity_in_kernel
from oopswatch.store.queries import bugs
from oopswatch.store.records import Bug
from oopswatch.store.transactions import reads

MAX_NAMESAKES = 50
MAX_DUPLICATES = 5
MIN_SIMILARITY = 0.5

_MAX_CANDIDATES = 300
_COMPARED_FRAMES = 12


class Duplicate(NamedTuple):
    """A bug that may have the same cause as another."""

    bug: Bug
    similarity: float
    """Of their stacks, up to 1."""

    def to_dict(self) -> dict[str, object]:
        """As a JSON object."""
        return {"id": self.bug.id, "title": self.bug.title, "similarity": self.similarity}


@reads
def namesakes(db: Connection, bug_id: str) -> list[Bug]:
    """The other bugs to which the parser gives this one's title, the last seen first."""
    rows = db.execute(
        "SELECT seq FROM bugs WHERE title = (SELECT title FROM bugs WHERE seq = :bug)"
        f" AND seq != :bug AND count > 0 ORDER BY last_seen DESC LIMIT {MAX_NAMESAKES}",
        {"bug": bugs.seq_of(db, bug_id)},
    )
    return [bugs.load(db, seq) for (seq,) in rows.fetchall()]


@reads
def likely_duplicates(db: Connection, bug_id: str) -> list[Duplicate]:
    """The other bugs whose stacks are most like this one's. Only a person merges them."""
    seq = bugs.seq_of(db, bug_id)
    query = "SELECT DISTINCT stack FROM variants WHERE bug = ? AND stack IS NOT NULL LIMIT 4"
    scores: dict[int, float] = {}
    for own in [_top(stack) for (stack,) in db.execute(query, (seq,))]:
        rarest = sorted(own[:6], key=rarity_in_kernel, reverse=True)[:3]
        shares_one = " OR ".join("instr(stack, ?)" for _ in rarest)
        rows = db.execute(
            f"SELECT bug, stack FROM variants WHERE bug != ? AND ({shares_one})"
            f" ORDER BY instr(stack, ?) = 0, seq DESC LIMIT {_MAX_CANDIDATES}",
            (seq, *rarest, rarest[0]),
        )
        others = [(bug, _top(other)) for bug, other in rows]
        users = Counter(name for _, name in {(bug, name) for bug, top in others for name in top})
        rarity = partial(_rarity, users)
        for bug, other in others:
            scores[bug] = max(scores.get(bug, 0), likeness(own, other, rarity))
    best = sorted(scores, key=lambda bug: -scores[bug])[:MAX_DUPLICATES]
    return [
        Duplicate(bugs.load(db, bug), round(scores[bug], 2))
        for bug in best
        if scores[bug] >= MIN_SIMILARITY
    ]


def _rarity(users: Counter[str], function: str) -> float:
    """A function is common if the kernel's subsystems share it, or the stored bugs do."""
    return rarity_in_kernel(function) / math.sqrt(max(users[function] - 2, 1))


def _top(stack: str) -> list[str]:
    return stack.split("\n", _COMPARED_FRAMES)[:_COMPARED_FRAMES]
