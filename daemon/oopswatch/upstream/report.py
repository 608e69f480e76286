"""Writes the upstream report of a crash."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from email.message import EmailMessage
from email.policy import default as default_policy
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from oopswatch.fixes import Fix
from oopswatch.kernel import Crash, decoded_report, stacks_of
from oopswatch.kernelmap import KernelMap, shipped_map
from oopswatch.text import counted, joined, listed, printable
from oopswatch.upstream.cautions import cautions, is_for_upstream
from oopswatch.upstream.maintainers import Recipients, source_files, suspect_files
from oopswatch.upstream.markdown import code_block, code_span

KERNEL_LIST = "linux-kernel@vger.kernel.org"
"""Gets a copy of every report, as the kernel's guide to reporting issues asks."""

REGRESSIONS_LIST = "regressions@lists.linux.dev"

MAX_NAMES = 5
"""Consoles, kernels or tests that are named. The rest are counted."""

_PROSE_WIDTH = 72
_MAX_MAIL_LINE = 998
_READ_BY_GIT = re.compile(r"^(?=(?:[a-z-]*-by|cc):|---(?:\s|$)|diff -|From )", re.I | re.M)
"""`git send-email` would add a recipient for such a line, or `git am` start a patch at it."""


class Seen(NamedTuple):
    """How often and where a bug was seen."""

    times: int = 1
    consoles: int = 1
    """How many consoles, or saved logs."""
    console_names: Sequence[str] = ()
    kernels: Sequence[str] = ()
    tests: Sequence[str] = ()
    first: str | None = None
    last: str | None = None

    @classmethod
    def of_bug(cls, bug: Mapping[str, Any]) -> Self:
        """From a stored bug's JSON record."""
        return cls(
            times=bug["count"],
            consoles=bug["consoles"],
            kernels=bug["kernels"],
            first=bug["first_seen"],
            last=bug["last_seen"],
        )


class Evidence(NamedTuple):
    """What maintainers ask for, and the log does not hold."""

    config: str | None = None
    """The kernel's configuration, or a link to it."""
    reproducer: str | None = None
    """A program's text, or a link to it."""
    bisected: str | None = None
    """The first bad commit's id, and perhaps its subject after a space."""
    fix: Fix | None = None


class UpstreamReport(NamedTuple):
    """A report that is ready to send."""

    subject: str
    to: tuple[str, ...]
    cc: tuple[str, ...]
    body: str
    """Plain text, without headers."""
    markdown: str
    """The whole report, with the subject as its heading."""

    def as_mail(self) -> str:
        """The headers and the body, as a file for `git send-email`, which adds the sender."""
        mail = EmailMessage(default_policy.clone(max_line_length=_MAX_MAIL_LINE))
        for name, addresses in (("To", self.to), ("Cc", self.cc)):
            if addresses:
                mail[name] = ", ".join(addresses)
        mail["Subject"] = self.subject.replace("=?", "= ?")  # An encoded word can hold a line end.
        mail.set_content(self.body, cte="8bit")
        return mail.as_bytes().decode()


def upstream_report(
    crash: Crash,
    seen: Seen | None = None,
    evidence: Evidence | None = None,
    *,
    maintainers: Recipients | None = None,
    kernel_map: KernelMap | None = None,
) -> UpstreamReport:
    """The report of the bug that a crash stands for.

    It is addressed to the maintainers, with a copy to their lists. Without `maintainers`, it is
    addressed to the lists in the kernel map. It has no address if none of them could act on it.
    """
    kernel_map, evidence = kernel_map or shipped_map(), evidence or Evidence()
    crash = _with_subsystem(crash, kernel_map)
    to, cc = _addresses(crash, maintainers, kernel_map) if is_for_upstream(crash) else ((), ())
    tag = "" if crash.per_machine else "[BUG] "
    facts = _facts(crash, seen or Seen(), evidence)
    notes = [
        textwrap.fill(printable(note), _PROSE_WIDTH, break_on_hyphens=False)
        for note in filter(None, (*cautions(crash), crash.explanation, *crash.problems))
    ]
    if evidence.bisected:
        tag, cc = "[REGRESSION] ", (*cc, REGRESSIONS_LIST) if to else ()
        notes.append(f"#regzbot introduced: {evidence.bisected.split()[0]}")
    subject = printable(tag + crash.headline)
    blocks = {
        "Stack, from the faulting frame": "\n".join(_stack(crash)),
        "Report": "\n".join(decoded_report(crash)),
        "Reproducer": evidence.reproducer or "",
        "Kernel configuration": evidence.config or "",
    }
    blocks = {name: printable(text, keep="\n\t") for name, text in blocks.items() if text}
    return UpstreamReport(
        subject,
        to,
        cc,
        body=_plain_text(crash, facts, notes, blocks),
        markdown=_markdown(subject, facts | {"Send to": ", ".join((*to, *cc))}, notes, blocks),
    )


