"""The commits that may fix a crash, best first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct

from oopswatch.fixes.git import Repository
from oopswatch.fixes.index import Entry, Index
from oopswatch.fixes.quotes import MIN_LIKENESS, Quote
from oopswatch.fixes.tags import (
    Baseline,
    baseline_of,
    first_in_each_series,
    is_mainline,
    release_tags,
)
from oopswatch.kernel import Crash

_TOP_FUNCTIONS = 8
"""Of a stack. A commit that quotes none of them quotes another crash."""

_MAX_QUOTING = 100
"""Commits whose stacks are compared in full. Backports count, and a fix has up to ten."""

_MAX_NAMING = 100
_MAX_CHANGING = 200
"""For each suspect. git has to show each of these, at a few milliseconds apiece."""

_MAX_SUBJECT_CHARS = 200


class Fix(Struct, frozen=True):
    """A commit that may fix a crash. docs/fixes.md describes each field."""

    commit: str
    subject: str
    likely: bool
    reason: str
    releases: tuple[str, ...]

    @property
    def released(self) -> str:
        """Its releases, in words."""
        return f"in {', '.join(self.releases)}" if self.releases else "in no release yet"

    def __str__(self) -> str:
        return f'{self.commit[:12]} ("{self.subject}"), {self.released}'


class _Candidate(NamedTuple):
    entry: Entry
    reason: str
    likely: bool = False
    subject: str | None = None


class Search:
    """Looks for fixes in one repository, as its index knows it."""

    def __init__(self, repository: Repository, index: Index) -> None:
        self._repository, self._index = repository, index
        self._rarity = cache(index.rarity)

    def fixes(self, crash: Crash, most: int) -> list[Fix]:
        """Commits that quote a crash like it, then later ones that name or change a suspect."""
        baseline, found = self.baseline(crash), dict[str, Fix]()
        for candidates in (self._quoting(crash, _MAX_QUOTING), self._touching(crash, baseline)):
            for candidate in candidates:
                if len(found) == most:
                    return list(found.values())
                origin = candidate.entry.origin
                if origin not in found and (fix := self._unless_applied(candidate, baseline)):
                    found[origin] = fix
        return list(found.values())

    def likely_fix(self, crash: Crash) -> Fix | None:
        """The best of the likely fixes. It needs the index alone, and so is quick."""
        baseline = self.baseline(crash)
        likely = (each for each in self._quoting(crash, _MAX_QUOTING // 4) if each.likely)
        fixes = (self._unless_applied(each, baseline) for each in likely)
        return next((fix for fix in fixes if fix and fix.likely), None)

    def baseline(self, crash: Crash) -> Baseline:
        """What the crashed kernel is known to have already."""
        return baseline_of(crash, self._tags)

    @cached_property
    def _tags(self) -> list[str]:
        return list(release_tags(self._index.tips))

    def _unless_applied(self, candidate: _Candidate, baseline: Baseline) -> Fix | None:
        entry, reason, likely, subject = candidate
        copies = self._index.copies(entry.id)
        reverts = self._index.reverts(copies)
        if baseline.has(copies.values(), reverts):
            return None
        if reverts:
            reason += f"; was reverted in {', '.join(first_in_each_series(reverts))}"
            likely = likely and not any(map(is_mainline, reverts))
        commit = next(iter(copies))
        if subject is None:
            shown = self._repository.commits([commit], with_files=False)
            subject = next((each.subject for each in shown), "")
        releases = tuple(first_in_each_series(copies.values()))
        return Fix(commit, subject[:_MAX_SUBJECT_CHARS], likely, reason, releases)

    def _quoting(self, crash: Crash, most: int) -> Iterator[_Candidate]:
        own, scored = Quote.of(crash), []
        weights = {each: self._rarity(each) for each in own.functions[:_TOP_FUNCTIONS]}
        for entry, subject, quotes in self._index.quoting(weights, most):
            likely, alike = max(own.compare(each, self._rarity) for each in quotes)
            if alike >= MIN_LIKENESS:
                reason = f"quotes {'this' if likely else 'a similar'} crash ({alike:.0%} alike)"
                candidate = _Candidate(entry, reason, likely, subject)
                scored.append((likely, alike, entry.is_released, candidate))
        return (each for *_, each in sorted(scored, reverse=True))

    def _touching(self, crash: Crash, baseline: Baseline) -> Iterator[_Candidate]:
        later = [each for each in self._tags if not baseline.contains(each)]
        scores: dict[Entry, float] = defaultdict(float)
        reasons: dict[Entry, list[str]] = defaultdict(list)
        for rank, (function, file) in enumerate(_suspects(crash).items(), 1):
            for verb, entries in (
                ("changes", self._changing(function, file, later)),
                ("names", self._index.naming(function, later, _MAX_NAMING)),
            ):
                for entry in entries:
                    scores[entry] += (1 + entry.is_fix + entry.for_stable / 2) / rank
                    reasons[entry].append(f"{verb} {function}")
        for entry in sorted(scores, key=scores.__getitem__, reverse=True):
            tags = ["has a Fixes: tag"] * entry.is_fix + ["is for stable"] * entry.for_stable
            yield _Candidate(entry, "; ".join([*reasons[entry], *tags]))

    def _changing(self, function: str, file: str | None, later: Sequence[str]) -> list[Entry]:
        if file is None:
            return []
        entries = self._index.changing(file, later, _MAX_CHANGING)
        changed = self._repository.changed_functions([each.id for each in entries], [file])
        return [each for each in entries if function in changed.get(each.id, ())]


def _suspects(crash: Crash) -> dict[str, str | None]:
    """The file of each function that may be at fault, the most likely first."""
    files = {each.function: each.file for each in crash.suspects if each.function}
    if crash.function:
        files[crash.function] = files.get(crash.function) or crash.file
    return files
