"""Titles as syzbot writes them, and the keys that tie a bug's symptoms together."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oopswatch.kernel.describe.blame import blame, with_module
from oopswatch.kernel.describe.faults import during_test, words_in
from oopswatch.kernel.describe.report import Report
from oopswatch.kernel.describe.stacks import Stack
from oopswatch.kernel.events.doubts import Doubt, Problem
from oopswatch.kernel.limits import MAX_PAUSE_S
from oopswatch.kernel.linux import LINUX, shapes
from oopswatch.kernel.linux.families.other import HEADLESS
from oopswatch.kernel.linux.families.warn import RUST
from oopswatch.kernel.linux.functions import is_machinery, name_of
from oopswatch.kernel.linux.regex import lazy_regex, named_groups
from oopswatch.kernel.linux.schema import Blame, Naming, Variant
from oopswatch.kernel.setup.tables import KernelTables
from oopswatch.kernel.untangle.assignment import Assignment

MAX_TITLE = 120
_FALLBACK_CHARS = 60
_DETAIL_LINES = 7
_CLOSE_LINES = 100


_TELLING = frozenset(
    {shapes.WARN, shapes.BUG_AT, shapes.IP, shapes.CODE, shapes.CODE_START, shapes.OOM_KILL}
)
_SYSCALL_WRAPPER = lazy_regex(
    r"^(?:(?:compat_)?S[yY]SC?_|_{2,4}sys_|__(?:se|do)_(?:compat_)?sys_|ksys_"
    r"|__(?:x64|ia32|arm64|riscv|s390x?|powerpc)_)"
)
_FIELD = lazy_regex(r"\{\w+\}")
_SOURCE_PATH = lazy_regex(r"(?<![\w./-])(?:\./)?([\w./-]+\.(?:[chS]|rs)):\d")
_LAST_FUNCTION = lazy_regex(r"(?:last function: |workfn=)(\w+)")
_VARIABLE = tuple(
    (lazy_regex(pattern), replacement)
    for pattern, replacement in (
        (r"[^ -~]+", "?"),
        (r"\+0x[0-9a-f]+/0x[0-9a-f]+", ""),
        (r"\b(?:0x[0-9a-f]+|(?=[a-f]{0,15}\d)[0-9a-f]{6,}|[a-f]{8,})\b", "ADDR"),
        (r"\b\d{1,3}(?:\.\d{1,3}){3}\b", "IP"),
        (r"(?<=\.[chS]):\d+(?::\d+)?", ":LINE"),
        (r"CPU ?#?\d+", "CPU"),
        (r"(?<=syz-executor)\.?\d+|(?<=\bsyz)\.\d+\.\d+", ""),
        (r"\b\d+\b|\d{5,}", "NUM"),
    )
)


class Name(NamedTuple):
    """What a crash is called."""

    naming: Naming
    title: str
    symptom: str
    function: str | None
    keys: tuple[str, ...]
    problem: Problem | None
    words: Mapping[str, str]
    """What the report's lines said, by the names of the groups that matched it."""


def name(report: Report, stacks: Sequence[Stack], tables: KernelTables, test: str | None) -> Name:
    """Title a report that was printed during a test, or during none."""
    naming, words = _naming(report, tables.formats.variants)
    if test and shapes.PANIC not in report.by_shape:
        naming = during_test(naming)
    words = words_in(naming, report.tokens) | words
    if naming.blame is Blame.NAMED:
        function = name_of(words["function"]) or None
        problem = None if function else Problem(Doubt.NO_FUNCTION)
    else:
        function, problem = blame(naming, report, stacks, tables)
    if function:
        place = with_module(function, stacks)
        places = [_SYSCALL_WRAPPER.sub("", place), place]
    else:
        places = _SOURCE_PATH.findall(report.header.text)[:1] if problem else []
    titles = [_fill(naming.title, words, place) or naming.kind for place in places or [""]]
    aliases = [f"{alias} in {place}" for alias in naming.aliases for place in places]
    keys = tuple(dict.fromkeys([*titles, *aliases]))
    symptom = _fill(naming.title, words, "").rstrip(". ") if places else titles[0]
    return Name(naming, titles[0], symptom or naming.kind, function, keys, problem, words)


