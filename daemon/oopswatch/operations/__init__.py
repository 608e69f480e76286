"""One typed function for each query and decision. The command, the API and the page call them.

Asking for what does not exist raises UnknownId, and for what cannot be done InvalidChange.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.operations.consoles import Consoles
from oopswatch.operations.decisions import Decisions
from oopswatch.operations.deliveries import Deliveries
from oopswatch.operations.queries import Bugs, Stats
from oopswatch.runtime.clock import Clock
from oopswatch.store import Storage


class Operations:
    """All that one person may ask and decide. `who` names them in the history."""

    def __init__(
        self,
        store: Storage,
        clock: Clock,
        who: str | None = None,
        consoles: Callable[[], Sequence[ConsoleStatus]] = tuple,
        tree: Path | None = None,
    ) -> None:
        self.clock = clock
        self.bugs = Bugs(store, clock, who, tree)
        self.decide = Decisions(store, clock, who, tree, consoles)
        self.consoles = Consoles(store.folder, consoles)
        self.deliveries = Deliveries(store, clock, who)
        self.stats = Stats(store, clock, who)
