"""Gives a record that an earlier release wrote the values that the parser now finds."""

from dataclasses import replace

from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.events.doubts import doubts_behind
from oopswatch.kernel.stream.parser import parse

_ADDED = (
    *("suspects", "message", "source_line", "build_ids", "out_of_tree"),
    *("frames_label", "faulting_frame", "fault_position"),
)


def upgraded(crash: Crash) -> Crash:
    """The record as it is, unless it lacks a symptom. All that it already holds stays."""
    if crash.symptom is not None:
        return crash
    again = (each for each in parse(crash.report) if each.kind == crash.kind)
    found = next(again, crash)
    symptom = crash.title.rsplit(" in ", 1)[0] if crash.function else found.symptom
    return replace(
        crash,
        symptom=symptom or crash.title,
        file=crash.file or found.file,
        subsystem=crash.subsystem or found.subsystem,
        doubts=doubts_behind(crash.problems),
        **{name: getattr(found, name) for name in _ADDED},
    )