def keys_of_title(title: str) -> tuple[str, ...]:
    """The keys that a crash with this title has: the title, and its aliases."""
    symptom, _, place = title.rpartition(" in ")
    fitting = [each for each in (*LINUX.headers, *LINUX.variants) if _fits(each.title, symptom)]
    # The template with the most words of its own is the most specific.
    naming = max(fitting, key=lambda each: len(_FIELD.sub("", each.title)), default=None)
    return (title, *(f"{alias} in {place}" for alias in (naming.aliases if naming else ())))


def _fits(template: str, symptom: str) -> bool:
    start, has_place, _ = template.partition(" in {function}")
    pattern = ".*".join(re.escape(words.rstrip()) for words in _FIELD.split(start))
    return bool(has_place and re.fullmatch(pattern, symptom))


def fallback_name(assignment: Assignment) -> Name:
    """A name for a report that could not be read: its header's words, and its first function."""
    functions = (token.function for token in assignment.tokens if token.function)
    function = next((each for each in functions if not is_machinery(each)), None)
    words = {"what": assignment.header.text[:_FALLBACK_CHARS]}
    title = _fill("{what} in {function}", words, function or "")
    return Name(assignment.origin.header or HEADLESS, title, title, function, (title,), None, {})


def _naming(report: Report, variants: Sequence[Variant]) -> tuple[Naming, dict[str, str]]:
    """The naming that fits, and the words for its title."""
    words: dict[str, str] = defaultdict(str)
    header = report.origin.header
    if header is None:
        return HEADLESS, words
    words |= report.header.details.values
    _add_details(words, report)
    if header.per_machine:
        # A failure that a notice brought about is no worse than that notice.
        first = next(token.header for token in report.tokens if token.header)
        header = first if first.aftermath else header
    if variants := [variant for variant in variants if variant.of == header.kind]:
        telling = _close_to_header(report) if header.per_machine else _telling_lines(report)
        for variant in variants:
            if found := re.search(variant.when, telling):
                words |= named_groups(found)
                return variant, words
    return header, words


def _telling_lines(report: Report) -> str:
    return " ".join([token.text for token in report.dumps[0] if token.shape in _TELLING][:2])


def _close_to_header(report: Report) -> str:
    then = report.header.uptime_s
    return "\n".join(
        token.text.strip()
        for token in report.tokens[:_CLOSE_LINES]
        if then is None or token.uptime_s is None or abs(token.uptime_s - then) <= MAX_PAUSE_S
    )


def _add_details(words: dict[str, str], report: Report) -> None:
    """Words of the title that the lines after the header hold."""
    for token in report.after_header[:_DETAIL_LINES]:
        if token.shape is shapes.ACCESS:
            words["access"] = token.text.split()[0]
        elif token.shape is shapes.ATOMIC and (found := _LAST_FUNCTION.search(token.text)):
            words["function"] = found[1]
        elif token.shape in (shapes.CHATTER, shapes.NAME, shapes.HINT, shapes.INDENTED):
            words.setdefault("message", token.text.strip())
    words.setdefault("message", "Rust panic" if report.origin.family is RUST else "no message")


def _fill(template: str, words: dict[str, str], place: str) -> str:
    if not place:
        template = template.replace(" in {function}", "")
    filled = defaultdict(str, words, function=place)
    for free_text in ("what", "message"):
        if free_text in words and f"{{{free_text}}}" in template:
            text = _generalise(words[free_text])
            filled[free_text] = text.rstrip(". ") if place else text
    filled["spaced"] = filled["spaced"].replace(" ", "-")
    title = " ".join(template.format_map(filled).split())
    return title.encode("ascii", "replace").decode()[:MAX_TITLE].rstrip()


def _generalise(text: str) -> str:
    """Without what changes from one occurrence of a bug to the next."""
    if len(text) > MAX_TITLE:
        text = text.partition(". ")[0][: 4 * MAX_TITLE]
    for pattern, replacement in _VARIABLE:
        text = pattern.sub(replacement, text)
    return text
