"""The reports in fixtures/, and small helpers to make logs of them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from oopswatch import parse

FOLDER = Path(__file__).parent / "fixtures"

BOOT = ["[    0.000000] Linux version 6.12.4 (gcc 12.2.0) #1 SMP"]

CHATTER = (
    "usb 1-1: new high-speed USB device number 7 using xhci_hcd",
    "EXT4-fs (loop0): mounted filesystem with ordered data mode. Quota mode: none.",
    "br0: port 2(veth1) entered blocking state",
    'audit: type=1400 audit(1700000000.123:42): apparmor="DENIED" operation="open"',
)


@dataclass(frozen=True)
class Sample:
    name: str
    expected: dict
    lines: list[str]

    @property
    def title(self):
        return self.expected["title"]


def sample(name):
    expected, _, report = (FOLDER / f"{name}.txt").read_text().partition("\n\n")
    return Sample(name, tomllib.loads(expected), report.splitlines())


SAMPLES = [sample(f"{path.parent.name}/{path.stem}") for path in sorted(FOLDER.glob("*/*.txt"))]
every_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda each: each.name)

OOPS = sample("architectures/x86_64")
WARNING = sample("kinds/warning")


def stamped(lines, start_s=40.0, caller=None):
    """As a console prints them, a millisecond apart."""
    tag = f"[{caller:>6}]" if caller else ""
    return [f"[{start_s + n / 1000:12.6f}]{tag} {line}" for n, line in enumerate(lines)]


def chatter(count):
    return [CHATTER[n % len(CHATTER)] for n in range(count)]


def log_of(*parts):
    return "".join(f"{line}\n" for lines in parts for line in lines).encode()


def crashes_in(*parts):
    return list(parse(log_of(*parts)))


def stack_of(crash):
    return [frame.function for frame in crash.frames if frame.reliable]
