"""Which crashes pass a webhook's rules."""

import pytest

from oopswatch.alerts.rules import Rules
from oopswatch.store import MatchFields

CRASH = MatchFields(
    "WARNING in txq_drain", "warning", "warning", False, {"pool": "ci-7", "rack": "a"}
)


@pytest.mark.parametrize(
    ("key", "passing", "failing"),
    [
        ("min_severity", "warning", "error"),
        ("kinds", ["gpf", "warning"], "gpf"),
        ("titles", ["^KASAN", "txq_"], "^txq_"),
        ("ignore", "^KASAN", ["^KASAN", "drain$"]),
        ("panicked", False, True),
        ("labels", {"pool": "ci-*"}, {"pool": "ci"}),
        ("labels", {"rack": ["a", "b"]}, {"rack": "a", "owner": "*"}),
    ],
)
def test_each_rule(key, passing, failing):
    assert Rules(**{key: passing}).admit(CRASH)
    assert not Rules(**{key: failing}).admit(CRASH)


def test_only_notices_are_left_out_by_default():
    assert Rules().admit(CRASH)
    assert not Rules().admit(CRASH._replace(severity="notice"))
