"""Which crashes raise which events."""

import pytest

from oopswatch.store import triage
from oopswatch.store.alerting import history
from oopswatch.store.queries import bugs
from tests.support.alerts import PAGE, open_desk

CI, PROD = {"pool": "ci"}, {"pool": "prod", "rack": "a"}
OLD, NEW = {"kernel": "6.1.0", "build": "#1 SMP"}, {"kernel": "6.1.0", "build": "#2 SMP"}


@pytest.fixture
async def desk(tmp_path):
    async with open_desk(tmp_path) as desk:
        yield desk


async def test_a_bug_is_new_once_and_has_a_link(desk):
    assert [await desk.see(), await desk.see(source="vm2")] == [["bug.new"], []]
    assert desk.bug.url == f"{PAGE}/bugs/{desk.bug.id}"


@pytest.mark.parametrize(
    ("rules", "failing", "passing"),
    [
        ({}, {"severity": "notice"}, {}),
        ({"labels": {"pool": "prod"}}, {"labels": CI}, {"labels": PROD}),
        ({"panicked": True}, {}, {"panicked": True}),
        ({"files": "fs/ext4"}, {}, {"file": "fs/ext4/inode.c"}),
    ],
)
async def test_crashes_that_fail_the_rules_hide_no_later_one(tmp_path, rules, failing, passing):
    async with open_desk(tmp_path, **rules) as desk:
        assert await desk.see(**failing) == []
        assert await desk.see(**passing) == ["bug.new"]
        assert await desk.see(**passing) == []


async def test_a_webhook_that_is_added_or_renamed_is_not_told_of_known_bugs(tmp_path):
    async with open_desk(tmp_path, name="old") as desk:
        await desk.see(labels=CI)
    async with open_desk(tmp_path, name="new") as desk:
        assert [await desk.see(labels=CI), await desk.see(labels=PROD)] == [[], []]


