"""What a console shows of its machine between crashes: its boots, its kernel and its tests."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self, cast

from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.limits import MAX_BOOT_LINE_CHARS, MAX_RUNNING_TESTS, MAX_TEST_NAME_CHARS
from oopswatch.kernel.linux.markers import PARALLEL_RUNNERS
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.linux.schema import Marker
from oopswatch.kernel.scan.user_regex import compile_user_regex
from oopswatch.kernel.stream.boots import BootState

HAND_OVERS = (
    "Starting kernel ...",  # U-Boot
    "Booting the kernel",  # x86's decompressor
    "Booting from ",  # SeaBIOS
    "Loading initial ramdisk",  # GRUB
    "EFI stub: Exiting",
    "BdsDxe",  # UEFI
)
"""What is printed just before a kernel starts. With `quiet`, no banner follows."""

RECONNECTED = "--- oopswatch: connected; history may follow ---"
"""The line that the daemon puts before each run of a command that may print its history again."""

MACHINE_TRIGGERS = ("ommand line:", "; history may", *HAND_OVERS)

# x86 prints the boot loader's command line first, and every architecture the final one later.
_COMMAND_LINE = lazy_regex(r"(?:(?P<final>Kernel c)|C)ommand line: (?P<text>.*)")
_RELEASE = lazy_regex(r"Linux version (\S+)")
_COMPILER = lazy_regex(r"\) \((.+?)(?:, (?:GNU (?:ld|gold)|(?:\w+ )?LLD|mold) .*)?\) #")


class RunningKernel(NamedTuple):
    """The kernel that a console showed last."""

    release: str
    banner: str | None
    """Its whole `Linux version` line. None if only a crash report named the release."""


class MachineState(NamedTuple):
    """What is known of the machine behind one console."""

    expects_boot: bool | None = None
    """Whether it has announced its next boot. None until it is seen to boot, crash or shut down."""
    boots: BootState = BootState()
    clock_s: float = 0.0
    """The uptime at which this boot's latest crash ended."""
    is_stopped: bool = False
    release: str | None = None
    banner: str | None = None
    command_line: str | None = None
    tests: tuple[tuple[str, str], ...] = ()
    """The runner and the name of each test that is running, the outermost first."""

    @property
    def is_wounded(self) -> bool:
        """Whether its next boot is expected only because of a crash that it may survive."""
        return bool(self.expects_boot and self.clock_s and not self.is_stopped)

    def stopped(self) -> Self:
        """The machine once its kernel has panicked or shut down."""
        return self._replace(expects_boot=True, clock_s=0.0, is_stopped=True, tests=())

    def with_banner(self, text: str) -> Self:
        """The machine once it has shown its `Linux version` line."""
        banner = text.strip()[:MAX_BOOT_LINE_CHARS]
        release = found[1] if (found := _RELEASE.match(banner)) else None
        return self._replace(expects_boot=False, is_stopped=False, release=release, banner=banner)

    def with_release(self, release: str) -> Self:
        """The machine once a report has named its kernel. Another release means a boot unseen."""
        if release == self.release:
            return self
        command_line = None if self.release else self.command_line
        return self._replace(release=release, banner=None, command_line=command_line)

    def without_details(self) -> Self:
        """The machine without the texts that take room in a checkpoint."""
        return self._replace(
            banner=None, command_line=None, tests=(), boots=self.boots._replace(known=())
        )

    def observe(self, text: str, markers: Sequence[Marker]) -> Self:
        """The machine after what may be its command line, or a marker of a test.

        Observing the latest lines again changes no crash, since a look-back may show them twice.
        """
        if found := _COMMAND_LINE.match(text):
            is_better = found["final"] or (self.banner and not self.command_line)
            command_line = found["text"].strip()[:MAX_BOOT_LINE_CHARS] or None
            return self._replace(command_line=command_line) if is_better else self
        for marker in markers:
            may_match = marker.is_custom or cast(str, marker.trigger) in text
            if may_match and (groups := _search(marker, text)) is not None:
                return self._with_marker(marker, groups)
        return self

    @property
    def test(self) -> str | None:
        """The innermost test that is running, or of parallel ones the latest to start."""
        return self.tests[-1][1] if self.tests else None

    def annotate(self, crash: Crash) -> Crash:
        """The crash with the facts of its boot."""
        is_this_kernel = not (crash.kernel and self.release) or crash.kernel == self.release
        if self.is_stopped or not is_this_kernel or not (self.banner or self.command_line):
            return crash
        compiler = _COMPILER.search(self.banner or "")
        return replace(
            crash,
            kernel=crash.kernel or self.release,
            banner=self.banner,
            compiler=compiler[1].strip() if compiler else None,
            command_line=self.command_line,
        )

    def _with_marker(self, marker: Marker, groups: dict[str, str]) -> Self:
        name = marker.name.format_map(defaultdict(str, groups)).strip()[:MAX_TEST_NAME_CHARS]
        if marker.runner in PARALLEL_RUNNERS:
            others = [each for each in self.tests if each != (marker.runner, name)]
            started = [] if marker.ends else [(marker.runner, name)]
            return self._replace(tests=tuple(others + started)[-MAX_RUNNING_TESTS:])
        runners = [runner for runner, _ in self.tests]
        level = runners.index(marker.runner) if marker.runner in runners else len(runners)
        outer = self.tests[:level]
        if not marker.ends:
            return self._replace(tests=(*outer, (marker.runner, name))) if name else self
        is_running = level < len(runners) and name in ("", self.tests[level][1])
        return self._replace(tests=outer) if is_running else self


def _search(marker: Marker, text: str) -> dict[str, str] | None:
    if marker.is_custom:
        return compile_user_regex(marker.pattern).search(text)
    found = re.search(marker.pattern, text)
    return found.groupdict() if found else None
