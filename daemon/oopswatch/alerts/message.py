"""An alert in words, once for every format that people read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from oopswatch.alerts.text import clip, defang
from oopswatch.kernel import Crash, Frame, is_machinery, name_of
from oopswatch.store import Alert

Urgency = Literal["info", "warning", "error", "critical"]
Entry = Mapping[str, Any]
"""One event about one bug or source, in a digest."""

# With these bounds, all but a digest's list fits any service before it is escaped.
MAX_FRAMES = 8
MAX_DOUBTS = 5
MAX_LINE_BYTES = 200
MAX_EXPLANATION_BYTES = 800

_HEADLINES = {
    "bug.new": "New bug",
    "bug.returned": "Resolved bug is back",
    "bug.escalated": "Known bug took a machine down",
    "bug.spreading": "Bug is spreading",
    "bug.reminder": "Still crashing",
    "machine.panicked": "Machine panicked",
    "crash": "Crash",
    "source.down": "Source down",
    "digest": "Digest",
    "test": "Test alert",
}
_OWN_INCIDENT = ("bug.escalated", "bug.spreading", "machine.panicked")
"""Worth a page even while the one for the bug itself is open."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """Its words are defanged, but not yet escaped for any one service."""

    event: str
    headline: str
    title: str
    urgency: Urgency
    key: str
    """The same for alerts that belong to one incident."""
    url: str | None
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
    def paragraphs(self) -> list[str]:
        """All but the heading, the entries and the link, as plain text."""
        facts = [f"{name}: {value}" for name, value in self.facts.items()]
        groups = ([self.explanation], facts, self.frames, self.doubts)
        return list(filter(None, map("\n".join, groups)))


def compose(alert_id: str, alert: Alert) -> Message:
    """The words for an alert."""
    if "digest" in alert.content:
        return _digest(alert_id, alert.content["digest"])
    if "source" in alert.content:
        return _outage(alert.content["source"])
    return _about_a_bug(alert.event, alert.content)


def by_urgency(entries: Iterable[Entry]) -> list[Entry]:
    """A digest's entries, the most urgent first."""
    return sorted(entries, key=lambda entry: -get_args(Urgency).index(_entry_urgency(entry)))


def entry_lines(entries: Sequence[Entry]) -> list[str]:
    """A line for each of a digest's entries. It names its event only if they differ."""
    are_mixed = len({entry["event"] for entry in entries}) > 1
    return [_entry(entry, with_event=are_mixed) for entry in entries]


def _about_a_bug(event: str, content: Mapping[str, Any]) -> Message:
    bug = content["bug"]
    crash = Crash.from_dict(content["crash"] or {k: bug[k] for k in ("title", "kind", "severity")})
    facts = {
        "Console": _joined(crash.source, crash.host and f"host {crash.host}"),
        "Kernel": _joined(crash.kernel and f"{crash.kernel} {crash.build or ''}", crash.arch),
        "Machine": "panicked" if crash.panicked else None,
        "Labels": _labels(crash.labels),
        "Seen": _seen(content),
        "Bug": bug["id"],
    }
    return Message(
        event=event,
        headline=_headline(event),
        title=_line(bug["title"]),
        urgency=_urgency(crash.severity, crash.panicked),
        key=f"oopswatch-{bug['id']}" + (f"-{event}" if event in _OWN_INCIDENT else ""),
        url=bug["url"],
        explanation=clip(defang(crash.explanation or ""), MAX_EXPLANATION_BYTES),
        facts=_known(facts),
        frames=[_line(frame) for frame in _top_frames(crash)][:MAX_FRAMES],
        doubts=[_line(doubt) for doubt in _doubts(crash, bug["title"])][:MAX_DOUBTS],
    )


def _outage(source: Mapping[str, Any]) -> Message:
    facts = {
        "Console": source["name"],
        "Reason": source["reason"],
        "Since": source["since"],
        "Labels": _labels(source["labels"]),
    }
    return Message(
        event="source.down",
        headline=_HEADLINES["source.down"],
        title=_line(source["name"]),
        urgency="warning",
        key=f"oopswatch-down-{_line(source['name'])}",
        url=source["url"],
        explanation="This source cannot be read, so a crash on it may go unseen.",
        facts=_known(facts),
    )


