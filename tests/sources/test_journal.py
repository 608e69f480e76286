"""A stand-in for journalctl. The real one reads real journal files in tests/e2e."""

import json
import os
import time

import pytest
from structlog.testing import capture_logs

from oopswatch.sources.journal import local as journal
from oopswatch.sources.journal.entries import decode_entry, is_same_entry
from tests.support.intake import append, warning
from tests.support.waiting import eventually

REPLAY = """
echo "$@" >> arguments
case $1 in --follow) exec tail -n +1 -f entries ;; *) tail -n 1 entries ;; esac
"""


@pytest.fixture
def journalctl(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "journalctl").write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}")
        (tmp_path / "journalctl").chmod(0o755)

    (tmp_path / "entries").touch()
    (tmp_path / "machine-id").write_text("c" * 32 + "\n")
    monkeypatch.setattr(journal, "MACHINE_ID_FILE", tmp_path / "machine-id")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    install(REPLAY)
    return install


def entry(cursor="i=1;t=1", **fields):
    return json.dumps({"__CURSOR": cursor, "_TRANSPORT": "kernel", **fields}).encode() + b"\n"


def entries(text, **fields):
    return b"".join(entry(MESSAGE=line, **fields) for line in text.decode().splitlines())


async def test_a_quiet_journal_is_resumed_with_the_kernel_filter(journalctl, rig, tmp_path):
    append(tmp_path / "entries", entry("i=7;t=9", MESSAGE="quiet"))
    await rig.start("journal:")
    await rig.stop()
    append(tmp_path / "entries", entries(warning("while_stopped")))
    await rig.start("journal:")
    await rig.expect("while_stopped")
    arguments = (tmp_path / "arguments").read_text().splitlines()[-1].split()
    assert {"--cursor=i=7;t=9", "_TRANSPORT=kernel", "_MACHINE_ID=" + "c" * 32} <= set(arguments)
    assert rig.metric("lost_records_total", reason="journal_gap") == 0


async def test_unreadable_entries_are_counted_and_passed_over(journalctl, rig, tmp_path):
    await rig.start("journal:")
    bad = [entry(MESSAGE=None), entry(MESSAGE=[999]), b"[]\n", b"x" * 400_000 + b"\n"]
    as_bytes = [entry(MESSAGE=list(line)) for line in warning("as_bytes").splitlines()]
    append(tmp_path / "entries", b"".join([entry(), *bad, *as_bytes]))
    await rig.expect("as_bytes")
    assert rig.metric("lost_records_total", reason="unreadable_record") == len(bad)


async def test_only_what_the_kernel_wrote_is_parsed(journalctl, rig, tmp_path):
    await rig.start("journal:")
    claimed = entries(warning("claimed"), _TRANSPORT="syslog", SYSLOG_IDENTIFIER="kernel")
    written_to_kmsg = entries(warning("written"), SYSLOG_FACILITY="1")
    real = entries(warning("real"), SYSLOG_FACILITY="0")
    append(tmp_path / "entries", claimed + written_to_kmsg + real)
    await rig.expect("real")


async def test_a_test_that_announces_itself_through_kmsg_is_named(journalctl, rig, tmp_path):
    await rig.start("journal:")
    marker = entry(MESSAGE="run fstests generic/475 at 2026-01-01 10:00:00", SYSLOG_FACILITY="1")
    append(tmp_path / "entries", marker + entries(warning("real")))
    await rig.expect("real")
    assert rig.crashes[0].test == "generic/475"


async def test_a_failing_journalctl_gets_back_off_and_few_log_lines(journalctl, rig, tmp_path):
    journalctl("echo >> runs; echo 'Failed to open journal' >&2; exit 1")
    began = time.monotonic()
    with capture_logs() as logs:
        await rig.start("journal:", name="local")
        expected = ["local: journalctl exited with status 1: Failed to open journal"]
        await eventually(lambda: rig.health.problems() == expected)
        await eventually(lambda: len((tmp_path / "runs").read_text()) >= 3)
    assert time.monotonic() - began > 0.1
    assert sum("status 1" in line.get("reason", "") for line in logs) == 1


async def test_running_out_of_inotify_instances_names_the_sysctl(journalctl, rig):
    said = "Insufficient watch descriptors available. Reverting to -n."
    journalctl(f"case $1 in --follow) echo '{said}' >&2 ;; esac")
    await rig.start("journal:")
    (problem,) = await eventually(rig.health.problems)
    assert "fs.inotify.max_user_instances" in problem


@pytest.mark.parametrize(
    ("message", "texts"),
    [
        ("one\ntwo", ["one", "two"]),
        ([0x61, 0xFF], ["a\ufffd"]),
        (["first", "second"], ["first"]),
        ([[0x61], "second"], ["a"]),
        ("\ud800", ["?"]),
        pytest.param("x" * 2000, ["x" * 1200 + " [...]"], id="long"),
    ],
)
def test_every_form_of_a_message_becomes_lines_of_text(message, texts):
    lines = decode_entry(entry(MESSAGE=message)).line.splitlines()
    assert [json.loads(line)["MESSAGE"] for line in lines] == texts


def test_an_entry_is_recognised_after_it_was_flushed_to_disk():
    assert is_same_entry("s=a;i=9;b=1;m=2;t=3;x=4", "s=b;i=1;b=1;m=2;t=3;x=4")
    assert not is_same_entry("s=a;i=9;b=1;m=2;t=3;x=4", "s=a;i=9;b=1;m=2;t=4;x=5")
