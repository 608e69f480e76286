"""An alert in words, composed once for every format that people read."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from oopswatch.alerts.text import clip, defang
from oopswatch.fixes import Fix
from oopswatch.kernel import Crash, Frame, stacks_of
from oopswatch.store import Alert, digests
from oopswatch.text import counted, joined

SCHEMA = 1
"""Of the JSON record. Added fields and events do not change it."""

Urgency = Literal["info", "warning", "error", "critical"]

MAX_FRAMES = 8
MAX_DOUBTS = 5
MAX_LINE_BYTES = 200
MAX_PARAGRAPH_BYTES = 800

_HEADLINES = {
    "bug.new": "New bug",
    "bug.returned": "Resolved bug is back",
    "bug.escalated": "Known bug took a machine down",
    "bug.spreading": "Bug is spreading",
    "bug.reminder": "Still crashing",
    "machine.fault": "Machine fault",
    "machine.dead": "Machine is left dead",
    "machine.recovered": "Machine has no more faults",
    "machine.panicked": "Machine panicked",
    "crash": "Crash",
    "source.down": "Source down",
    "source.up": "Source no longer down",
    "digest": "Digest",
    "test": "Test alert",
}
_OWN_INCIDENT = (
    "bug.returned",
    "bug.escalated",
    "bug.spreading",
    "machine.panicked",
    "machine.dead",
)
"""Events that are worth a page even while the incident of the bug itself is open."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """An alert's words. They are defanged, but not yet escaped for any one service."""

    event: str
    headline: str
    title: str
    urgency: Urgency
    key: str
    """The same for alerts that belong to one incident."""
    url: str | None
    link: str | None = None
    """The bug's own link, such as its ticket."""
    explanation: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    frames: Sequence[str] = ()
    doubts: Sequence[str] = ()
    entries: Sequence[str] = ()
    """A digest's lines, the most urgent first."""

    @property
    def heading(self) -> str:
        """What happened, in a line."""
        return f"{self.headline}: {self.title}"

    @property
    def links(self) -> dict[str, str]:
        """The URLs to offer, by their captions."""
        links = {"Open in oopswatch": self.url, "Linked page": self.link}
        return {caption: url for caption, url in links.items() if url}

    @property
    def details(self) -> str:
        """All but the heading and the links, as plain text."""
        facts = [f"{name}: {value}" for name, value in self.facts.items()]
        groups = ([self.explanation], facts, self.frames, self.doubts, self.entries)
        return "\n\n".join(filter(None, map("\n".join, groups)))


class Request(NamedTuple):
    """What a payload is made from."""

    alert_id: str
    alert: Alert
    now: float
    routing_key: str | None = None

    def record(self) -> dict[str, Any]:
        """oopswatch's own payload, with the whole bug and crash."""
        head = {"schema": SCHEMA, "id": self.alert_id, "event": self.alert.event}
        return {**head, **self.alert.content}

    def message(self) -> Message:
        """The alert in words."""
        return compose(self.alert_id, self.alert)


def compose(alert_id: str, alert: Alert) -> Message:
    """The words for an alert."""
    if "digest" in alert.content:
        return _about_a_digest(alert_id, alert.content["digest"])
    if "source" in alert.content:
        return _about_a_source(alert.event, alert.content["source"])
    if not alert.content["bug"]:
        return _about_a_machine(alert.event, alert.content["machine"])
    return _about_a_bug(alert.event, alert.content)


def urgency_rank(entry: digests.DigestEntry) -> int:
    """A sort key that puts a digest's most urgent entries first."""
    return -get_args(Urgency).index(_entry_urgency(entry))


def entry_lines(entries: Sequence[digests.DigestEntry]) -> list[str]:
    """A line for each of a digest's entries. It names its event only if they differ."""
    are_mixed = len({entry["event"] for entry in entries}) > 1
    return [_entry_line(entry, with_event=are_mixed) for entry in entries]


def _about_a_bug(event: str, content: Mapping[str, Any]) -> Message:
    bug = content["bug"]
    crash = Crash.from_dict(content["crash"] or {k: bug[k] for k in ("title", "kind", "severity")})
    machine, is_local = content.get("machine"), crash.per_machine or event == "machine.dead"
    is_named = machine not in (crash.source, crash.host, f"{crash.source}/{crash.host}")
    facts = {
        "Console": joined(
            crash.source,
            crash.host and f"host {crash.host}",
            machine and f"machine {machine}" if is_named else None,
        ),
        "Skipped": content.get("action") and f"the action {content['action']}, in its cool-down",
        "Kernel said": crash.message and " | ".join(crash.message.splitlines()),
        "Likely fix": content.get("likely_fix") and str(Fix(**content["likely_fix"])),
        "Device": crash.device,
        "Cause": "hardware" if crash.hardware_fault else None,
        "File": crash.file,
        "Subsystem": crash.subsystem,
        "Test": crash.test,
        "Kernel": joined(
            crash.kernel and f"{crash.kernel} {crash.build or ''}".strip(), crash.arch
        ),
        "Machine": "panicked" if crash.panicked else None,
        "Labels": _labels(crash.labels),
        "Seen": _seen(content),
        "Bug": bug["id"],
    }
    note = {"Note": _paragraph(" ".join(bug["note"].split()))} if bug.get("note") else {}
    return Message(
        event=event,
        headline=_headline(event),
        title=_line(_title(bug, crash)),
        urgency=_urgency(crash.severity, crash.panicked or event == "machine.dead"),
        key=_incident_key(event, bug["id"], *([machine, crash.device] if is_local else [])),
        url=bug["url"],
        link=bug.get("link"),
        explanation=_paragraph(crash.explanation or ""),
        facts=_known(facts) | note,
        frames=[_line(_frame(frame)) for frame in _top_frames(crash)],
        doubts=[_line(doubt) for doubt in _doubts(crash, bug)][:MAX_DOUBTS],
    )


