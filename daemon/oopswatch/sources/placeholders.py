"""`{name}` in a source's path, where it captures a label."""

import fnmatch
import re

from oopswatch.text.placeholders import LABEL_NAME

PLACEHOLDER = re.compile(rf"\{{({LABEL_NAME.pattern})\}}")

_GLOB_TOKEN = re.compile(
    rf"{PLACEHOLDER.pattern}|(?<![^/])\*\*(?:/|\Z)|\[!?+.[^]]{{0,255}}+\]|.", re.DOTALL
)
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def as_glob(pattern: str) -> str:
    """The plain glob that finds all that `pattern` may match."""
    return PLACEHOLDER.sub("?*", pattern)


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
