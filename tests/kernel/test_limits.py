"""Bad input raises nothing, and past a limit the result is marked and counted."""

import random

from oopswatch import parse
from oopswatch.kernel import LiveParser, limits
from tests.kernel.samples import OOPS, SAMPLES, WARNING, log_of, stamped

CUT = "The report was cut: it is too long, or too many others were printed at once."


def read(*chunks):
    parser = LiveParser()
    crashes = [crash for chunk in chunks for crash in parser.feed(chunk)] + parser.close()
    return crashes, +parser.limits_hit


def test_a_crash_is_found_between_binary_junk():
    junk = random.Random(0).randbytes(200_000)
    crashes, _ = read(junk, b"\n", log_of(stamped(OOPS.lines)), junk)
    assert [each.title for each in crashes] == [OOPS.title]


def test_nuls_and_invalid_utf8_do_not_hide_a_line():
    log = log_of(stamped(WARNING.lines)).replace(b"\n", b"\n\0\0").replace(b"twice", b"\xff\xfe")
    [crash] = parse(log)
    assert (crash.title, crash.complete) == (WARNING.title, True)
    assert "gizmo: suspended \ufffd\ufffd" in crash.report


def test_damaged_reports_raise_nothing():
    chance = random.Random(0)
    for sample in SAMPLES:
        log = bytearray(log_of(stamped(sample.lines)))
        for _ in range(20):
            at = chance.randrange(len(log))
            log[at : at + chance.randrange(9)] = chance.choice(
                (b"", b"\n", b"9" * 30, b"{}", b"\xff")
            )
        assert all(crash.title.isascii() and crash.title for crash in parse(bytes(log)))


def test_an_endless_line_is_skipped_and_offsets_stay_true():
    crashes, hit = read(*[b"x" * 1_000_000] * 5, b"\n", log_of(OOPS.lines))
    assert [(each.title, each.offset) for each in crashes] == [(OOPS.title, 5_000_001)]
    assert hit == {"line_length": 1}


def test_a_long_line_of_a_report_loses_its_middle():
    lines = [line + " m" * 9000 if "Modules" in line else line for line in WARNING.lines]
    [crash], hit = read(log_of(stamped(lines)))
    assert crash.problems == ("A line was too long, and has lost its middle.",)
    assert " [...] " in crash.report
    assert hit == {"line_length": 1}


def test_a_report_that_never_ends_is_cut():
    frames = [" gizmo_walk+0x42/0x100"] * (3 * limits.MAX_REPORT_LINES)
    [crash, after], hit = read(log_of(WARNING.lines[:-4], frames, OOPS.lines))
    assert (crash.title, crash.problems, after.title) == (WARNING.title, (CUT,), OOPS.title)
    assert len(crash.lines) <= limits.MAX_REPORT_LINES + 2
    assert hit == {"report_lines": 1}


def test_a_report_of_huge_lines_is_cut():
    frames = [f" {'f' * 8000}+0x42/0x100"] * 400
    [crash], hit = read(log_of(WARNING.lines[:-4], frames))
    assert crash.problems == (CUT,)
    assert hit == {"report_lines": 1}


def test_too_many_open_dumps_are_all_reported():
    count = limits.MAX_OPEN_DUMPS + 3
    crashes, hit = read(
        log_of(*(stamped(OOPS.lines[:2], 40 + n / 10, f"T{n}") for n in range(count)))
    )
    assert len(crashes) == count
    assert [each.problems[0] == CUT for each in crashes] == [True] * 3 + [False] * (count - 3)
    assert hit == {"open_dumps": 3}


def test_hosts_beyond_the_limit_still_have_their_crashes(monkeypatch):
    monkeypatch.setattr("oopswatch.kernel.limits.MAX_HOSTS", 4)
    crashes, hit = read(log_of(f"Mar  5 09:41:07 h{n} kernel: {OOPS.lines[0]}" for n in range(6)))
    assert [each.host for each in crashes] == [f"h{n}" for n in range(6)]
    assert hit == {"hosts": 2}
