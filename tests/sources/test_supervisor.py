from itertools import pairwise

from structlog.testing import capture_logs

from oopswatch.sources.base import Disconnected
from oopswatch.sources.registry import SCHEMES
from oopswatch.sources.supervisor import FIRST_PAUSE_S, LONGEST_PAUSE_S
from tests.support.intake import warning


class Failing:
    address, path = "failing:", None

    def __init__(self, error):
        self.error, self.attempts = error, []

    async def follow(self, console):
        self.attempts.append(console.clock.monotonic())
        console.set_state("up")
        raise self.error


async def test_a_source_that_closes_at_once_gets_back_off_and_few_log_lines(rig, monkeypatch):
    source = Failing(Disconnected("Closed"))
    monkeypatch.setitem(SCHEMES, "failing", lambda rest: source)
    with capture_logs() as logs:
        await rig.start("failing:")
        await rig.until(lambda: len(source.attempts) >= 10)
    pauses = [later - earlier for earlier, later in pairwise(source.attempts)]
    assert min(pauses) >= FIRST_PAUSE_S * 0.99
    assert pauses[-1] >= LONGEST_PAUSE_S / 2
    assert len([line for line in logs if line["log_level"] != "debug"]) <= 6


async def test_a_source_with_a_bug_shows_in_health_and_stops_no_other(rig, tmp_path, monkeypatch):
    source = Failing(ZeroDivisionError())
    monkeypatch.setitem(SCHEMES, "failing", lambda rest: source)
    (tmp_path / "vm.log").write_bytes(warning("unharmed"))
    await rig.start("failing:", tmp_path / "vm.log", from_start=True)
    await rig.expect("unharmed")
    await rig.until(lambda: len(source.attempts) > 1)
    assert rig.health.problems() == ["failing:: internal error: ZeroDivisionError()"]
