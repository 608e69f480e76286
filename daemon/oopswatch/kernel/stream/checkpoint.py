"""What a parser carries from one episode to the next, and across a restart."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

from oopswatch.kernel import limits
from oopswatch.kernel.scan.utf16 import Encoding
from oopswatch.kernel.stream.machine import Machine, RunningKernel
from oopswatch.kernel.stream.replays import Sighting

_VERSION = 1


class Checkpoint(NamedTuple):
    """A place where no dump was open. A parser started here ends with the same crashes."""

    offset: int = 0
    memory: str = ""
    """Opaque and bounded: what the parser had learnt by then. Store it with the offset."""


_UNKNOWN_MACHINE = Machine()


@dataclass(frozen=True)
class Memory:
    """Immutable, so that a checkpoint is a mere reference, and small enough to store with each."""

    encoding: Encoding = "unknown"
    calls: Mapping[int, None] = field(default_factory=dict)
    """The keys of calls seen in clean stacks, oldest first."""
    sightings: tuple[Sighting, ...] = ()
    machines: dict[str, Machine] = field(default_factory=dict)
    """By host name, the one that changed last at the end."""

    @classmethod
    def load(cls, saved: str) -> Self:
        """The inverse of `saved`. Text that is not understood only costs what had been learnt."""
        try:
            found = json.loads(saved)
            if found["version"] != _VERSION:
                return cls()
            # The first release saved only whether each machine was expected to boot.
            machines = {host: Machine(each) for host, each in found.get("expects_boot", {}).items()}
            machines |= {host: Machine(*each) for host, each in found.get("machines", {}).items()}
            sightings = tuple(Sighting(*each) for each in found.get("sightings", ()))
            return cls(found["encoding"], dict.fromkeys(found["calls"]), sightings, machines)
        except (ValueError, TypeError, KeyError, AttributeError):
            return cls()

    @cached_property
    def saved(self) -> str:
        """The memory as JSON."""
        record = {
            "version": _VERSION,
            "encoding": self.encoding,
            "calls": list(self.calls),
            "sightings": self.sightings,
            "machines": self.machines,
        }
        return json.dumps(record, separators=(",", ":"))

    @cached_property
    def kernel(self) -> RunningKernel | None:
        """The kernel of the machine that changed last, among those that have named one."""
        known = (each for each in reversed(self.machines.values()) if each.release)
        return next((RunningKernel(str(each.release), each.banner) for each in known), None)

    def machine(self, host: str | None) -> Machine:
        """What is known of a host."""
        return self.machines.get(host or "", _UNKNOWN_MACHINE)

    def with_machine(self, host: str | None, machine: Machine) -> Self:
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

    def with_calls(self, keys: Iterable[int]) -> Self:
        """The memory with more calls, less the oldest."""
        calls = list({**self.calls, **dict.fromkeys(keys)})
        return replace(self, calls=dict.fromkeys(calls[-limits.MAX_REMEMBERED_CALLS :]))
