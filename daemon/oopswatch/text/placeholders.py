"""`{name}` in a setting stands for a value, and `{{name}}` for the text `{name}`.

In a source's path, `{name}` is a wildcard that captures a label.
"""

import fnmatch
import re
from collections.abc import Callable

LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_SYNTAX = r"\{{(\{{{0}\}})\}}|\{{({0})\}}"
"""Given the form of a name. The first group is an escaped text, and the second a name."""

_PLACEHOLDER = re.compile(_SYNTAX.format(LABEL_NAME.pattern))
_FIELD = re.compile(_SYNTAX.format("[^{}]+"))
_GLOB_TOKEN = re.compile(
    rf"{_PLACEHOLDER.pattern}|(?<![^/])\*\*(?:/|\Z)|\[!?+.[^]]{{0,255}}+\]|.", re.DOTALL
)
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def names_in(text: str) -> set[str]:
    """The names of the text's placeholders."""
    return {name for _, name in _PLACEHOLDER.findall(text) if name}


def fill(text: str, value_of: Callable[[str], str | None], *, unescape: bool = True) -> str:
    """The text with each placeholder replaced by its value. One with none stays as it is."""

    def replace(found: re.Match[str]) -> str:
        value = value_of(found[2]) if found[2] else found[1] if unescape else None
        return found[0] if value is None else value

    return _PLACEHOLDER.sub(replace, text)


def fill_fields(text: str, value_of: Callable[[str], str]) -> str:
    """`fill`, where the names are another service's, such as `issue.0.id`."""
    return _FIELD.sub(lambda found: found[1] or value_of(found[2]), text)


def as_glob(pattern: str, wildcard: str = "?*") -> str:
    """The plain glob that finds all that a path with placeholders may match."""
    return _PLACEHOLDER.sub(lambda found: found[1] or wildcard, pattern)


def as_regex(pattern: str) -> re.Pattern[str]:
    """A regular expression for the paths that `pattern` matches, with a group for each label."""
    seen: set[str] = set()

    def translate(token: re.Match[str]) -> str:
        text, name = token[1] or token[0], token[2]
        if name in seen:
            return f"(?P={name})"
        if name:
            seen.add(name)
            return f"(?P<{name}>[^/]+)"
        if text.startswith("[") and len(text) > 1:
            return fnmatch.translate(text).removesuffix(r"\Z").removesuffix(r"\z")
        return _WILDCARDS.get(text) or re.escape(text)

    return re.compile(_GLOB_TOKEN.sub(translate, pattern), re.DOTALL)
