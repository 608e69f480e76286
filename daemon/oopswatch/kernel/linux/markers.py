"""The lines with which test runners announce a test's start and its end on the console."""

from dataclasses import replace

from oopswatch.kernel.linux.schema import Marker

_RESULT = r"\bok \d+ (?:- )?"
_SELFTEST = r"selftests: (?P<test>[\w./-]+: [^\s#]+)"
_SUITE = r"(?P<test>[^#]*[^#\s])"
_SUBTEST = "{test}@{subtest}"
_IGT = r"\[IGT\] (?P<test>[\w-]+): "


def _start(runner: str, pattern: str, trigger: str, example: str, name: str = "{test}") -> Marker:
    return Marker(runner=runner, pattern=pattern, trigger=trigger, example=example, name=name)


def _end(runner: str, pattern: str, trigger: str, example: str, name: str = "{test}") -> Marker:
    return replace(_start(runner, pattern, trigger, example, name), ends=True)


PARALLEL_RUNNERS = frozenset({"kirk"})
"""These can run several tests at once."""

MARKERS = (
    _end("kselftest", _RESULT + _SELFTEST, "selftests:", "not ok 3 selftests: net: tls # exit=1"),
    _start("kselftest", "# " + _SELFTEST, "selftests:", "# selftests: net: tls"),
    _start(
        "kselftest",
        r"kselftest: Running tests in (?P<test>\S+)",
        "Running tests in",
        "kselftest: Running tests in net",
    ),
    # KUnit names a case only when it has ended, so the suite stands for it. A deeper indent is a
    # case with parameters.
    _start("KTAP", r"(?<! {6})# Subtest: " + _SUITE, "Subtest:", "    # Subtest: list-test"),
    _end("KTAP", _RESULT + _SUITE, "ok ", "ok 1 list-test"),
    _start("LTP", r"LTP: starting (?P<test>\S+)", "LTP:", "LTP: starting fork13 (fork13 -i 10)"),
    _start("LTP", r"\btag=(?P<test>\S+) stime=\d", "stime=", "tag=fork13 stime=1700000000"),
    _end("LTP", r"<<<(?:execution_status|test_end)>>>", "<<<", "<<<test_end>>>"),
    _start(
        "kirk",
        r"(?<!\S)(?P<test>\S+): start \(command: ",
        "(command:",
        "kirk[412]: fork13: start (command: fork13)",
    ),
    _end(
        "kirk",
        r"(?<!\S)(?P<test>\S+): end \(returncode: ",
        "(returncode:",
        "kirk[412]: fork13: end (returncode: 0)",
    ),
    # These two print a result only on their own terminal. In dmesg, a test lasts until the next.
    _start(
        "xfstests",
        r"run fstests (?P<test>\S+) at ",
        "fstests ",
        "run fstests generic/475 at 2024-03-05 09:41:07",
    ),
    _end("xfstests", r"(?P<test>\w+/\d+) +\d+s \.\.\. +\d+s", "s ... ", "generic/475 3s ...  4s"),
    _end(
        "xfstests", r"(?P<test>\w+/\d+) [\ds. ]*\[not run\]", "[not run]", "generic/475 [not run]"
    ),
    # On its first run, a test has no earlier time to show.
    *(
        _end("xfstests", rf"(?P<test>{group}/\d+) +\d+s$", f"{group}/", f"{group}/001        4s")
        for group in ("generic", "xfs", "ext4", "btrfs", "overlay")
    ),
    _end("xfstests", r"\bRan: \w+/\d", "Ran:", "Ran: generic/475 generic/476"),
    _start(
        "blktests",
        r"run blktests (?P<test>\S+) at ",
        "blktests ",
        "run blktests nvme/012 at 2024-03-05 09:41:07",
    ),
    *(
        _end(
            "blktests",
            rf"(?P<test>\w+/\d+)\b.*\) +\[{result}\]",
            f"[{result}]",
            f"nvme/012 (run mkfs) [{result}]",
        )
        for result in ("passed", "failed", "not run")
    ),
    _start("IGT", _IGT + "executing", "[IGT]", "[IGT] kms_flip: executing"),
    _start(
        "IGT",
        _IGT + r"starting subtest (?P<subtest>\S+)",
        "[IGT]",
        "[IGT] kms_flip: starting subtest plain-flip",
        _SUBTEST,
    ),
    # A dynamic subtest ends with the same words, but under its own name.
    _end(
        "IGT",
        _IGT + r"finished subtest (?P<subtest>[^\s,]+)",
        "[IGT]",
        "[IGT] kms_flip: finished subtest plain-flip, SUCCESS",
        _SUBTEST,
    ),
    _end("IGT", r"\[IGT\] [\w-]+: exiting", "[IGT]", "[IGT] kms_flip: exiting, ret=0"),
    _start(
        "LAVA run",
        r"<LAVA_SIGNAL_STARTRUN (?P<test>[^\s>]+)",
        "SIGNAL_START",
        "<LAVA_SIGNAL_STARTRUN 0_smoke 4121_1.1>",
    ),
    _end(
        "LAVA run", r"<LAVA_SIGNAL_ENDRUN ", "SIGNAL_END", "<LAVA_SIGNAL_ENDRUN 0_smoke 4121_1.1>"
    ),
    _start(
        "LAVA",
        r"<LAVA_SIGNAL_STARTTC (?P<test>[^\s>]+)",
        "SIGNAL_START",
        "<LAVA_SIGNAL_STARTTC usb>",
    ),
    _end("LAVA", r"<LAVA_SIGNAL_ENDTC (?P<test>[^\s>]+)", "SIGNAL_END", "<LAVA_SIGNAL_ENDTC usb>"),
)
"""The first to match a line decides."""
