"""Durations and labels as people type them."""

import pytest

from oopswatch.text import parse_duration, parse_labels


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
