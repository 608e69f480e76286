"""Whose console it is: labels from its path, and the machine that it shares with others."""

import pytest

from oopswatch.sources.settings import SourceSettings
from tests.support.intake import BANNER, warning

STAMPED = b"".join(b"[   12.345678] " + line for line in warning("shared").splitlines(True))


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


async def test_a_globs_path_gives_labels(rig, tmp_path):
    write(tmp_path / "kasan/vm-7.log", warning("labelled"))
    write(tmp_path / "kasan/vm-.log", warning("nameless"))
    await rig.start(f"{tmp_path}/{{pool}}/vm-{{vm}}.log", from_start=True, labels={"site": "lab"})
    await rig.expect("labelled")
    assert rig.crashes[0].labels == {"site": "lab", "pool": "kasan", "vm": "7"}
    assert rig.crashes[0].source == f"{tmp_path}/kasan/vm-7.log"


async def test_a_path_that_is_not_utf_8_gives_a_label_that_is(rig, tmp_path):
    write(tmp_path / "caf\udce9.log", warning("labelled"))
    await rig.start(f"{tmp_path}/{{vm}}.log", from_start=True)
    await rig.expect("labelled")
    assert rig.crashes[0].labels == {"vm": r"caf\xe9"}


@pytest.mark.parametrize(("machine", "count"), [(None, 3), ("{vm}", 2), ("all", 1)])
async def test_one_machines_consoles_count_a_crash_once(rig, tmp_path, machine, count):
    for name in ("a/serial.log", "a/net.log", "b/serial.log"):
        write(tmp_path / name, STAMPED + BANNER)  # A boot has the crash emitted at once.
    await rig.start(f"{tmp_path}/{{vm}}/*.log", from_start=True, machine=machine)
    await rig.has_read(3 * len(STAMPED + BANNER))
    await rig.stop()
    assert rig.metric("crashes_total", kind="warning", severity="warning") == count


@pytest.mark.parametrize(
    ("machine", "host", "expected"),
    [
        (None, None, None),
        (None, "db1", "db1"),
        ("rack-{slot}", "db1", "rack-4"),
        ({"10.0.0.7": "db1"}, "10.0.0.7", "db1"),
        ({"10.0.0.7": "db1"}, "10.0.0.8", "10.0.0.8"),
    ],
)
def test_the_machine_is_the_setting_or_else_the_host(machine, host, expected):
    settings = SourceSettings(source="/dev/tty{slot}", machine=machine)
    assert settings.machine_of(host, {"slot": "4"}) == expected
