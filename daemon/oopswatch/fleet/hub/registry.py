"""The edges that a hub knows of, and their consoles."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import structlog

from oopswatch.consoles.status import ConsoleStatus, State
from oopswatch.fleet.messages import EdgeIdentity, StateMessage
from oopswatch.runtime.health import Health, Problem

MISSED_HEARTBEATS = 4
"""Heartbeats missed before an edge is down. It leaves time to fail over to another server."""

FORGOTTEN_AFTER_S = 7 * 86_400
"""An edge that has been silent this long is taken to be retired."""

MAX_EDGES = 10_000
MAX_CONSOLES = 250_000
"""Consoles that a hub lists, at about 1 kB each. The crashes of any others are still stored."""

_SILENT = "the edge is silent"
_UNHEARD = "waiting for the edge's next heartbeat"

log = structlog.get_logger()


@dataclass(slots=True)
class _Edge:
    sender: EdgeIdentity
    status: ConsoleStatus
    consoles: list[ConsoleStatus]
    started: float
    timeout_s: float
    heard_at: float
    """When its last heartbeat came, by the monotonic clock."""
    silence: Problem


class EdgeRegistry:
    """An edge is listed as a console, so that its silence is a `source.down` like any other."""

    def __init__(self, health: Health) -> None:
        self._health, self._clock = health, health.clock
        self._edges: dict[str, _Edge] = {}
        self._console_count = 0
        self.is_behind = False
        """Whether the stream has messages that the hub has yet to store."""
        self.cut_heartbeats = 0
        """Count of heartbeats whose edge, or some of whose consoles, could not be listed."""

    def __contains__(self, edge_id: str) -> bool:
        return edge_id in self._edges

    def statuses(self) -> Iterator[ConsoleStatus]:
        """Each edge, followed by its consoles."""
        for edge in self._edges.values():
            yield edge.status
            if self.is_behind:
                yield from (replace(each, behind=True) for each in edge.consoles)
            else:
                yield from edge.consoles

    def counts(self) -> tuple[Counter[State], Counter[State]]:
        """The number of edges in each state, and of their consoles. Any thread may call it."""
        edges = list(self._edges.values())
        consoles = Counter(each.state for edge in edges for each in edge.consoles)
        return Counter(edge.status.state for edge in edges), consoles

    def record(self, message: StateMessage, size: int) -> None:
        """Record a heartbeat that has just arrived."""
        self._update(message, "up", self._clock.now(), size)

    def restore(self, message: StateMessage, stored_at: float) -> None:
        """Record a heartbeat that the stream kept. It does not prove that the edge still runs."""
        if message.edge.id not in self:
            self._update(message, "starting", stored_at, 0)

    def lose_contact(self) -> None:
        """Stop vouching for the edges, since the hub cannot hear them."""
        for edge in self._edges.values():
            edge.status = _left(edge.status, "starting", _UNHEARD)
            edge.consoles = [_left(each, "starting", _UNHEARD) for each in edge.consoles]

    def reset(self, ids: Collection[str]) -> None:
        """Keep only these edges, and restart their time-outs, since the hub was not listening."""
        for id_ in self._edges.keys() - ids:
            self._forget(id_)
        for edge in self._edges.values():
            edge.heard_at = self._clock.monotonic()

    def check(self) -> None:
        """Mark overdue edges as down. Call it only while the hub is listening."""
        by_start = sorted(self._edges.values(), key=lambda edge: edge.started)
        latest_starts = {edge.sender.name: edge.started for edge in by_start}
        for edge in by_start:
            is_overdue = self._clock.monotonic() - edge.heard_at > edge.timeout_s
            if is_overdue and _is_retired(edge, latest_starts[edge.sender.name], self._clock.now()):
                self._forget(edge.sender.id)
            elif is_overdue and edge.status.state in ("starting", "up"):
                _mark_down(edge)

    def _update(self, message: StateMessage, state: State, sent_at: float, size: int) -> None:
        sender, known = message.edge, self._edges.get(message.edge.id)
        if not known and len(self._edges) >= MAX_EDGES:
            ended = (id_ for id_, edge in self._edges.items() if edge.status.state == "ended")
            if (oldest := next(ended, None)) is None:
                self.cut_heartbeats += 1
                return
            self._forget(oldest)
        state = "ended" if message.ended else state
        is_change = not known or known.status.state != state
        silence = known.silence if known else self._silence_of(sender)
        if is_change and state != "starting":
            log.info(f"edge {state}", edge=sender.name)
            silence.discard()
        others = self._console_count - (len(known.consoles) if known else 0)
        listed = message.consoles[: max(MAX_CONSOLES - others, 0)]
        omitted = message.omitted + len(message.consoles) - len(listed)
        self.cut_heartbeats += bool(omitted)
        status = ConsoleStatus(
            name=sender.name,
            source=sender.address,
            labels=sender.label(_shared_labels(message.consoles)),
            state=state,
            reason=f"{omitted:,} of its consoles are not listed" if omitted else None,
            since=known.status.since if known and not is_change else sent_at,
            last_output=sent_at,
            bytes_read=size + (known.status.bytes_read if known else 0),
        )
        consoles = [_as_listed(sender, console) for console in listed]
        if state == "starting":
            consoles = [_left(each, state, _UNHEARD) for each in consoles]
        self._console_count = others + len(consoles)
        timeout_s = MISSED_HEARTBEATS * message.heartbeat_s
        self._edges[sender.id] = _Edge(
            sender, status, consoles, message.started, timeout_s, self._clock.monotonic(), silence
        )

    def _forget(self, edge_id: str) -> None:
        edge = self._edges.pop(edge_id)
        edge.silence.discard()
        self._console_count -= len(edge.consoles)

    def _silence_of(self, sender: EdgeIdentity) -> Problem:
        name = sender.name
        return Problem(self._health, name, failed="edge down", recovered="edge up", edge=name)


def _is_retired(edge: _Edge, latest_start_of_its_name: float, now: float) -> bool:
    """Whether it is long gone, or was replaced by an edge of its name with a new state folder."""
    last_heard = edge.status.last_output or 0
    is_followed = latest_start_of_its_name > max(last_heard, edge.started)
    return is_followed or now - last_heard > FORGOTTEN_AFTER_S


def _as_listed(sender: EdgeIdentity, console: ConsoleStatus) -> ConsoleStatus:
    return replace(
        console,
        name=sender.qualify(console.name),
        source=f"{sender.address}:{console.source}",
        labels=sender.label(console.labels),
    )


def _shared_labels(consoles: tuple[ConsoleStatus, ...]) -> dict[str, str]:
    """The labels that all consoles share, so that a target for them hears of their edge too."""
    shared = dict(consoles[0].labels) if consoles else {}
    for console in consoles:
        shared = dict(shared.items() & console.labels.items())
    return shared


def _mark_down(edge: _Edge) -> None:
    """Mark an edge as down. Its consoles are `gone`, not `down`, so that there is one alert."""
    edge.silence.set(_SILENT)
    since = edge.status.last_output or edge.status.since
    edge.status = replace(edge.status, state="down", reason=_SILENT, since=since)
    edge.consoles = [_left(each, "gone", "its edge is silent", since) for each in edge.consoles]


def _left(
    console: ConsoleStatus, state: State, reason: str, since: float | None = None
) -> ConsoleStatus:
    """A console in another state, if its edge last said that it worked."""
    if console.state not in ("starting", "up"):
        return console
    since = since or console.since
    return replace(console, state=state, reason=reason, since=since, silent=False, behind=False)
