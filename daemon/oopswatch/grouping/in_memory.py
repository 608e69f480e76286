"""Grouping in memory, for the commands that have no store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from oopswatch.grouping.causes import distinctions
from oopswatch.grouping.index import Variant
from oopswatch.grouping.matching import MAX_VARIANTS, find
from oopswatch.grouping.signature import Build, Signature


class Grouping:
    """Bugs, numbered from 0. Its memory grows with the bugs and builds, not with the crashes."""

    def __init__(self) -> None:
        self._index = _MemoryIndex()
        self._bugs: list[list[int]] = []

    def find(self, crash: Signature) -> int | None:
        """The bug that a crash belongs to, if it is known."""
        match = find(self._index, crash)
        return match.variant.bug if match else None

    def add(self, crash: Signature) -> int:
        """The bug that a crash joins or starts."""
        match = find(self._index, crash)
        if match is None:
            self._bugs.append([])
            self._add_variant(len(self._bugs) - 1, crash)
            return len(self._bugs) - 1
        variant, bug, known = match.variant
        if match.is_repeat:
            self._index.builds[variant].add(crash.build)
            if match.may_teach and not known.is_sound:
                self._index.put(Variant(variant, bug, crash))
        elif match.may_teach and len(self._bugs[bug]) < MAX_VARIANTS:
            self._add_variant(bug, crash)
        return bug

    def add_bug(self, signatures: Sequence[Signature]) -> int:
        """The bug that a saved one is: the first that any of its signatures finds, or a new one."""
        found = (self.find(signature) for signature in signatures)
        bug = next((each for each in found if each is not None), len(self._bugs))
        self._bugs += [[]] if bug == len(self._bugs) else []
        for signature in signatures:
            if signature not in self.signatures(bug):
                self._add_variant(bug, signature)
        return bug

    def signatures(self, bug: int) -> list[Signature]:
        """What `add_bug` needs to know the bug again."""
        return [self._index.variants[variant].signature for variant in self._bugs[bug]]

    def keys(self, bug: int) -> list[str]:
        """The bug's titles and aliases, its first title first."""
        return list(dict.fromkeys(key for each in self.signatures(bug) for key in each.keys))

    def distinction(self, bug: int) -> str | None:
        """A few words that tell a bug from the others with its title. None if there are none."""
        title = self.signatures(bug)[0].title
        titled = (each for each in self._index.with_keys([title]) if each.signature.title == title)
        namesakes = {each.bug: each.signature for each in reversed(list(titled))}
        return dict(zip(namesakes, distinctions(list(namesakes.values())), strict=True))[bug]

    def _add_variant(self, bug: int, signature: Signature) -> None:
        variant = len(self._index.variants)
        self._bugs[bug].append(variant)
        self._index.put(Variant(variant, bug, signature))


class _MemoryIndex:
    def __init__(self) -> None:
        self.variants: dict[int, Variant] = {}
        self.builds: defaultdict[int, set[Build]] = defaultdict(set)
        self._by_key: defaultdict[str, set[int]] = defaultdict(set)
        self._by_function: defaultdict[str, set[int]] = defaultdict(set)

    def put(self, variant: Variant) -> None:
        signature = variant.signature
        self.variants[variant.id] = variant
        self.builds[variant.id].add(signature.build)
        for key in signature.keys:
            self._by_key[key].add(variant.id)
        for name in signature.stack[:2] if signature.is_reference else ():
            self._by_function[name].add(variant.id)

    def with_keys(self, keys: Sequence[str]) -> list[Variant]:
        found = {variant for key in keys for variant in self._by_key.get(key, ())}
        return [self.variants[variant] for variant in sorted(found)]

    def with_function(self, name: str, limit: int) -> list[Variant]:
        return [self.variants[each] for each in islice(self._by_function.get(name, ()), limit)]

    def with_prefix(self, start: str, limit: int) -> list[Variant]:
        found = (each for each in self._references() if each.signature.stack[0].startswith(start))
        return list(islice(found, limit))

    def with_source_line(self, source_line: str, limit: int) -> list[Variant]:
        found = (each for each in self._references() if each.signature.source_line == source_line)
        return list(islice(found, limit))

    def has_crashed_on(self, variant: int, build: Build) -> bool:
        return any(map(build.is_same, self.builds[variant]))

    def _references(self) -> Iterable[Variant]:
        return (each for each in self.variants.values() if each.signature.is_reference)
