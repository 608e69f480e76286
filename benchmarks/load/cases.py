"""Each case runs a fresh daemon, and yields its figures."""

import itertools
import math
import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.load import text
from benchmarks.load.generator import Written, flood, generator, write_bytewise, write_steadily
from benchmarks.load.subject import subject
from benchmarks.parser import CHUNK_BYTES, baseline
from tests.e2e.rig.initramfs import build_initramfs
from tests.e2e.rig.kernel import stock_kernel
from tests.e2e.rig.qemu import running_guest

_PRINTS = f"while :; do for n in $(seq 10); do echo {'chatter ' * 16}; done; usleep 80000; done"
_BOOT_BYTES = 50_000

START_S = 120
DRAIN_S = 30
LAST_ALERT_S = 4
SETTLE_S = 5
"""What is left to do after the start is not the cost of being idle."""

FLAT = 1.1
"""Memory is flat if the last third of a run takes at most this much of what the second did."""

STARVED = 0.15
"""If the daemon waits for a core for more of the time, delays and speeds say little about it."""

TANGLING_CONSOLES = 16
CAPACITY_STEP = 500
MAX_CAPACITY = 8000
BYTES_PER_CRASH_IN_FILE = 10_000_000


class Figure(NamedTuple):
    text: str
    is_met: bool | None = None
    """None if it has no target."""


def steady(options):
    """Socket consoles that print a boot log at 115200 baud, and 20 crashes a second per 1,000."""
    run = _run_sockets(options, options.consoles, options.seconds)
    yield from _service(run)
    yield _cpu(run.usage, at_most=50)
    yield Figure(f"{run.peak_megabytes:.0f} MB at the peak (200)", run.peak_megabytes <= 200)
    yield _flatness(run.usage)._replace(is_met=None)
    yield Figure(f"{run.descriptors} descriptors; all connected {run.start_s:.1f} s after start")


def one_guest(options):
    """One socket that is written a byte at a time, as by QEMU, at 115200 baud."""
    return _bytewise(options, 1)


def twenty_guests(options):
    """Twenty such sockets."""
    return _bytewise(options, 20)


def _bytewise(options, consoles):
    with _scratch() as folder:
        plan = _sockets(folder, consoles), write_bytewise, options.seconds / 4, options.boot_log
        source = f"unix:{folder}/consoles/*.sock"
        with generator(*plan) as guests, subject(options.daemon, folder, source) as daemon:
            _wait_for_consoles(daemon, consoles)
            before = daemon.usage()
            guests.start()
            written = guests.written()
            yield _cpu([before, daemon.usage()])
    yield Figure(
        f"{written.blocked} of {written.bytes + written.blocked} writes blocked; "
        f"the generator lost {written.late_s:.2f} s",
        not written.blocked,
    )


def real_guest(options):
    """A QEMU guest that prints about as much, to a socket and then to a file. It needs QEMU."""
    kernel = stock_kernel()
    for source, serial in (("unix:{}", "unix:{},server=on,wait=on"), ("{}", "file:{}")):
        with _scratch() as folder:
            path, initramfs = folder / "console", build_initramfs(folder / "initramfs", _PRINTS)
            with (
                subject(options.daemon, folder, source.format(path)) as daemon,
                running_guest(kernel, initramfs, serial=serial.format(path), extra=("-smp", "1")),
            ):
                daemon.reaches(_BOOT_BYTES, "oopswatch_read_bytes_total", START_S)
                read, before = daemon.metric("oopswatch_read_bytes_total"), daemon.usage()
                time.sleep(options.seconds / 4)
                after, read = daemon.usage(), daemon.metric("oopswatch_read_bytes_total") - read
        rate = f"{read / (after.at - before.at) / 1000:.1f} kB/s"
        yield Figure(f"{serial[:4]}, {rate}: {_cpu([before, after]).text}")


def idle_sockets(options):
    """Socket consoles that print nothing."""
    with _scratch() as folder, generator(_sockets(folder, options.consoles), None):
        yield from _idle(options, folder, f"unix:{folder}/consoles/*.sock")


def idle_files(options):
    """Log files that do not grow."""
    with _scratch() as folder:
        for number in range(options.consoles):
            (folder / "consoles" / f"{number}.log").write_text("login: \n")
        yield from _idle(options, folder, f"{folder}/consoles/*.log")


def chatter_flood(options):
    """The steady load, and one more console that sends chatter as fast as it can."""
    return _flooded(options, text.chatter_blocks(1000), crashes_per_block=0)


def warning_flood(options):
    """The steady load, and one more console that sends WARNINGs as fast as it can."""
    return _flooded(options, [text.warning()], crashes_per_block=1)


