"""The test that was running, and the facts of the boot in which a crash happened."""

from datetime import UTC, datetime

import pytest

from oopswatch import parse
from oopswatch.kernel import LiveParser, Rules, RunningKernel
from tests.kernel.samples import OOPS, WARNING, chatter, crashes_in, log_of, stamped

RELEASE = crashes_in(WARNING.lines)[0].kernel
GCC = "gcc (Debian 12.2.0-14) 12.2.0"
BANNER = f"Linux version {RELEASE} (ci@build) ({GCC}, GNU ld (GNU Binutils) 2.40) #1 SMP"
BOOT = stamped([BANNER, "Command line: ro", "Kernel command line: ro console=ttyS0"], 0)

RUNNERS = [
    ("list-test", ["    # Subtest: list-test", "    ok 1 list_add"], ["not ok 1 list-test"]),
    ("mm", ["    # Subtest: mm", "        # Subtest: sizes", "    ok 1 sizes"], ["ok 2 mm # SKIP"]),
    ("net: tls", ["# selftests: net: tls", "# ok 1 tls.sendfile"], ["ok 3 selftests: net: tls"]),
    ("fork13", ["<<<test_start>>>", "tag=fork13 stime=1700000000"], ["<<<test_end>>>"]),
    ("fork13", ["LTP: starting fork13 (fork13 -i 10)"], ["<<<execution_status>>>"]),
    ("fork13", ["kirk[7]: fork13: start (command: x)"], ["kirk[7]: fork13: end (returncode: 0)"]),
    ("generic/475", ["run fstests generic/475 at 2024-03-05 09:41:07"], ["Ran: generic/475"]),
    ("nvme/012", ["run blktests nvme/012 at 2024-03-05 09:41:07"], ["nvme/012 (mkfs) [passed]"]),
    ("xfs/001", ["run fstests xfs/001 at 2024-03-05 09:41:07"], ["xfs/001 3s ...  4s"]),
    ("generic/001", ["run fstests generic/001 at 2024-03-05 09:41:07"], ["generic/001        4s"]),
    ("DRM buddy tests", ["    # Subtest: DRM buddy tests"], ["ok 1 DRM buddy tests"]),
    (
        "a@b",
        ["[IGT] a: starting subtest b", "[IGT] a: finished subtest c, FAIL"],
        ["reboot: Power down"],
    ),
    ("kms_flip@a", ["[IGT] kms_flip: starting subtest a"], ["[IGT] kms_flip: exiting, ret=0"]),
    ("usb", ["<LAVA_SIGNAL_STARTTC usb>"], ["<LAVA_SIGNAL_ENDTC usb>"]),
]


def blamed_tests(*parts, rules=None):
    return [each.test for each in parse(log_of(*parts), rules=rules)]


@pytest.mark.parametrize(("name", "start", "end"), RUNNERS)
@pytest.mark.parametrize("gap", [0, 300])
@pytest.mark.parametrize("clock", [list, stamped])
def test_a_test_is_blamed_until_it_has_ended(name, start, end, gap, clock):
    lines = [*start, *chatter(gap), *WARNING.lines, *end, *chatter(gap), *OOPS.lines]
    assert blamed_tests(clock(lines)) == [name, None]


def test_the_innermost_test_is_blamed():
    lines = ["<LAVA_SIGNAL_STARTTC ltp>", "LTP: starting a", "LTP: starting b", *WARNING.lines]
    assert blamed_tests(stamped([*lines, "<<<test_end>>>", *OOPS.lines])) == ["b", "ltp"]


def test_a_boot_ends_every_test():
    assert blamed_tests(["LTP: starting a"], BOOT, stamped(WARNING.lines)) == [None]


def test_each_host_runs_its_own_test():
    def host(name, lines):
        return [f"Mar  5 09:41:07 {name} kernel: {line}" for line in lines]

    starts = [*host("a", ["LTP: starting one"]), *host("b", ["LTP: starting two"])]
    assert blamed_tests(starts, host("a", WARNING.lines)) == ["one"]


def test_a_users_own_markers():
    rules = Rules(test_start=r"^=== RUN (?P<test>\S+)", test_end=r"^--- (?:PASS|FAIL)")
    lines = ["=== RUN TestReset", *chatter(300), *WARNING.lines, "--- FAIL", *OOPS.lines]
    assert blamed_tests(stamped(lines), rules=rules) == ["TestReset", None]


@pytest.mark.parametrize("gap", [0, 300])
def test_a_checkpoint_keeps_the_test_and_the_boot(gap):
    before = log_of(BOOT, stamped(["LTP: starting a", "LTP: starting b", *chatter(gap)], 5))
    parser = LiveParser()
    parser.feed(before)
    start = parser.checkpoint()
    parser = LiveParser(start=start)
    [crash] = parser.feed(before[start.offset :] + log_of(stamped(WARNING.lines))) + parser.close()
    assert (crash.test, crash.banner, crash.compiler) == ("b", BANNER, GCC)
    assert crash.command_line == "ro console=ttyS0"


@pytest.mark.parametrize(
    "before", [[line.replace(RELEASE, "5.4.0") for line in BOOT], [*BOOT, "reboot: Power down"]]
)
def test_another_boots_facts_are_not_given(before):
    [crash] = crashes_in(before, stamped(WARNING.lines))
    assert (crash.banner, crash.compiler, crash.command_line) == (None, None, None)


def test_the_running_kernel_is_known_with_no_crash_and_after_a_restart():
    parser = LiveParser()
    assert parser.kernel is None
    parser.feed(log_of(BOOT, chatter(300)))
    assert parser.deadline is None
    restarted = LiveParser(start=parser.checkpoint())
    assert parser.kernel == restarted.kernel == RunningKernel(RELEASE, BANNER)


def test_a_report_names_the_running_kernel_too():
    parser = LiveParser()
    parser.feed(log_of(WARNING.lines))
    parser.tick(5)
    assert parser.kernel == RunningKernel(RELEASE, None)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["SeaBIOS (version 1.16.2)", "Booting from ROM..."], False),
        (stamped(chatter(1)), False),
        (["Linux version 6.1.0 (u@h) (gcc) #1"], True),
        (stamped(["Linux version 6.1.0 (u@h) (gcc) #1"]), True),
        (["Linux version 6.1.0 (u@h) (gcc) #1", *stamped(["reboot: Power down"])], False),
    ],
)
def test_whether_a_kernel_printed_its_banner(lines, expected):
    parser = LiveParser()
    for byte in log_of(lines):
        parser.feed(bytes([byte]))
    parser.close()
    assert parser.saw_boot is expected


def test_a_syslog_date_gets_its_year_from_when_the_log_was_written():
    log = log_of(f"Dec 30 09:41:07 node7 kernel: {line}" for line in WARNING.lines)
    [crash] = parse(log, written_by=datetime(2025, 1, 2, tzinfo=UTC))
    assert crash.time.startswith("2024-12-30T09:41:07")


def test_of_parallel_tests_one_that_still_runs_is_blamed():
    starts = [f"kirk[7]: {name}: start (command: x)" for name in ("fork13", "abs01")]
    lines = [*starts, "kirk[7]: abs01: end (returncode: 0)", *WARNING.lines]
    assert blamed_tests(stamped(lines)) == ["fork13"]
