"""How fast a hub takes in crashes from a real nats-server, and what a fleet weighs.

Run it from the repository's root: python -m benchmarks.hub
"""

import argparse
import asyncio
import io
import random
import sqlite3
import time
from contextlib import closing, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry

from oopswatch.fleet import streams
from oopswatch.fleet.edge.policy import forward_crash
from oopswatch.fleet.messages import EdgeIdentity, as_from, crash_message, encode
from oopswatch.fleet.settings import FleetSettings
from oopswatch.kernel import excerpt_of, parse, with_excerpt
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import Batch, CommitResult, Store
from tests.e2e.rig.fleet import Fleet
from tests.e2e.rig.nats import nats_server
from tests.support.inbox import webhook_inbox
from tests.support.logs import lab_logs

EDGES = 100
CONSOLES_EACH = 1_000
BUGS = 200
MAX_PAYLOAD = 1 << 20
POLL_S = 0.25
SETTINGS = FleetSettings()
SENDERS = [EdgeIdentity(f"{number:032x}", f"edge-{number}") for number in range(EDGES)]

chance = random.Random(0)


def crashes(count):
    """Real reports with the lines around them, as BUGS bugs on every console of an edge."""
    real = [crash for log in lab_logs("lab-chatter/*.log") for crash in parse(log.read_bytes())]
    real = [with_excerpt(crash, excerpt_of(crash)) for crash in real]
    for _ in range(count):
        bug = chance.randrange(BUGS)
        crash = real[bug % len(real)]
        yield replace(
            crash,
            id=chance.randbytes(12).hex(),
            title=f"{crash.title}_{bug}",
            keys=tuple(f"{key}_{bug}" for key in crash.keys),
            time=to_rfc3339(time.time()),
            source=f"vm{chance.randrange(CONSOLES_EACH)}",
            labels={"pool": "ci"},
        )


def heartbeat(sender):
    def console(number):
        return {
            "name": f"vm{number}",
            "source": f"unix:/run/guests/vm{number}.sock",
            "labels": {"pool": "ci"},
            "state": "up",
            "reason": None,
            "since": time.time() - chance.uniform(0, 86_400),
            "last_output": time.time() - chance.uniform(0, 60),
            "bytes_read": chance.randrange(10**9),
            "losses": {},
            "silent": False,
        }

    content = {"started": 0, "heartbeat_s": SETTINGS.heartbeat_s, "ended": False}
    content["consoles"] = list(map(console, range(CONSOLES_EACH)))
    return encode(sender, content, MAX_PAYLOAD)


async def fill_stream(count, js):
    stream, _ = await streams.ensure(js, SETTINGS, is_hub=False)
    for crash in crashes(count):
        sender = chance.choice(SENDERS)
        content = crash_message(CommitResult(crash=crash, bug=None, before=None, counted=True))
        payload = encode(sender, as_from(sender, content), MAX_PAYLOAD)
        await js.publish(stream.prefix + sender.id, payload, headers={"Nats-Msg-Id": crash.id})


async def beat(heartbeats, js):
    """Every edge once, spread over one interval."""
    _, stream = await streams.ensure(js, SETTINGS, is_hub=False)
    for sender, payload in zip(SENDERS, heartbeats, strict=True):
        pause = asyncio.create_task(asyncio.sleep(SETTINGS.heartbeat_s / EDGES))
        await js.publish(stream.prefix + sender.id, payload)
        await pause


async def fill_outbox(folder, count):
    store = await Store.open(folder, CollectorRegistry(), [forward_crash])
    await store.commit(Batch("vm", list(crashes(count))))
    await store.close()


def cpu_s(node):
    return node.daemon.metric("oopswatch_process_cpu_seconds_total")


def rates(node, progress, goal):
    """Per second, and per second of the node's CPU, from its first progress to the goal."""

    def reaching(least):
        while (done := progress()) < least:
            time.sleep(POLL_S)
        return done, time.monotonic(), cpu_s(node)

    first, last = reaching(1), reaching(goal)
    done, wall_s, busy_s = (end - start for start, end in zip(first, last, strict=True))
    return done / wall_s, done / busy_s


def ask_database(node, query):
    with closing(sqlite3.connect(node.state / "oopswatch.db")) as db:
        return db.execute(query).fetchone()[0]


def measure_hub(server, fleet, inbox, count):
    server.ask(partial(fill_stream, count))
    yield "a crash in the stream, bytes", server.stream()["state"]["bytes"] / count
    hub = fleet.hub(server.url, f'[[webhook]]\nurl = "{inbox.url}"')
    stored = partial(ask_database, hub, "SELECT total(count) FROM bugs")
    per_s, per_cpu_s = rates(hub, stored, count)
    assert (stored(), hub.messages("malformed")) == (count, 0)
    yield "hub, crashes a second", per_s
    yield "hub, crashes a second of its CPU", per_cpu_s
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    yield "a crash on the hub's disk, bytes", ask_database(hub, size) / count

    heartbeats = list(map(heartbeat, SENDERS))
    yield f"a heartbeat of {CONSOLES_EACH:,} consoles, bytes", len(heartbeats[0])
    server.ask(partial(beat, heartbeats))
    began, cpu_before_s = time.monotonic(), cpu_s(hub)
    server.ask(partial(beat, heartbeats))
    share = (cpu_s(hub) - cpu_before_s) / (time.monotonic() - began)
    listing = f"hub listing {hub.daemon.metric('oopswatch_fleet_consoles'):,.0f} consoles"
    yield f"{listing}, % of a core", 100 * share
    yield f"{listing}, MB", hub.daemon.metric("oopswatch_process_resident_memory_bytes") / 1e6
    for path in ("/", "/consoles"):
        began = time.monotonic()
        hub.daemon.get(path)
        yield f"{listing}, page {path}, ms", 1000 * (time.monotonic() - began)
    hub.kill()


def measure_edge(server, fleet, count):
    edge = fleet.node("edge", "")
    asyncio.run(fill_outbox(edge.state, count))
    queued = ask_database(edge, "SELECT avg(length(content)) FROM outbox")
    yield "a crash in an edge's outbox, bytes", queued
    edge.start(edge.console, "--forward", server.url)
    sent = partial(ask_database, edge, "SELECT count(*) FROM outbox WHERE state = 'delivered'")
    yield "edge, queued crashes sent a second", rates(edge, sent, count)[0]


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--crashes", type=int, default=20_000)
    count = options.parse_args().crashes
    with (
        redirect_stdout(io.StringIO()),  # The daemons' logs.
        TemporaryDirectory() as scratch,
        nats_server(Path(scratch)) as server,
        webhook_inbox() as inbox,
        Fleet(Path(scratch)) as fleet,
    ):
        figures = [*measure_hub(server, fleet, inbox, count), *measure_edge(server, fleet, 5_000)]
    for name, value in figures:
        print(f"{name:52}{value:10,.0f}")


if __name__ == "__main__":
    main()