def tangle_flood(options):
    """100 steady consoles, and 16 that send interleaved WARNINGs as fast as they can."""
    floods = _Floods(TANGLING_CONSOLES, [text.tangle()], crashes_per_block=0)
    run = _run_sockets(options, 100, options.seconds / 2, floods)
    yield _latency(run, has_end_marker=True, limit_s=1)
    yield _cpu(run.usage)


def catch_up(options):
    """One large file read from its start, with a crash in every 10 MB."""
    with _scratch() as folder:
        path = folder / "consoles" / "large.log"
        crashes, size = _write_log(path, options.gigabytes * 1e9), path.stat().st_size
        baseline_s = _baseline_s(path)
        with subject(options.daemon, folder, path, "--from-start") as daemon:
            usage = [daemon.usage()]
            while (unread := size - daemon.metric("oopswatch_read_bytes_total")) > 0:
                time.sleep(max(unread / 2e9, 0.05))  # Seldom at first, as asking costs it time.
                usage.append(daemon.usage())
            daemon.reaches(crashes, "oopswatch_crashes_total", DRAIN_S)
            found = daemon.metric("oopswatch_crashes_total")
    seconds = usage[-1].at - usage[0].at
    yield Figure(f"{found:.0f} of {crashes} crashes found", found == crashes)
    yield Figure(
        f"{size / 1e9:.1f} GB at {size / 1e6 / seconds:.0f} MB/s, {baseline_s / seconds:.1f} times "
        f"the baseline's {size / 1e6 / baseline_s:.0f} MB/s (4)",
        baseline_s / seconds >= 4,
    )
    yield _flatness(usage)
    yield _cpu(usage)


def capacity(options):
    """The steady load with ever more consoles, until a crash is late or a writer is blocked."""
    held = 0
    for consoles in range(options.consoles + CAPACITY_STEP, MAX_CAPACITY + 1, CAPACITY_STEP):
        run = _run_sockets(options, consoles, options.seconds / 4)
        missed = [figure.text for figure in _service(run) if figure.is_met is False]
        yield Figure(
            f"{consoles} consoles: {_cpu(run.usage).text}, {run.peak_megabytes:.0f} MB, "
            f"p99 {_percentile(run.latencies_s(True), 99):.2f} s, "
            f"generator {run.written.late_s:.2f} s behind"
        )
        yield from (Figure(f"  but {each}") for each in missed)
        if missed:
            break
        held = consoles
    yield Figure(f"holds {held} consoles" if held else "holds no more than the steady load")


class _Run(NamedTuple):
    written: Written
    flooded: Written
    alerts: list
    counted: float
    lost_bytes: float
    usage: list
    peak_megabytes: float
    descriptors: int
    start_s: float

    def latencies_s(self, has_end_marker):
        arrivals = {text.number_in(alert.title): alert.at for alert in reversed(self.alerts)}
        return sorted(
            arrivals.get(number, math.inf) - sent.at
            for number, sent in self.written.crashes.items()
            if sent.has_end_marker == has_end_marker
        )


class _Floods(NamedTuple):
    consoles: int
    blocks: list
    crashes_per_block: int


def _run_sockets(options, consoles, seconds, floods=None):
    with _scratch() as folder, ExitStack() as stack:
        sockets = _sockets(folder, consoles + (floods.consoles if floods else 0))
        plans = [(sockets[:consoles], write_steadily, seconds, options.boot_log)]
        if floods:
            plans.append((sockets[consoles:], flood, seconds, *floods[1:]))
        generators = [stack.enter_context(generator(*plan)) for plan in plans]
        began, source = time.monotonic(), f"unix:{folder}/consoles/*.sock"
        daemon = stack.enter_context(subject(options.daemon, folder, source))
        _wait_for_consoles(daemon, len(sockets))
        usage = [daemon.usage()]
        for each in generators:
            each.start()
        while not generators[0].is_done(wait_s=0.5):
            usage.append(daemon.usage())
        written, flooded, *_ = [*(each.written() for each in generators), Written()]
        daemon.reaches(len(written.crashes) + flooded.repeats, "oopswatch_crashes_total", DRAIN_S)
        time.sleep(LAST_ALERT_S)
        return _Run(
            written,
            flooded,
            daemon.alerts,
            daemon.metric("oopswatch_crashes_total"),
            daemon.metric("oopswatch_lost_bytes_total"),
            usage,
            daemon.peak_megabytes(),
            daemon.descriptors(),
            start_s=usage[0].at - began,
        )


