"""Real tangles, against the labels that the kernel's own caller ids gave them."""

import json

import pytest

from oopswatch import parse
from tests.kernel.samples import stack_of
from tests.support.logs import DATA


def pairs_in(folder):
    """Each label, with the crash that has its header line."""
    for case in json.loads((DATA / folder / "cases.json").read_text()):
        crashes = parse((DATA / folder / case["file"]).read_bytes())
        crashes = [each for each in crashes if each.severity != "notice"]
        assert len(crashes) == len(case["crashes"]), case["file"]
        for label in case["crashes"]:
            [crash] = [each for each in crashes if label["header_line"] in each.lines]
            yield case["file"], label, crash


@pytest.mark.parametrize("folder", ["lab-tagged", "lab-chatter"])
def test_a_crash_has_its_own_lines_and_no_others(folder):
    for name, label, crash in pairs_in(folder):
        assert set(crash.lines) - set(label["optional_lines"]) == set(label["lines"]), name
        assert (crash.function, crash.pid) == (label["function"], label["pid"]), name
        assert (stack_of(crash), crash.ambiguous) == (label["frames"], False), name


# By the start of their names: the logs whose two stacks cannot be told apart, and those besides
# them in which a crash is marked ambiguous.
UNDECIDED = {
    "lab-stacks": ("smp-31", "smp-23 smp-33"),
    "lab-rewoven": ("10 15 30 32", "06 14 29 33 34"),
    "lab-paths": ("14 15", "01 04 09 16 17 29 34 36 47 54 60 68 69"),
}


@pytest.mark.parametrize("folder", UNDECIDED)
def test_overlapping_stacks_are_right_or_marked_ambiguous(folder):
    undecided, doubted = (tuple(each.split()) for each in UNDECIDED[folder])
    pairs = list(pairs_in(folder))
    for name, label, crash in pairs:
        # In lab-paths both headers of a log name one function, so either may have either stack.
        labels = [each for log, each, _ in pairs if log == name and folder == "lab-paths"]
        if stack_of(crash) not in [each["frames"] for each in labels or [label]]:
            assert name.startswith(undecided)
            assert crash.ambiguous, name
            assert "Another CPU printed a stack" in " ".join(crash.problems)
        assert not crash.ambiguous or name.startswith(undecided + doubted)
    assert any(frame.doubtful for _, _, crash in pairs for frame in crash.frames)
