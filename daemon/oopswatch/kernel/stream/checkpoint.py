"""What a parser carries from one episode to the next, and across a restart."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from oopswatch.kernel import limits
from oopswatch.kernel.stream.boots import BootState
from oopswatch.kernel.stream.machine import MachineState, RunningKernel
from oopswatch.kernel.stream.replays import Sighting


class Checkpoint(NamedTuple):
    """A place where no dump was open. A parser started here ends with the same crashes."""

    offset: int = 0
    memory: str = ""
    """Opaque and bounded: what the parser had learnt by then. Store it with the offset."""


class StreamMemory(msgspec.Struct, frozen=True, dict=True):
    """Immutable, so that a checkpoint is a mere reference, and small enough to store with each."""

    start: int = 0
    """Where the input began, which names a boot whose start it does not show."""
    reconnected_at: int = -1
    calls: dict[int, None] = {}
    """The keys of calls seen in clean stacks, oldest first."""
    sightings: tuple[Sighting, ...] = ()
    machines: dict[str, MachineState] = {}
    """By host name, the one that changed last at the end."""

    @classmethod
    def load(cls, saved: Checkpoint) -> Self:
        """The inverse of `saved`. Text that is not understood only costs what had been learnt."""
        try:
            return msgspec.json.decode(saved.memory, type=cls)
        except msgspec.DecodeError:
            return cls(start=saved.offset)

    @cached_property
    def saved(self) -> str:
        """The memory as JSON."""
        return msgspec.json.encode(self).decode()

    @cached_property
    def kernel(self) -> RunningKernel | None:
        """The kernel of the machine that changed last, among those that have named one."""
        known = (each for each in reversed(self.machines.values()) if each.release)
        return next((RunningKernel(str(each.release), each.banner) for each in known), None)

    def machine(self, host: str | None) -> MachineState:
        """What is known of a host."""
        known = self.machines.get(host or "")
        return known or MachineState(boots=BootState(self.start, self.start))

    def with_machine(self, host: str | None, machine: MachineState) -> Self:
        """The memory with new knowledge of a host."""
        machines = dict(self.machines)
        machines.pop(host or "", None)
        machines[host or ""] = machine
        if len(machines) > limits.MAX_REMEMBERED_BOOTS:
            oldest = next(islice(reversed(machines), limits.MAX_REMEMBERED_BOOTS, None))
            machines[oldest] = machines[oldest].without_details()
        if len(machines) > limits.MAX_HOSTS:
            del machines[next(iter(machines))]
        return replace(self, machines=machines)

    def with_episode(self, keys: Iterable[int], sightings: tuple[Sighting, ...]) -> Self:
        """The memory with more calls and with these sightings, less the oldest of each."""
        calls = list({**self.calls, **dict.fromkeys(keys)})[-limits.MAX_REMEMBERED_CALLS :]
        reconnects = self.reconnected_at >= 0
        kept = limits.MAX_REPLAYED_REPORTS if reconnects else limits.MAX_REMEMBERED_REPORTS
        memory = replace(self, calls=dict.fromkeys(calls), sightings=sightings[-kept:])
        for old in sightings[:-kept]:
            if (machine := memory.machine(old.host)).boots.known:
                boots = machine.boots.forgetting(old.boot, old.uptime_s or 0.0)
                memory = memory.with_machine(old.host, machine._replace(boots=boots))
        return memory

    def reconnected(self, offset: int) -> Self:
        """The memory once every host's history may follow again."""
        machines = {
            host: each._replace(boots=each.boots.rewound(offset))
            for host, each in self.machines.items()
        }
        return replace(self, reconnected_at=offset, machines=machines)

    def for_next_input(self, offset: int) -> Self:
        """What still holds after a gap: which boot each machine was last known to be in."""
        machines = {host: MachineState(boots=each.boots) for host, each in self.machines.items()}
        if self.reconnected_at >= 0:
            return replace(self, machines=machines).reconnected(offset)
        return type(self)(start=self.start, machines=machines)