def _digest(alert_id: str, digest: Mapping[str, Any]) -> Message:
    entries = by_urgency(digest["entries"])
    events: Counter[str] = Counter()
    for entry in entries:
        events[_headline(entry["event"])] += entry["alerts"]
    return Message(
        event="digest",
        headline=_HEADLINES["digest"],
        title=f"{events.total():,} more alerts",
        urgency=_entry_urgency(entries[0]),
        key=f"oopswatch-{alert_id}",
        url=digest["url"],
        explanation="These came too fast to be sent one by one.",
        facts={headline: f"{count:,}" for headline, count in events.most_common()},
        entries=entry_lines(entries),
    )


def _entry(entry: Entry, *, with_event: bool) -> str:
    bug = entry["bug"]
    line = f"{bug['id']} {bug['title']}" if bug else entry["console"]
    notes = _joined(
        _headline(entry["event"]).lower() if with_event else None,
        f"{entry['alerts']:,} times" if entry["alerts"] > 1 else None,
    )
    return _line(f"{line} ({notes})" if notes else line)


def _headline(event: str) -> str:
    return _HEADLINES.get(event, event)


def _entry_urgency(entry: Entry) -> Urgency:
    bug = entry["bug"]
    return _urgency(bug["severity"], bug["panicked"]) if bug else "warning"


def _urgency(severity: str, panicked: bool) -> Urgency:
    by_severity: dict[str, Urgency] = {"notice": "info", "warning": "warning"}
    return "critical" if panicked else by_severity.get(severity, "error")


def _seen(content: Mapping[str, Any]) -> str:
    bug = content["bug"]
    if bug["count"] == 1:
        return f"once, at {bug['first_seen']}"
    consoles = "1 console" if bug["consoles"] == 1 else f"{bug['consoles']:,} consoles"
    seen = f"{bug['count']:,} times on {consoles} since {bug['first_seen']}"
    if spread := content.get("spread"):
        return f"{seen}; on {spread['consoles']:,} within {spread['window_s'] / 60:.3g} min"
    if repeats := content.get("repeats"):
        return f"{seen}; {repeats:,} since the last alert"
    return seen


def _top_frames(crash: Crash) -> Iterator[str]:
    """From the blamed function outwards: what is above it only reported the crash."""
    frames = [frame for frame in crash.frames if frame.reliable] or list(crash.frames)
    names = [name_of(frame.function) for frame in frames]
    if crash.function in names:
        start = names.index(crash.function)
    else:
        start = next((at for at, name in enumerate(names) if not is_machinery(name)), 0)
        yield from filter(None, [crash.function])
    yield from map(_frame, frames[start : start + MAX_FRAMES])


def _frame(frame: Frame) -> str:
    parts = (
        None if frame.reliable else "?",
        frame.function + ("" if frame.offset is None else f"+{frame.offset:#x}"),
        frame.module and f"[{frame.module}]",
        frame.file and frame.file + (f":{frame.line}" if frame.line else ""),
        "(may be another CPU's)" if frame.doubtful else None,
    )
    return " ".join(filter(None, parts))


def _doubts(crash: Crash, bug_title: str) -> Iterator[str]:
    yield from crash.problems
    if crash.title != bug_title:
        yield f"This crash's own title is: {crash.title}"


def _known(facts: Mapping[str, str | None]) -> dict[str, str]:
    return {name: _line(value) for name, value in facts.items() if value}


def _labels(labels: Mapping[str, str]) -> str:
    return _joined(*(f"{name}={value}" for name, value in labels.items()))


def _joined(*parts: str | None) -> str:
    return ", ".join(part.strip() for part in parts if part)


def _line(text: str) -> str:
    return clip(defang(text), MAX_LINE_BYTES)
