"""`{name}` in a webhook's URL or an action's command. `{{name}}` stands for the text `{name}`."""

import re
from collections.abc import Callable, Mapping

from oopswatch.store.alerting.outbox import Pending
from oopswatch.text import printable

BUILT_IN = ("console", "event", "alert_id", "bug_id", "crash_id")
"""Besides these, only labels fill placeholders. Nothing that a console printed does."""

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\}|[A-Za-z_]\w*)\}", re.ASCII)


class PlaceholderError(Exception):
    """An alert has no usable value for a placeholder. The message is for people."""


def names_in(text: str) -> set[str]:
    """The names of the text's placeholders."""
    return {name for name in _PLACEHOLDER.findall(text) if not name.startswith("{")}


def values_for(pending: Pending) -> dict[str, str | None]:
    """What an alert's placeholders are filled with."""
    content = pending.alert.content
    bug, crash, source = (content.get(key) or {} for key in ("bug", "crash", "source"))
    console = crash.get("source") or source.get("name")
    built_in = (console, pending.alert.event, pending.id, bug.get("id"), crash.get("id"))
    return {**dict(zip(BUILT_IN, built_in, strict=True)), **(crash or source).get("labels", {})}


def fill(text: str, values: Mapping[str, str | None], escape: Callable[[str], str] = str) -> str:
    """The text with each placeholder replaced by its escaped value."""

    def replace(found: re.Match[str]) -> str:
        name = found[1]
        return name if name.startswith("{") else escape(_checked(name, values.get(name)))

    return _PLACEHOLDER.sub(replace, text)


def _checked(name: str, value: str | None) -> str:
    """Labels can come from file names and other machines, so a value is not trusted."""
    if not value:
        missing = "this alert has none" if name in BUILT_IN else "the console has no such label"
        raise PlaceholderError(f"cannot fill {{{name}}}: {missing}")
    if value.startswith("-") or not value.isprintable() or {".", ".."} & set(value.split("/")):
        raise PlaceholderError(
            f"cannot fill {{{name}}} with `{printable(value[:80])}`: a value may not start with -, "
            "have . or .. as a part of a path, or hold control characters"
        )
    return value
