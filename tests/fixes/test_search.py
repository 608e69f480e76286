"""`oopswatch fixes`, on real repositories."""

import pytest

from oopswatch import parse
from oopswatch.fixes import index
from tests.support.cli import json_lines, oopswatch
from tests.support.histories import History, fix_quoting, gizmo_bug
from tests.support.stores import open_store, put

GIZMO_C = (
    "void gizmo_release(void)\n{{\n\tint a;\n\t{}\n}}\n\nvoid gizmo_open(void)\n{{\n\t{}\n}}\n"
)


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "linux")


@pytest.fixture
def search(tmp_path, history):
    def search(report=None, tree=None, output_format="json"):
        (log := tmp_path / "crash.log").write_text(report or gizmo_bug())
        result = oopswatch("fixes", log, "--tree", tree or history.path, "--format", output_format)
        assert result.exit_code == 0, result.output
        return json_lines(result.stdout) if output_format == "json" else result.stdout

    return search


@pytest.fixture
def fix(history):
    """Released in 6.3-rc1, 6.2.3 and 6.1.2."""
    history.commit("Linux 6.2", tag="v6.2")
    fix = history.commit(fix_quoting(gizmo_bug(kernel="6.2.0-rc4")))
    history.commit("Linux 6.3-rc1", tag="v6.3-rc1")
    history.commit("Linux 6.3", tag="v6.3")
    history.git("checkout", "-q", "--detach", "v6.1")
    history.commit("Linux 6.1.1", tag="v6.1.1")
    history.backport(fix, "v6.1.1", "v6.1.2")
    history.backport(fix, "v6.2", "v6.2.3")
    return fix


def test_a_fix_and_its_backports_are_one_answer(search, fix, tmp_path):
    (found,) = search()
    assert found == {
        "source": str(tmp_path / "crash.log"),
        "title": "WARNING in gizmo_release",
        "commit": fix,
        "subject": "gizmo: drop the last reference once",
        "caveat": None,
        "likely": True,
        "reason": "quotes this crash (100% alike)",
        "releases": ["v6.1.2", "v6.2.3", "v6.3-rc1"],
    }


@pytest.mark.parametrize(
    ("kernel", "is_offered"),
    [
        ("6.1.1", True),
        ("6.1.2", False),
        ("6.1.7-gizmo", False),
        ("6.2.0", True),
        ("6.3.0-rc1", False),
        ("6.4.0", False),
        ("6.1.0-9-amd64 #1 Debian 6.1.1-1", True),
        ("6.1.0-9-amd64 #1 Debian 6.1.2-1", False),
    ],
)
def test_what_the_crashed_release_has_is_left_out(search, fix, kernel, is_offered):
    assert bool(search(gizmo_bug(kernel=kernel))) == is_offered


def test_a_release_that_hides_its_upstream_version_is_said_to(search, fix):
    text = search(gizmo_bug(kernel="6.1.0-44.el9.x86_64"), output_format="text")
    assert fix[:12] in text
    assert "6.1.0-44.el9.x86_64 is no tag, so it cannot be told" in " ".join(text.split())


def test_another_bug_on_the_same_path_is_not_likely(search, history):
    history.commit(fix_quoting(gizmo_bug("widget_release", ("widget_close", "widget_unbind"))))
    history.commit(fix_quoting(gizmo_bug(callers=("widget_probe", "widget_add", "widget_scan"))))
    assert not any(each["likely"] for each in search())
    assert "Nothing likely" in search(output_format="text")


def test_a_trace_without_its_header_is_recognised(search, history):
    frames = " gizmo_release+0x1/0x2\n gizmo_close+0x1/0x2\n gizmo_unbind+0x1/0x2\n"
    history.commit(f"gizmo: put once\n\nIt ends in:\n{frames} __fput+0x1/0x2\n")
    assert [(each["likely"], each["releases"]) for each in search()] == [(True, [])]


def test_then_come_commits_that_name_or_change_a_suspect(search, history):
    file = "drivers/misc/gizmo.c"
    history.commit("gizmo: add gizmo_release()", {file: GIZMO_C.format(0, 0)}, tag="v6.2")
    history.commit("gizmo: open faster", {file: GIZMO_C.format(0, 1)})
    history.commit("gizmo: tidy", {file: GIZMO_C.format(1, 1)})
    tags = 'Fixes: 0123456789ab ("x")\nCc: stable@vger.kernel.org\n'
    history.commit(f"gizmo: lock\n\ngizmo_release() races.\n\n{tags}", {file: GIZMO_C.format(2, 1)})
    history.commit(fix_quoting(gizmo_bug()))
    found = search(gizmo_bug(kernel="6.2.0"))
    assert [(each["subject"], each["likely"]) for each in found] == [
        ("gizmo: drop the last reference once", True),
        ("gizmo: lock", False),
        ("gizmo: tidy", False),
    ]
    assert found[1]["reason"] == (
        "changes gizmo_release; names gizmo_release; has a Fixes: tag; is for stable"
    )


