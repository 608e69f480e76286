"""What a hub makes of heartbeats, and of their absence."""

import time

import pytest

from oopswatch.fleet.edge.shorten import state_forms
from oopswatch.fleet.hub import registry as limits
from oopswatch.fleet.hub.registry import EdgeRegistry
from oopswatch.fleet.messages import EdgeIdentity, StateMessage, UnusableError, decode, encode
from oopswatch.runtime.health import Health
from tests.support.clock import FastForwardClock

ALMOST_OVERDUE_S = 39.5


class Hub(EdgeRegistry):
    def __init__(self):
        self.clock = FastForwardClock()
        self.health = Health(self.clock)
        super().__init__(self.health)

    def after(self, seconds):
        self.clock.skip(seconds)
        self.check()
        return {each.name: each.state for each in self.statuses()}

    def silent(self):
        return [each for each in self.statuses() if each.reason == "the edge is silent"]


def content(consoles, **fields):
    usual = {"reason": None, "since": 0, "last_output": None, "bytes_read": 0, "silent": False}
    records = [
        usual
        | {"name": name, "source": name, "state": state, "losses": {}}
        | {"labels": {"pool": "ci", "port": name}}
        for name, state in consoles.items()
    ]
    return {"started": 0, "heartbeat_s": 10, "ended": False, "consoles": records} | fields


def beat(edge_id="a1", name="a", consoles=None, **fields):
    return decode(
        encode(EdgeIdentity(edge_id, name), content(consoles or {}, **fields), 1 << 20),
        StateMessage,
    )


@pytest.fixture
def hub():
    return Hub()


def test_a_silent_edge_is_down_alone_and_comes_back(hub):
    heartbeat = beat(consoles={"vm1": "up", "vm2": "down"})
    hub.record(heartbeat, 0)
    assert hub.after(ALMOST_OVERDUE_S) == {"a": "up", "a:vm1": "up", "a:vm2": "down"}
    assert hub.after(1) == {"a": "down", "a:vm1": "gone", "a:vm2": "down"}
    assert [each.labels for each in hub.silent()] == [{"pool": "ci", "edge": "a"}]
    assert hub.health.problems() == ["a: the edge is silent"]
    hub.record(heartbeat, 0)
    assert hub.after(1)["a:vm1"] == "up"
    assert not hub.silent()
    assert not hub.health.problems()


def test_a_kept_heartbeat_does_not_end_an_outage(hub):
    hub.restore(beat(), time.time())
    assert hub.after(1) == {"a": "starting"}
    assert hub.after(ALMOST_OVERDUE_S) == {"a": "down"}
    hub.restore(beat(), time.time())
    assert hub.after(0) == {"a": "down"}


def test_the_hubs_own_outage_is_no_edges_silence(hub):
    hub.record(beat(), 0)
    hub.record(beat("b2", "purged"), 0)
    hub.clock.skip(1000)
    hub.reset({"a1"})
    assert hub.after(ALMOST_OVERDUE_S) == {"a": "up"}


def test_an_edge_is_forgotten_when_it_is_replaced_or_long_gone(hub):
    hub.restore(beat("old", "reinstalled"), time.time() - 60)
    hub.restore(beat("c3", "retired"), time.time() - limits.FORGOTTEN_AFTER_S - 1)
    hub.clock.skip(ALMOST_OVERDUE_S)
    hub.record(beat("new", "reinstalled", started=time.time()), 0)
    hub.after(1)
    assert [(each.source, each.state) for each in hub.statuses()] == [("edge:new", "up")]


def test_a_twin_of_the_same_name_hides_no_silence(hub):
    hub.record(beat("one", started=100), 0)
    hub.clock.skip(ALMOST_OVERDUE_S)
    hub.record(beat("two", started=200), 0)
    hub.after(1)
    assert [each.source for each in hub.silent()] == ["edge:one"]


def test_the_list_is_bounded_and_says_what_it_lacks(hub, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EDGES", 1)
    monkeypatch.setattr(limits, "MAX_CONSOLES", 1)
    hub.record(beat(consoles={"vm1": "up", "vm2": "up"}, omitted=2), 0)
    hub.record(beat("b2", "b"), 0)
    assert [each.reason for each in hub.statuses()] == ["3 of its consoles are not listed", None]
    assert hub.cut_heartbeats == 2


def test_an_edge_takes_its_room_once_and_leaves_it_when_forgotten(hub, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONSOLES", 1)
    one, other = beat(consoles={"vm1": "up"}), beat("b2", "b", {"vm2": "up"})
    for heartbeat in (one, one, other):
        hub.record(heartbeat, 0)
    assert list(hub.after(0)) == ["a", "a:vm1", "b"]
    hub.reset({"b2"})
    hub.record(other, 0)
    assert list(hub.after(0)) == ["b", "b:vm2"]


@pytest.mark.parametrize(
    "fields", [{"heartbeat_s": 0}, {"omitted": -1}, {"name": "a\n"}, {"ended": "no"}]
)
def test_a_heartbeat_that_makes_no_sense_is_refused(fields):
    with pytest.raises(UnusableError):
        beat(**fields)


def test_a_shortened_heartbeat_keeps_the_consoles_that_are_down():
    _, shorter, _ = state_forms(content({"vm1": "up", "vm2": "up", "vm3": "down"}))
    assert ([each["name"] for each in shorter["consoles"]], shorter["omitted"]) == (["vm3"], 2)
