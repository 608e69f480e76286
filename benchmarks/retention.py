"""The size of the state folder during a crash loop, with the daemon killed now and then.

python benchmarks/retention.py [CRASHES]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CAPTURE = Path(__file__).parents[1] / "tests/data/lab-chatter/smp-04-warn+chatter.bare.log"
"""It has no timestamps, which would make each repeat a replay of the first."""
SETTINGS = "[retention]\nmax_report_bytes = 4_000_000\nmax_crashes = 1000\n"
ROUNDS = 6
OOPSWATCH = (sys.executable, "-m", "oopswatch")


def counted(state: Path) -> int:
    command = [*OOPSWATCH, "bugs", "--state", state, "--format", "json"]
    bugs = subprocess.run(command, capture_output=True, check=False).stdout
    return sum(json.loads(line)["count"] for line in bugs.splitlines())


def watch_until(folder: Path, goal: int) -> None:
    """Run a daemon until it has counted `goal` crashes, and kill it."""
    command = [*OOPSWATCH, "watch", "--from-start", "console.log", "--config", "settings.toml"]
    command += ["--state", "state", "--listen", "127.0.0.1:0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, **quiet) as daemon:
        try:
            while counted(folder / "state") < goal:
                if daemon.poll() is not None:
                    sys.exit(f"the daemon exited with status {daemon.returncode}")
                time.sleep(2)
        finally:
            daemon.kill()


def main(crashes: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "settings.toml").write_text(SETTINGS)
        with (folder / "console.log").open("w") as console:
            console.writelines([CAPTURE.read_text()] * crashes)
        for number in range(1, ROUNDS + 1):
            watch_until(folder, crashes * number // ROUNDS)
            size = sum(path.stat().st_size for path in (folder / "state").glob("oopswatch.db*"))
            print(f"{counted(folder / 'state'):>9,} of {crashes:,} counted  {size / 1e6:6.1f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 18_000)
