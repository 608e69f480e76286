"""`oopswatch bugs` and `show`."""

from dataclasses import replace

import pytest

from oopswatch.kernel import Excerpt, ExcerptLine, Frame, with_excerpt
from tests.support.cli import json_lines, oopswatch
from tests.support.stores import crash, execute, open_store, put

GPF = with_excerpt(
    crash("gpf in f", kernel="6.1", frames=(Frame("f"),), time="2026-03-01T00:00:00Z"),
    Excerpt((ExcerptLine("head", 0), ExcerptLine("noise\x1b[2J", None), ExcerptLine("rest", 0))),
)


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path) as store:
        yield store


def run(store, *arguments):
    return oopswatch(*arguments, "--state", store.folder)


async def test_bugs_are_listed_latest_first_with_or_without_the_daemon(store):
    old = await put(store, GPF)
    new = await put(store, crash("a\x1b[2J", panicked=True, time="2026-03-02T00:00:00Z"), 1)
    beside = run(store, "bugs").stdout
    await store.close()
    assert run(store, "bugs").stdout == beside
    assert beside.splitlines() == [
        "ID          SEVERITY    CRASHES  CONSOLES  LAST SEEN             TITLE",
        f"{new.bug.id}  error             1         1  2026-03-02T00:00:00Z  a\\x1b[2J  [panicked]",
        f"{old.bug.id}  error             1         1  2026-03-01T00:00:00Z  gpf in f",
    ]
    listed = json_lines(run(store, "bugs", "--format", "json").stdout)
    assert listed == [new.bug.to_dict(), old.bug.to_dict()]


async def test_an_empty_store_is_no_error(store):
    assert run(store, "bugs").stderr == "No bugs so far.\n"
    result = run(store, "bugs", "--format", "json")
    assert (result.exit_code, result.output) == (0, "")


def test_a_missing_store_is_named_and_not_created(tmp_path):
    result = oopswatch("bugs", "--state", tmp_path / "typo")
    assert result.exit_code == 2
    assert f"no oopswatch database in {tmp_path / 'typo'}" in result.stderr
    assert not (tmp_path / "typo").exists()


async def test_show_takes_a_bug_a_crash_or_the_start_of_either(store):
    first = await put(store, GPF)
    latest = await put(store, replace(GPF, source="vm2"))
    for given, expected in [(first.bug.id[:8], latest), (first.crash.id.upper(), first)]:
        (shown,) = json_lines(run(store, "show", given, "--format", "json").stdout)
        assert (shown["bug"], shown["crash"]) == (latest.bug.to_dict(), expected.crash.to_dict())
    text = run(store, "show", first.bug.id).stdout
    for part in ("2 times on 2 consoles", "vm2 (1), vm1 (1)", latest.crash.id, "1 foreign line"):
        assert part in text


async def test_raw_shows_the_foreign_lines_too_as_inert_text(store):
    stored = await put(store, GPF)
    assert run(store, "show", stored.bug.id, "--raw").stdout == "head\nnoise\\x1b[2J\nrest\n"
    (excerpt,) = json_lines(run(store, "show", stored.bug.id, "--raw", "--format", "json").stdout)
    assert [line["dump"] for line in excerpt["lines"]] == [0, None, 0]


async def test_a_bug_without_reports_is_still_shown(store):
    stored = await put(store, GPF)
    await execute(store, "DELETE FROM reports")
    assert "No report is kept." in run(store, "show", stored.bug.id).stdout
    assert json_lines(run(store, "show", stored.crash.id, "--format", "json").stdout) == [
        {
            "bug": stored.bug.to_dict(),
            "crash": None,
            "history": [],
            "likely_duplicates": [],
            "likely_fix": None,
            "namesakes": [],
        }
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [("zz", "several ids start with zz: zz1, zz2"), ("%", "no bug or crash"), ("", "no bug or")],
)
async def test_an_unclear_id_is_refused(store, given, message):
    await put(store, crash("a"))
    await put(store, crash("b"), 1)
    await execute(store, "UPDATE bugs SET id = 'zz' || seq")
    result = run(store, "show", given)
    assert result.exit_code == 2
    assert message in result.stderr


async def test_corrections_show_in_the_bug_and_its_history(store):
    first, second = [(await put(store, crash(title), n)).bug.id for n, title in enumerate("ab")]
    repeat = (await put(store, crash("a"), 2)).crash.id
    for *arguments, said in [
        ("note", first, "bad", "cable\x1b", "Noted: bad cable\\x1b"),
        ("link", first, "https://example.org/7", "Linked to"),
        ("retitle", first, "Cable", "is open: Cable"),
        ("merge", first, second, f"Merged {second} into {first}"),
        ("resolve", second, "--fixed-in", "6.9", f"{first} is resolved (fixed in 6.9)"),
        ("undo", "Undid: Resolved"),
        ("split", first, repeat[:12], f"off {first}"),
        ("split", first, f"{second} is open: b"),
        ("delete", second, f"Deleted {second} with its 1 crash"),
    ]:
        assert said in run(store, *arguments).stdout
    shown = run(store, "show", first).stdout
    for part in ("note      bad cable\\x1b", "https://example.org/7", ": Retitled to: Cable"):
        assert part in shown


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("link {bug} example.org", "starts with https://"),
        ("resolve {bug} --fixed-in soon", "expected a kernel release"),
        ("merge {bug} {bug}", "two different bugs"),
        ("split {bug}", "one title"),
        ("delete {crash}", "is one crash"),
        ("delete {bug} zz", "no bug or crash"),
        ("undo", "nothing to undo"),
        ("undo 99999999999999999999", "no change"),
        ("crashes --by kernel", "--by takes an ID"),
    ],
)
async def test_a_mistake_is_named_and_changes_nothing(store, command, message):
    stored = await put(store, GPF)
    before = run(store, "show", stored.bug.id).stdout
    result = run(store, *command.format(bug=stored.bug.id, crash=stored.crash.id).split())
    assert (result.exit_code, run(store, "show", stored.bug.id).stdout) == (2, before)
    assert message in result.stderr
