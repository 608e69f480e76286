"""Which crashes raise which events."""

from dataclasses import replace

import pytest

from oopswatch.alerts.message import compose
from oopswatch.kernel import Suspect
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import Batch
from oopswatch.store.alerting import announcements
from oopswatch.store.queries import bugs
from tests.support.alerts import PAGE, open_queue
from tests.support.stores import crash, decide, put

CI, PROD = {"pool": "ci"}, {"pool": "prod", "rack": "a"}
OLD, NEW = {"kernel": "6.1.0", "build": "#1 SMP"}, {"kernel": "6.1.0", "build": "#2 SMP"}


@pytest.fixture
async def queue(tmp_path):
    async with open_queue(tmp_path) as queue:
        yield queue


async def test_a_bug_is_new_once_and_has_a_link(queue):
    assert [await queue.see(), await queue.see(source="vm2")] == [["bug.new"], []]
    assert queue.bug.url == f"{PAGE}/bugs/{queue.bug.id}"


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
    async with open_queue(tmp_path, **rules) as queue:
        assert await queue.see(**failing) == []
        assert await queue.see(**passing) == ["bug.new"]
        assert await queue.see(**passing) == []


async def test_a_webhook_that_is_added_or_renamed_gets_no_alert_for_known_bugs(tmp_path):
    async with open_queue(tmp_path, name="old") as queue:
        await queue.see(labels=CI)
    async with open_queue(tmp_path, name="new") as queue:
        assert [await queue.see(labels=CI), await queue.see(labels=PROD)] == [[], []]


async def test_too_many_label_sets_neither_repeat_nor_hide_an_alert(tmp_path, monkeypatch):
    monkeypatch.setattr(announcements, "MAX_MATCH_FIELDS", 2)
    async with open_queue(tmp_path, labels={"n": "[345]"}) as queue:
        events = [await queue.see(labels={"n": str(n)}) for n in range(6)]
    assert events == [[], [], [], ["bug.new"], [], []]


async def test_an_ignored_bug_is_counted_and_never_announced(tmp_path):
    async with open_queue(tmp_path, {"ignore": "in noisy_"}) as queue:
        assert await queue.see("WARNING in noisy_poll", panicked=True) == []
        assert queue.bug.count == 1
        assert await queue.see("WARNING in quiet_poll") == ["bug.new"]


async def test_only_a_known_bugs_first_panic_escalates(queue):
    await queue.see("a")
    assert await queue.see("a", panicked=True) == ["bug.escalated"]
    assert await queue.see("a", panicked=True, labels=PROD) == []
    assert await queue.see("b", panicked=True) == ["bug.new"]
    assert await queue.see("b", panicked=True, labels=PROD) == []


async def test_a_panic_that_comes_after_the_alert_escalates_it(queue):
    await queue.see(offset=0)
    assert await queue.see(offset=0, revision=1, report="more " * 20) == []
    assert await queue.see(offset=0, revision=2, panicked=True) == ["bug.escalated"]


async def test_a_resolved_bug_returns_only_on_a_new_build(queue):
    await queue.see(**OLD)
    await queue.triage("resolve")
    assert await queue.see(**OLD, source="vm2", panicked=True) == []
    assert await queue.see(complete=False) == []
    assert await queue.see(kernel="6.1.0") == []
    assert queue.bug.state == "resolved"
    assert await queue.see(**NEW) == ["bug.returned"]
    assert queue.bug.state == "open"
    assert await queue.see(**NEW) == []
    await queue.triage("resolve")
    assert await queue.see(**NEW) == []
    assert await queue.see(kernel="6.2.0") == ["bug.returned"]


async def test_a_return_in_the_lab_does_not_hide_the_one_in_production(tmp_path):
    async with open_queue(tmp_path, labels={"pool": "prod"}) as queue:
        await queue.see(**OLD, labels=PROD)
        await queue.triage("resolve")
        assert await queue.see(**NEW, labels=CI) == []
        assert await queue.see(**OLD, labels=PROD) == []
        assert await queue.see(**NEW, labels=PROD) == ["bug.returned"]


