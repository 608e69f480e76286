"""`oopswatch import`, and `stats` and CSV of what it has stored."""

import csv
import gzip
import os
import tarfile

import pytest

from oopswatch.kernel import parse
from tests.support.cli import json_lines, oopswatch
from tests.support.stores import crash, open_store, put, rows

MARCH = 1_772_323_200


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return oopswatch(*arguments, "--state", "state")


def records(*arguments):
    return json_lines(run(*arguments, "--format", "json").stdout)


def boot(kernel, hours, *functions):
    """A boot that warns in each function, and prints its last line after `hours`."""
    lines = [f"[    0.000000] Linux version {kernel} (u@h) (gcc) #1 SMP"]
    for second, function in enumerate(functions, 10):
        lines += [
            f"[   {second}.000001] WARNING: CPU: 0 PID: 7 at a/b.c:3 {function}+0x9/0x10",
            f"[   {second}.000002] CPU: 0 PID: 7 Comm: t Not tainted {kernel} #1",
            f"[   {second}.000003] ---[ end trace 0000000000000000 ]---",
        ]
    return "\n".join([*lines, f"[{hours * 3600}.000000] reboot: Restarting system\n"])


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (MARCH, MARCH))


def test_labels_dates_and_hours_come_from_the_path_and_the_log(tmp_path):
    write(tmp_path / "logs/ci/vm1/a.log", boot("6.1.0", 10, "f") + boot("6.2.0", 1, *"fffg"))
    write(tmp_path / "logs/prod/db1/a.log", boot("6.1.0", 90))
    result = run("import", "logs/{pool}/{machine}/*.log")
    assert (result.exit_code, result.stdout) == (0, "Imported 5 crashes from 2 logs: 2 new bugs.\n")
    run("import", "logs")  # Without the pattern, it takes no label away.
    assert {each["time"] for each in records("crashes")} == {"2026-03-01T00:00:00Z"}
    for by, expected in {
        "kernel": [("6.2.0", 4, 1), ("6.1.0", 1, 100)],
        "machine": [("vm1", 5, 11), ("db1", 0, 90)],
        "pool": [("ci", 5, 11), ("prod", 0, 90)],
    }.items():
        found = records("stats", "--by", by)
        assert [(each[by], each["crashes"], each["machine_hours"]) for each in found] == expected
    compared = run("stats", "--compare", "6.1.0", "6.2.0").stdout
    for part in ("6.2.0 crashes more often than 6.1.0.", "only on new", "worse", "4,000"):
        assert part in compared
    [bug, _] = records("bugs", "--kernel", "6.2.0", "--sort", "count")
    assert (bug["count"], bug["matching_count"]) == (4, 3)
    assert "pool" in run("stats", "--by", "typo").stderr