async def test_too_many_label_sets_neither_repeat_nor_hide_an_alert(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_MATCH_FIELDS", 2)
    async with open_desk(tmp_path, labels={"n": "[345]"}) as desk:
        events = [await desk.see(labels={"n": str(n)}) for n in range(6)]
    assert events == [[], [], [], ["bug.new"], [], []]


async def test_an_ignored_bug_is_counted_and_never_announced(tmp_path):
    async with open_desk(tmp_path, {"ignore": "in noisy_"}) as desk:
        assert await desk.see("WARNING in noisy_poll", panicked=True) == []
        assert desk.bug.count == 1
        assert await desk.see("WARNING in quiet_poll") == ["bug.new"]


async def test_only_a_known_bugs_first_panic_escalates(desk):
    await desk.see("a")
    assert await desk.see("a", panicked=True) == ["bug.escalated"]
    assert await desk.see("a", panicked=True, labels=PROD) == []
    assert await desk.see("b", panicked=True) == ["bug.new"]
    assert await desk.see("b", panicked=True, labels=PROD) == []


async def test_a_panic_that_comes_after_the_alert_escalates_it(desk):
    await desk.see(offset=0)
    assert await desk.see(offset=0, revision=1, report="more " * 20) == []
    assert await desk.see(offset=0, revision=2, panicked=True) == ["bug.escalated"]


async def test_a_resolved_bug_returns_only_on_a_new_build(desk):
    await desk.see(**OLD)
    await desk.triage(triage.resolve)
    assert await desk.see(**OLD, source="vm2", panicked=True) == []
    assert await desk.see(complete=False) == []
    assert await desk.see(kernel="6.1.0") == []
    assert desk.bug.state == "resolved"
    assert await desk.see(**NEW) == ["bug.returned"]
    assert desk.bug.state == "open"
    assert await desk.see(**NEW) == []
    await desk.triage(triage.resolve)
    assert await desk.see(**NEW) == []
    assert await desk.see(kernel="6.2.0") == ["bug.returned"]


async def test_a_return_in_the_lab_does_not_hide_the_one_in_production(tmp_path):
    async with open_desk(tmp_path, labels={"pool": "prod"}) as desk:
        await desk.see(**OLD, labels=PROD)
        await desk.triage(triage.resolve)
        assert await desk.see(**NEW, labels=CI) == []
        assert await desk.see(**OLD, labels=PROD) == []
        assert await desk.see(**NEW, labels=PROD) == ["bug.returned"]


async def test_a_build_that_only_a_revision_names_is_a_return(desk):
    await desk.see(**OLD)
    await desk.triage(triage.resolve)
    assert await desk.see(offset=-1, complete=False) == []
    assert await desk.see(offset=-1, revision=1, **NEW) == ["bug.returned"]


async def test_a_bug_that_was_reopened_by_hand_does_not_return(desk):
    await desk.see(**OLD)
    await desk.triage(triage.resolve)
    assert (await desk.triage(triage.reopen)).state == "open"
    assert await desk.see(**NEW) == []


async def test_spreading_counts_consoles_within_the_window_and_is_told_once(tmp_path):
    async with open_desk(tmp_path, {"spreading_consoles": 3, "spreading_window_s": 600}) as desk:
        visits = [("a", 0), ("b", 20), ("c", 25), ("c", 26), ("d", 27), ("e", 28)]
        events = [await desk.see(source=vm, time=f"2026-03-01T10:{m:02}:00Z") for vm, m in visits]
    assert events == [["bug.new"], [], [], [], ["bug.spreading"], []]


async def test_optional_events_add_no_second_alert_for_one_crash(tmp_path):
    async with open_desk(tmp_path, events=["bug.new", "machine.panicked", "crash"]) as desk:
        assert await desk.see() == ["bug.new"]
        assert await desk.see(offset=-1) == ["crash"]
        assert await desk.see(offset=-1, revision=1, panicked=True) == ["machine.panicked"]
        assert await desk.see(offset=-1, revision=2, panicked=True, report="more " * 20) == []
        assert await desk.see(panicked=True) == ["machine.panicked"]


DIMM = {"per_machine": True, "hardware_fault": True, "device": "DIMM_A1", **OLD}


async def test_a_machine_fault_is_announced_once_for_each_machine(tmp_path):
    async with open_desk(tmp_path) as desk:
        events = [await desk.see(**DIMM, source=host) for host in ("a", "a", "b", "b", "a")]
        assert events == [["bug.new"], [], ["machine.fault"], [], []]
    async with open_desk(tmp_path) as desk:
        assert await desk.see(**DIMM, source="b") == []
        assert await desk.see(**DIMM, source="b's journal", machine="b") == []
        assert await desk.see(**DIMM, source="syslog", host="c") == ["machine.fault"]
        assert await desk.see(**DIMM, source="syslog", host="d") == ["machine.fault"]


async def test_resolving_one_machines_fault_does_not_hide_anothers(desk):
    await desk.see(**DIMM, source="a")
    await desk.triage(triage.resolve)
    assert await desk.see(**DIMM, source="b") == ["machine.fault"]
    assert await desk.see(**DIMM, source="b") == []


async def test_a_mute_postpones_what_happens_during_it(desk):
    await desk.see()
    assert (await desk.triage(triage.mute)).state == "muted"
    assert await desk.see(panicked=True) == []
    assert (await desk.triage(triage.unmute)).state == "open"
    assert await desk.see(panicked=True) == ["bug.escalated"]


async def test_a_timed_mute_ends_by_itself(desk):
    await desk.see()
    assert (await desk.triage(triage.mute, for_s=3_600)).mutes[0].until
    assert (await desk.store.read(bugs.count_by_state))["muted"] == 1
    await desk.triage(triage.mute, ago_s=3_601, for_s=3_600)
    assert (await desk.store.read(bugs.count_by_state))["open"] == 1
    assert await desk.see(panicked=True) == ["bug.escalated"]


async def test_a_mute_by_label_holds_only_there(desk):
    await desk.see()
    bug = await desk.triage(triage.mute, labels=CI)
    assert (bug.state, bug.to_dict()["mutes"]) == ("open", [{"labels": CI, "until": None}])
    assert await desk.see(panicked=True, labels=CI | {"rack": "b"}) == []
    assert await desk.see(panicked=True, labels=PROD) == ["bug.escalated"]


async def test_resolving_a_muted_bug_lets_its_return_be_heard(desk):
    await desk.see(**OLD)
    await desk.triage(triage.mute)
    assert (await desk.triage(triage.resolve)).state == "resolved"
    assert await desk.see(**NEW) == ["bug.returned"]


async def test_merged_and_deleted_bugs_leave_no_alert_behind(desk):
    await desk.see("a", **DIMM)
    first = desk.bug.id
    await desk.see("b", **DIMM, source="vm2")
    await desk.store.write(triage.merge, [first, desk.bug.id], 0)
    assert await desk.see("b", **DIMM, source="vm2") == []
    await desk.store.write(triage.delete, [first], 0)
    assert await desk.see("b", **DIMM, source="vm2") == ["bug.new"]
