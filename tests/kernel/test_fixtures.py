"""Each kind and architecture, alone and under what consoles do to reports."""

import pytest

from oopswatch import parse
from oopswatch.kernel import KINDS, excerpt_of
from tests.kernel.samples import (
    BOOT,
    SAMPLES,
    chatter,
    crashes_in,
    every_sample,
    log_of,
    stack_of,
    stamped,
)
from tests.kernel.wrappers import WRAPPERS

WITHOUT_A_REPORT = {"unexpected-reboot", "console-silent", "custom"}
ARCHITECTURES = {
    *("x86_64", "i386", "arm64", "arm", "riscv", "powerpc", "s390", "mips", "loongarch"),
    *("sparc", "parisc"),
}
PLAIN_STACKS = {each.name: stack_of(crashes_in(each.lines)[0]) for each in SAMPLES}

KNOWN_GAPS = {
    # Its message is whatever line comes next.
    ("journalctl -o json-pretty", "rust-panic"),
    ("journalctl -o export", "rust-panic"),
}


def facts_about(crash):
    record = crash.to_dict()
    return record | {
        "stack": stack_of(crash),
        "top_frame": next(iter(record["frames"]), {}),
        "traces": [trace.label for trace in crash.traces],
    }


def test_every_kind_and_architecture_has_a_fixture():
    assert {each.expected.get("kind") for each in SAMPLES} >= KINDS.keys() - WITHOUT_A_REPORT
    assert {each.expected.get("arch") for each in SAMPLES} >= ARCHITECTURES


@every_sample
def test_what_is_found(sample):
    [crash] = crashes_in(stamped(sample.lines))
    facts = facts_about(crash)
    for name, expected in sample.expected.items():
        found = facts[name]
        if isinstance(expected, dict):
            found = {key: found.get(key) for key in expected}
        assert found == expected, name
    assert (crash.complete, crash.ambiguous, crash.problems) == (True, False, ())
    assert list(filter(None, crash.report.splitlines())) == list(filter(None, sample.lines))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_changes_neither_title_nor_stack(wrapper):
    for sample in SAMPLES:
        if (wrapper, sample.expected.get("kind")) in KNOWN_GAPS:
            continue
        found = [(each.title, stack_of(each)) for each in parse(WRAPPERS[wrapper](sample.lines))]
        assert found == [(sample.title, PLAIN_STACKS[sample.name])], sample.name


@every_sample
def test_chatter_between_all_its_lines_is_left_out(sample):
    [plain] = crashes_in(stamped(sample.lines))
    noise = chatter(len(sample.lines))
    woven = [line for pair in zip(sample.lines, noise, strict=True) for line in pair]
    [crash] = crashes_in(stamped(woven))
    assert (crash.kind, crash.frames, crash.registers) == (
        plain.kind,
        plain.frames,
        plain.registers,
    )
    if crash.kind != "rust-panic":  # Its message is free text, like the chatter.
        assert crash.title == sample.title
        assert not set(noise) & set(crash.report.splitlines())


@every_sample
def test_a_report_that_is_cut_off_is_still_one_crash(sample):
    lines = stamped(sample.lines)
    [whole] = crashes_in(lines)
    header = log_of(lines)[: whole.offset].count(b"\n")
    for size in range(header + 1, len(lines)):
        [crash] = crashes_in(lines[:size])
        assert crash.complete or crash.problems
        # Nothing marks the end of a leak's trace.
        assert crash.frames == whole.frames or not crash.complete or crash.kind == "memory-leak"


@every_sample
@pytest.mark.parametrize("clock", [list, stamped])
def test_each_turn_of_a_crash_loop_is_the_same_crash(sample, clock):
    [once] = crashes_in(sample.lines)
    crashes = crashes_in(clock([*sample.lines, *(BOOT if once.panicked else ())] * 4))
    found = [(each.title, each.frames, each.report.strip(), each.ambiguous) for each in crashes]
    if once.per_machine and not once.panicked:  # A burst of one fault is one incident.
        assert [each.title for each in crashes] == [once.title]
    else:
        assert found == [(once.title, once.frames, once.report.strip(), False)] * 4


@every_sample
def test_its_excerpt_gives_the_same_crash_again(sample):
    [crash] = crashes_in(stamped([*chatter(30), *sample.lines, *chatter(30)]))
    [again] = parse(excerpt_of(crash).text)
    assert (again.keys, again.report) == (crash.keys, crash.report)


def test_different_reports_in_a_row_keep_their_own_lines():
    survivors = [each for each in SAMPLES if not crashes_in(each.lines)[0].panicked]
    alone = [crashes_in(stamped(each.lines))[0] for each in survivors]
    crashes = crashes_in(stamped([line for each in survivors for line in each.lines]))
    assert [each.title for each in crashes] == [each.title for each in alone]
    assert [each.report.strip() for each in crashes] == [each.report.strip() for each in alone]
