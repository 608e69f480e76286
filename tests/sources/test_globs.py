import os
import shutil

import pytest

from tests.support.intake import BANNER, CHATTER, append, warning


async def test_files_that_appear_later_each_get_their_own_reports(rig, tmp_path):
    await rig.start(tmp_path / "*" / "*.log")
    assert rig.health.problems() == []
    for guest in ("a", "b"):
        (tmp_path / guest).mkdir()
        (tmp_path / guest / "vm.log").write_bytes(BANNER + warning("same"))
    await rig.expect("same", "same")
    assert {each.source for each in rig.crashes} == {f"{tmp_path}/{x}/vm.log" for x in "ab"}


async def test_only_files_from_before_the_first_start_skip_their_history(rig, tmp_path):
    (tmp_path / "old.log").write_bytes(warning("history"))
    await rig.start(tmp_path / "*.log", name="lab")
    await rig.until(lambda: rig.states.get("lab/old.log") == "up")
    await rig.stop()
    (tmp_path / "new.log").write_bytes(warning("while_down"))
    await rig.start(tmp_path / "*.log", name="lab")
    await rig.expect("while_down")


async def test_a_vanished_file_is_read_to_its_end_and_retires_quietly(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.touch()
    await rig.start(tmp_path / "*.log", name="lab")
    await rig.until(lambda: rig.states.get("lab/vm.log") == "up")
    append(log, warning("final"))
    log.unlink()
    await rig.expect("final")
    await rig.until(lambda: rig.health.problems() or rig.states == {"lab": "up"})
    assert rig.health.problems() == []
    assert rig.metric("sources", state="up") == 1


@pytest.mark.parametrize("new_name", ["vm.log.1", "vm.log-20260131", "finished.log"])
async def test_a_file_renamed_within_the_glob_is_not_counted_again(rig, tmp_path, new_name):
    log = tmp_path / "vm.log"
    await rig.start(tmp_path / "*")
    log.write_bytes(warning("first"))
    await rig.expect("first")
    log.rename(tmp_path / new_name)
    log.write_bytes(warning("second"))
    await rig.expect("first", "second")
    (tmp_path / "other").write_bytes(warning("third"))
    await rig.expect("first", "second", "third")


async def test_a_renamed_file_goes_on_under_its_new_name(rig, tmp_path):
    await rig.start(tmp_path / "*.log")
    (tmp_path / "a.log").write_bytes(warning("first"))
    await rig.expect("first")
    (tmp_path / "a.log").rename(tmp_path / "b.log")
    await rig.until(lambda: rig.states.get(f"{tmp_path}/b.log") == "up")
    append(tmp_path / "b.log", warning("second"))
    await rig.expect("first", "second")


async def test_a_file_reached_in_several_ways_is_read_once(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.write_bytes(warning("once"))
    (tmp_path / "latest.log").symlink_to(log)
    await rig.start(tmp_path / "*.log", from_start=True)
    await rig.until(lambda: "gone" in rig.states.values())
    await rig.expect("once")
    assert rig.health.problems() == []


async def test_overlapping_sources_read_a_file_once(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.write_bytes(warning("once"))
    await rig.start(tmp_path / "*.log", tmp_path / "vm.*", log, from_start=True)
    await rig.expect("once")
    assert rig.metric("read_bytes_total") == log.stat().st_size


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("vm[1].log", "vm[1].log"),
        (os.fsdecode(b"caf\xe9.log"), "*.log"),
        ("{vm}.log", "{{vm}}.log"),
    ],
)
async def test_odd_file_names_work(rig, tmp_path, name, pattern):
    await rig.start(tmp_path / pattern)
    (tmp_path / name).write_bytes(warning("odd"))
    await rig.expect("odd")


async def test_matches_past_the_limit_are_counted(rig, tmp_path, monkeypatch):
    monkeypatch.setattr("oopswatch.sources.globs.MAX_MATCHES", 2)
    for name in "abcde":
        (tmp_path / name).touch()
    await rig.start(tmp_path / "*")
    await rig.until(lambda: len(rig.states) == 3)
    assert rig.metric("lost_records_total", reason="console_limit") == 3
    assert "Matches more than" in rig.health.problems()[0]


@pytest.mark.parametrize("name_is_reused", [False, True])
async def test_a_file_renamed_while_the_daemon_is_down_goes_on_under_its_new_name(
    rig, tmp_path, name_is_reused
):
    log, expected = tmp_path / "a.log", ["first"]
    log.write_bytes(warning("first"))
    await rig.start(tmp_path / "*.log", from_start=True)
    await rig.expect(*expected)
    for name in ("b", "c", None, "a"):
        await rig.stop()
        if name:
            old, log = log, log.rename(tmp_path / f"{name}.log")
        if name and name_is_reused:
            old.write_bytes(warning(f"before_{name}"))
            expected.append(f"before_{name}")
        append(log, warning(f"as_{name}"))
        expected.append(f"as_{name}")
        await rig.start(tmp_path / "*.log", from_start=True)
        await rig.expect(*expected)


@pytest.mark.parametrize("restart", [False, True])
async def test_copies_made_with_logrotates_extension_are_not_counted_again(rig, tmp_path, restart):
    log, first, second = (tmp_path / name for name in ("vm.log", "vm.1.log", "vm.2.log"))
    log.touch()
    await rig.start(tmp_path / "*.log")
    expected = []
    for turn in "ab":
        append(log, warning(f"read_{turn}"))
        expected.append(f"read_{turn}")
        await rig.expect(*expected)
        if restart:
            await rig.stop()
        append(log, warning(f"unread_{turn}"))
        expected.append(f"unread_{turn}")
        if first.exists():
            first.rename(second)
        shutil.copy(log, first)
        os.truncate(log, 0)
        if restart:
            await rig.start(tmp_path / "*.log")
        await rig.expect(*expected)
    await rig.until(lambda: list(rig.states.values()) == ["up"] * 4)
    append(second, warning("marker"))
    await rig.expect(*expected, "marker")


async def test_a_copy_that_is_still_being_made_is_not_counted_again(rig, tmp_path):
    log, copy = tmp_path / "vm.log", tmp_path / "vm-20260131.log"
    log.write_bytes(warning("once") + CHATTER * 500)
    await rig.start(tmp_path / "*.log", from_start=True)
    await rig.expect("once")
    copy.write_bytes(warning("once"))
    await rig.until(lambda: str(copy) in rig.states)
    append(copy, CHATTER * 500 + warning("marker"))
    os.truncate(log, 0)
    await rig.expect("once", "marker")


@pytest.mark.parametrize("function", ["same", "other"])
async def test_a_log_that_is_only_named_like_a_copy_is_followed(rig, tmp_path, function):
    (tmp_path / "vm.log").write_bytes(BANNER + warning("same"))
    await rig.start(tmp_path / "*.log", from_start=True)
    await rig.expect("same")
    (tmp_path / "vm.1.log").write_bytes(BANNER + warning(function))
    await rig.expect("same", function)


async def test_a_match_whose_name_is_not_utf8_is_remembered_across_a_restart(rig, tmp_path):
    (log := tmp_path / "caf\udce9.log").write_bytes(warning("before"))
    await rig.start(tmp_path / "*.log", from_start=True)
    await rig.expect("before")
    await rig.stop()
    append(log, warning("after"))
    await rig.start(tmp_path / "*.log")
    await rig.expect("before", "after")
