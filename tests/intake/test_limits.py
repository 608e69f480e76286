"""Past the limit on consoles, the next is refused with a reason, and the others are not harmed."""

import resource
import shlex
from urllib.error import HTTPError

import pytest

from tests.support.daemon import FROM_CHECKOUT, running_daemon
from tests.support.intake import append, warning
from tests.support.waiting import wait_until


def under_ulimit(options):
    return ("sh", "-c", f'ulimit {options} && exec {shlex.join(FROM_CHECKOUT)} "$@"', "sh")


async def test_a_console_past_the_limit_is_counted_once_and_gets_in_when_another_leaves(
    rig, tmp_path, monkeypatch
):
    monkeypatch.setattr("oopswatch.intake.limits.MAX_CONSOLES", 1)
    first, second = tmp_path / "first.log", tmp_path / "second.log"
    first.write_bytes(warning("first"))
    await rig.start(tmp_path / "*.log", from_start=True)
    await rig.expect("first")
    second.write_bytes(warning("second"))
    problems = await rig.until(rig.health.problems)
    assert problems == [f"{second}: Over the limit of 1 consoles; run a second daemon"]
    append(first, warning("undisturbed"))
    await rig.expect("first", "undisturbed")
    first.unlink()
    await rig.expect("first", "undisturbed", "second")
    assert rig.health.problems() == []
    assert rig.metric("lost_records_total", reason="console_limit") == 1


@pytest.fixture
def logs(tmp_path):
    for number in range(150):
        (tmp_path / f"{number}.log").touch()
    return tmp_path / "*.log"


def test_the_daemon_raises_its_own_descriptor_limit(logs, tmp_path):
    command = under_ulimit("-S -n 100")
    with running_daemon(logs, "--state", tmp_path / "state", command=command) as daemon:
        wait_until(lambda: daemon.metric("oopswatch_sources", state="up") == 151)
        assert resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)[0] > 100


def test_a_hard_descriptor_limit_is_named_with_what_to_set(logs, tmp_path):
    command = under_ulimit("-n 140")
    with running_daemon(logs, "--state", tmp_path / "state", command=command) as daemon:
        wait_until(lambda: daemon.metric("oopswatch_sources", state="down") == 138)
        assert daemon.metric("oopswatch_lost_records_total", reason="console_limit") == 138
        with pytest.raises(HTTPError) as health:
            daemon.get("/healthz")
        assert b"140 open files; set `ulimit -n` or LimitNOFILE= to 65536" in health.value.read()
