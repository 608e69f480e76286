"""The kernel's MAINTAINERS file: which section a source file belongs to. People are left out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate, chain
from typing import NamedTuple

_FIELD = re.compile(r"^([A-Z]):[ \t]+(\S+)", re.MULTILINE)
_LIST = re.compile(r"^L:(?!.*subscribers.only).*?([\w.+-]+@[\w.-]+)", re.MULTILINE)
_WILDCARD = re.compile(r"\*|\?|\[[^]]*\]")
_WITHOUT_CODE = ("Documentation/", "tools/", "scripts/")
_CATCH_ALL = "THE REST"


class Subsystem(NamedTuple):
    """A section of MAINTAINERS."""

    name: str
    lists: tuple[str, ...]
    """The addresses of those of its mailing lists that anybody may write to."""


class Section(NamedTuple):
    """A subsystem, with the patterns of its `F:`, `X:` and `N:` lines."""

    name: str
    lists: Sequence[str]
    files: Sequence[str]
    excluded: Sequence[str]
    regexes: Sequence[str]


def read_sections(text: str) -> Iterator[Section]:
    """The sections of a MAINTAINERS file that cover source files."""
    for paragraph in text.split("\n\n"):
        name, _, rest = paragraph.strip().partition("\n")
        fields = defaultdict(list)
        for letter, value in _FIELD.findall(rest):
            fields[letter].append(value)
        files = [pattern for pattern in fields["F"] if not pattern.startswith(_WITHOUT_CODE)]
        regexes = [regex for regex in fields["N"] if _is_regex(regex)]
        if (files or regexes) and name != _CATCH_ALL:
            yield Section(name.strip(), _LIST.findall(rest), files, fields["X"], regexes)


class Maintainers:
    """Finds a path's section as scripts/get_maintainer.pl ranks them: most specific first."""

    def __init__(self, sections: Iterable[Section]) -> None:
        self.sections = list(sections)
        self._by_start: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
        """The patterns, by their text up to the first wildcard, without a last slash."""
        for at, section in enumerate(self.sections):
            for pattern in section.files:
                self._by_start[_WILDCARD.split(pattern, 1)[0].rstrip("/")].append((pattern, at))
        self._regexes = [
            (regex, at) for at, each in enumerate(self.sections) for regex in each.regexes
        ]

    def subsystem_of(self, path: str) -> Subsystem | None:
        """The most specific section that covers the path; of two that tie, the later one."""
        return next(self.covering(path), None)

    def covering(self, path: str) -> Iterator[Subsystem]:
        """Every section that covers the path."""
        starts = filter(None, map(self._by_start.get, accumulate(path, initial="")))
        ranked = [
            (pattern.count("/") + (not pattern.endswith("/")), len(_WILDCARD.sub("", pattern)), at)
            for pattern, at in chain(*starts)
            if _covers(pattern, path)
        ] or list({(0, 0, at) for regex, at in self._regexes if re.search(regex, path)})
        for *_, at in sorted(ranked, reverse=True):
            section = self.sections[at]
            if not any(_covers(pattern, path) for pattern in section.excluded):
                yield Subsystem(section.name, tuple(section.lists))


def _covers(pattern: str, path: str) -> bool:
    """A wildcard stays within one folder. A pattern that names a folder covers all below it."""
    wanted, parts = pattern.rstrip("/").split("/"), path.split("/")
    if len(parts) < len(wanted) or (len(parts) > len(wanted) and pattern.endswith("*")):
        return False
    return all(map(_matches, parts, wanted))


def _matches(name: str, pattern: str) -> bool:
    # fnmatch would compile a regular expression even for a plain name.
    return name == pattern or (bool(_WILDCARD.search(pattern)) and fnmatchcase(name, pattern))


def _is_regex(text: str) -> bool:
    try:
        re.compile(text)
    except re.error:
        return False
    return True
