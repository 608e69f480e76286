"""The parser's speed in CPU time, against a line-and-regex scan of the same bytes in the same run.

python benchmarks/parser.py [--against PYTHON] [PATH...]

A folder is read as one set of crash logs (*.log). A file is read as a boot log, and repeated.
With no PATH, the lab's captures are read. With --against, the folders are read by this build and by
the one that the other interpreter has installed, and only the two are compared.
"""

import argparse
import random
import re
import statistics
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

from oopswatch import parse
from oopswatch.kernel import LiveParser, Pattern, Rules

ROOT = Path(__file__).resolve().parent.parent
CHUNK_BYTES = 256 * 1024
ROUNDS = 5
BOOT_LOG_BYTES = 10_000_000
UART_BYTES_PER_S = 11_520
READ_BYTES = 512
LOGS_PER_TURN = 20
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
PASSES = """
import pathlib, sys, time
from oopswatch import parse
logs = [path.read_bytes() for path in sorted(pathlib.Path(sys.argv[1]).glob("*.log"))]
for turn in sys.stdin:
    start = time.process_time()
    for log in logs[slice(*map(int, turn.split()))]:
        list(parse(log))
    print(time.process_time() - start, flush=True)
"""

# What the simplest watcher would look for to catch the same kinds of crash.
KEYWORDS = re.compile(
    rb"BUG:|WARNING:|INFO:|Oops|UBSAN:|PANIC|Kernel panic|kernel BUG|general protection fault"
    rb"|Unable to handle|Unhandled fault|Internal error|divide error|invalid opcode|stack segment"
    rb"|double fault|hard LOCKUP|unreferenced object|unregister_netdevice|panicked at|oom-killer"
    rb"|allocation failure|Hardware Error|Xid|Linux version"
)
CHATTER = (
    "usb {0}-1: new high-speed USB device number {1} using dummy_hcd",
    "usb {0}-1: New USB device found, idVendor=0{1}a, idProduct={1}f, bcdDevice= 0.40",
    "EXT4-fs (loop{0}): mounted filesystem without journal. Quota mode: none.",
    "br0: port {0}(veth{1}) entered blocking state",
    "IPv6: ADDRCONF(NETDEV_CHANGE): wlan{0}: link becomes ready",
    'audit: type=1400 audit(17000{1}.{1}:{0}): avc:  denied  {{ read }} for  pid={1} comm="sh"',
    "netlink: {1} bytes leftover after parsing attributes in process `worker'.",
    "Bluetooth: hci{0}: command 0x0{1} tx timeout",
)


def chatter(size):
    rng = random.Random(0)
    lines = (
        f"[{n / 997:12.6f}][{'T' + str(rng.randrange(9999)):>6}] "
        + rng.choice(CHATTER).format(rng.randrange(9), rng.randrange(100, 999))
        + "\n"
        for n in range(20_000)
    )
    block = "".join(lines).encode()
    return block * (size // len(block))


def syslog(level):
    line = "Mar  5 09:41:{:02} node7 app[{}]: {} request {} handled in 12 ms for client 10.0.0.7\n"
    return "".join(line.format(n % 60, n % 997, level, n) for n in range(100_000)).encode()


def with_test_markers(log):
    """The log with a test starting every 200 lines."""
    lines = log.splitlines(keepends=True)
    for number in range(0, len(lines), 200):
        lines[number] = b"[ 1.000000] run fstests generic/%d at 2024-03-05 09:41:07\n" % number
    return b"".join(lines)


def chunks(data):
    return (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))


def baseline(data):
    return sum(1 for chunk in chunks(data) for line in chunk.split(b"\n") if KEYWORDS.search(line))


def count_crashes(data, rules=None):
    return sum(1 for _ in parse(chunks(data), rules=rules))


def feed_live(data):
    """As a UART delivers it, with a tick whenever the parser asks for one."""
    parser = LiveParser()
    for at in range(0, len(data), READ_BYTES):
        now = at / UART_BYTES_PER_S
        if parser.deadline is not None and parser.deadline <= now:
            parser.tick(now)
        parser.feed(data[at : at + READ_BYTES], now)
    parser.close()


def cpu_seconds(work, logs):
    start = time.process_time()
    for log in logs:
        work(log)
    return time.process_time() - start


