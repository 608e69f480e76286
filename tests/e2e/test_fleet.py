"""An edge and a hub with one real nats-server between them."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys

import pytest

from oopswatch.fleet.edge.shorten import REPORT_CUT
from tests.e2e.rig.fleet import Fleet, crash_text, title_of
from tests.e2e.rig.nats import nats_server
from tests.support.inbox import webhook_inbox
from tests.support.waiting import DEADLINE_S, wait_until

F, G = title_of("f"), title_of("g")


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


@pytest.fixture
def server(tmp_path):
    with nats_server(tmp_path) as server:
        yield server


def latest_crash(node):
    (bug,) = node.api("bugs")["items"]
    crash_id = node.api(f"bugs/{bug['id']}/crashes")["items"][0]["id"]
    return node.api(f"crashes/{crash_id}") | {"excerpt": node.api(f"crashes/{crash_id}/excerpt")}


def test_a_crash_waits_while_nats_is_away_and_arrives_whole(server, fleet):
    server.kill()
    edge, hub = fleet.edge("lab-a", server.url), fleet.hub(server.url, "max_age_days = 2")
    edge.crash("f")
    wait_until(lambda: edge.counts() == {F: 1})
    pending = len(edge.api("deliveries")["items"])  # The crash, and what is known of its boot.
    wait_until(lambda: edge.daemon.metric("oopswatch_outbox_pending", target="nats") == pending)
    for node in (edge, hub):
        wait_until(lambda node=node: node.problems() == [f"{server.url}: connection refused"])

    server.start()
    wait_until(lambda: hub.counts() == {F: 1} and not edge.problems() and not hub.problems())
    sent, got = latest_crash(edge), latest_crash(hub)
    renamed = {"source": "lab-a:ttyS0", "machine": "lab-a:ttyS0", "labels": {"edge": "lab-a"}}
    assert got["crash"] == sent["crash"] | renamed
    assert got["excerpt"] == sent["excerpt"]
    assert "lab-a:ttyS0" in hub.daemon.get(f"/bugs/{got['bug']['id']}")
    assert hub.daemon.metric("oopswatch_crashes_total", kind="gpf") == 1

    stored = (
        server.ask(lambda js, at=at: js.get_msg("oopswatch", at + 1)) for at in range(pending)
    )
    ids = [each.headers["Nats-Msg-Id"] for each in stored]
    assert "{id}.{revision}".format_map(sent["crash"]) in ids
    assert server.stream()["config"]["max_age"] == 2 * 86_400 * 10**9

    server.kill()
    server.start()
    edge.crash("f")
    wait_until(lambda: hub.counts() == {F: 2})
    assert not [each for each in hub.daemon.log() if "reading again" in each["event"]]


def test_a_silent_edge_is_one_source_down_and_one_that_ended_or_was_stopped_is_none(server, fleet):
    with webhook_inbox() as inbox:
        alerts = f'[alerts]\nsource_down_after_s = 0\n[[webhook]]\nurl = "{inbox.url}"'
        hub = fleet.hub(server.url, f"{alerts}\nevents = 'source.down'\nlabels.edge = '*'")

        def states():
            return {each["name"]: each["state"] for each in hub.api("consoles")["items"]}

        wait_until(hub.is_connected)
        batch = fleet.node("batch", '[fleet]\nname = "batch"\nheartbeat_s = 0.5')
        command = [sys.executable, "-m", "oopswatch", "watch", "-", "--forward", server.url]
        command += ["--config", batch.config, "--listen", "127.0.0.1:0"]
        subprocess.run(command, input=crash_text("g"), text=True, check=True, timeout=DEADLINE_S)
        edge = fleet.edge("lab-a", server.url, "heartbeat_s = 0.5")
        wait_until(lambda: states().get("lab-a:ttyS0") == "up" and hub.counts() == {G: 1})
        scaled_down = fleet.edge("lab-b", server.url, "heartbeat_s = 0.5")
        wait_until(lambda: states().get("lab-b:ttyS0") == "up")
        assert scaled_down.daemon.stop() == 0

        hub.kill()  # It must learn from the stream of an edge that died while it was away.
        edge.kill()
        hub.start()
        wait_until(lambda: inbox.alerts)
        assert [(each["event"], each["source"]["name"]) for each in inbox.alerts] == [
            ("source.down", "lab-a")
        ]
        assert states() == {
            server.url: "up",
            "batch": "ended",
            "lab-a": "down",
            "lab-a:ttyS0": "gone",
            "lab-b": "ended",
        }
        assert hub.problems() == ["lab-a: the edge is silent"]
        edge.start()
        wait_until(lambda: states()["lab-a:ttyS0"] == "up" and not hub.problems())

        server.kill()  # The hub can then vouch for nothing, and the edge says why it waits.
        wait_until(lambda: "up" not in states().values())
        edge.crash("f")
        wait_until(
            lambda: "failing" in str([d["waiting"] for d in edge.api("deliveries")["items"]])
        )


def test_bad_messages_block_nothing_and_a_large_report_is_shortened(tmp_path, fleet):
    with nats_server(tmp_path, "max_payload: 1536") as server:
        hub = fleet.hub(server.url)
        wait_until(hub.is_connected)
        for payload in (b"", b"rubbish", b'{"schema": 1}', json.dumps({"schema": 2}).encode()):
            server.ask(lambda js, payload=payload: js.publish("oopswatch.crash.x", payload))
        edge = fleet.edge("lab-a", server.url)
        edge.crash("f")
        wait_until(lambda: hub.counts() == {F: 1})
        assert hub.messages("malformed") == 4
        whole, short = latest_crash(edge)["crash"], latest_crash(hub)["crash"]
        assert short["report"] and whole["report"].startswith(short["report"])
        assert REPORT_CUT in short["problems"] and not short["complete"]
        wait_until(lambda: edge.daemon.metric("oopswatch_fleet_shortened_total") == 1)


def test_a_hub_misses_nothing_when_its_store_or_its_stream_is_replaced(server, fleet):
    edge, hub = fleet.edge("lab-a", server.url), fleet.hub(server.url)

    def arrives(function, expected):
        edge.crash(function)
        wait_until(lambda: hub.counts() == expected)

    def unacknowledged():
        (consumer,) = server.ask(lambda js: js.consumers_info("oopswatch"))
        return consumer.num_ack_pending

    arrives("f", {F: 1})
    hub.daemon.stop()
    backup = shutil.copytree(hub.state, hub.folder / "backup")
    hub.start()
    arrives("g", {F: 1, G: 1})
    wait_until(lambda: not unacknowledged())
    hub.kill()
    shutil.rmtree(hub.state)
    backup.rename(hub.state)
    hub.start()
    wait_until(lambda: hub.counts() == {F: 1, G: 1})

    server.ask(lambda js: js.delete_stream("oopswatch"))
    arrives("g", {F: 1, G: 2})

    def all_sent():
        wait_until(lambda: all(d["state"] == "delivered" for d in edge.api("deliveries")["items"]))
        return server.stream()["state"]["last_seq"]

    def all_read():
        (consumer,) = server.ask(lambda js: js.consumers_info("oopswatch"))
        return consumer.ack_floor.stream_seq == all_sent()

    wait_until(all_read)
    hub.daemon.stop()
    read = all_sent()
    edge.crash("f", "f")
    wait_until(lambda: edge.counts()[F] == 3)
    lost = all_sent() - read
    server.ask(lambda js: js.purge_stream("oopswatch"))
    hub.start()
    arrives("g", {F: 1, G: 3})
    wait_until(lambda: hub.messages("expired") == lost >= 2)


def test_a_hub_acknowledges_only_what_it_has_committed(server, fleet):
    edge, hub = fleet.edge("lab-a", server.url), fleet.hub(server.url)
    wait_until(hub.is_connected)
    lock = sqlite3.connect(hub.state / "oopswatch.db", timeout=DEADLINE_S)
    lock.execute("BEGIN IMMEDIATE")
    edge.crash("f")
    wait_until(lambda: hub.daemon.metric("oopswatch_store_failed_writes_total") >= 2)
    (consumer,) = server.ask(lambda js: js.consumers_info("oopswatch"))
    assert (consumer.num_ack_pending, consumer.ack_floor.stream_seq) == (1, 0)
    lock.close()
    wait_until(lambda: hub.counts() == {F: 1})


def test_a_reload_gives_a_daemon_its_role_and_takes_it_away(server, fleet):
    edge, hub = fleet.node("edge", ""), fleet.node("hub", "")

    def reload(node, settings):
        before = len(node.daemon.log("reloaded"))
        node.configure(settings)
        node.daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len(node.daemon.log("reloaded")) > before)

    for node in (edge, hub):
        node.start(node.console, "--from-start")
    assert "oopswatch_fleet" not in edge.daemon.get("/metrics")
    reload(edge, f'[fleet]\nforward = "{server.url}"')
    reload(hub, f'[[source]]\nsource = "{server.url}"')
    edge.crash("f")
    hub.crash("f")
    wait_until(lambda: hub.counts() == {F: 2})

    reload(hub, f'[[source]]\nsource = "{server.url}"\n[fleet]\nmax_bytes = 2_000_000')
    wait_until(lambda: server.stream()["config"]["max_bytes"] == 2_000_000)
    reload(edge, "")
    edge.crash("g")
    wait_until(lambda: G in edge.counts())
    assert [each["event"] for each in edge.api("deliveries")["items"]].count("crash") == 1


def test_a_hub_resets_a_dead_machine_and_not_one_that_has_booted_again(server, fleet, tmp_path):
    action = f'[[action]]\ncommand = ["touch", "{tmp_path}/{{edge}}.reset"]\nevents = "crash"'
    hub = fleet.hub(server.url, action)
    for name, sequel in (("dead", ""), ("booted", "Linux version 6.1.0 (a@b) (gcc 12) #1 SMP\n")):
        with fleet.edge(name, server.url, "heartbeat_s = 1").console.open("a") as console:
            console.write(crash_text("f") + sequel)

    def states():
        return {each["console"]: each["state"] for each in hub.api("deliveries")["items"]}

    wait_until(lambda: states() == {"dead:ttyS0": "delivered", "booted:ttyS0": "skipped"})
    assert [each.name for each in tmp_path.glob("*.reset")] == ["dead.reset"]