def _with_subsystem(crash: Crash, kernel_map: KernelMap) -> Crash:
    """The crash with its file and subsystem, which symbols may add."""
    for file in source_files(crash):
        if subsystem := kernel_map.subsystem_of(file):
            return replace(crash, file=file, subsystem=subsystem.name)
    return crash


def _addresses(
    crash: Crash, maintainers: Recipients | None, kernel_map: KernelMap
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    files = filter(None, (*suspect_files(crash), crash.file))
    people, lists = maintainers or ([], [each for f in files for each in kernel_map.lists_of(f)])
    to = tuple(dict.fromkeys(people or lists or [KERNEL_LIST]))
    return to, tuple(each for each in dict.fromkeys([*lists, KERNEL_LIST]) if each not in to)


def _facts(crash: Crash, seen: Seen, evidence: Evidence) -> dict[str, str]:
    consoles = seen.console_names or filter(None, [crash.host or crash.source])
    suspect = next((each for each in crash.suspects[:1] if each.function != crash.function), None)
    facts = {
        "Kernel": joined(crash.kernel, crash.build, by=" ").strip() or crash.banner,
        "Architecture": crash.arch,
        "Compiler": None if crash.per_machine else crash.compiler,
        "Command line": crash.command_line,
        "Taint": crash.tainted or ("not tainted" if crash.build else None),
        "Hardware": crash.hardware,
        "Device": crash.device,
        "Subsystem": crash.subsystem,
        "File": crash.file,
        "Suspect": suspect and joined(suspect.function, suspect.file),
        "Bisected to": evidence.bisected,
        "Likely fix": evidence.fix and str(evidence.fix),
        "Test": _some(filter(None, (crash.test, *seen.tests))),
        "Outcome": "the kernel panicked" if crash.panicked else None,
        "Seen": _how_often(crash, seen),
        "Seen on": _some(PurePath(each).name for each in consoles),  # Folders are private.
        "Also seen in": _some(each for each in seen.kernels if each != crash.kernel),
    }
    return {name: printable(value) for name, value in facts.items() if value}


def _how_often(crash: Crash, seen: Seen) -> str:
    first, last = ((each or crash.time or "")[:10] for each in (seen.first, seen.last))
    when = f", from {first} to {last}" if first != last else first and f", on {first}"
    if seen.times == 1:
        return f"once{when}"
    return f"{seen.times:,} times on {counted(seen.consoles, 'console')}{when}"


def _some(names: Iterable[str]) -> str:
    return listed(dict.fromkeys(names), MAX_NAMES)


def _stack(crash: Crash) -> Iterator[str]:
    for frame in stacks_of(crash).frames:
        if frame.reliable:
            doubt = " (may belong to another CPU)" if frame.doubtful else ""
            yield f" {frame}{doubt}"


def _plain_text(
    crash: Crash, facts: Mapping[str, str], notes: Sequence[str], blocks: Mapping[str, str]
) -> str:
    width, what = max(map(len, facts)) + 1, "fault" if crash.per_machine else "bug"
    paragraphs = [
        "Hello,",
        f"We hit the following {what}:\n\n  {printable(crash.title)}",
        *notes,
        "\n".join(f"{name + ':':{width}} {value}" for name, value in facts.items()),
        *(f"{name}:\n\n{text}" for name, text in blocks.items()),
    ]
    return _READ_BY_GIT.sub(" ", "\n\n".join(paragraphs)) + "\n"


def _markdown(
    subject: str, facts: Mapping[str, str], notes: Sequence[str], blocks: Mapping[str, str]
) -> str:
    paragraphs = [
        f"# {code_span(subject)}",
        *([code_block("\n\n".join(notes))] if notes else ()),
        "\n".join(f"- **{name}:** {code_span(value)}" for name, value in facts.items()),
        *(f"## {name}\n\n{code_block(text)}" for name, text in blocks.items()),
    ]
    return "\n\n".join(paragraphs) + "\n"
