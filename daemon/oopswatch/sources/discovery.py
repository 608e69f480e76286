"""The consoles of a source that finds machines: a journal's hosts, senders, cloud instances."""

from oopswatch.sources.base import Console


def member_name(parent: Console, scheme: str, machine: str) -> str:
    """`SCHEME:MACHINE`, or `NAME/MACHINE` if the source was given a name."""
    name = parent.settings.name
    return f"{name}/{machine}" if name else f"{scheme}:{machine}"
