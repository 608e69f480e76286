import os
import resource
import termios
import tty
from contextlib import ExitStack, contextmanager

import pytest
import serial

from oopswatch.sources.stream import serial_port
from tests.support.intake import warning

PANIC = b"Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0)\r\n"


@contextmanager
def board(link):
    """A pty behind a symbolic link, as udev gives a USB adapter."""
    master, slave = os.openpty()
    link.symlink_to(os.ttyname(slave))
    os.close(slave)
    try:
        yield master
    finally:
        link.unlink()
        os.close(master)


@pytest.fixture
def link(tmp_path):
    return tmp_path / "ttyUSB0"


@pytest.mark.parametrize("scheme", ["serial:", ""])
async def test_a_port_is_down_while_unplugged_and_read_again_when_back(rig, link, scheme):
    await rig.start(f"{scheme}{link}", name="board")
    for plugs in (1, 2):
        (problem,) = await rig.until(rig.health.problems)
        assert problem.startswith("board: ")
        with board(link) as master:
            await rig.until(lambda: not rig.health.problems())
            os.write(master, warning("same"))
            await rig.expect(*["same"] * plugs)


async def test_a_panic_followed_by_silence_is_stored(rig, link):
    with board(link) as master:
        await rig.start(f"serial:{link}?baud=9600")
        assert termios.tcgetattr(master)[4] == termios.B9600
        os.write(master, PANIC)
        (crash,) = await rig.until(lambda: rig.crashes)
    assert crash.panicked


async def test_a_port_is_opened_exclusively(rig, link):
    with board(link):
        with serial.Serial(str(link), exclusive=True):
            await rig.start(f"serial:{link}", name="board")
            assert rig.health.problems() == ["board: Another program has locked this port"]
        await rig.until(lambda: not rig.health.problems())
        with pytest.raises(serial.SerialException):
            serial.Serial(str(link), exclusive=True)


async def test_descriptors_above_1024_work(rig, link):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(1024):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        master = stack.enter_context(board(link))
        await rig.start(f"serial:{link}")
        os.write(master, warning("high"))
        await rig.expect("high")


async def test_a_port_found_by_a_glob_retires_quietly(rig, link):
    await rig.start(f"serial:{link.parent}/ttyUSB??baud=9600", name="rack")
    with board(link) as master:
        await rig.until(lambda: rig.states.get("rack/ttyUSB0") == "up")
        os.write(master, warning("plugged"))
        await rig.expect("plugged")
    await rig.until(lambda: rig.health.problems() or rig.states == {"rack": "up"})
    assert rig.health.problems() == []


async def test_something_that_is_no_port_is_named_as_such(rig, link):
    link.touch()
    await rig.start(f"serial:{link}", name="board")
    assert rig.health.problems() == ["board: Is not a serial port"]


@pytest.mark.parametrize("locked_first", [True, False])
async def test_a_port_is_left_to_minicom_while_its_lock_is_live(
    rig, link, tmp_path, monkeypatch, locked_first
):
    monkeypatch.setattr(serial_port, "LOCK_FOLDER", tmp_path, raising=False)
    lock, holder = tmp_path / "LCK..ttyUSB0", f"{os.getpid():10} minicom lab\n"
    with board(link) as master:
        if locked_first:
            lock.write_text(holder)
        await rig.start(f"serial:{link}", name="board")
        lock.write_text(holder)
        (problem,) = await rig.until(rig.health.problems)
        assert problem == f"board: Process {os.getpid()} has locked this port with {lock}"
        lock.write_text(f"{2**22:10}\n")  # No process has an id this high.
        await rig.until(lambda: not rig.health.problems())
        os.write(master, warning("free_again"))
        await rig.expect("free_again")


async def test_what_was_waiting_before_the_port_was_opened_is_read(rig, link):
    with board(link) as master:
        tty.setraw(master)
        os.write(master, warning("early"))
        await rig.start(f"serial:{link}")
        await rig.expect("early")
