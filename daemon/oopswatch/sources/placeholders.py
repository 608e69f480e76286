"""`{name}` in a setting: in a path it captures a label, and elsewhere it stands for one."""

import fnmatch
import re
from collections.abc import Mapping

LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
PLACEHOLDER = re.compile(rf"\{{({LABEL_NAME.pattern})\}}")

_GLOB_TOKEN = re.compile(
    rf"{PLACEHOLDER.pattern}|(?<![^/])\*\*(?:/|\Z)|\[!?+.[^]]{{0,255}}+\]|.", re.DOTALL
)
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def placeholders(text: str) -> set[str]:
    """The names that `text` has in braces."""
    return set(PLACEHOLDER.findall(text))


def fill(text: str, labels: Mapping[str, str]) -> str:
    """`text` with each placeholder replaced by its label. Unknown names stay as they are."""
    return PLACEHOLDER.sub(lambda match: labels.get(match[1], match[0]), text)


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
