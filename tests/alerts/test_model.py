"""Who is told and what is reset, whatever happens in whatever order, against a small model.

Text goes through the real parser, store, policy and outbox. To run it for longer, and with new
examples each time:

    MODEL_EXAMPLES=5000 pytest tests/alerts/test_model.py
"""

import asyncio
import math
import os
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from prometheus_client import CollectorRegistry

from oopswatch.alerts.actions import ActionGate
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import ActionSettings, AlertSettings, WebhookSettings
from oopswatch.intake.metrics import IntakeMetrics
from oopswatch.intake.parsing import StreamParser
from oopswatch.intake.status import StatusTracker
from oopswatch.kernel import RECONNECTED
from oopswatch.sources.settings import SourceSettings
from oopswatch.store import Batch, Cursor
from oopswatch.store.alerting import outbox
from tests.support.clock import FastForwardClock
from tests.support.stores import all_bugs, decide, open_store

POOLS = {"vm0": "prod", "vm1": "prod", "vm2": "ci"}
FUNCTIONS = ("alpha_probe", "beta_remove", "gamma_open")
OLD, FIXED = "6.1.0", "6.5.0"
QUIET_S, COOLDOWN_S = 3_600, 1_500
URL = "http://127.0.0.1/"

machines, functions = st.sampled_from(sorted(POOLS)), st.sampled_from(FUNCTIONS)


@dataclass
class Guest:
    """A machine that prints. `unread` is what has happened since the daemon last read it."""

    name: str
    history: bytes = b""
    log: bytes = b""
    unread: list = field(default_factory=list)
    boots: int = 0
    release: str = OLD
    uptime_s: float = 0
    is_dead: bool = True
    has_banner: bool = False

    def print(self, *lines):
        for line in lines:
            text = f"[{self.uptime_s:12.6f}] {line}\n".encode()
            self.history, self.log = self.history + text, self.log + text
            self.uptime_s += 0.001

    def boot(self, release, *, quiet):
        self.boots, self.release, self.uptime_s, self.is_dead = self.boots + 1, release, 0, False
        self.has_banner = not quiet
        if not quiet:
            self.print(f"Linux version {release} (ci@build) (gcc 12.2.0) #1 SMP")
        self.uptime_s = 1.5 + self.boots / 1e6
        self.print("Run /init as init process")
        self.uptime_s += 10

    def warn(self, function, *, panics):
        self.print(
            "------------[ cut here ]------------",
            f"WARNING: CPU: 0 PID: 34 at drivers/{function}.c:10 {function}+0x19/0x40",
            f"CPU: 0 PID: 34 Comm: sh Not tainted {self.release} #1",
            f"RIP: 0010:{function}+0x19/0x40",
            *("Call Trace:", " <TASK>", " vfs_write+0x225/0xa70", " </TASK>"),
        )
        if panics:
            panic = "Kernel panic - not syncing: kernel: panic_on_warn set ..."
            self.print(panic, f"---[ end {panic} ]---")
            self.is_dead = True
        else:
            self.print("---[ end trace 0000000000000000 ]---")
            self.chatter()

    def chatter(self):
        self.uptime_s += 2
        self.print(*["eth0: link is up"] * 45)


