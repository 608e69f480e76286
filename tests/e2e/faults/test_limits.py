"""The short form of benchmarks/limits.py: one daemon meets the cases in turn."""

from tests.e2e.faults import excesses


def test_past_each_limit_under_a_memory_cap(bench):
    with excesses.capped_daemon(bench) as daemon:
        excesses.long_line(bench, daemon, size=excesses.CAP_BYTES)
        for case in (excesses.endless_report, excesses.open_dumps, excesses.big_request):
            case(bench, daemon, size=10 << 20)
        excesses.bugs(bench, daemon, size=0)
