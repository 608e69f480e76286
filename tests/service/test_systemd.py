import os
import socket
import time

import pytest
from structlog.testing import capture_logs

from oopswatch.service.systemd import Systemd
from tests.support.daemon import running_daemon
from tests.support.logs import GPF_LOG
from tests.support.notify import notify_socket


def test_the_daemon_tells_when_it_is_ready_alive_and_stopping():
    with notify_socket(watchdog_s=0.2) as manager:
        with running_daemon(GPF_LOG, env=manager.environment) as daemon:
            assert daemon.url in manager.expect("READY")["STATUS"]
            for _ in range(3):
                manager.expect("WATCHDOG")
            assert daemon.stop() == 0
        manager.expect("STOPPING")


def test_a_reload_is_stamped_with_the_monotonic_clock():
    with notify_socket() as manager:
        before_us = time.monotonic_ns() // 1000
        Systemd.take_from(manager.environment).reloading()
        stamp_us = int(manager.expect("RELOADING")["MONOTONIC_USEC"])
    assert before_us <= stamp_us <= time.monotonic_ns() // 1000


def test_a_status_cannot_add_an_assignment(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "n"))
        Systemd(str(tmp_path / "n")).ready("bad\nSTOPPING=1")
        assert manager.recv(100) == b"READY=1\nSTATUS=bad STOPPING=1"


@pytest.mark.parametrize(
    ("variables", "watchdog_s"),
    [
        ({}, None),
        ({"WATCHDOG_USEC": "1500000"}, 1.5),
        ({"WATCHDOG_USEC": "1500000", "WATCHDOG_PID": str(os.getpid())}, 1.5),
        ({"WATCHDOG_USEC": "1500000", "WATCHDOG_PID": "0"}, None),
        ({"WATCHDOG_USEC": "0"}, None),
        ({"WATCHDOG_USEC": "soon"}, None),
    ],
    ids=["none", "anyone's", "ours", "another's", "zero", "nonsense"],
)
def test_the_variables_are_read_and_kept_from_children(variables, watchdog_s):
    environment = {"NOTIFY_SOCKET": "/n", "HOME": "/h", **variables}
    assert Systemd.take_from(environment) == Systemd("/n", watchdog_s)
    assert environment == {"HOME": "/h"}


def test_a_manager_that_is_gone_is_only_logged(tmp_path):
    with capture_logs() as records:
        Systemd(str(tmp_path / "gone")).alive()
    assert [record["event"] for record in records] == ["cannot notify systemd"]
