"""A user's own rules: patterns, overrides, functions never to blame, and test markers.

Their regular expressions are RE2's, which takes linear time on any text.
"""

import fnmatch
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from string import Formatter
from typing import Literal
from zlib import crc32

from oopswatch.kernel.events.crash import SEVERITIES, Crash, Severity
from oopswatch.kernel.linux import KINDS
from oopswatch.kernel.linux.families import custom
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.linux.schema import Blame, Header, Marker
from oopswatch.kernel.scan.user_regex import UserRegex, compile_user_regex

_FUNCTION_GLOB = lazy_regex(r"[\w.$:<>*?\[\]!-]+")


class RuleError(ValueError):
    """A rule that cannot work. The message says what was expected of the field `key`."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(key, message)
        self.key = key

    def __str__(self) -> str:
        return str(self.args[1])


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """A message that is a crash of the kind `custom`."""

    match: str
    """Searched for in each message, without its timestamp and other prefixes."""
    title: str
    """A format with the named groups of `match`, and `{function}` from the stack that follows."""
    severity: Severity = "error"
    per_machine: bool = False
    example: str | None = None

    def __post_init__(self) -> None:
        regex = _regex("match", self.match)
        _check_choice("severity", self.severity, SEVERITIES)
        _check_title(self.title, {*regex.groups, "function"})
        if self.example is not None and regex.search(self.example) is None:
            raise RuleError("example", "expected a line that `match` matches")

    def as_header(self) -> Header:
        """The pattern as the same kind of record as a built-in header."""
        regex = compile_user_regex(self.match)
        is_named = "function" in regex.groups
        needs_stack = "{function}" in self.title and not is_named
        return Header(
            pattern=self.match,
            trigger=regex.literals,
            example=self.example or "",
            kind=custom.CUSTOM.kind,
            severity=self.severity,
            title=self.title,
            blame=Blame.NAMED if is_named else Blame.INNERMOST,
            per_machine=self.per_machine,
            family=custom.MESSAGE_AND_WARN if needs_stack else custom.MESSAGE,
            floats=True,
            is_custom=True,
        )


@dataclass(frozen=True, kw_only=True)
class Override:
    """Another severity for the crashes whose title matches, or of one kind, or both."""

    severity: Literal["ignore", Severity]
    title: str | None = None
    kind: str | None = None

    def __post_init__(self) -> None:
        _check_choice("severity", self.severity, (*SEVERITIES, "ignore"))
        if self.title is None and self.kind is None:
            raise RuleError(
                "title", "expected a `title` or a `kind` to say which crashes are meant"
            )
        if self.title is not None:
            _regex("title", self.title, may_match_all=True)
        if self.kind is not None:
            _check_choice("kind", self.kind, sorted(KINDS))

    def covers(self, crash: Crash) -> bool:
        """Whether it applies to the crash."""
        if self.kind not in (None, crash.kind):
            return False
        return self.title is None or compile_user_regex(self.title).search(crash.title) is not None


@dataclass(frozen=True, kw_only=True)
class Rules:
    """All of a user's rules. Of several patterns or overrides that apply, the first decides."""

    patterns: tuple[Pattern, ...] = ()
    overrides: tuple[Override, ...] = ()
    skip_functions: tuple[str, ...] = ()
    """Shell-style patterns for functions that are never blamed."""
    test_start: str | None = None
    """A line that starts the test named by its group `test`."""
    test_end: str | None = None
    """A line that ends that test. If it has a group `test`, the names must agree."""
    json_message: str | None = None
    json_host: str | None = None
    json_time: str | None = None
    """Fields of JSON lines, to try before the usual ones. A dot leads into an object."""

    def __post_init__(self) -> None:
        for glob in self.skip_functions:
            if not _FUNCTION_GLOB.fullmatch(glob):
                expected = "expected a function's name, in which * stands for any characters"
                raise RuleError("skip_functions", f"{expected}, not {glob!r}")
        if (
            self.test_start is not None
            and "test" not in _regex("test_start", self.test_start).groups
        ):
            raise RuleError("test_start", "expected a group (?P<test>...) for the test's name")
        if self.test_end is not None:
            _regex("test_end", self.test_end)
            if self.test_start is None:
                raise RuleError("test_end", "expected a `test_start` as well")

    @cached_property
    def identity(self) -> str:
        """A digest of the rules that can change a crash's title, kind or severity; "" for none."""
        patterns = [replace(each, example=None) for each in self.patterns]
        if not (patterns or self.overrides or self.skip_functions):
            return ""
        text = repr((patterns, self.overrides, sorted(self.skip_functions)))
        return f"{crc32(text.encode()):08x}"

    @property
    def markers(self) -> list[Marker]:
        """`test_start` and `test_end` as the same kind of record as the built-in markers."""
        return [
            Marker(
                runner="custom",
                pattern=pattern,
                trigger=compile_user_regex(pattern).literals,
                example="",
                ends=ends,
                is_custom=True,
            )
            for pattern, ends in ((self.test_start, False), (self.test_end, True))
            if pattern
        ]

    def skips(self, function: str) -> bool:
        """Whether the function is never to be blamed."""
        return any(fnmatch.fnmatchcase(function, glob) for glob in self.skip_functions)

    def override(self, crash: Crash) -> Crash | None:
        """The crash with the severity that the overrides give it, or None if it is ignored."""
        severity = next((each.severity for each in self.overrides if each.covers(crash)), None)
        if severity == "ignore":
            return None
        return replace(crash, severity=severity) if severity else crash


def _regex(key: str, pattern: str, *, may_match_all: bool = False) -> UserRegex:
    try:
        regex = compile_user_regex(pattern)
    except ValueError as error:
        raise RuleError(key, f"expected a regular expression in RE2's syntax: {error}") from None
    if not may_match_all and regex.search("") is not None:
        raise RuleError(key, "expected a regular expression that does not match an empty line")
    return regex


def _check_choice(key: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise RuleError(key, f"expected one of {', '.join(choices)}")


def _check_title(title: str, names: set[str]) -> None:
    expected = "expected text with only these fields: " + ", ".join(
        f"{{{n}}}" for n in sorted(names)
    )
    try:
        fields = [each[1:] for each in Formatter().parse(title) if each[1] is not None]
    except ValueError:
        raise RuleError("title", expected) from None
    if not title.strip() or any(name not in names or spec or how for name, spec, how in fields):
        raise RuleError("title", expected)
