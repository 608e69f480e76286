"""Boots as events, and history that is shown again."""

import pytest

from oopswatch import parse
from oopswatch.kernel import EARLIER_BOOT, RECONNECTED, Boot, LiveParser, limits, parse_events
from tests.kernel.samples import OOPS, chatter, log_of, stamped
from tests.support.reports import warning_text

BANNER = "Linux version 6.12.4 (ci@build) (gcc 12.2.0) #1 SMP"
PANIC = stamped(OOPS.lines, 100)


def boot(init_s=1.5, options=""):
    early = stamped([BANNER, f"Kernel command line: console=ttyS0 {options}"], 0)
    return [*early, *stamped(["Run /init as init process"], init_s)]


def warned(uptime_s, function="gizmo"):
    return stamped([*warning_text(function, kernel="6.12.4").splitlines(), *chatter(60)], uptime_s)


def read(*parts, size=1 << 20, restarts=False, **options):
    """The final revision of each crash, and of each boot."""
    log, crashes, boots = log_of(*parts), {}, {}
    parser = LiveParser(with_boots=True, **options)

    def take(found):
        boots.update({(each.host, each.key): each for each in parser.take_boots()})
        crashes.update({each.offset: each for each in found})

    for start in range(0, len(log), size):
        take(parser.feed(log[start : start + size]))
        if restarts:
            checkpoint = parser.checkpoint()
            parser = LiveParser(start=checkpoint, with_boots=True, **options)
            take(parser.feed(log[checkpoint.offset : start + size]))
    take(parser.close())
    return list(crashes.values()), list(boots.values())


however_read = pytest.mark.parametrize("how", [{}, {"size": 37}, {"size": 900, "restarts": True}])


@however_read
def test_each_boot_has_its_start_and_how_and_when_it_ended(how):
    crashes, boots = read(
        *(boot(1.1), stamped(["eth0: link up"], 900)),
        *(boot(1.2), stamped(["reboot: Restarting system"], 50)),
        *(boot(1.3), PANIC),
        *(boot(1.4), warned(7), stamped(["eth0: link up"], 3600)),
        **how,
    )
    ends = [(each.ended, round(each.uptime_s or 0)) for each in boots]
    assert [ended for ended, _ in ends] == ["reboot", "shutdown", "panic", None]
    assert how or [uptime_s for _, uptime_s in ends] == [900, 50, 100, 3600]
    assert {(each.kernel, each.banner, each.has_start) for each in boots} == {
        ("6.12.4", BANNER, True)
    }
    assert [each.boot for each in crashes] == [boots[2].key, boots[3].key]


def test_a_log_from_the_middle_of_a_boot_has_one_however_long_its_tail():
    log = log_of(stamped(chatter(3), 77), ["login: " * 100] * 2_000)
    (only,) = parse_events([log[at : at + 5_000] for at in range(0, len(log), 5_000)])
    assert (only.has_start, round(only.uptime_s)) == (False, 77)


@however_read
@pytest.mark.parametrize(
    "quiet_boot",
    [
        ["Booting from Hard Disk...", "Booting the kernel."],
        stamped(["sda: no caching mode page"], 2),
    ],
)
@pytest.mark.parametrize("gap", [0, 200])
def test_a_quiet_boot_after_a_panic_is_seen(how, quiet_boot, gap):
    (crash,), (dead, new) = read(boot(), PANIC, ["firmware"] * gap, quiet_boot, ["login:"], **how)
    assert (crash.boot, dead.ended, new.ended, new.banner) == (dead.key, "panic", None, None)


@however_read
@pytest.mark.parametrize(
    "life", [["srv login: "], ["root@vm:~# ls"], ["[me@vm tmp]$ "], stamped(["eth0: up"], 4000)]
)
@pytest.mark.parametrize("gap", [0, 200])
def test_a_sign_of_life_ends_the_boot_that_panicked(how, life, gap):
    again = stamped(OOPS.lines, 4100)
    crashes, boots = read(boot(), PANIC, ["firmware"] * gap, life, again, **how)
    assert [each.boot for each in crashes] == [each.key for each in boots]
    assert len(boots) == 2


@pytest.mark.parametrize("prompt", [b"srv login: ", b"root@vm:~# \n"])
@pytest.mark.parametrize("pause", [b"", b"|"])
def test_a_prompt_is_seen_as_a_consoles_last_text(prompt, pause):
    end = stamped(["---[ end Kernel panic - not syncing: Fatal exception ]---"], 101)
    parser, now = LiveParser(with_boots=True), 0.0
    for chunk in (log_of(boot(), PANIC, end) + pause + prompt).split(b"|"):
        parser.feed(chunk, now)
        while (due := parser.deadline) is not None:
            parser.tick(now := due)
    assert len({each.key for each in parser.take_boots()}) == 2


@pytest.mark.parametrize("prefix", ["", "root@vm:~# ", "srv login: "])
def test_what_a_dead_kernel_still_prints_is_no_boot(prefix):
    (late,) = stamped(["random: crng init done"], 190)
    assert len(read(boot(), PANIC, [prefix + late])[1]) == 1


