import json
import logging
import os

import structlog

from oopswatch.runtime.log import MAX_WAITING_MESSAGES, LogSettings, logging_to_stderr
from tests.support.cli import json_lines
from tests.support.waiting import wait_until

log = structlog.get_logger()


def test_off_a_terminal_the_log_is_json_and_includes_libraries(capfd):
    with logging_to_stderr(LogSettings()):
        log.debug("too fine")
        log.info("source up", console="vm1")
        logging.getLogger("library").warning("%d left", 3)
    ours, theirs = json_lines(capfd.readouterr().err)
    assert ours.pop("timestamp").endswith("Z")
    assert ours == {"event": "source up", "console": "vm1", "level": "info"}
    assert (theirs["event"], theirs["level"]) == ("3 left", "warning")


def test_debugging_does_not_make_libraries_talk(capfd):
    with logging_to_stderr(LogSettings(level="debug")):
        log.debug("ours")
        logging.getLogger("library").debug("theirs")
    assert json.loads(capfd.readouterr().err)["event"] == "ours"


def test_console_text_cannot_command_the_terminal(capfd):
    with logging_to_stderr(LogSettings(format="text")):
        log.info("crash", title="a\x1b[2J\nb")
        try:
            raise ValueError("\x1b[2J")
        except ValueError:
            log.exception("failed")
    first, *rest = capfd.readouterr().err.splitlines()
    assert first.endswith(r"crash title=a\x1b[2J\nb")
    assert rest[-1] == r"ValueError: \x1b[2J"


def test_unread_output_blocks_nothing_and_its_loss_is_logged(capfd):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with (
        os.fdopen(reader, "rb") as pipe,
        os.fdopen(writer, "wb"),
        logging_to_stderr(LogSettings()) as output,
    ):
        for _ in range(2 * MAX_WAITING_MESSAGES):
            output.write(writer, "x" * 1000)

        def read_on():
            pipe.read()
            return capfd.readouterr().err

        assert json.loads(wait_until(read_on))["dropped"] > MAX_WAITING_MESSAGES / 2
