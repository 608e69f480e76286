"""What a person can decide about bugs, with the parameters of each, for the API and the forms."""

from abc import abstractmethod
from collections.abc import Sequence
from sqlite3 import Connection

from pydantic import Field

from oopswatch.store import InvalidChange, triage
from oopswatch.store.triage import TriageResult
from oopswatch.web.inputs import MAX_PAGE_ROWS, Duration, Input, Labels


class Decision(Input):
    """A change to some bugs, which is made to all of them or to none."""

    bugs: list[str] = Field([], max_length=MAX_PAGE_ROWS)
    """More bugs, after those that the address or the form's ticks name."""

    @abstractmethod
    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        """Make the change."""


class Mute(Decision):
    """With neither a duration nor labels, a mute is for good and everywhere."""

    for_s: Duration | None = Field(None, alias="for")
    labels: Labels = Field({})

    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.mute(db, ids, now, for_s=self.for_s, labels=self.labels)


class Unmute(Decision):
    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.unmute(db, ids, now)


class Resolve(Decision):
    fixed_in: str | None = None

    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.resolve(db, ids, now, fixed_in=self.fixed_in)


class Reopen(Decision):
    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.reopen(db, ids, now)


class Note(Decision):
    text: str

    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.note(db, ids, now, self.text)


class Link(Decision):
    url: str

    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.link(db, ids, now, self.url)


class Retitle(Decision):
    title: str

    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.retitle(db, _only(ids), now, self.title)


class Merge(Decision):
    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.merge(db, ids, now)


class Split(Decision):
    """With neither titles nor crashes, each title becomes a bug."""

    titles: list[str] = Field([])
    crashes: list[str] = Field([])

    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.split(db, _only(ids), now, titles=self.titles, crashes=self.crashes)


class Delete(Decision):
    def apply(self, db: Connection, ids: Sequence[str], now: float) -> TriageResult:
        return triage.delete(db, ids, now)


DECISIONS = {kind.__name__.lower(): kind for kind in Decision.__subclasses__()}


def _only(ids: Sequence[str]) -> str:
    if len(ids) != 1:
        raise InvalidChange("this can be done to only one bug at a time")
    return ids[0]
