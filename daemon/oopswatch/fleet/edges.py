"""The edges that a hub knows of, and their consoles."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import structlog

from oopswatch.fleet.messages import ConsoleState, Sender, StateMessage
from oopswatch.store.consoles import snapshot

MISSED_HEARTBEATS = 4
"""Before an edge is down. It leaves time to fail over to another server."""

FORGOTTEN_AFTER_S = 7 * 86_400
"""An edge that has been silent this long is taken to be retired."""

MAX_EDGES = 10_000
MAX_CONSOLES = 250_000
"""Listed, at about 1 kB each. The crashes of any others are still taken in."""

log = structlog.get_logger()


@dataclass(slots=True)
class _Edge:
    sender: Sender
    status: ConsoleState
    consoles: list[ConsoleState]
    started: float
    patience_s: float
    heard_at: float
    """By the monotonic clock."""


class Edges:
    """An edge is listed as a console, so that its silence is a `source.down` like any other."""

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic = monotonic
        self._edges: dict[str, _Edge] = {}
        self._console_count = 0
        self.cut_heartbeats = 0
        """Those whose edge, or some of whose consoles, could not be listed."""

    def __contains__(self, edge_id: str) -> bool:
        return edge_id in self._edges

    def statuses(self) -> Iterator[ConsoleState]:
        """Each edge, followed by its consoles."""
        for edge in self._edges.values():
            yield edge.status
            yield from edge.consoles

    def silent(self) -> list[ConsoleState]:
        """The edges that are down."""
        return [edge.status for edge in self._edges.values() if edge.status.state == "down"]

    def counts(self) -> tuple[Counter[snapshot.State], Counter[snapshot.State]]:
        """Edges by state, and consoles by state. Any thread may ask."""
        edges = list(self._edges.values())
        consoles = Counter(each.state for edge in edges for each in edge.consoles)
        return Counter(edge.status.state for edge in edges), consoles

    def hear(self, message: StateMessage, size: int) -> None:
        """Take a heartbeat as it arrives."""
        self._take(message, "up", time.time(), size)

    def recall(self, message: StateMessage, stored_at: float) -> None:
        """Take a heartbeat that the stream kept. It does not prove that the edge still lives."""
        if message.edge.id not in self:
            self._take(message, "starting", stored_at, 0)

    def listen_anew(self, ids: Collection[str]) -> None:
        """Keep only these edges, and hold none to blame for the time that the hub was deaf."""
        for id_ in self._edges.keys() - ids:
            self._forget(id_)
        for edge in self._edges.values():
            edge.heard_at = self._monotonic()

    def check(self) -> None:
        """Notice silence. To be called only while the hub is listening."""
        by_start = sorted(self._edges.values(), key=lambda edge: edge.started)
        latest_starts = {edge.sender.name: edge.started for edge in by_start}
        for edge in by_start:
            is_overdue = self._monotonic() - edge.heard_at > edge.patience_s
            if is_overdue and _is_retired(edge, latest_starts[edge.sender.name]):
                self._forget(edge.sender.id)
            elif is_overdue and edge.status.state in ("starting", "up"):
                _fall_silent(edge)

    def _take(
        self, message: StateMessage, state: snapshot.State, sent_at: float, size: int
    ) -> None:
        sender, known = message.edge, self._edges.get(message.edge.id)
        if not known and len(self._edges) >= MAX_EDGES:
            self.cut_heartbeats += 1
            return
        state = "ended" if message.ended else state
        is_news = not known or known.status.state != state
        if is_news and state != "starting":
            log.info(f"edge {state}", edge=sender.name)
        others = self._console_count - (len(known.consoles) if known else 0)
        listed = message.consoles[: max(MAX_CONSOLES - others, 0)]
        omitted = message.omitted + len(message.consoles) - len(listed)
        self.cut_heartbeats += bool(omitted)
        status = ConsoleState(
            name=sender.name,
            source=sender.address,
            labels=sender.label(_shared_labels(message.consoles)),
            state=state,
            reason=f"{omitted:,} of its consoles are not listed" if omitted else None,
            since=known.status.since if known and not is_news else sent_at,
            last_output=sent_at,
            bytes_read=size + (known.status.bytes_read if known else 0),
            losses={},
            silent=False,
        )
        consoles = [_as_listed(sender, console) for console in listed]
        self._console_count = others + len(consoles)
        patience_s = MISSED_HEARTBEATS * message.heartbeat_s
        self._edges[sender.id] = _Edge(
            sender, status, consoles, message.started, patience_s, self._monotonic()
        )

    def _forget(self, edge_id: str) -> None:
        self._console_count -= len(self._edges.pop(edge_id).consoles)


def _is_retired(edge: _Edge, latest_start_of_its_name: float) -> bool:
    """Long gone, or followed by one of the same name with a new state folder."""
    last_heard = edge.status.last_output or 0
    is_followed = latest_start_of_its_name > max(last_heard, edge.started)
    return is_followed or time.time() - last_heard > FORGOTTEN_AFTER_S


def _as_listed(sender: Sender, console: ConsoleState) -> ConsoleState:
    return replace(
        console,
        name=sender.qualify(console.name),
        source=f"{sender.address}:{console.source}",
        labels=sender.label(console.labels),
    )


def _shared_labels(consoles: tuple[ConsoleState, ...]) -> dict[str, str]:
    """So that a webhook which chooses all of an edge's consoles hears of its silence too."""
    shared = dict(consoles[0].labels) if consoles else {}
    for console in consoles:
        shared = dict(shared.items() & console.labels.items())
    return shared


def _fall_silent(edge: _Edge) -> None:
    """Its consoles are `gone`, not `down`: one alert tells of them all."""
    log.warning("edge down", edge=edge.sender.name)
    since = edge.status.last_output or edge.status.since
    edge.status = replace(edge.status, state="down", reason="the edge is silent", since=since)
    edge.consoles = [
        replace(each, state="gone", reason="its edge is silent", since=since, silent=False)
        if each.state in ("starting", "up")
        else each
        for each in edge.consoles
    ]
