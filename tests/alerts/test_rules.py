"""Which crashes pass a webhook's rules."""

import pytest

from oopswatch.alerts.rules import RoutingRules
from oopswatch.store.alerting.history import MatchFields

CRASH = MatchFields(
    "WARNING in txq_drain",
    "warning",
    "warning",
    False,
    {"pool": "ci-7", "rack": "a"},
    ["fs/proc/generic.c", "fs/ext4/inode.c"],
    ["EXT4 FILE SYSTEM [X]"],
)


@pytest.mark.parametrize(
    ("key", "passing", "failing"),
    [
        ("min_severity", "warning", "error"),
        ("kinds", ["gpf", "warning"], "gpf"),
        ("titles", ["^KASAN", "txq_"], "^txq_"),
        ("ignore", "^KASAN", ["^KASAN", "drain$"]),
        ("panicked", False, True),
        ("files", ["mm", "fs/ext4"], "fs/ext"),
        ("files", "fs/*/inode.c", "inode.c"),
        ("subsystems", "ext4 *", "ext4"),
        ("subsystems", "EXT4 FILE SYSTEM [X]", "XFS*"),
        ("labels", {"pool": "ci-*"}, {"pool": "ci"}),
        ("labels", {"rack": ["a", "b"]}, {"rack": "a", "owner": "*"}),
    ],
)
def test_each_rule(key, passing, failing):
    assert RoutingRules(**{key: passing}).admits(CRASH)
    assert not RoutingRules(**{key: failing}).admits(CRASH)


@pytest.mark.parametrize("key", ["files", "subsystems"])
def test_a_crash_whose_place_is_unknown_passes_no_rule_on_it(key):
    assert not RoutingRules(**{key: "*"}).admits(CRASH._replace(files=[""], subsystems=[]))


def test_only_notices_are_left_out_by_default():
    assert RoutingRules().admits(CRASH)
    assert not RoutingRules().admits(CRASH._replace(severity="notice"))