async def test_a_build_that_only_a_revision_names_is_a_return(queue):
    await queue.see(**OLD)
    await queue.triage("resolve")
    assert await queue.see(offset=-1, complete=False) == []
    assert await queue.see(offset=-1, revision=1, **NEW) == ["bug.returned"]


async def test_a_bug_that_was_reopened_by_hand_does_not_return(queue):
    await queue.see(**OLD)
    await queue.triage("resolve")
    assert (await queue.triage("reopen")).state == "open"
    assert await queue.see(**NEW) == []


async def test_spreading_counts_consoles_within_the_window_and_is_announced_once(tmp_path):
    async with open_queue(tmp_path, {"spreading_consoles": 3, "spreading_window_s": 600}) as queue:
        visits = [("a", 0), ("b", 20), ("c", 25), ("c", 26), ("d", 27), ("e", 28)]
        events = [await queue.see(source=vm, time=f"2026-03-01T10:{m:02}:00Z") for vm, m in visits]
    assert events == [["bug.new"], [], [], [], ["bug.spreading"], []]


async def test_optional_events_add_no_second_alert_for_one_crash(tmp_path):
    async with open_queue(tmp_path, events=["bug.new", "machine.panicked", "crash"]) as queue:
        assert await queue.see() == ["bug.new"]
        assert await queue.see(offset=-1) == ["crash"]
        assert await queue.see(offset=-1, revision=1, panicked=True) == ["machine.panicked"]
        assert await queue.see(offset=-1, revision=2, panicked=True, report="more " * 20) == []
        assert await queue.see(panicked=True) == ["machine.panicked"]


DIMM = {"per_machine": True, "hardware_fault": True, "device": "DIMM_A1", **OLD}


async def test_a_machine_fault_is_announced_once_for_each_machine(tmp_path):
    async with open_queue(tmp_path) as queue:
        events = [await queue.see(**DIMM, source=host) for host in ("a", "a", "b", "b", "a")]
        assert events == [["bug.new"], [], ["machine.fault"], [], []]
    async with open_queue(tmp_path) as queue:
        assert await queue.see(**DIMM, source="b") == []
        assert await queue.see(**DIMM, source="b's journal", machine="b") == []
        assert await queue.see(**DIMM, source="syslog", host="c") == ["machine.fault"]
        assert await queue.see(**DIMM, source="syslog", host="d") == ["machine.fault"]


async def test_resolving_one_machines_fault_does_not_hide_anothers(queue):
    await queue.see(**DIMM, source="a")
    await queue.triage("resolve")
    assert await queue.see(**DIMM, source="b") == ["machine.fault"]
    assert await queue.see(**DIMM, source="b") == []


async def test_a_mute_postpones_what_happens_during_it(queue):
    await queue.see()
    assert (await queue.triage("mute")).state == "muted"
    assert await queue.see(panicked=True) == []
    assert (await queue.triage("unmute")).state == "open"
    assert await queue.see(panicked=True) == ["bug.escalated"]


async def test_a_timed_mute_ends_by_itself(queue):
    await queue.see()
    assert (await queue.triage("mute", for_s=3_600)).mutes[0].until
    assert (await queue.store.read(bugs.count_by_state))["muted"] == 1
    await queue.triage("mute", ago_s=3_601, for_s=3_600)
    assert (await queue.store.read(bugs.count_by_state))["open"] == 1
    assert await queue.see(panicked=True) == ["bug.escalated"]


async def test_a_mute_by_label_holds_only_there(queue):
    await queue.see()
    bug = await queue.triage("mute", labels=CI)
    assert (bug.state, bug.to_dict()["mutes"]) == ("open", [{"labels": CI, "until": None}])
    assert await queue.see(panicked=True, labels=CI | {"rack": "b"}) == []
    assert await queue.see(panicked=True, labels=PROD) == ["bug.escalated"]


async def test_resolving_a_muted_bug_lets_its_return_be_heard(queue):
    await queue.see(**OLD)
    await queue.triage("mute")
    assert (await queue.triage("resolve")).state == "resolved"
    assert await queue.see(**NEW) == ["bug.returned"]


