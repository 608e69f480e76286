"""What a person decides is remembered, can be undone, and is followed by later crashes."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oopswatch.kernel import Frame
from oopswatch.store import (
    InvalidChange,
    KernelRun,
    UnknownId,
    changes,
    decisions,
    kernel_runs,
    merging,
    pruning,
    resolution,
    splitting,
)
from oopswatch.store.queries import bugs
from oopswatch.store.transactions import writes
from tests.support.stores import (
    all_bugs,
    assert_counts_agree,
    counts,
    crash,
    execute,
    open_store,
    put,
    rows,
)


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path) as store:
        yield store


async def do(store, decision, *arguments, who=None, **options):
    return await writes(decision)(store, store.clock.now(), who, *arguments, **options)


async def bug_of(store, *crashes):
    """Store each crash at a new offset. Returns the last one's bug."""
    for each in crashes:
        [(offset,)] = await rows(store, "SELECT coalesce(max(offset) + 1, 0) FROM crashes")
        result = await put(store, each, offset)
    return result.bug


def called_by(*functions):
    frames = tuple(map(Frame, ("f", *functions)))
    return crash("WARNING in f", function="f", frames=frames)


async def test_note_link_and_title_stay_through_later_crashes_and_a_restart(tmp_path):
    async with open_store(tmp_path) as store:
        bug = await bug_of(store, crash("a"))
        await do(store, decisions.note, [bug.id], " seen with\r\nnew firmware ")
        await do(store, decisions.link, [bug.id], "https://example.org/1")
        await do(store, decisions.retitle, [bug.id], "The ring bug")
    async with open_store(tmp_path) as store:
        bug = await bug_of(store, crash("a"))
        assert (bug.title, bug.keys, bug.count) == ("The ring bug", ("a",), 2)
        assert (bug.note, bug.link) == ("seen with\nnew firmware", "https://example.org/1")
        history = await changes.history(store, bug.id)
        assert [(each.what, each.undoable) for each in history] == [
            ("retitle", True),
            ("link", False),
            ("note", False),
        ]
        assert (await do(store, decisions.retitle, [bug.id], "")).bugs[0].title == "a"


async def test_history_has_who_did_what_to_which_bugs_and_the_replaced_notes(store):
    ids = [(await bug_of(store, crash(title))).id for title in "ab"]
    await do(store, decisions.note, ids[:1], "first", who="ann")
    await do(store, decisions.note, ids, "second", who="bo")
    history = await changes.history(store, ids[0])
    assert [(each.who, each.bugs, each.replaced) for each in history] == [
        ("bo", ids, "first"),
        ("ann", ids[:1], None),
    ]


@pytest.mark.parametrize(
    ("action", "options"),
    [
        (decisions.link, {"url": "javascript:alert(1)"}),
        (decisions.link, {"url": "https://"}),
        (decisions.note, {"text": "x" * 4001}),
        (decisions.resolve, {"fixed_in": "soon"}),
        (decisions.resolve, {"fixed_in": ""}),
        (merging.merge, {}),
    ],
)
async def test_a_wrong_value_or_id_changes_nothing(store, action, options):
    bug = await bug_of(store, crash())
    with pytest.raises(InvalidChange):
        await do(store, action, [bug.id, bug.id], **options)
    with pytest.raises(UnknownId, match="nonsense"):
        await do(store, decisions.resolve, [bug.id, "nonsense"])
    assert await store.read(all_bugs) == [bug]
    assert await changes.history(store, bug.id) == []


async def test_muting_and_resolving_are_independent(store):
    ids = [(await bug_of(store, crash())).id]
    steps = (decisions.mute, decisions.resolve, decisions.reopen, decisions.resolve, decisions.mute)
    states = [(await do(store, step, ids)).bugs[0].state for step in steps]
    assert states == ["muted", "resolved", "muted", "resolved", "resolved"]
    assert (await store.read(bugs.count_by_state))["resolved"] == 1


