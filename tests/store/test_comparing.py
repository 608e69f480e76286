"""Seeded fleets of known rates: the worse kernel is not called better, and a far worse is found."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from oopswatch.kernel import Boot
from oopswatch.logfiles import Log
from oopswatch.operations.importer import Importer
from oopswatch.runtime.clock import Clock
from oopswatch.store import Batch, KernelRun, ParserSetup, kernel_runs
from oopswatch.store.direct import visiting
from oopswatch.store.queries import poisson, stats
from tests.support.stores import crash, open_store, put

HOURS = 100
START = datetime(2026, 3, 1, tzinfo=UTC)
ENDINGS = ["shutdown", "power cut", "dates", "panic", "mixed"]


def console(chance, kernel, crashes_per_hour, ending, hours=HOURS):
    """One machine's log. It prints nothing while it is healthy."""
    ending = chance.choice(ENDINGS[:-1]) if ending == "mixed" else ending
    lines, booted, hour = [], 0.0, 0.0

    def say(*texts):
        date = f"{START + timedelta(hours=hour):%FT%T.%f}+00:00 localhost kernel: "
        uptime = f"[{(hour - booted) * 3600:12.6f}] "
        lines.extend(f"{date * (ending == 'dates')}{uptime}{text}\n" for text in texts)

    banner = f"Linux version {kernel} (u@h) (gcc) #1 SMP"
    say(banner)
    while (hour := hour + chance.expovariate(crashes_per_hour)) < hours:
        if ending == "panic":
            say(
                "Kernel panic - not syncing: gone", "---[ end Kernel panic - not syncing: gone ]---"
            )
            booted = hour
            say(banner)
        else:
            say(
                "WARNING: CPU: 0 PID: 7 at a/b.c:3 f+0x9/0x10",
                "---[ end trace 0000000000000000 ]---",
            )
    hour = hours
    if ending in ("shutdown", "dates"):
        say("reboot: Power down")
    return "".join(lines).encode()


def compare(folder, seed, endings, rates, machines):
    chance, importer = random.Random(seed), Importer(folder, Clock(), ParserSetup())
    old, new = kernels = f"6.{seed}.1", f"6.{seed}.2"
    for kernel, ending, rate in zip(kernels, endings, rates, strict=True):
        for name in (f"{kernel}-{number}" for number in range(machines)):
            importer.add(Log(name, None, iter([console(chance, kernel, rate, ending)])), name, {})
    importer.flush()
    with visiting(folder) as db:
        return stats.compare(db, old, new)


def test_a_slightly_worse_kernel_is_called_better_in_at_most_1_of_100_fleets(tmp_path):
    pairs = [(old, new) for old in ENDINGS for new in ENDINGS] * 4
    verdicts = Counter(
        compare(tmp_path, seed, pair, (0.02, 0.022), machines=3).verdict
        for seed, pair in enumerate(pairs)
    )
    assert verdicts["better"] <= 1
    assert verdicts["unknown"] < len(pairs) / 4


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_kernel_that_is_three_times_worse_is_found(tmp_path, ending):
    comparison = compare(tmp_path, 0, (ending, ending), (0.015, 0.045), machines=15)
    measure = "hours" if ending in ("shutdown", "dates") else "boots"
    assert (comparison.verdict, comparison.measure) == ("worse", measure)
    assert (comparison.old.boots, comparison.old.machines) == (15, 15)


@pytest.mark.parametrize(("uptime_s", "hours"), [(1800, 0.5), (72_000, None)], ids=["live", "dump"])
async def test_a_console_gains_no_hours_once_its_boot_has_ended(tmp_path, uptime_s, hours):
    async with open_store(tmp_path) as store:
        now = store.clock.now()
        boot = Boot(
            key="0", source="vm", kernel="6.1", has_start=True, ended="panic", uptime_s=uptime_s
        )
        await store.commit(Batch("vm", [boot]))
        await kernel_runs.record(store, [KernelRun("vm", "6.1", now, now + 3600)])
        found = [rate.machine_hours for rate in await stats.rates(store, "kernel")]
        assert found == ([pytest.approx(hours, abs=0.01)] if hours else [])


@pytest.mark.parametrize(("ending", "verdict"), [("shutdown", "worse"), ("power cut", "unknown")])
def test_short_boots_do_not_make_a_kernel_better(tmp_path, ending, verdict):
    chance, importer = random.Random(0), Importer(tmp_path, Clock(), ParserSetup())
    old = [console(chance, "6.1", 0.003, each, 1000) for each in ("power cut", *["shutdown"] * 9)]
    new = [console(chance, "6.2", 0.5, ending, 1) for _ in range(10)]
    for name, text in enumerate([*old, *new]):
        importer.add(Log(str(name), None, iter([text])), str(name), {})
    importer.flush()
    with visiting(tmp_path) as db:
        assert stats.compare(db, "6.1", "6.2").verdict == verdict


def test_equal_kernels_are_called_better_in_under_1_of_100_trials():
    chance = random.Random(0)

    def count(mean):
        return sum(chance.random() < 0.1 for _ in range(10 * mean))

    verdicts = Counter(poisson.verdict(count(20), count(40), 1, 2) for _ in range(1000))
    assert verdicts["better"] < 10


async def test_crashes_are_counted_per_boot_only_while_all_are_from_those_boots(tmp_path):
    importer = Importer(tmp_path, Clock(), ParserSetup())
    importer.add(
        Log("a", None, iter([console(random.Random(1), "6.1", 0.05, "power cut")])), "a", {}
    )
    imported = importer.flush().crashes
    async with open_store(tmp_path) as store:
        for by in stats.DIMENSIONS:
            assert [each.crashes_per_boot for each in await stats.rates(store, by)] == [imported]
        await put(store, crash(kernel="6.1"))
        (rate,) = await stats.rates(store, "kernel")
    assert (rate.crashes, rate.boots, rate.crashes_per_boot) == (imported + 1, 1, None)


def test_importing_a_log_again_replaces_the_boots_that_an_old_release_took_from_it(tmp_path):
    def import_log(name):
        importer = Importer(tmp_path, Clock(), ParserSetup())
        text = console(random.Random(1), "6.1", 0.05, "shutdown")
        importer.add(Log(name, None, iter([text])), name, {})
        importer.flush()

    import_log("a")
    import_log("b")
    with visiting(tmp_path, write=True) as db:
        db.execute("UPDATE imported_runs SET id = 'old:' || id, seconds = NULL")
    import_log("a")
    with visiting(tmp_path) as db:
        (rate,) = stats.rates(db, "kernel")
    assert (rate.boots, rate.untimed_boots, rate.machine_hours) == (2, 1, HOURS)
