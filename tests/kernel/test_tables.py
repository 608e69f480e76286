"""Every header, pattern and marker has an example, which the scan finds and nothing shadows."""

import ast
import re
from pathlib import Path

import pytest

from oopswatch import kernel
from oopswatch.kernel.linux import LINUX, shapes
from oopswatch.kernel.linux.markers import MARKERS
from oopswatch.kernel.setup.tables import shared_tables
from tests.kernel.samples import chatter, crashes_in, stamped

TABLES = shared_tables()
SPELLINGS = [
    (shape, pattern, example)
    for patterns in LINUX.patterns
    for shape, spellings in patterns.items()
    for pattern, example in spellings.items()
]
WAKING = (shapes.END, shapes.BOOT, shapes.SHUTDOWN, shapes.PSTORE_PART)
BODY = [
    "CPU: 1 PID: 412 Comm: gizmod Not tainted 6.12.4 #1",
    "Call Trace:",
    " gizmo_poll+0x19/0x40",
]
PROOF = " #0 [ffff88827ed03838] die at ffffffff8021cc8e"
STAGES = ("scan", "lex", "untangle", "describe")


@pytest.mark.parametrize("header", LINUX.headers, ids=lambda each: each.example[:50])
def test_a_headers_example_wakes_the_scan_and_is_read_as_that_header(header):
    _, _, found, *_ = TABLES.classifier.classify(header.example)
    assert found is header
    assert any(trigger in header.example for trigger in header.triggers)
    body = [PROOF] if header.family.proof else BODY
    assert crashes_in(stamped([*chatter(200), header.example, *body]))


def test_each_patterns_example_matches_it_and_gets_its_shape():
    for shape, pattern, example in SPELLINGS:
        assert re.match(pattern, example), pattern
        assert TABLES.classifier.classify(example)[1] is shape, example
        assert shape not in WAKING or TABLES.triggers.are_in(example), example


def test_no_pattern_has_a_bar_outside_its_groups():
    """The lexer files a pattern under its first character."""
    for _, pattern, _ in SPELLINGS:
        rest = re.sub(r"\\.|\[[^\]]*\]", "", pattern)
        while (inner := re.sub(r"\([^()]*\)", "", rest)) != rest:
            rest = inner
        assert "|" not in rest, pattern


def test_each_markers_example_is_found_by_the_scan_and_by_no_earlier_marker():
    for marker in MARKERS:
        assert TABLES.triggers.are_in(marker.example)
        assert marker.trigger in marker.example
        assert next(each for each in MARKERS if re.search(each.pattern, marker.example)) is marker


def imports_in(folder):
    for path in (Path(kernel.__file__).parent / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}." for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("linux", STAGES),
        ("scan", STAGES[1:]),
        ("lex", STAGES[2:]),
        ("untangle", ("describe", "linux.families", "linux.arch")),
    ],
)
def test_knowledge_imports_no_stage_and_a_stage_no_later_one(folder, forbidden):
    prefixes = tuple(f"oopswatch.kernel.{each}." for each in forbidden)
    assert not [name for name in imports_in(folder) if name.startswith(prefixes)]
