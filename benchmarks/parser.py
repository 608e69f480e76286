"""The parser's speed in CPU time, against a line-and-regex scan of the same bytes in the same run.

python benchmarks/parser.py [FOLDER]

FOLDER holds crash logs (*.log); the default is the lab's captures with caller ids.
"""

import random
import re
import statistics
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

from oopswatch import parse

ROOT = Path(__file__).resolve().parent.parent
CHUNK_BYTES = 256 * 1024
ROUNDS = 5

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


def chunks(data):
    return (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))


def baseline(data):
    return sum(1 for chunk in chunks(data) for line in chunk.split(b"\n") if KEYWORDS.search(line))


def count_crashes(data):
    return sum(1 for _ in parse(chunks(data)))


def cpu_seconds(work, logs):
    start = time.process_time()
    for log in logs:
        work(log)
    return time.process_time() - start


def compare(name, logs):
    rounds = [
        (cpu_seconds(baseline, logs), cpu_seconds(count_crashes, logs)) for _ in range(ROUNDS)
    ]
    theirs, ours = (min(times) for times in zip(*rounds, strict=True))
    megabytes = sum(map(len, logs)) / 1e6
    ratio = f"{theirs / ours:.1f} times" if theirs > ours else f"1/{ours / theirs:.1f} of"
    print(
        f"{name}: {megabytes / ours:.1f} MB/s, {ratio} the baseline's {megabytes / theirs:.0f} MB/s"
    )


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


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "tests/data/lab-tagged"
    logs = [path.read_bytes() for path in sorted(folder.glob("*.log"))]
    compare("crash-free text", [chatter(50_000_000)])
    compare(f"{len(logs)} crash logs", logs)
    scaling(logs)
    start_up()


if __name__ == "__main__":
    main()