class TestResolving:
    SEEN = {"kernel": "6.8.0", "build": "#1", "banner": "Linux version 6.8.0 #1 Monday"}  # noqa: RUF012

    @pytest.mark.parametrize(
        ("fixed_in", "later", "returns"),
        [
            (None, {}, False),
            (None, {"banner": None}, False),
            (None, {"banner": "Linux version 6.8.0 #1 Tuesday"}, True),
            (None, {"build": "#2"}, True),
            (None, {"kernel": "6.7.9"}, False),
            (None, {"kernel": "6.8.1"}, True),
            ("6.10", {"kernel": "6.9.3"}, False),
            ("6.10", {"kernel": "6.10.0-rc7"}, False),
            ("6.10", {"kernel": "6.10.0"}, True),
            ("6.10", {"kernel": "7.0.1-arch1"}, True),
        ],
    )
    async def test_only_a_kernel_that_should_have_the_fix_brings_it_back(
        self, store, fixed_in, later, returns
    ):
        bug = await bug_of(store, crash(**self.SEEN))
        await do(store, decisions.resolve, [bug.id], fixed_in=fixed_in)
        result = await put(store, crash(**self.SEEN | later), 1)
        assert (result.returned, result.bug.state) == (returns, "open" if returns else "resolved")
        assert ((await changes.history(store, bug.id))[0].what == "return") == returns

    async def test_a_mute_from_before_the_fix_does_not_hide_the_return(self, store):
        bug = await bug_of(store, crash(kernel="6.1"))
        await do(store, decisions.mute, [bug.id])
        await do(store, decisions.resolve, [bug.id])
        assert (await bug_of(store, crash(kernel="6.2"))).state == "open"

    async def test_debians_release_is_judged_by_the_version_that_it_was_built_from(self, store):
        def on(version):
            return crash(kernel="6.1.0-60-amd64", build=f"#1 Debian {version}-1")

        await do(
            store, decisions.resolve, [(await bug_of(store, on("6.1.180"))).id], fixed_in="6.1.190"
        )
        assert (await bug_of(store, on("6.1.189"))).state == "resolved"
        assert (await bug_of(store, on("6.1.195"))).state == "open"

    async def test_a_commit_covers_a_series_once_it_is_backported(self, store):
        bug = await bug_of(store, crash(kernel="6.1.40"))
        await do(store, decisions.resolve, [bug.id], "abcdef012345", ["v6.6-rc1"])
        assert (await bug_of(store, crash(kernel="6.1.55"))).state == "resolved"
        [commit] = await resolution.fixing_commits(store)
        await resolution.set_fixed_releases(store, commit, ["v6.1.50", "v6.6-rc1"])
        assert (await bug_of(store, crash(kernel="6.1.55"))).state == "open"


