"""Real tangles, against the labels that the kernel's own caller ids gave them."""

import json
from collections import Counter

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


def test_real_code_paths_are_mostly_right_and_seldom_wrong_in_silence():
    """Both headers of a log name one function, so either crash may have either stack."""
    pairs = list(pairs_in("lab-paths"))
    labelled = [(name, label["frames"]) for name, label, _ in pairs]
    scores = Counter(
        ((name, stack_of(crash)) in labelled, crash.ambiguous) for name, _, crash in pairs
    )
    assert scores[True, False] + scores[True, True] >= 0.88 * len(pairs)
    assert scores[True, False] >= 0.65 * len(pairs)
    assert scores[False, False] <= 0.01 * len(pairs)
