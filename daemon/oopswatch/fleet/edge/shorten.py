"""Ever shorter forms of a message, for one that is above the server's limit."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from oopswatch.consoles.status import STATES

Content = Mapping[str, Any]

EXCERPT_CUT = "The console lines around it were shortened to fit the fleet's message size."
REPORT_CUT = "The report was shortened to fit the fleet's message size."

_CHARS_PER_ENTRY = 40  # About what a frame takes in a report, so that both end near one place.


def crash_forms(content: Content) -> Iterator[Content]:
    """The whole message, then with ever fewer raw lines, then with an ever shorter report."""
    yield content
    crash, lines = content["crash"], content["lines"]
    for keep in _halves(len(lines)):
        content = {
            **content,
            "crash": crash | {"problems": [*crash["problems"], EXCERPT_CUT]},
            "lines": lines[:keep],
        }
        yield content
    for keep in _halves(len(crash["report"])):
        yield {**content, "crash": _cut(crash, keep)}


def state_forms(content: Content) -> Iterator[Content]:
    """The whole heartbeat, then with ever fewer consoles. Those that are down are cut last."""
    yield content
    consoles = sorted(content["consoles"], key=lambda each: STATES.index(each["state"]))
    for keep in _halves(len(consoles)):
        yield {**content, "consoles": consoles[:keep], "omitted": len(consoles) - keep}


def _cut(crash: dict[str, Any], chars: int) -> dict[str, Any]:
    entries = chars // _CHARS_PER_ENTRY
    traces = [each | {"frames": each["frames"][:entries]} for each in crash["traces"][:entries]]
    return crash | {
        "report": crash["report"][: crash["report"].rfind("\n", 0, chars) + 1],
        "frames": crash["frames"][:entries],
        "traces": traces,
        "modules": crash["modules"][:entries],
        "registers": dict(islice(crash["registers"].items(), entries)),
        "user_registers": dict(islice(crash["user_registers"].items(), entries)),
        "lines": [],
        "complete": False,
        "problems": [*crash["problems"], REPORT_CUT],
    }


def _halves(count: int) -> Iterator[int]:
    while count:
        count //= 2
        yield count
