"""A user's patterns, overrides and skipped functions."""

import pickle

import pytest

from oopswatch import parse
from oopswatch.kernel import LiveParser, Override, Pattern, RuleError, Rules, keys_of_title
from tests.kernel.samples import (
    OOPS,
    SAMPLES,
    WARNING,
    chatter,
    crashes_in,
    log_of,
    stack_of,
    stamped,
)
from tests.kernel.wrappers import WRAPPERS

MESSAGE = "acme 0000:3b:00.0: FATAL: firmware halted, code 7"
MATCH = r"acme (?P<device>\S+): FATAL: (?P<what>[a-z ]+)"
ACME = Rules(patterns=(Pattern(match=MATCH, title="acme: {what}", per_machine=True),))
IN_FUNCTION = Rules(patterns=(Pattern(match=MATCH, title="acme: {what} in {function}"),))
STACK = [
    "CPU: 1 PID: 412 Comm: acmed Not tainted 6.12.4 #1",
    "Call Trace:",
    " dump_stack_lvl+0x5d/0x80",
    " acme_assert_fail+0x12/0x30 [acme]",
    " acme_poll+0x19/0x40 [acme]",
    " ret_from_fork+0x31/0x50",
]


def found(rules, *parts):
    return list(parse(log_of(*parts), rules=rules))


def test_a_pattern_is_a_crash():
    [crash] = found(ACME, stamped([*chatter(300), MESSAGE, *chatter(5)]))
    assert (crash.title, crash.kind, crash.severity) == ("acme: firmware halted", "custom", "error")
    assert (crash.device, crash.per_machine, crash.problems) == ("0000:3b:00.0", True, ())
    assert crash.report == f"{MESSAGE}\n"


@pytest.mark.parametrize("wrapper", [each for each in WRAPPERS if "fold" not in each])
def test_a_pattern_is_found_in_every_wrapper(wrapper):
    log = WRAPPERS[wrapper]([*chatter(3), MESSAGE, *chatter(3)])
    assert [each.title for each in parse(log, rules=ACME)] == ["acme: firmware halted"]


@pytest.mark.parametrize("match", [r"(?i)^ACME .* code \d$", r"^\w{4} \d{4}:"])
def test_a_pattern_with_no_literal_is_found(match):
    rules = Rules(patterns=(Pattern(match=match, title="acme"),))
    log = log_of(stamped([*chatter(300), MESSAGE, *chatter(300), MESSAGE])).replace(b"\n", b"\r\n")
    assert [each.title for each in parse(log, rules=rules)] == ["acme"] * 2


def test_a_title_takes_its_function_from_the_stack_less_the_skipped_ones():
    rules = Rules(patterns=IN_FUNCTION.patterns, skip_functions=("acme_assert_*",))
    [crash] = found(rules, stamped([MESSAGE, *STACK]))
    assert (crash.title, crash.pid) == ("acme: firmware halted in acme_poll", 412)


@pytest.mark.parametrize(("rules", "pause_s"), [(ACME, 0), (IN_FUNCTION, 5)])
def test_a_pattern_takes_nothing_from_the_crash_after_it(rules, pause_s):
    [alone] = crashes_in(stamped(WARNING.lines))
    message, warning = found(rules, stamped([MESSAGE]), stamped(WARNING.lines, 40.1 + pause_s))
    assert (message.frames, warning.title, stack_of(warning)) == ((), alone.title, stack_of(alone))


def test_a_pattern_does_not_match_the_frames_of_a_report():
    rules = Rules(patterns=(Pattern(match=r"gizmo_\w+\+0x\w+/0x\w+ \[gizmo\]$", title="gizmo"),))
    assert found(rules, stamped(OOPS.lines)) == crashes_in(stamped(OOPS.lines))


def test_a_pattern_that_backtracking_would_never_finish_is_quick():
    rules = Rules(patterns=(Pattern(match=r"acme (a+)+$", title="acme"),))
    assert found(rules, ["acme " + "a" * 5000 + "!"]) == []