def test_importing_again_counts_only_what_a_log_has_gained(tmp_path):
    log, first = tmp_path / "vm.log", boot("6.1.0", 2, "f")
    write(log, first)
    run("import", "vm.log")
    log.write_text(first + boot("6.1.0", 3, "f"))
    assert "1 crash was stored already" in run("import", log).stdout
    (tmp_path / "vm.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    assert records("import", "vm.log.gz")[0]["new_crashes"] == 0
    assert [(each["crashes"], each["machine_hours"]) for each in records("stats")] == [(2, 5)]


def test_a_boot_that_dmesg_shows_again_counts_once(tmp_path):
    start, _, end = boot("6.1.0", 1).partition("\n")
    early = f"{start}\n[    1.234567] Run /init as init process\n"
    write(tmp_path / "vm.log", f"{early}# dmesg\n{early}{end}")
    run("import", "vm.log")
    assert [(each["boots"], each["machine_hours"]) for each in records("stats")] == [(1, 1)]


def test_a_boot_gains_its_hours_when_its_log_gains_its_shutdown(tmp_path):
    whole = boot("6.1.0", 2, "f")
    for text, rate in ((whole[: whole.index("[7200")], None), (whole, 500)):
        write(tmp_path / "vm.log", text)
        run("import", "vm.log")
        assert [(each["boots"], each["rate"]) for each in records("stats")] == [(1, rate)]


def test_logs_at_one_path_in_two_archives_are_one_machines(tmp_path):
    for night, functions in (("mon", "ab"), ("tue", "cd")):
        with tarfile.open(f"{night}.tgz", "w:gz") as archive:
            for name, own in (("vm1/console.log", functions), ("vm2/console.log", "")):
                write(tmp_path / "log", boot("6.1.0", 1, *own))
                archive.add("log", name)
    run("import", "mon.tgz", "tue.tgz")
    assert "vm1/console.log is likely to have bad hardware" in run("stats").stdout


def test_guests_called_localhost_are_not_one_machine(tmp_path):
    for name in "abcde":
        lines = boot("6.1.0", 1, name).splitlines(keepends=True)
        write(
            tmp_path / f"{name}.log",
            "".join(f"Feb 24 10:00:00 localhost kernel: {x}" for x in lines),
        )
    run("import", "*.log")
    assert [each["machines"] for each in records("stats")] == [5]


def test_a_syslog_date_takes_its_year_from_the_file(tmp_path):
    lines = boot("6.1.0", 2, "f").splitlines(keepends=True)
    write(tmp_path / "kern.log", "".join(f"Dec 24 10:00:00 db1 kernel: {line}" for line in lines))
    run("import", "kern.log")
    assert [each["time"] for each in records("crashes")] == ["2025-12-24T10:00:00Z"]


def test_a_log_that_does_not_show_its_boot_has_unknown_hours(tmp_path):
    write(tmp_path / "excerpt.log", boot("6.1.0", 2, "f").partition("\n")[2])
    run("import", "excerpt.log")
    assert run("stats").stdout.splitlines()[1].split() == ["6.1.0", "1", "1", "unknown", "1"]


async def test_beside_the_daemon_it_raises_no_alert_and_reopens_nothing(tmp_path):
    write(tmp_path / "a.log", boot("6.2.0", 1, "f", "g"))
    with tarfile.open("night.tgz", "w:gz") as archive:
        archive.add("a.log")
    async with open_store(tmp_path / "state") as store:
        known = await put(store, next(parse(boot("6.1.0", 1, "f"), "vm1")))
        run("resolve", known.bug.id)
        assert records("import", "night.tgz")[0]["new_bugs"] == 1
        assert {(bug["count"], bug["state"]) for bug in records("bugs")} == {
            (2, "resolved"),
            (1, "open"),
        }
        assert await rows(store, "SELECT count(*) FROM outbox") == [(1,)]
        assert list(await store.cursors()) == ["vm1"]


def test_a_wrong_path_stores_nothing_and_a_damaged_log_spares_the_others(tmp_path):
    write(tmp_path / "a.log", boot("6.1.0", 1, "f"))
    result = run("import", "a.log", "{vm}/typo.log")
    assert (result.exit_code, (tmp_path / "state").exists()) == (2, False)
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"text\n" * 1000)[:30])
    result = run("import", "cut.gz", "a.log")
    assert (result.exit_code, len(records("bugs"))) == (2, 1)
    assert "cut.gz" in result.stderr


@pytest.mark.parametrize("command", ["bugs", "crashes"])
async def test_console_text_stays_text_in_csv(tmp_path, command):
    async with open_store(tmp_path / "state") as store:
        await put(store, crash(' =cmd|"/c calc",\x1b'))
    [row] = csv.DictReader(run(command, "--format", "csv").stdout.splitlines())
    assert row["title"] == '\' =cmd|"/c calc",\\x1b'


def test_a_time_limit_takes_a_log_s_hours_and_crashes_together(tmp_path):
    write(tmp_path / "old.log", boot("6.1.0", 7, "f"))
    (tmp_path / "new.log").write_text(boot("6.1.0", 100, "f") + boot("6.1.0", 400, "f"))
    os.utime(tmp_path / "old.log", (0, 0))
    run("import", "old.log", "new.log")
    [rate] = records("stats", "--within", "1d")
    assert (rate["crashes"], rate["machine_hours"]) == (2, 500)


def test_a_time_limit_holds_within_the_other_filters(tmp_path):
    write(tmp_path / "old.log", boot("6.1.0", 1, "f"))
    (tmp_path / "new.log").write_text(boot("6.2.0", 1, "f"))
    os.utime(tmp_path / "old.log", (0, 0))
    run("import", "{machine}.log")
    recent = "bugs", "--within", "1d"
    assert records(*recent, "--console", "old") == records(*recent, "--kernel", "6.1.0") == []
    assert len(records(*recent, "--console", "new", "--kernel", "6.2.0")) == 1