class Model:
    """What the manual promises. It knows no SQL, offset or cursor."""

    def __init__(self):
        self.now, self.ignored = 0, None
        self.counts = Counter()
        self.heads = {}
        """For each function that has crashed, the bug that it is merged into, or itself."""
        self.resolved, self.muted = set(), set()
        self.resolutions = {}
        """For each bug that was ever resolved, which resolution stands."""
        self.undoable, self.told = [], {}
        self.faults, self.faults_told, self.resets = {}, set(), {}
        self._serials = count(1)

    def decide(self):
        """Before a decision: remember what undoing it restores."""
        state = self.heads, self.resolved, self.muted, self.resolutions
        self.undoable.append([each.copy() for each in state])

    def undo(self):
        heads, self.resolved, self.muted, self.resolutions = self.undoable.pop()
        self.heads = {each: each for each in self.heads} | heads

    def resolve(self, head):
        self.resolved.add(head)
        self.resolutions[head] = next(self._serials)

    def crash(self, machine, function, release, panics):
        head = self.heads.setdefault(function, function)
        family = [each for each in self.heads if self.heads[each] == head]
        self.counts[function] += 1
        is_back = head in self.resolutions and release == FIXED
        if is_back and head in self.resolved:
            self.resolved.remove(head)
            self.undoable.clear()
        for target in self._audience(machine, function):
            told = [each for member in family for each in self.told.get((member, target), ())]
            events = {event for event, _ in told}
            returns = [at for event, at in told if event == "bug.returned"]
            if head in self.muted or (target == "tickets" and told):
                continue
            if is_back and max(returns, default=0) < self.resolutions[head]:
                event = "bug.returned"
            elif head in self.resolved or (told and not (panics and "panic" not in events)):
                continue
            else:
                event = "bug.escalated" if told else "bug.new"
            said = [event, "panic"] if panics and "panic" not in events else [event]
            self.told.setdefault((function, target), []).extend(
                (each, next(self._serials)) for each in said
            )
            yield target, event, machine

    def fault(self, machine, what, device):
        self.counts[what] += 1
        last = self.faults.get((machine, what, device), -math.inf)
        self.faults[machine, what, device] = self.now
        for target in self._audience(machine, what):
            if (what, target) not in self.faults_told:
                self.faults_told.add((what, target))
                yield target, "bug.new", machine
            elif self.now - last >= QUIET_S and target != "tickets":
                yield target, "machine.fault", machine

    def dead(self, machine, function):
        """What follows from a panic after which the machine has not booted."""
        at, is_announced = self.resets.get(machine, (-math.inf, False))
        if self.now - at >= COOLDOWN_S:
            self.resets[machine] = self.now, False
            yield "reset", "machine.panicked", machine
        elif not is_announced:
            self.resets[machine] = at, True
            audience = set(self._audience(machine, function)) - {"tickets"}
            yield from ((target, "machine.dead", machine) for target in audience)

    def _audience(self, machine, function):
        yield "tickets"
        if function != self.ignored:
            yield "chat"
        if POOLS[machine] == "prod":
            yield "pager"


class Daemon:
    """The real parts, stepped by hand."""

    def __init__(self, folder):
        self.folder, self.clock, self._stack = folder, FastForwardClock(), AsyncExitStack()
        self.reload(None)

    def reload(self, ignored):
        self.action = ActionSettings(
            name="reset", command=["true"], events="machine.panicked", cooldown_s=COOLDOWN_S
        )
        targets = [
            WebhookSettings(name="chat", url=URL, ignore=ignored or (), storm_alerts=0),
            WebhookSettings(name="pager", url=URL, labels={"pool": "prod"}, storm_alerts=0),
            WebhookSettings(name="tickets", url=URL, ticket_url="url"),
        ]
        self.policy = Policy([self.action, *targets], AlertSettings())

    async def start(self):
        await self.stop()
        policies = [lambda result, history: self.policy(result, history)]
        self.store = await self._stack.enter_async_context(
            open_store(self.folder, policies, clock=self.clock)
        )
        self.parsers, shared = {}, {"discovered": False, "health": self.store.health, "tasks": None}
        shared["metrics"] = IntakeMetrics(CollectorRegistry())
        for name, pool in POOLS.items():
            status = StatusTracker(name, name, {"pool": pool}, SourceSettings(source="-"), **shared)
            saved = await self.store.cursor(name) or Cursor()
            self.parsers[name] = StreamParser(
                name, saved, self.store.parser, True, status, self.store
            )

    async def stop(self):
        await self._stack.aclose()

    async def read(self, guest):
        parser = self.parsers[guest.name]
        parser.feed(guest.log[parser.offset :], 0)
        parser.tick(math.inf)
        crashes = {each.crash.id: each.crash for each in parser.found}.values()
        await self.store.commit(Batch(guest.name, [*parser.boots, *crashes], parser.cursor(str)))
        parser.found, parser.boots = [], []

    async def deliver(self):
        gate = ActionGate(self.action, self.store, list, lambda: self.policy)
        for target in self.policy.targets:
            while pending := await outbox.next_for(self.store, target.name):
                if target is not self.action or not await gate.obstacle(pending):
                    yield target.name, pending.alert.event, pending.alert.console
                await outbox.note_attempt(self.store, pending.id, "delivered", "", 0)

    async def bugs(self):
        """By function, or by kind for a machine fault."""
        found = await self.store.read(all_bugs)
        return {bug.title.split()[-1] if bug.kind == "warning" else bug.kind: bug for bug in found}


