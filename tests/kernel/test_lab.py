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


@pytest.mark.parametrize(("folder", "share"), [("lab-stacks", 0.93), ("lab-rewoven", 0.85)])
def test_overlapping_stacks_are_mostly_right_and_never_wrong_in_silence(folder, share):
    pairs = list(pairs_in(folder))
    wrong = {name: crash for name, label, crash in pairs if stack_of(crash) != label["frames"]}
    assert sum(stack_of(crash) == label["frames"] for _, label, crash in pairs) >= share * len(
        pairs
    )
    for name, crash in wrong.items():
        assert crash.ambiguous, name
        assert "Another CPU printed a stack" in " ".join(crash.problems)
    assert not wrong or any(frame.doubtful for crash in wrong.values() for frame in crash.frames)
