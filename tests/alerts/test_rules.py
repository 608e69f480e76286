"""Which crashes pass a webhook's rules."""

import pytest

from oopswatch.alerts.rules import RoutingRules
from oopswatch.kernel import Suspect
from oopswatch.store.alerting.announcements import MatchFields
from tests.support.stores import crash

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


def test_files_and_subsystems_also_match_the_first_suspect():
    suspects = Suspect("nfs_net_exit", None, "fs/nfs/inode.c", "NFS"), Suspect("g", file="mm/g.c")
    fields = MatchFields.of(crash(file="fs/proc/generic.c", suspects=suspects))
    rules = [{"files": "fs/proc"}, {"files": "fs/nfs"}, {"subsystems": "nfs"}, {"files": "mm"}]
    assert [RoutingRules(**each).admits(fields) for each in rules] == [True, True, True, False]