@however_read
@pytest.mark.parametrize(("ran_to_s", "is_unexpected"), [(20, False), (3_000_000, True)])
def test_an_oops_explains_only_a_reboot_that_soon_follows(how, ran_to_s, is_unexpected):
    oops = stamped([line for line in OOPS.lines if "panic" not in line], 10)
    later = stamped(chatter(80), 11), stamped(["eth0: link up"], ran_to_s)
    crashes, _ = read(boot(), oops, *later, boot(1.7), report_reboots=True, **how)
    assert (crashes[-1].kind == "unexpected-reboot") == is_unexpected


def test_a_boot_loader_and_a_repeated_banner_are_one_boot():
    early = stamped(["Booting Linux on physical CPU 0x0", BANNER], 0)
    assert len(read(PANIC, ["Starting kernel ..."], early, boot())[1]) == 2


def test_each_host_of_a_file_has_its_own_dated_boots():
    def host(name, lines):
        return [f"2026-03-05T09:41:07Z {name} kernel: {line}" for line in lines]

    (crash,), boots = read(host("a", boot()), host("b", boot()), host("a", PANIC))
    assert [(each.host, each.ended) for each in boots] == [("a", "panic"), ("b", None)]
    assert (crash.boot, boots[0].time) == (boots[0].key, "2026-03-05T09:41:07+00:00")


def test_the_library_gives_crashes_alone():
    assert not any(isinstance(each, Boot) for each in parse(log_of(boot(), PANIC)))


HISTORY = [*boot(1.1), *warned(10, "a"), *PANIC, *boot(1.2), *warned(10, "b"), *warned(20, "c")]


@however_read
@pytest.mark.parametrize("shown", [slice(None), slice(50), slice(12, None), slice(-70, None)])
def test_history_after_a_reconnect_adds_no_crash_and_no_boot(how, shown):
    runs = [[RECONNECTED, *run] for run in (HISTORY, HISTORY[shown], [*HISTORY, *warned(30, "d")])]
    crashes, boots = read(*runs, report_reboots=True, **how)
    assert [each.function[0] for each in crashes] == ["a", "g", "b", "c", "d"]
    assert [each.boot for each in crashes] == [boots[0].key] * 2 + [boots[1].key] * 3
    assert len(boots) == 2


def test_history_longer_than_the_memory_is_known_by_its_boot(monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPLAYED_REPORTS", 2)
    history = [*boot(), *(line for n in range(6) for line in warned(10 + 100 * n))]
    assert len(read([RECONNECTED], history, [RECONNECTED], history, warned(900))[0]) == 7


@pytest.mark.parametrize(("init_s", "function"), [(1.6, "a"), (1.5, "b")])
def test_a_crash_of_the_next_boot_counts_even_at_the_same_uptime(init_s, function):
    first, second = [*boot(), *warned(10, "a")], [*boot(init_s), *warned(10, function)]
    assert len(read([RECONNECTED], first, [RECONNECTED], second)[0]) == 2


def test_a_reboot_while_the_link_was_down_is_unexpected():
    crashes, _ = read([RECONNECTED], boot(), [RECONNECTED], boot(1.6), report_reboots=True)
    assert [(each.kind, each.per_machine) for each in crashes] == [("unexpected-reboot", True)]


def test_a_report_that_the_link_cut_short_is_completed_by_its_replay():
    (crash,), _ = read([RECONNECTED], boot(), PANIC[:9], [RECONNECTED], boot(), PANIC)
    assert (crash.complete, crash.panicked) == (True, True)


def test_a_report_with_no_time_counts_again_and_is_of_no_boot_that_could_be_reset():
    crashes, _ = read([RECONNECTED], OOPS.lines, [RECONNECTED], OOPS.lines)
    assert [each.boot == EARLIER_BOOT for each in crashes] == [False, True]


@pytest.mark.parametrize("option", ["panic_console_replay", "panic_print=0x20"])
@pytest.mark.parametrize("overwritten", [0, 3])
def test_a_panic_that_prints_the_log_again_counts_nothing_twice(option, overwritten):
    life = [*boot(options=option), *warned(50), *PANIC[:-1]]
    crashes, boots = read(life, life[overwritten:], PANIC[-1:], boot(1.7), warned(50))
    assert [each.panicked for each in crashes] == [False, True, False]
    assert [each.ended for each in boots] == ["panic", None]


def test_a_panic_from_pstore_is_not_of_the_running_boot():
    dump = ["Panic#1 Part1", *(f"<4>{line}" for line in PANIC)]
    (crash,), (running,) = read(boot(), ["# cat /sys/fs/pstore/*"], dump, ["#"])
    assert (crash.boot, running.ended) == (EARLIER_BOOT, None)


@pytest.mark.parametrize(
    ("line", "reboots"),
    [
        ("root@vm:~# dmesg", 0),
        ("+ sudo dmesg -c", 0),
        ('[  901.000000] audit: type=1400 comm="dmesg"', 1),
        ("[  901.000000] LTP: starting dmesg", 1),
        ("Starting dmesg.service", 1),
    ],
)
def test_only_a_dmesg_command_excuses_a_banner(line, reboots):
    assert len(read(boot(), [line], boot(), report_reboots=True)[0]) == reboots


def test_two_bytes_of_noise_are_no_encoding():
    assert len(list(parse(b"\xff\xfe\r\n" + log_of(PANIC)))) == 1