class TestRegrouping:
    async def test_later_crashes_and_the_old_id_follow_a_merge(self, store):
        first = await bug_of(store, crash("a", severity="warning"))
        second = await bug_of(store, crash("b", "x"), crash("b", source="vm2"))
        await do(store, decisions.note, [second.id], "from b")
        await do(store, merging.merge, [first.id, second.id])
        merged = await bug_of(store, crash("b"), crash("c", "x"))
        assert (merged.id, merged.count, merged.consoles) == (first.id, 5, 2)
        assert (merged.severity, merged.note) == ("error", "from b")
        assert await bugs.get(store, second.id) == merged
        assert await rows(store, "SELECT count(*) FROM outbox") == [(2,)]

    async def test_a_split_by_title_is_exact_after_pruning(self, store):
        await bug_of(store, crash("a", "x"), *[crash("b", "x", source="vm2", panicked=True)] * 3)
        bug = await bug_of(store, crash("a", "x"))
        surplus = await pruning.surplus_reports(store, float("inf"), 0)
        await pruning.delete_reports(store, surplus)
        await execute(store, "DELETE FROM crashes WHERE seq NOT IN (SELECT crash FROM reports)")
        old, new = (await do(store, splitting.split, [bug.id])).bugs
        assert [(b.title, b.count, b.consoles, b.panicked) for b in (old, new)] == [
            ("a", 2, 1, False),
            ("b", 3, 1, True),
        ]
        assert (await bugs.look_up(store, new.id)).crash.title == "b"
        await bug_of(store, crash("b", "x"), crash("a", "x"))
        assert await counts(store) == {"a": 3, "b": 4}

    async def test_splitting_a_merged_bug_gives_it_its_id_back(self, store):
        both = [await bug_of(store, crash(title)) for title in "ab"]
        await do(store, merging.merge, [bug.id for bug in both])
        assert (await do(store, splitting.split, [both[0].id], titles=["b"])).bugs == both

    async def test_a_note_that_is_edited_while_merged_goes_back_in_parts(self, store):
        ids = [(await bug_of(store, crash(title))).id for title in "ab"]
        for bug, text in zip(ids, ("of a", "of b"), strict=True):
            await do(store, decisions.note, [bug], text)
        [merged] = (await do(store, merging.merge, ids)).bugs
        await do(store, decisions.note, ids[:1], f"{merged.note}\nmore")
        after = (await do(store, splitting.split, [ids[0]])).bugs
        assert [bug.note for bug in after] == ["of a\nmore", "of b"]

    async def test_a_bug_that_loses_its_title_takes_another(self, store):
        bug = await bug_of(store, crash("a", "x"), crash("b", "x", kind="kasan"))
        old, new = (await do(store, splitting.split, [bug.id], titles=["a"])).bugs
        assert (old.title, old.kind, new.title) == ("b", "kasan", "a")

    async def test_after_a_split_within_one_title_the_stack_decides(self, store):
        read, write = called_by("do_read", "vfs_read"), called_by("do_write", "vfs_write")
        chosen = await put(store, write)
        await bug_of(store, read, read)
        old, new = (
            await do(store, splitting.split, [chosen.bug.id], crashes=[chosen.crash.id])
        ).bugs
        assert (old.count, new.count) == (2, 1)
        assert [(await bug_of(store, each)).id for each in (write, read)] == [new.id, old.id]

    @pytest.mark.parametrize("options", [{}, {"titles": ["a"]}, {"titles": ["typo"]}])
    async def test_a_split_must_leave_crashes_on_both_sides(self, store, options):
        bug = await bug_of(store, crash("a"), crash("a"))
        with pytest.raises(InvalidChange):
            await do(store, splitting.split, [bug.id], **options)

    async def test_a_deleted_bug_comes_back_by_a_new_crash_and_not_by_an_old_one(self, store):
        bug = await bug_of(store, crash("a"))
        outcome = await do(store, decisions.delete, [bug.id])
        assert not (await put(store, crash("a", report="a\nfuller\n"))).changed
        assert await store.read(all_bugs) == []
        with pytest.raises(UnknownId):
            await bugs.look_up(store, bug.id)
        with pytest.raises(InvalidChange, match="cannot be undone"):
            await do(store, decisions.undo, outcome.action)
        assert (await put(store, crash("a"), 1)).before is None

    async def test_the_id_of_a_merged_bug_deletes_nothing(self, store):
        kept, merged = (await put(store, crash("a"))).bug, (await put(store, crash("b"), 1)).bug
        await do(store, merging.merge, [kept.id, merged.id])
        with pytest.raises(InvalidChange, match="was merged"):
            await do(store, decisions.delete, [merged.id])
        assert [bug.count for bug in await store.read(all_bugs)] == [2]


class TestUndoing:
    @pytest.mark.parametrize(
        "action",
        [
            decisions.mute,
            decisions.unmute,
            decisions.resolve,
            decisions.reopen,
            merging.merge,
            lambda db, now, who, ids: decisions.note(db, now, who, ids, "new"),
            lambda db, now, who, ids: splitting.split(db, now, who, ids[:1], titles=["a"]),
        ],
    )
    async def test_it_puts_back_what_an_action_replaced(self, store, action):
        first = await bug_of(store, crash("a", "x"), crash("b", "x", kind="kasan"))
        second = await bug_of(store, crash("c"))
        await do(store, decisions.mute, [first.id], labels={"pool": "ci"})
        await do(store, decisions.resolve, [second.id], fixed_in="6.2")
        before = await store.read(all_bugs)
        outcome = await do(store, action, [first.id, second.id])
        assert await store.read(all_bugs) != before
        await do(store, decisions.undo, outcome.action)
        assert await store.read(all_bugs) == before
        with pytest.raises(InvalidChange, match="undone already"):
            await do(store, decisions.undo, outcome.action)

    async def test_a_later_change_must_be_undone_first(self, store):
        ids = [(await bug_of(store, crash())).id]
        muting = await do(store, decisions.mute, ids)
        await do(store, decisions.resolve, ids)
        with pytest.raises(InvalidChange, match="changed since"):
            await do(store, decisions.undo, muting.action)
        await do(store, decisions.undo, None)
        assert (await do(store, decisions.undo, muting.action)).bugs[0].state == "open"