def test_a_skipped_function_is_not_blamed_for_a_built_in_kind():
    [plain] = crashes_in(WARNING.lines)
    [crash] = found(Rules(skip_functions=(plain.function,)), WARNING.lines)
    assert crash.function in set(stack_of(plain)) - {plain.function}


@pytest.mark.parametrize(
    ("override", "severities"),
    [
        (Override(title=f"^{WARNING.title}$", severity="notice"), ["notice", "error"]),
        (Override(kind="page-fault", severity="ignore"), ["warning"]),
        (Override(kind="page-fault", title="^WARNING", severity="ignore"), ["warning", "error"]),
    ],
)
def test_overrides(override, severities):
    crashes = found(Rules(overrides=(override,)), stamped([*WARNING.lines, *OOPS.lines]))
    assert [each.severity for each in crashes] == severities


def test_new_rules_apply_to_a_running_parser():
    parser = LiveParser()
    parser.feed(log_of(stamped([MESSAGE, *chatter(30), *WARNING.lines])))
    parser.use(rules=ACME)
    crashes = parser.feed(log_of(stamped([MESSAGE], 41))) + parser.close()
    assert [each.title for each in crashes] == [WARNING.title, "acme: firmware halted"]


@pytest.mark.parametrize(
    ("record", "fields", "key"),
    [
        (Pattern, {"match": "(", "title": "x"}, "match"),
        (Pattern, {"match": "a(?=b)", "title": "x"}, "match"),
        (Pattern, {"match": "a*", "title": "x"}, "match"),
        (Pattern, {"match": "abc", "title": "{what}"}, "title"),
        (Pattern, {"match": "abc", "title": "{function.x}"}, "title"),
        (Pattern, {"match": "abc", "title": "{"}, "title"),
        (Pattern, {"match": "abc", "title": " "}, "title"),
        (Pattern, {"match": "abc", "title": "x", "severity": "ignore"}, "severity"),
        (Pattern, {"match": "abc", "title": "x", "example": "xyz"}, "example"),
        (Override, {"severity": "notice"}, "title"),
        (Override, {"severity": "notice", "kind": "kasn"}, "kind"),
        (Rules, {"skip_functions": ("acme_(a|b)",)}, "skip_functions"),
        (Rules, {"test_start": "START .*"}, "test_start"),
        (Rules, {"test_end": "END"}, "test_end"),
    ],
)
def test_a_mistake_names_its_key_and_what_was_expected(record, fields, key):
    with pytest.raises(RuleError, match=r"^expected ") as raised:
        record(**fields)
    assert raised.value.key == key


def test_the_identity_follows_what_can_change_a_bug():
    assert Rules().identity == Rules(test_start="(?P<test>x)").identity == ""
    assert pickle.loads(pickle.dumps(ACME)).identity == ACME.identity != IN_FUNCTION.identity


def test_a_title_alone_gives_the_alias_of_its_crash():
    for sample in (each for each in SAMPLES if each.name.startswith("kinds/")):
        [crash] = crashes_in(sample.lines)
        if crash.kind in ("kasan", "gpf", "page-fault", "hung-task", "soft-lockup", "warning"):
            assert set(keys_of_title(crash.title)) == set(crash.keys), sample.name


@pytest.mark.parametrize("word", ["FW_DEBUG", "EDAC MC", "took"])
@pytest.mark.parametrize("lines_before", [0, 40])
def test_no_shortcut_of_the_scan_hides_a_pattern(word, lines_before):
    rules = Rules(patterns=(Pattern(match=rf"{word}: (?P<what>\w+)", title="fw: {what}"),))
    log = log_of(stamped([*chatter(lines_before), f"{word}: melted"]))
    assert [each.title for each in parse(log, rules=rules)] == ["fw: melted"]
