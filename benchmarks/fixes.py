"""How long `oopswatch fixes` takes to index a history of Linux's size, and to search it.

python -m benchmarks.fixes [--commits N] [--keep DIR]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.histories import fix_quoting, gizmo_bug

QUOTING = 0.02
BACKPORTS = 0.1
FILES_PER_FOLDER = 40
COMMITS_PER_TAG = 1500
PROSE = (
    "The driver reads the state before it takes the lock, so a second caller can free the object "
    "while the first is still using it. This was found by review, and has not been seen in use.\n"
)
"""A few of these bring a message to the 800 bytes that Linux's have on average."""


def function(generator):
    """Some functions are in many stacks, and most in few."""
    return f"gizmo_step_{int(300_000 ** generator.random())}"


def crash(generator):
    return gizmo_bug(function(generator), [function(generator) for _ in range(12)])


def commits(count, wanted):
    """A stream for `git fast-import`. One commit near its end quotes the wanted report."""
    generator = random.Random(1)
    for number in range(count):
        message = f"gizmo: change {function(generator)}()\n\n{PROSE * generator.randint(1, 6)}"
        message += "".join(f"It also affects {function(generator)}().\n" for _ in range(3))
        if number == count - 100:
            message = fix_quoting(wanted, "gizmo: the wanted fix")
        elif generator.random() < QUOTING:
            message = fix_quoting(crash(generator))
        if generator.random() < BACKPORTS:
            message += f"\ncommit {generator.getrandbits(160):040x} upstream.\n"
        message += "\nSigned-off-by: A Developer <developer@example.org>\n"
        yield f"commit refs/heads/master\ncommitter A <a@example.org> {10**9 + number} +0000\n"
        yield f"data {len(message)}\n{message}\n"
        parts = (generator.randrange(FILES_PER_FOLDER) for _ in range(3))
        file = "drivers/misc/gizmo.c" if number % 500 == 0 else "d{}/d{}/f{}.c".format(*parts)
        text = f"void {function(generator)}(void)\n{{\n\treturn {number};\n}}\n"
        yield f"M 644 inline {file}\ndata {len(text)}\n{text}\n"
        if number % COMMITS_PER_TAG == 0:
            major, minor = divmod(number // COMMITS_PER_TAG, 20)
            yield f"reset refs/tags/v{major + 3}.{minor}\nfrom refs/heads/master\n\n"


def generate(tree, count, wanted):
    subprocess.run(["git", "init", "-q", "--bare", "-b", "master", tree], check=True)
    command = ["git", "-C", tree, "fast-import", "--quiet"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as git:
        git.stdin.writelines(commits(count, wanted))


def measure(name, *arguments, cache):
    """Print a command's time, and the memory of the largest of its processes."""
    started = time.monotonic()
    command = [sys.executable, "-m", "oopswatch", "fixes", *arguments]
    environment = os.environ | {"XDG_CACHE_HOME": cache}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    seconds, cpu_s = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(f"{name}: {seconds:.1f} s ({cpu_s:.1f} s of CPU), {usage.ru_maxrss / 1024:.0f} MB")
    return output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=1_300_000)
    parser.add_argument("--keep", type=Path, help="a folder for the history, to use it again")
    options = parser.parse_args()
    wanted = crash(random.Random(2))
    with tempfile.TemporaryDirectory() as scratch:
        tree, log = options.keep or Path(scratch, "linux.git"), Path(scratch, "crash.log")
        if not tree.exists():
            generate(tree, options.commits, wanted)
        log.write_text(wanted.replace("6.1.0", "3.0.0"))
        measure("index", "--tree", tree, cache=scratch)
        found = measure("search", log, "--tree", tree, "--format", "json", cache=scratch)
        size = sum(each.stat().st_size for each in Path(scratch, "oopswatch").iterdir())
        print(f"the index takes {size / 1e6:.0f} MB")
        return "the wanted fix" not in found.partition("\n")[0]


if __name__ == "__main__":
    sys.exit(main())
