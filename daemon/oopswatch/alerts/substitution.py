"""Filling the placeholders of a webhook's URL or an action's command.

Labels can come from file names and from other machines, so no value is trusted.
"""

import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

from oopswatch.store import Pending
from oopswatch.text import printable
from oopswatch.text.placeholders import fill

BUILT_IN = ("console", "event", "alert_id", "bug_id", "crash_id")
"""Besides these, only labels fill placeholders. Nothing that a console printed does."""

_URL_PARTS = re.compile(r"([^/]*//[^/?#]*)([^?#]*)(.*)")
"""The scheme and server, the path, and the query. Unlike `urlsplit`, it loses no character."""

_DOT_SEGMENTS = {".", ".."}

Values = Mapping[str, str | None]


class PlaceholderError(Exception):
    """An alert has no usable value for a placeholder. The message is for people."""


def values_for(pending: Pending) -> Values:
    """What an alert's placeholders are filled with."""
    content = pending.alert.content
    bug, crash, source = (content.get(key) or {} for key in ("bug", "crash", "source"))
    console = crash.get("source") or source.get("name")
    built_in = (console, pending.alert.event, pending.id, bug.get("id"), crash.get("id"))
    return {
        **dict(zip(BUILT_IN, built_in, strict=True)),
        **(crash or source or content).get("labels", {}),
    }


def fill_argument(argument: str, values: Values) -> str:
    """A command's argument, with each placeholder replaced by its value."""
    return _fill(argument, values, _as_argument)


def fill_url(url: str, values: Values) -> str:
    """A URL, with the placeholders in its path and query replaced by their encoded values.

    In the query, braces that name no value are kept: services have their own uses for them.
    """
    _, server, path, query, _ = _URL_PARTS.split(url, maxsplit=1)
    query = fill(query, lambda name: _encoded(values.get(name) or "") or None, unescape=False)
    return server + _fill(path, values, _as_path_segment) + query


def _fill(text: str, values: Values, convert: Callable[[str], str]) -> str:
    def value_of(name: str) -> str:
        if not (value := values.get(name)):
            missing = "this alert has none" if name in BUILT_IN else "the console has no such label"
            raise PlaceholderError(f"cannot fill {{{name}}}: {missing}")
        try:
            return convert(value)
        except ValueError as error:
            shown = printable(value[:80])
            raise PlaceholderError(f"cannot fill {{{name}}} with `{shown}`: {error}") from None

    return fill(text, value_of)


def _as_argument(value: str) -> str:
    if value.startswith("-"):
        raise ValueError("it starts with -, as an option does")
    if not value.isprintable():
        raise ValueError("it holds a control character")
    if _DOT_SEGMENTS.intersection(value.split("/")):
        raise ValueError("it has . or .. as a part of a path")
    return value


def _as_path_segment(value: str) -> str:
    if value in _DOT_SEGMENTS:
        raise ValueError("it would lead to another path")
    return _encoded(value)


def _encoded(value: str) -> str:
    return quote(value, safe="", errors="surrogateescape")
