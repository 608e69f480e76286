"""Values as a page words them."""

import pytest

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.queries.stats import Rate
from oopswatch.web.display import bars, plot_scale, relative, split_digits

NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("ahead_s", "words"),
    [
        (0, "just now"),
        (-59, "59 s ago"),
        (-60, "1 min ago"),
        (-200_000, "2 d ago"),
        (7300, "in 2 h"),
    ],
)
def test_times_are_told_from_now(ahead_s, words):
    assert relative(to_rfc3339(NOW + ahead_s), NOW) == words


def test_one_crash_shows_beside_a_million():
    assert bars([0, 1, 500_000, 1_000_000], 24) == [0, 2, 12, 24]
    assert bars([0, 0], 24) == [0, 0]


def test_a_moment_of_running_time_does_not_flatten_a_plot():
    long, brief = Rate("a", 7, 1, 700, 7, 10, 4, 20), Rate("b", 0, 1, 0.001, 0, 0, 0, 3_700_000)
    assert plot_scale([long, brief]) == pytest.approx(20.4)


def test_a_register_of_zeros_keeps_a_digit():
    assert [split_digits(value) for value in ("0010", "0000")] == [("00", "10"), ("000", "0")]