async def test_merged_and_deleted_bugs_leave_no_alert_behind(queue):
    await queue.see("a", **DIMM)
    first = queue.bug.id
    await queue.see("b", **DIMM, source="vm2")
    await decide(queue.store).merge([first, queue.bug.id])
    assert await queue.see("b", **DIMM, source="vm2") == []
    await decide(queue.store).delete([first])
    assert await queue.see("b", **DIMM, source="vm2") == ["bug.new"]


async def test_each_device_is_announced_when_its_fault_begins_and_after_a_quiet_hour(queue):
    async def fault(device, minutes):
        return await queue.see(**DIMM | {"device": device}, time=to_rfc3339(minutes * 60))

    assert await fault("sda", 0) == ["bug.new"]
    assert await fault("sdb", 1) == ["machine.fault"]
    assert [await fault("sda", minutes) for minutes in (50, 100, 159)] == [[], [], []]
    assert await fault("sda", 219) == ["machine.fault"]


async def test_the_kernels_clock_shows_a_quiet_hour_in_text_that_is_read_at_once(queue):
    events = [await queue.see(**DIMM, uptime_s=uptime_s) for uptime_s in (10, 3_000, 7_000)]
    assert events == [["bug.new"], [], ["machine.fault"]]


async def test_a_machine_recovers_when_all_its_faults_have_stopped(tmp_path):
    async with open_queue(tmp_path, events=["machine.fault", "machine.recovered"]) as queue:
        await queue.see("a", **DIMM)
        assert await queue.wait(3_000) == []
        await queue.see("b", **DIMM)
        assert await queue.wait(3_000) == []
        (alert,) = await queue.wait(601)
        assert (alert.event, alert.console, await queue.wait(1)) == ("machine.recovered", "vm1", [])


async def test_a_power_cut_across_a_fleet_is_ten_alerts_and_a_digest_of_the_machines(queue):
    reboot = crash("unexpected reboot", per_machine=True)
    reboots = [replace(reboot, id=str(n), source=f"vm{n}") for n in range(300)]
    await queue.store.commit(Batch("hub", reboots))
    assert len(await queue.sent()) == 10
    (digest,) = await queue.wait(60)
    named = {entry["console"] for entry in digest.content["digest"]["entries"]}
    assert named == {f"vm{n}" for n in range(10, 300)}


async def test_a_bug_that_a_rule_hid_is_announced_once_the_rule_is_gone(tmp_path):
    async with open_queue(tmp_path, ignore="in f$") as queue:
        assert await queue.see() == []
    async with open_queue(tmp_path) as queue:
        assert [await queue.see(), await queue.see()] == [["bug.new"], []]


async def test_undoing_a_merge_leaves_each_bug_what_it_was_announced_as(tmp_path):
    async with open_queue(tmp_path, labels={"pool": "prod"}) as queue:
        await queue.see("a", labels=PROD, panicked=True)
        first = queue.bug.id
        await queue.see("b", labels=CI)
        await decide(queue.store).merge([first, queue.bug.id])
        await decide(queue.store).undo(None)
        assert await queue.see("a", labels=PROD, panicked=True) == []
        assert await queue.see("b", labels=PROD) == ["bug.new"]
        assert await queue.see("b", labels=PROD, panicked=True) == ["bug.escalated"]


async def test_undoing_a_resolution_announces_nothing_again(queue):
    await queue.see(**DIMM)
    await queue.triage("resolve")
    await decide(queue.store).undo(None)
    assert await queue.see(**DIMM) == []


async def test_a_message_has_the_suspect_and_the_kernels_own_words(queue):
    facts = {"function": "f", "suspects": (Suspect("nfs_net_exit"),), "message": "leaking 'nfs'"}
    await put(queue.store, crash("WARNING in f", **facts), -1)
    (alert,) = await queue.sent()
    message = compose("msg_1", alert)
    assert message.heading == "New bug: WARNING in f, from nfs_net_exit"
    assert "Kernel said: leaking 'nfs'" in message.details
