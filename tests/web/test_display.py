"""Values as a page words them, and as people type them."""

import pytest

from oopswatch.store.db.codec import to_rfc3339
from oopswatch.text import parse_duration, parse_labels
from oopswatch.web.display import bars, relative, split_digits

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


def test_a_register_of_zeros_keeps_a_digit():
    assert [split_digits(value) for value in ("0010", "0000")] == [("00", "10"), ("000", "0")]


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1h 30m", 5400), ("1.5 d", 129_600)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "0h", "-1h", "1h30", "2 months", "1M", "9" * 30 + "d"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(ValueError, match="expected a duration"):
        parse_duration(text)


@pytest.mark.parametrize("pairs", [["ci"], ["pool="], ["=ci"], ["pool=a", "pool=b"]])
def test_unclear_labels_are_refused(pairs):
    with pytest.raises(ValueError, match="expected"):
        parse_labels(pairs)
