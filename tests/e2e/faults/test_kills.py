"""The short form of benchmarks/kills.py."""

from tests.e2e.faults.kill_run import kill_run


def test_no_kill_loses_a_crash_or_has_one_counted_or_announced_twice(installed, tmp_path):
    audit = kill_run([installed], tmp_path, kills=5, seed=1)
    assert audit.faults == []
    assert all(audit.due[console] for console in ("file", "journal"))
