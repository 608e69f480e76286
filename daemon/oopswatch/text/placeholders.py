"""`{name}` in a setting stands for a value, and `{{name}}` for the text `{name}`."""

import re
from collections.abc import Callable

LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_PLACEHOLDER = re.compile(rf"\{{(\{{{LABEL_NAME.pattern}\}})\}}|\{{({LABEL_NAME.pattern})\}}")


def names_in(text: str) -> set[str]:
    """The names of the text's placeholders."""
    return {name for _, name in _PLACEHOLDER.findall(text) if name}


def fill(text: str, value_of: Callable[[str], str | None], *, unescape: bool = True) -> str:
    """The text with each placeholder replaced by its value. One with none stays as it is."""

    def replace(found: re.Match[str]) -> str:
        value = value_of(found[2]) if found[2] else found[1] if unescape else None
        return found[0] if value is None else value

    return _PLACEHOLDER.sub(replace, text)
