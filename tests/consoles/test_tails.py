"""A console's latest output, from its file or its spool."""

import os

from oopswatch.consoles import tails
from oopswatch.consoles.spool import Spools
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.health import Health


def test_a_tail_is_whole_lines_without_terminal_styling(tmp_path):
    (log := tmp_path / "vm.log").write_bytes(
        b"x" * tails.TAIL_BYTES + b"\n\x1b[32mOK\x1b[0m\r\n\xff"
    )
    assert tails.last_lines(tmp_path, str(log), 10) == ["OK", "\\xff"]


def test_following_gives_each_line_once_and_survives_truncation(tmp_path):
    (log := tmp_path / "vm.log").write_text("one\ntw")
    follower = tails.follow(tmp_path, str(log))
    assert [next(follower), next(follower)] == [["one"], []]
    log.write_text("one\ntwo\nthree\n")
    assert next(follower) == ["two", "three"]
    log.write_text("new\n")
    assert next(follower) == ["new"]


async def test_a_pipe_is_never_opened_and_its_spool_is_read_across_segments(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert tails.last_lines(tmp_path, str(pipe), 10) == []
    spools = Spools(tmp_path / "spool", max_bytes_each=800, health=Health(Clock()))
    spool, follower = await spools.open(str(pipe), print), tails.follow(tmp_path, str(pipe))
    for start in range(0, 200, 40):
        lines = [f"line {number}" for number in range(start, start + 40)]
        spool.append("".join(f"{line}\n" for line in lines).encode())
        await spool.flush()
        assert next(follower) == lines
    await spool.close(ConsoleStatus(name="pipe", source=str(pipe), state="gone", since=0))
    spools.close()


def test_a_log_that_was_just_rotated_shows_the_end_of_its_rotated_file(tmp_path):
    (log := tmp_path / "vm[1].log").touch()
    (tmp_path / "vm[1].log.1").write_text("before\n")
    (tmp_path / "vm[1].log.key").write_text("secret\n")
    assert tails.last_lines(tmp_path, str(log), 10) == ["before"]


def test_all_lines_are_whole_however_they_fall_into_pieces(tmp_path):
    lines = [f"line {number}" for number in range(30_000)]
    (log := tmp_path / "vm.log").write_text("\r\n".join(lines))
    assert [line for piece in tails.all_lines(tmp_path, str(log)) for line in piece] == lines


def test_only_the_carriage_returns_that_end_a_line_are_dropped(tmp_path):
    (log := tmp_path / "vm.log").write_bytes(b"\r" * 60_000 + b"x\r\r\n")
    assert tails.last_lines(tmp_path, str(log), 1) == ["\r" * 60_000 + "x"]
