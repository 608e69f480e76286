"""The result of `parse` or `run` as JUnit XML, which every CI system can show."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import click

from oopswatch.cli.logs.tally import TalliedBug, Tally
from oopswatch.cli.logs.verdict import Verdict
from oopswatch.cli.options import PATH
from oopswatch.cli.render import render_crash
from oopswatch.kernel import Crash
from oopswatch.runner.findings import Finding
from oopswatch.text import counted, listed, printable

junit_option = click.option(
    "--junit", metavar="FILE", type=PATH, help="Write the result as JUnit XML."
)


class Check(NamedTuple):
    """A test case for something other than a bug, such as that the command ran to its end."""

    name: str
    problem: str | None = None
    """None if it passed. The first line is the message."""
    result: Literal["error", "failure", "skipped"] = "error"
    """What a problem counts as."""


class JUnit:
    """Collects crashes by bug and title, so that a test case keeps its name from run to run."""

    def __init__(self, verdict: Verdict, findings: Iterable[Finding] = ()) -> None:
        self._verdict, self._tally = verdict, Tally()
        self._cases: dict[tuple[int, str], TalliedBug] = {}
        self._new: dict[TalliedBug, Crash] = {}
        for finding in findings:
            self.add(finding)

    def add(self, finding: Finding) -> None:
        """Count a crash."""
        crash, bug = finding.crash, self._tally.add(finding)
        case = TalliedBug(bug.grouping, bug.number, crash)
        case = self._cases.setdefault((bug.number, crash.title), case)
        case.add(crash, finding.times)
        if self._verdict.is_new(crash):
            self._new.setdefault(case, crash)

    def xml(self, checks: Sequence[Check], duration_s: float) -> str:
        """A test case for each check, and then one for each title."""
        seconds = f"{duration_s:.3f}"
        suite = Element("testsuite", name="oopswatch", time=seconds)
        suite.extend([*map(_check_case, checks), *map(self._bug_case, self._cases.values())])
        suite[0].set("time", seconds)
        counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
        totals = {name: str(len(suite.findall(path))) for name, path in counts.items()}
        suite.attrib |= totals | {"skipped": str(len(suite.findall("*/skipped")))}
        root = Element("testsuites", totals, time=seconds)
        root.append(suite)
        indent(root)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'

    def _bug_case(self, bug: TalliedBug) -> Element:
        crash = self._new.get(bug, bug.example)
        text = click.unstyle(render_crash(crash, with_report=True))
        seen = f"seen {counted(bug.count, 'time')}{_during(bug.test_names)}"
        case = _case(f"oopswatch.{crash.kind}", bug.name)
        if bug in self._new:
            message = printable(f"{bug.name}, {seen}")
            SubElement(case, "failure", message=message, type=crash.severity).text = text
            return case
        reason = self._verdict.why_it_passes(crash)
        if self._verdict.now_panics(replace(crash, panicked=bug.panicked)):
            reason += " that now panics"
        SubElement(case, "skipped", message=printable(f"{reason}, {seen}"))
        SubElement(case, "system-out").text = text
        return case


def unfinished_xml() -> str:
    """What the file says until the result is known, and so if the command is killed."""
    return JUnit(Verdict(None, None)).xml([Check("command", "oopswatch did not finish.")], 0)


def _check_case(check: Check) -> Element:
    case = _case("oopswatch", check.name)
    if check.problem:
        message, _, details = printable(check.problem, keep="\n\t").partition("\n")
        SubElement(case, check.result, message=message).text = details or None
    return case


def _case(classname: str, name: str) -> Element:
    """Console text is made printable, since XML cannot hold most control characters at all."""
    return Element("testcase", classname=classname, name=printable(name), time="0")


def _during(tests: Iterable[str]) -> str:
    return f", during {names}" if (names := listed(tests)) else ""
