"""Durations and labels as people type them."""

import pytest

from oopswatch.text import parse_duration, parse_labels, parse_moment


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h 30m", 5400), ("1.5 d", 129_600), ("2 hours", 7200), ("2H", 7200)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "0h", "-1h", "1h30", "2 months", "1M", "9" * 30 + "d"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(ValueError, match="expected a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    "text", ["1772366400", "@1772366400.0", "2026-03-01T12:00:00Z", "2026-03-01 13:00+01:00", "1m"]
)
def test_a_moment_is_a_time_or_a_duration_ago(text):
    assert parse_moment(text, 1772366460) == 1772366400


@pytest.mark.parametrize("pairs", [["ci"], ["pool="], ["=ci"], ["pool=a", "pool=b"]])
def test_unclear_labels_are_refused(pairs):
    with pytest.raises(ValueError, match="expected"):
        parse_labels(pairs)