def _service(run):
    """What must hold whatever else goes on."""
    written, sent_for = run.written, Counter(text.number_in(alert.title) for alert in run.alerts)
    once, sent = sum(sent_for[number] == 1 for number in written.crashes), len(written.crashes)
    yield Figure(
        f"{once} of {sent} new bugs announced once; "
        f"{run.counted:.0f} of {sent + run.flooded.repeats} crashes counted",
        once == sent and run.counted == sent + run.flooded.repeats,
    )
    yield Figure(
        f"{written.bytes / 1e6:.0f} MB written, {written.blocked} writes blocked, "
        f"{run.lost_bytes:.0f} bytes lost; the generator at most {written.late_s:.2f} s behind",
        not written.blocked and not run.lost_bytes,
    )
    yield _latency(run, has_end_marker=True, limit_s=0.5)
    yield _latency(run, has_end_marker=False, limit_s=3)


def _latency(run, has_end_marker, limit_s):
    latencies_s = run.latencies_s(has_end_marker)
    median, p99, worst = (_percentile(latencies_s, rank) for rank in (50, 99, 100))
    return Figure(
        f"last byte to webhook {'with' if has_end_marker else 'without'} an end marker: "
        f"median {median:.2f} s, p99 {p99:.2f} s ({limit_s}), worst {worst:.2f} s",
        p99 <= limit_s,
    )


def _flooded(options, blocks, crashes_per_block):
    seconds = options.seconds / 2
    run = _run_sockets(options, options.consoles, seconds, _Floods(1, blocks, crashes_per_block))
    yield from _service(run)
    yield _flatness(run.usage)
    rate = f", {run.flooded.repeats / seconds:.0f} WARNINGs a second" if crashes_per_block else ""
    yield Figure(f"the flood ran at {run.flooded.bytes / 1e6 / seconds:.1f} MB/s{rate}")
    yield _cpu(run.usage)


def _idle(options, folder, source):
    with subject(options.daemon, folder, source) as daemon:
        _wait_for_consoles(daemon, options.consoles)
        time.sleep(SETTLE_S)
        before = daemon.usage()
        time.sleep(options.seconds / 2)
        yield _cpu([before, daemon.usage()], at_most=2)
        yield Figure(f"{daemon.peak_megabytes():.0f} MB at the peak")


def _cpu(usage, at_most=None):
    first, last = usage[0], usage[-1]
    percent = 100 * (last.cpu_s - first.cpu_s) / (last.at - first.at)
    in_loop = 100 * (last.loop_cpu_s - first.loop_cpu_s) / (last.at - first.at)
    target = f" ({at_most})" if at_most else ""
    described = f"{percent:.1f}% of a core{target}, {in_loop:.1f}% in the event loop"
    if (starved := (last.starved_s - first.starved_s) / (last.at - first.at)) > STARVED:
        described += f"; THE MACHINE IS BUSY: it waited for a core {starved:.0%} of the time"
    return Figure(described, at_most and percent <= at_most)


def _flatness(usage):
    third = math.ceil(len(usage) / 3)
    parts = (usage[:third], usage[third:-third] or usage, usage[-third:])
    first, second, last = (max(each.megabytes for each in part) for part in parts)
    described = f"{first:.0f}, {second:.0f} and {last:.0f} MB in the thirds of the run (flat)"
    return Figure(described, last <= second * FLAT)


def _percentile(ordered, rank):
    return ordered[math.ceil(len(ordered) * rank / 100) - 1]


def _wait_for_consoles(daemon, count):
    if not daemon.reaches(count + 1, "oopswatch_sources", START_S, state="up"):  # And the glob.
        raise SystemExit(f"The consoles did not all come up. The log ends: {daemon.log()[-3:]}")


def _sockets(folder, count):
    return [folder / "consoles" / f"{number}.sock" for number in range(count)]


@contextmanager
def _scratch():
    with tempfile.TemporaryDirectory(prefix="oopswatch-load-") as folder:
        Path(folder, "consoles").mkdir()
        yield Path(folder)


def _write_log(path, size):
    """Returns how many crashes it holds."""
    chatter, reports = itertools.cycle(text.chatter_blocks(1000)), text.reports()
    crashes = math.ceil(size / BYTES_PER_CRASH_IN_FILE)
    with path.open("wb") as file:
        for number in range(crashes):
            while file.tell() < (number + 1) * BYTES_PER_CRASH_IN_FILE:
                file.write(text.stamped(next(chatter), file.tell() / 1e5))
            report = reports[number % len(reports)].numbered(number)
            file.write(text.stamped(report, file.tell() / 1e5))
        os.fsync(file.fileno())  # Or the daemon's commits would wait behind it.
    return crashes


def _baseline_s(path):
    began = time.process_time()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            baseline(chunk)
    return time.process_time() - began
