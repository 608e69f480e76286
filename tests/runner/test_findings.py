from dataclasses import replace

from oopswatch.kernel import Crash
from oopswatch.runner.findings import MAX_KEPT_PER_TITLE, Finding, Findings

CRASH = Crash(title="WARNING in f", kind="warning", severity="warning")


def test_a_revision_replaces_what_was_emitted():
    findings, revised = Findings(), replace(CRASH, title="WARNING in g", revision=1)
    findings.add(CRASH)
    findings.add(revised)
    assert findings.close() == [Finding(revised)]


def test_a_storm_is_counted_and_hides_no_other_bug():
    findings = Findings()
    for offset in range(5000):
        findings.add(replace(CRASH, offset=offset, title="rare" if offset == 3000 else "common"))
    found = findings.close()
    assert [each.crash.title for each in found] == ["common"] * MAX_KEPT_PER_TITLE + ["rare"]
    assert sum(each.times for each in found) == 5000


def test_the_panic_that_ends_a_storm_is_kept():
    findings = Findings()
    for offset in range(50):
        findings.add(replace(CRASH, offset=offset, panicked=offset == 49))
    assert findings.close()[-1].crash.panicked