class Lab(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self._folder, self._runner = TemporaryDirectory(), asyncio.Runner()
        self.run, self.model = self._runner.run, Model()
        self.daemon = Daemon(Path(self._folder.name))
        self.guests = {name: Guest(name) for name in POOLS}
        self.run(self.daemon.start())
        for guest in self.guests.values():
            guest.log = f"{RECONNECTED}\n".encode()
            guest.boot(OLD, quiet=False)

    def teardown(self):
        try:
            self.read()
        finally:
            self.run(self.daemon.stop())
            self._runner.close()
            self._folder.cleanup()

    def running(self, name):
        if (guest := self.guests[name]).is_dead:
            guest.boot(guest.release, quiet=False)
        return guest

    @rule(name=machines, function=functions, panics=st.booleans(), is_late=st.booleans())
    def crash(self, name, function, panics, is_late):
        guest = self.running(name)
        guest.warn(function, panics=panics)
        guest.unread.append(
            (self.model.crash, (name, function, guest.release, panics), guest.boots)
        )
        if not is_late:
            self.read()

    @rule(name=machines, device=st.sampled_from(["sda1", "sdb1"]))
    def lose_a_disk(self, name, device):
        guest = self.running(name)
        guest.print(f"md/raid1:md0: Disk failure on {device}, disabling device.")
        guest.chatter()
        guest.unread.append((self.model.fault, (name, "disk-error", device), None))

    @rule(
        name=machines,
        release=st.sampled_from([OLD, FIXED]),
        is_quiet=st.booleans(),
        is_cut=st.booleans(),
    )
    def reboot(self, name, release, is_quiet, is_cut):
        guest = self.guests[name]
        was_dead = guest.is_dead
        if not was_dead and is_cut and guest.has_banner:
            guest.unread.append((self.model.fault, (name, "unexpected-reboot", None), None))
        elif not was_dead:
            guest.print("reboot: Restarting system")
        guest.boot(release, quiet=is_quiet and was_dead)

    @rule(name=machines, is_cut_short=st.booleans())
    def reconnect(self, name, is_cut_short):
        guest, marker = self.guests[name], f"\n{RECONNECTED}\n".encode()
        lines = guest.history.splitlines(keepends=True)
        guest.log += b"".join([marker, *lines[: len(lines) // 2]]) * is_cut_short
        guest.log += marker + guest.history

    @rule()
    def read(self):
        expected, model = [], self.model
        for guest in self.guests.values():
            self.run(self.daemon.read(guest))
            for event, facts, boot in guest.unread:
                expected += event(*facts)
                if boot == guest.boots and facts[-1]:
                    expected += model.dead(*facts[:2])
            guest.unread = []

        async def delivered():
            return [each async for each in self.daemon.deliver()]

        assert sorted(self.run(delivered())) == sorted(expected)
        counts = Counter()
        for name, times in model.counts.items():
            counts[model.heads.get(name, name)] += times
        assert {name: bug.count for name, bug in self.run(self.daemon.bugs()).items()} == counts

    @rule()
    def restart(self):
        self.run(self.daemon.start())

    @rule(ignored=st.none() | functions)
    def reload(self, ignored):
        self.model.ignored = ignored
        self.daemon.reload(ignored)

    @rule(seconds=st.sampled_from([1_000, 4_000]))
    def wait(self, seconds):
        self.read()
        self.model.now += seconds
        self.daemon.clock.wall_error_s += seconds
        for guest in self.guests.values():
            guest.uptime_s += seconds

    def decide(self, decision, *heads, **options):
        bugs = self.run(self.daemon.bugs())
        ids = [bugs[head].id for head in heads]
        self.run(getattr(decide(self.daemon.store), decision)(ids, **options))
        self.model.decide()

    def some_bugs(self, data, number):
        return data.draw(st.permutations(sorted(set(self.model.heads.values()))))[:number]

    @precondition(lambda self: len(set(self.model.heads.values())) > 1)
    @rule(data=st.data())
    def merge(self, data):
        into, other = self.some_bugs(data, 2)
        self.decide("merge", into, other)
        heads = self.model.heads
        self.model.heads = {each: into if head == other else head for each, head in heads.items()}

    @precondition(lambda self: set(self.model.heads.values()) - self.model.muted)
    @rule(data=st.data())
    def resolve(self, data):
        (head,) = self.some_bugs(data, 1)
        if head not in self.model.muted:
            self.decide("resolve", head, fixed_in=FIXED)
            self.model.resolve(head)

    @precondition(lambda self: self.model.heads)
    @rule(data=st.data())
    def mute_or_unmute(self, data):
        (head,) = self.some_bugs(data, 1)
        self.decide("unmute" if head in self.model.muted else "mute", head)
        self.model.muted ^= {head}

    @precondition(lambda self: self.model.undoable)
    @rule()
    def undo(self):
        self.run(decide(self.daemon.store).undo(None))
        self.model.undo()


_EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", "0"))
TestLab = Lab.TestCase
TestLab.settings = settings(
    max_examples=_EXAMPLES or 25, stateful_step_count=40, derandomize=not _EXAMPLES
)
