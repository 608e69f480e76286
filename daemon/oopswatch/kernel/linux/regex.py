"""Regular expressions that are compiled when first used, and their named groups."""

import re
from typing import Any, cast

_NAMED_GROUP = re.compile(r"\(\?P<\w+>")


class _LazyRegex:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        # Kept as an attribute, so that later calls cost no more than a compiled pattern's.
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value


def lazy_regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """As `re.compile`. Most logs need few of the parser's patterns, and compiling all of them
    takes longer than parsing a small log."""
    return cast(re.Pattern[str], _LazyRegex(pattern, flags))


def named_groups(found: re.Match[str] | None) -> dict[str, str]:
    """The named groups that matched some text."""
    return {name: text for name, text in found.groupdict().items() if text} if found else {}


def without_groups(pattern: str) -> str:
    """The pattern with its groups unnamed, so that it can be joined with its like."""
    return _NAMED_GROUP.sub("(?:", pattern)
