"""The result of `oopswatch run` as JUnit XML, which every CI system can show."""

from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import click

from oopswatch.cli.render import render_crash
from oopswatch.cli.terminal import counted, printable
from oopswatch.cli.verdict import Verdict
from oopswatch.runner import Finding


def junit_xml(
    findings: Sequence[Finding], verdict: Verdict, trouble: str | None, duration_s: float
) -> str:
    """One test case for the command, which fails with its `trouble`, and one for each bug."""
    seconds = f"{duration_s:.3f}"
    suite = Element("testsuite", name="oopswatch", time=seconds)
    command = SubElement(suite, "testcase", classname="oopswatch", name="command", time=seconds)
    if trouble:
        SubElement(command, "error", message=printable(trouble))
    by_title = defaultdict(list)
    for finding in findings:
        by_title[finding.crash.title].append(finding)
    suite.extend(_bug_case(same, verdict) for same in by_title.values())
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    totals = {name: str(len(suite.findall(path))) for name, path in counts.items()}
    suite.attrib |= totals | {"skipped": str(len(suite.findall("*/skipped")))}
    root = Element("testsuites", totals, time=seconds)
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _bug_case(same: Sequence[Finding], verdict: Verdict) -> Element:
    """Console text is made printable, since XML cannot hold most control characters at all."""
    crash = max((each.crash for each in same), key=verdict.objects_to)
    title, text = printable(crash.title), click.unstyle(render_crash(crash, with_report=True))
    seen = f"seen {counted(sum(each.times for each in same), 'time')}"
    case = Element("testcase", classname=f"oopswatch.{crash.kind}", name=title, time="0")
    if verdict.objects_to(crash):
        SubElement(case, "failure", message=f"{title}, {seen}", type=crash.severity).text = text
    else:
        reason = "a known bug" if verdict.is_known(crash) else f"only a {crash.severity}"
        SubElement(case, "skipped", message=f"{reason}, {seen}")
        SubElement(case, "system-out").text = text
    return case
