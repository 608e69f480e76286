"""Which answers are retried, and after how long."""

import pytest

from oopswatch.alerts.retry import MAX_RETRY_AFTER_S, back_off_s, judge


@pytest.mark.parametrize(
    ("verdict", "statuses"),
    [
        ("delivered", [200, 202, 204]),
        ("retry", [408, 429, 500, 503, 599]),
        ("refused", [301, 307, 400, 401, 404, 410, 499]),
    ],
)
def test_verdicts(verdict, statuses):
    assert {judge(status, None, 0).verdict for status in statuses} == {verdict}


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("1.5", 1.5),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 60),
        ("Thu, 01 Jan 1970 00:00:10 GMT", 0),
        ("99999999", MAX_RETRY_AFTER_S),
        *((nonsense, 0) for nonsense in ("", "soon", "-5", "nan")),
    ],
)
def test_retry_after(header, seconds):
    assert judge(429, header, now=60).retry_after_s == seconds


@pytest.mark.parametrize(("failures", "ceiling_s"), [(1, 1), (4, 8), (10, 300), (10**6, 300)])
def test_back_off_doubles_with_jitter_up_to_a_cap(failures, ceiling_s):
    delays = {back_off_s(failures) for _ in range(50)}
    assert ceiling_s / 2 <= min(delays) < max(delays) <= ceiling_s
