"""`{name}` in a setting stands for a value, and `{{name}}` for the text `{name}`."""

import fnmatch
import re
from collections.abc import Callable

LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_PLACEHOLDER = re.compile(rf"\{{(\{{{LABEL_NAME.pattern}\}})\}}|\{{({LABEL_NAME.pattern})\}}")

IN_PATH = re.compile(rf"\{{({LABEL_NAME.pattern})\}}")
"""In a source's path, `{name}` is a wildcard that captures a label."""

_GLOB_TOKEN = re.compile(
    rf"{IN_PATH.pattern}|(?<![^/])\*\*(?:/|\Z)|\[!?+.[^]]{{0,255}}+\]|.", re.DOTALL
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


def as_glob(pattern: str) -> str:
    """The plain glob that finds all that `pattern` may match."""
    return IN_PATH.sub("?*", pattern)


def as_regex(pattern: str) -> re.Pattern[str]:
    """A regular expression for the paths that `pattern` matches, with a group for each label."""
    seen: set[str] = set()

    def translate(token: re.Match[str]) -> str:
        text, name = token[0], token[1]
        if name in seen:
            return f"(?P={name})"
        if name:
            seen.add(name)
            return f"(?P<{name}>[^/]+)"
        if text.startswith("[") and len(text) > 1:
            return fnmatch.translate(text).removesuffix(r"\Z").removesuffix(r"\z")
        return _WILDCARDS.get(text) or re.escape(text)

    return re.compile(_GLOB_TOKEN.sub(translate, pattern), re.DOTALL)
