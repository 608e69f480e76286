"""Writes the upstream report of a crash."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from email.message import EmailMessage
from email.policy import default as default_policy
from typing import Any, NamedTuple, Self

from oopswatch.kernel import Crash, decoded_report, stacks_of
from oopswatch.kernelmap import KernelMap, shipped_map
from oopswatch.text import counted, listed, printable
from oopswatch.upstream.maintainers import Recipients, source_files
from oopswatch.upstream.markdown import code_block, code_span

KERNEL_LIST = "linux-kernel@vger.kernel.org"
"""Gets a copy of every report, as the kernel's guide to reporting issues asks."""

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
        mail["Subject"] = self.subject
        mail.set_content(self.body, cte="8bit")
        return mail.as_bytes().decode()


def upstream_report(
    crash: Crash,
    seen: Seen | None = None,
    *,
    maintainers: Recipients | None = None,
    kernel_map: KernelMap | None = None,
) -> UpstreamReport:
    """The report of the bug that a crash stands for.

    It is addressed to the maintainers, with a copy to their lists. Without `maintainers`, it is
    addressed to the lists of the subsystem, as the kernel map has them.
    """
    kernel_map = kernel_map or shipped_map()
    crash, subsystem_lists = _with_subsystem(crash, kernel_map)
    people, lists = maintainers or ((), subsystem_lists)
    to = tuple(people or lists or [KERNEL_LIST])
    cc = tuple(each for each in dict.fromkeys([*lists, KERNEL_LIST]) if each not in to)
    subject = printable(f"[BUG] {crash.title}")
    facts = _facts(crash, seen or Seen())
    notes = [
        textwrap.fill(printable(note), _PROSE_WIDTH, break_on_hyphens=False)
        for note in filter(None, (crash.explanation, *crash.problems))
    ]
    blocks = {
        "Stack, from the faulting frame": "\n".join(_stack(crash)),
        "Report": "\n".join(decoded_report(crash)),
    }
    blocks = {name: printable(text, keep="\n\t") for name, text in blocks.items() if text}
    return UpstreamReport(
        subject,
        to,
        cc,
        body=_plain_text(crash, facts, notes, blocks),
        markdown=_markdown(subject, facts | {"Send to": ", ".join((*to, *cc))}, notes, blocks),
    )


def _with_subsystem(crash: Crash, kernel_map: KernelMap) -> tuple[Crash, Sequence[str]]:
    """The crash with its file and subsystem, which symbols may add, and the subsystem's lists."""
    for file in source_files(crash, kernel_map):
        if subsystem := kernel_map.subsystem_of(file):
            return replace(crash, file=file, subsystem=subsystem.name), subsystem.lists
    return crash, ()


def _facts(crash: Crash, seen: Seen) -> dict[str, str]:
    facts = {
        "Kernel": " ".join(filter(None, (crash.kernel, crash.build))).strip() or crash.banner,
        "Architecture": crash.arch,
        "Compiler": crash.compiler,
        "Command line": crash.command_line,
        "Taint": crash.tainted or ("not tainted" if crash.build else None),
        "Hardware": crash.hardware,
        "Device": crash.device,
        "Subsystem": crash.subsystem,
        "File": crash.file,
        "Test": _some(filter(None, (crash.test, *seen.tests))),
        "Outcome": "the kernel panicked" if crash.panicked else None,
        "Seen": _how_often(crash, seen),
        "Seen on": _some(seen.console_names or filter(None, [crash.host or crash.source])),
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
    width = max(map(len, facts)) + 1
    paragraphs = [
        "Hello,",
        f"We hit the following bug:\n\n  {printable(crash.title)}",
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