def best_times(first, second, logs):
    rounds = [(cpu_seconds(first, logs), cpu_seconds(second, logs)) for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def compare(name, logs):
    theirs, ours = best_times(baseline, count_crashes, logs)
    megabytes = sum(map(len, logs)) / 1e6
    ratio = f"{theirs / ours:.1f} times" if theirs > ours else f"1/{ours / theirs:.1f} of"
    print(
        f"{name}: {megabytes / ours:.1f} MB/s, {ratio} the baseline's {megabytes / theirs:.0f} MB/s"
    )


def with_patterns(log):
    patterns = (
        Pattern(match=rf"acme{n} \S+: FATAL{n}: (?P<what>[a-z ]+)", title="acme: {what}")
        for n in range(20)
    )
    rules = Rules(patterns=tuple(patterns))
    plain, ruled = best_times(count_crashes, partial(count_crashes, rules=rules), [log])
    print(f"with twenty patterns: {plain / ruled:.2f} of the speed")


def live_tangles():
    paths = sorted((ROOT / "tests/data/lab-stacks").glob("*.bare.log"))
    log = b"".join(path.read_bytes() for path in paths)
    whole, live = best_times(count_crashes, feed_live, [log])
    print(f"tangles fed live, with ticks: {live / whole:.2f} times the cost of `parse`")


def peak_bytes(log, repeats):
    tracemalloc.start()
    for _ in parse(log for _ in range(repeats)):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scaling(logs):
    # A shutdown after each, or a repeat would be taken for a replay and skipped.
    log = b"reboot: Power down\n".join([*logs[:40], b""])
    once = min(cpu_seconds(count_crashes, [log * 2]) for _ in range(ROUNDS))
    tenfold = min(cpu_seconds(count_crashes, [log * 20]) for _ in range(2))
    memory = peak_bytes(log, 20) / peak_bytes(log, 2)
    print(f"ten times the input: {tenfold / once:.1f} times as long, {memory:.2f} times the memory")


def start_up():
    command = [sys.executable, "-m", "oopswatch", "parse", ROOT / "examples/tangled.log"]
    times = []
    for _ in range(11):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    print(f"`oopswatch parse` on one small log: {statistics.median(times):.2f} s")


def against(python, folder):
    """Each round starts both builds afresh. They take turns, so that they meet the same load."""
    rounds = []
    for _ in range(ROUNDS):
        with (
            subprocess.Popen([python, "-c", PASSES, folder], **PIPES) as theirs,
            subprocess.Popen([sys.executable, "-c", PASSES, folder], **PIPES) as ours,
        ):
            count = len(logs_in(folder))
            turns = [slice(at, at + LOGS_PER_TURN) for at in range(0, count, LOGS_PER_TURN)]
            passes = [[(ask(theirs, each), ask(ours, each)) for each in turns] for _ in range(2)]
        rounds.append([[sum(times) for times in zip(*each, strict=True)] for each in passes])
    for name, times in zip(("first pass", "second pass"), zip(*rounds, strict=True), strict=True):
        ratio, seconds = sorted((theirs / ours, ours) for theirs, ours in times)[ROUNDS // 2]
        print(f"{folder.name}, {name}: {seconds:.2f} s, {ratio:.2f} times as fast")


def ask(build, turn):
    print(turn.start, turn.stop, file=build.stdin, flush=True)
    return float(build.stdout.readline())


def logs_in(folder):
    return [path.read_bytes() for path in sorted(folder.glob("*.log"))]


def main():
    options = argparse.ArgumentParser(usage=__doc__)
    options.add_argument("--against")
    options.add_argument("paths", nargs="*", type=Path, default=[ROOT / "tests/data/lab-tagged"])
    arguments = options.parse_args()
    if arguments.against:
        for folder in arguments.paths:
            against(arguments.against, folder)
        return
    quiet = chatter(20_000_000)
    compare("crash-free text", [quiet])
    compare("with test markers", [with_test_markers(quiet)])
    with_patterns(quiet)
    for level in ("INFO", "INFO:", "DEBUG:"):
        compare(f"syslog with {level}", [syslog(level)])
    for path in arguments.paths:
        if path.is_dir():
            compare(path.name, logs_in(path))
        else:
            compare(path.name, [path.read_bytes() * (BOOT_LOG_BYTES // path.stat().st_size + 1)])
    live_tangles()
    scaling(logs_in(ROOT / "tests/data/lab-tagged"))
    start_up()


if __name__ == "__main__":
    main()
