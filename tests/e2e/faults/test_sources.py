"""A file is rotated in the middle of a report; a source or the parser raises."""

import shutil

from tests.e2e.faults.peers import latest_crash, problems, toml_table
from tests.support.intake import append, warning
from tests.support.waiting import wait_until

POISONED_PARSER = """
_feed = Parser.feed

def _poisoned(self, data, *arguments):
    if b"poison" in data:
        raise IndexError("poisoned")
    return _feed(self, data, *arguments)

Parser.feed = _poisoned
"""

POISONED_SOURCE = """
_follow = UnixSource.follow

async def _poisoned(self, console):
    if self.path.with_suffix(".poison").exists():
        raise IndexError("poisoned")
    await _follow(self, console)

UnixSource.follow = _poisoned
"""


def test_rotation_in_the_middle_of_a_report(bench):
    def rename(old):
        bench.log.rename(old)

    def copytruncate(old):
        shutil.copy(bench.log, old)
        bench.log.write_bytes(b"")

    with bench.running() as daemon:
        for number, rotate in enumerate([rename, copytruncate], 1):
            report = bench.expect(rotate.__name__)
            middle = report.index(b"_write+0x")
            due = daemon.metric("oopswatch_read_bytes_total") + middle
            append(bench.log, report[:middle])
            wait_until(lambda due=due: daemon.metric("oopswatch_read_bytes_total") >= due)
            rotate(f"{bench.log}.{number}")
            append(bench.log, report[middle:])
            bench.assert_recovered(daemon)
            title = f"WARNING in {rotate.__name__}"
            wait_until(lambda title=title: latest_crash(daemon, title)["complete"])
            frames = latest_crash(daemon, title)["frames"]
            assert [frame["function"] for frame in frames] == ["lab_write", "vfs_write"]


def test_a_parser_that_raises(bench):
    with bench.running(env=bench.altered("kernel/stream/parser.py", POISONED_PARSER)) as daemon:
        bench.guest.write(warning("poison"))
        wait_until(lambda: daemon.metric("oopswatch_lost_bytes_total", reason="parser_error"))
        assert "parser" in problems(daemon)
        bench.crash(daemon, "next")
        bench.assert_recovered(daemon)
        assert len(daemon.log("the parser failed")) == 1


def test_a_source_that_raises(bench):
    poison, other = bench.folder / "serial.poison", bench.folder / "other.log"
    poison.touch()
    other.touch()
    environment = bench.altered("sources/stream/sockets.py", POISONED_SOURCE)
    with bench.running(toml_table("source", source=str(other)), env=environment) as daemon:
        wait_until(lambda: problems(daemon) == "socket: internal error: IndexError('poisoned')")
        append(bench.log, bench.expect("meanwhile"))
        wait_until(bench.hook.announced)
        poison.unlink()
        wait_until(bench.guest.is_connected)
        bench.crash(daemon, "after")
        bench.assert_recovered(daemon)
