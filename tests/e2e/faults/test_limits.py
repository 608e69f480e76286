"""The short form of benchmarks/limits.py: one daemon meets the cases in turn."""

from tests.e2e.faults import oversized


def test_past_each_limit_under_a_memory_cap(bench):
    with oversized.capped_daemon(bench) as daemon:
        oversized.long_line(bench, daemon, size=oversized.CAP_BYTES)
        for case in (oversized.endless_report, oversized.open_dumps, oversized.big_request):
            case(bench, daemon, size=10 << 20)
        oversized.bugs(bench, daemon, size=0)
