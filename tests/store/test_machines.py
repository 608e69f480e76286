"""Which consoles show one machine."""

import pytest

from oopswatch.store.machines.identity import machine_of


@pytest.mark.parametrize(
    ("named", "host", "console", "edge", "machine"),
    [
        ("db1", "10.0.0.7", "a:netconsole:10.0.0.7", "a", "db1"),
        (None, "db1", "syslog", None, "db1"),
        (None, None, "vm1", None, "vm1"),
        (None, "localhost", "vm1.log", None, "vm1.log/localhost"),
        (None, "Raspberrypi.local", "pi", None, "pi/Raspberrypi.local"),
        (None, "fd00::7", "syslog", None, "syslog/fd00::7"),
        ("10.0.0.7", "10.0.0.7", "a:netconsole:10.0.0.7", "a", "a:netconsole:10.0.0.7"),
        ("10.0.0.7", None, "netconsole:10.0.0.7", None, "netconsole:10.0.0.7"),
        ("10.0.0.7", None, "tcp:10.0.0.7:7001", None, "10.0.0.7"),
        ("debian", "debian", "kmsg:", None, "debian"),
        ("debian", "debian", "a:pstore:", "a", "a:debian"),
        (None, "debian-build-3", "syslog", None, "debian-build-3"),
    ],
)
def test_only_a_real_name_holds_across_a_fleet(named, host, console, edge, machine):
    assert machine_of(named, host, console, edge) == machine