def test_only_new_commits_are_read_and_new_tags_count(search, history, fix, monkeypatch):
    search()
    read = []
    monkeypatch.setattr(index, "quotes_in", lambda message: read.append(message) or [])
    history.git("checkout", "-q", "--orphan", "old")
    history.commit("Linux 5.15", tag="v5.15")
    history.backport(fix, "v5.15", None)
    assert search()[0]["releases"][0] == "v6.1.2"
    history.git("tag", "v5.15.9", "HEAD@{1}")
    assert search()[0]["releases"][0] == "v5.15.9"
    assert len(read) == 2


@pytest.mark.parametrize("options", [["--bare"], ["--depth=4", "--no-single-branch"]])
def test_a_bare_or_shallow_clone_serves_and_is_not_written_to(search, history, fix, options):
    clone = history.path.with_name("clone")
    history.git("clone", "-q", *options, f"file://{history.path}", clone)
    before = {path: path.stat().st_mtime_ns for path in clone.rglob("*")}
    assert [each["commit"] for each in search(tree=clone)] == [fix]
    assert {path: path.stat().st_mtime_ns for path in clone.rglob("*")} == before


def test_a_clone_that_is_deepened_gains_its_older_commits(search, history, fix):
    clone = history.path.with_name("clone")
    history.git("clone", "-q", "--depth=1", f"file://{history.path}", clone)
    assert search(tree=clone) == []
    history.git("-C", clone, "fetch", "-q", "--unshallow", "--tags")
    assert search(tree=clone)[0]["releases"][-1] == "v6.3-rc1"


@pytest.mark.parametrize("folder", ["linux/drivers", "missing"])
def test_a_folder_that_is_no_repository_is_refused(tmp_path, history, folder):
    (history.path / "drivers").mkdir()
    (log := tmp_path / "crash.log").write_text(gizmo_bug())
    result = oopswatch("fixes", log, "--tree", tmp_path / folder)
    assert result.exit_code == 2
    assert "is not a git repository" in result.stderr


async def test_a_stored_bug_is_searched_for_and_resolved_by_the_commit(tmp_path, history, fix):
    def crash_on(kernel):
        return next(parse(gizmo_bug(kernel=kernel), "vm1"))

    async with open_store(tmp_path / "state") as store:
        bug = (await put(store, crash_on("6.1.1"))).bug.id
        options = ("--state", store.folder, "--tree", history.path)
        assert f"{fix[:12]}  gizmo: drop" in oopswatch("fixes", bug, *options).stdout
        assert oopswatch("resolve", bug, "--fixed-in", fix[:12], *options).exit_code == 0
        kernels = enumerate(("6.1.1", "6.2.2", "5.15.9", "6.1.2"), 1)
        results = [await put(store, crash_on(each), offset=at) for at, each in kernels]
        assert [each.returned for each in results] == [False, False, False, True]


def test_a_commit_or_tag_that_was_dropped_is_forgotten(search, history):
    history.git("checkout", "-q", "-b", "next")
    history.commit(fix_quoting(gizmo_bug()), tag="v6.2")
    assert search()[0]["releases"] == ["v6.2"]
    history.git("tag", "-d", "v6.2")
    assert search()[0]["releases"] == []
    history.git("checkout", "-q", "master")
    history.git("branch", "-D", "next")
    assert search() == []


def test_a_release_with_the_revert_lacks_the_fix(search, history, fix):
    history.git("checkout", "-q", "--detach", "v6.1.2")
    copy = history.git("rev-parse", "HEAD")
    history.commit(
        f'Revert "x"\n\nThis reverts commit {copy} which is\ncommit {fix} upstream.', tag="v6.1.3"
    )
    assert search(gizmo_bug(kernel="6.1.2")) == []
    (found,) = search(gizmo_bug(kernel="6.1.3"))
    assert (found["commit"], found["likely"]) == (fix, True)
    assert found["reason"].endswith("was reverted in v6.1.3")