def _title(bug: Mapping[str, Any], crash: Crash | None = None) -> str:
    """The bug's title, with what tells it from its namesakes or else its first suspect."""
    if distinction := bug.get("distinction"):
        return f"{bug['title']}, {distinction}"
    return crash.headline if crash and crash.title == bug["title"] else str(bug["title"])


def _incident_key(event: str, bug_id: str, *where: str | None) -> str:
    parts = ("oopswatch", bug_id, event if event in _OWN_INCIDENT else None, *where)
    return "-".join(map(_line, filter(None, parts)))


def _outage_key(name: str) -> str:
    """The key of the incident that a `source.up` with this name resolves."""
    return f"oopswatch-down-{_line(name)}"


def _about_a_machine(event: str, machine: str) -> Message:
    key, title = f"oopswatch-{event}-{_line(machine)}", _line(machine)
    return Message(
        event=event, headline=_headline(event), title=title, urgency="info", key=key, url=None
    )


def _about_a_source(event: str, source: Mapping[str, Any]) -> Message:
    is_down = event == "source.down"
    facts = {
        "Console": source["name"],
        "Reason" if is_down else "Reason then": source["reason"],
        "Since" if is_down else "Went down": source["since"],
        "Labels": _labels(source["labels"]),
    }
    warning = "This source cannot be read, so a crash on it may go unseen."
    return Message(
        event=event,
        headline=_headline(event),
        title=_line(source["name"]),
        urgency="warning" if is_down else "info",
        key=_outage_key(source["name"]),
        url=source["url"],
        explanation=warning if is_down else "This source is read again, or has been removed.",
        facts=_known(facts),
    )


def _about_a_digest(alert_id: str, digest: Mapping[str, Any]) -> Message:
    entries = sorted(digest["entries"], key=urgency_rank)
    are_outages = all(entry["event"] == "source.down" for entry in entries)
    events: Counter[str] = Counter()
    for entry in entries:
        events[_headline(entry["event"])] += entry["alerts"]
    return Message(
        event="digest",
        headline=_headline("digest"),
        title=f"{events.total():,} more alerts",
        urgency=_entry_urgency(entries[0]),
        key=_outage_key(alert_id) if are_outages else f"oopswatch-{alert_id}",
        url=digest["url"],
        explanation="These came too fast to be sent one by one.",
        facts={headline: f"{count:,}" for headline, count in events.most_common()},
        entries=entry_lines(entries),
    )


def _entry_line(entry: digests.DigestEntry, *, with_event: bool) -> str:
    bug = entry["bug"]
    line = f"{bug['id']} {_title(bug)}" if bug else str(entry["console"])
    if entry["event"] in ("machine.fault", "machine.dead"):
        line = f"{joined(entry['console'], entry.get('device'))}: {line}"
    notes = joined(
        _headline(entry["event"]).lower() if with_event else None,
        f"{entry['alerts']:,} times" if entry["alerts"] > 1 else None,
    )
    return _line(f"{line} ({notes})" if notes else line)


def _headline(event: str) -> str:
    return _HEADLINES.get(event, event)


def _entry_urgency(entry: digests.DigestEntry) -> Urgency:
    if bug := entry["bug"]:
        return _urgency(bug["severity"], bug["panicked"])
    return "warning" if entry["event"] == "source.down" else "info"


def _urgency(severity: str, panicked: bool) -> Urgency:
    by_severity: dict[str, Urgency] = {"notice": "info", "warning": "warning"}
    return "critical" if panicked else by_severity.get(severity, "error")


def _seen(content: Mapping[str, Any]) -> str:
    bug = content["bug"]
    if bug["count"] == 1:
        return f"once, at {bug['first_seen']}"
    consoles = counted(bug["consoles"], "console")
    seen = f"{bug['count']:,} times on {consoles} since {bug['first_seen']}"
    if spread := content.get("spread"):
        return f"{seen}; on {spread['consoles']:,} within {spread['window_s'] / 60:.3g} min"
    if repeats := content.get("repeats"):
        return f"{seen}; {repeats:,} since the last alert"
    return seen


def _top_frames(crash: Crash) -> Sequence[Frame]:
    """The faulting frame and its callers, without the unwinder's guesses if there are others."""
    frames = stacks_of(crash).frames
    return ([frame for frame in frames if frame.reliable] or frames)[:MAX_FRAMES]


def _frame(frame: Frame) -> str:
    parts = (
        None if frame.reliable else "?",
        frame.function + ("" if frame.offset is None else f"+{frame.offset:#x}"),
        frame.module and f"[{frame.module}]",
        frame.file and frame.file + (f":{frame.line}" if frame.line else ""),
        "(may be another CPU's)" if frame.doubtful else None,
    )
    return " ".join(filter(None, parts))


def _doubts(crash: Crash, bug: Mapping[str, Any]) -> Iterator[str]:
    yield from crash.problems
    if crash.title not in (bug["title"], *bug["keys"][:1]):
        yield f"This crash's own title is: {crash.title}"


def _known(facts: Mapping[str, str | None]) -> dict[str, str]:
    return {name: _line(value) for name, value in facts.items() if value}


def _labels(labels: Mapping[str, str]) -> str:
    return joined(*(f"{name}={value}" for name, value in labels.items()))


def _line(text: str) -> str:
    return clip(defang(text), MAX_LINE_BYTES)


def _paragraph(text: str) -> str:
    return clip(defang(text), MAX_PARAGRAPH_BYTES)