_CRASHES = st.builds(
    lambda keys, hour, **fields: crash(*keys, time=f"2026-03-01T0{hour}:00:00Z", **fields),
    st.sampled_from([("a",), ("b", "x"), ("c", "x"), ("d",)]),
    st.integers(0, 3),
    source=st.sampled_from(["vm1", "vm2"]),
    kernel=st.sampled_from([None, "6.1"]),
    test=st.sampled_from([None, "t"]),
    panicked=st.booleans(),
)
_ACTIONS = ["merge", "split", "split one", "delete", "undo", "undo", "run"]


def _act(db, name, number):
    ids = [bug.id for bug in sorted(all_bugs(db), key=lambda bug: bug.title)] or ["none"]
    bug, crashes = ids[number % len(ids)], db.execute("SELECT id FROM crashes ORDER BY seq")
    match name:
        case "merge":
            merging.merge(db, 0, None, [bug, ids[0]])
        case "split":
            splitting.split(db, 0, None, [bug])
        case "split one":
            splitting.split(db, 0, None, [bug], crashes=[row[0] for row in crashes][number:][:1])
        case "delete":
            decisions.delete(db, 0, None, [bug])
        case "undo":
            decisions.undo(db, 0, None, None)
        case "run":
            kernel_runs.record(db, [KernelRun("vm1", "6.1", 0, 2e9)])


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(_CRASHES | st.sampled_from(_ACTIONS), st.integers(0, 3)), min_size=8, max_size=24
    )
)
def test_counts_stay_exact_through_any_revisions_and_corrections(steps):
    async def check(folder):
        async with open_store(folder) as store:
            for revision, (step, number) in enumerate(steps):
                if isinstance(step, str):
                    with suppress(InvalidChange, UnknownId):
                        await writes(_act)(store, step, number)
                else:
                    await put(store, replace(step, revision=revision), number)
            await store.read(assert_counts_agree)

    with TemporaryDirectory() as folder:
        asyncio.run(check(Path(folder)))


_TITLES = "abcde"
_CORRECTIONS = st.tuples(
    st.sampled_from(["merge", "merge", "split", "split all", "undo"]),
    st.lists(st.sampled_from(_TITLES), min_size=2, max_size=3, unique=True),
)


def _correct(db, ids, steps):
    def holder(title):
        return bugs.get(db, ids[title])

    for title, bug in ids.items():
        decisions.note(db, 0, None, [bug], f"of {title}")
        last = decisions.link(db, 0, None, [bug], f"https://example.org/{title}").action
    before = all_bugs(db)
    for name, titles in steps:
        with suppress(InvalidChange):
            if name == "merge":
                merging.merge(db, 0, None, [ids[title] for title in titles])
            elif name == "undo":
                if (latest := changes.find(db, None)).action > last:
                    decisions.undo(db, 0, None, latest.action)
            else:
                chosen = titles[1:] if name == "split" else ()
                splitting.split(db, 0, None, [ids[titles[-1]]], titles=chosen)
        for title in _TITLES:  # Each id leads to its own crashes, with their notes and no other.
            bug = holder(title)
            assert title in bug.keys
            assert sorted(bug.note.split("\n")) == [f"of {key}" for key in sorted(bug.keys)]
            assert (bug.id, bug.link[-1]) == (ids[bug.title], bug.title)
    for title in _TITLES:
        if holder(title).count > 1:
            splitting.split(db, 0, None, [ids[title]], titles=[title])
    assert all_bugs(db) == before
    assert_counts_agree(db)


@settings(max_examples=60)
@given(st.lists(_CORRECTIONS, min_size=2, max_size=12))
def test_merging_and_splitting_in_any_order_gives_each_bug_back_its_id_note_and_link(steps):
    async def check(folder):
        async with open_store(folder) as store:
            ids = {title: (await bug_of(store, crash(title))).id for title in _TITLES}
            await writes(_correct)(store, ids, steps)

    with TemporaryDirectory() as folder:
        asyncio.run(check(Path(folder)))
