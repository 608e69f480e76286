"""Real commands, run from the outbox."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from oopswatch.alerts import actions
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import ActionSettings, AlertSettings, WebhookSettings
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import InvalidChange
from oopswatch.store.alerting import outbox
from tests.support.alerts import alerting
from tests.support.cli import oopswatch
from tests.support.clock import FastForwardClock
from tests.support.daemon import running_daemon
from tests.support.logs import GPF_LOG
from tests.support.stores import crash, decide, open_store, put
from tests.support.waiting import eventually, wait_until

COUNTS_ITSELF = "echo $$ >> runs"
WAITS = f"{COUNTS_ITSELF}; until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def state(tmp_path, monkeypatch):
    """A state folder. Commands run in the folder above it."""
    monkeypatch.chdir(tmp_path)
    return tmp_path / "state"


@pytest.fixture(autouse=True)
def _no_settling(monkeypatch):
    monkeypatch.setattr(actions, "SETTLE_S", 0.01)


def action(script, *arguments, **keys):
    command = ["sh", "-c", script, "sh", *arguments]
    return ActionSettings(**{"command": command, "events": "crash", "cooldown_s": 0} | keys)


def runs():
    return Path("runs").read_text().split() if Path("runs").exists() else []


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


async def test_a_command_gets_the_alert_and_each_value_as_one_argument(state):
    script = 'cat > input; printf "[%s]" "$@"; echo oh >&2'
    async with alerting(state, action(script, "{vm}", "--id={bug_id}", "{{vm}}")) as daemon:
        result = await daemon.see(labels={"vm": "a b;$(id){bug_id}"}, report="x" * 300_000)
        (delivery,) = await daemon.reach("delivered")
    assert (delivery.kind, delivery.outcome) == ("action", "exit status 0")
    assert delivery.output == f"[a b;$(id){{bug_id}}][--id={result.bug.id}][{{vm}}]oh"
    alert = json.loads(Path("input").read_text())
    assert (alert["id"], alert["crash"]) == (delivery.id, result.crash.to_dict())


@pytest.mark.parametrize("value", ["-rf", "--all", "../vm", "a\nb", "a\0", "", None])
async def test_a_value_that_is_missing_or_unsafe_runs_nothing(state, value):
    async with alerting(state, action(COUNTS_ITSELF, "{vm}")) as daemon:
        await daemon.see(labels={} if value is None else {"vm": value})
        (delivery,) = await daemon.reach("refused")
    assert (delivery.outcome[:16], runs()) == ("cannot fill {vm}", [])


@pytest.mark.parametrize("name", ["title", "host", "machine", "comm"])
async def test_crash_text_fills_no_placeholder(state, name):
    async with alerting(state, action(COUNTS_ITSELF, f"{{{name}}}")) as daemon:
        await daemon.see(host="db1", comm="sh")
        await daemon.reach("refused")
    assert runs() == []


async def test_a_command_has_only_the_secrets_that_it_is_given_and_shows_none(state, monkeypatch):
    monkeypatch.setenv("SLACK_URL", "hush")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", "/hush")
    settings = action("env > env; echo $TOKEN", environment={"TOKEN": "s3cret"})
    async with alerting(state, settings) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("delivered")
    environment = Path("env").read_text()
    assert "hush" not in environment
    assert {"TOKEN=s3cret", f"PATH={os.environ['PATH']}"} <= set(environment.splitlines())
    assert delivery.output == "***"


async def test_a_failure_keeps_the_end_of_its_output_and_is_run_again_only_by_name(state):
    script = f"{COUNTS_ITSELF}; seq 100000; printf '\\033[2J\\377'; exit 3"
    async with alerting(state, action(script, cooldown_s=600)) as daemon:
        await daemon.see(report="x" * 300_000)  # More than a pipe holds, and it is never read.
        (delivery,) = await daemon.reach("refused")
        assert daemon.health.problems() == ["action action: exit status 3"]
        assert await outbox.resend_all(daemon.store) == 0
        assert await outbox.resend(daemon.store, delivery.id, time.time())
        daemon.store.outbox_event("action").set()
        await daemon.reach("refused", attempts=2)
    assert delivery.output.endswith("\n100000\n\\x1b[2J\N{REPLACEMENT CHARACTER}")
    assert (len(delivery.output), len(runs())) == (2_000, 2)


async def test_a_missing_program_is_named(state):
    async with alerting(state, ActionSettings(command=["./absent"])) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("refused")
    assert delivery.outcome == "cannot run ./absent: No such file or directory"


async def test_an_action_that_says_so_is_retried_until_it_expires(state):
    async with alerting(state, action("exit 1", retry=True, cooldown_s=600)) as daemon:
        await daemon.see()
        await daemon.reach("pending", attempts=2, skipping_s=0.05)
        (delivery,) = await daemon.reach("skipped", skipping_s=100)
    assert delivery.outcome.startswith("it expired 300 s after 20")


@pytest.mark.parametrize(
    ("ending", "outcome"), [("wait", "timed out after 1 s"), ("exit 2", "exit status 2")]
)
async def test_nothing_in_its_process_group_outlives_an_action(state, ending, outcome):
    script = f"trap '' TERM; sleep 600 & echo $! >> runs; {ending}"
    async with alerting(state, action(script, timeout_s=1)) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("refused")
    assert delivery.outcome == outcome
    (child,) = runs()
    await eventually(lambda: not is_running(child))


def test_an_action_and_its_children_end_when_the_daemon_is_killed(state):
    Path("vm.log").write_bytes(GPF_LOG.read_bytes())
    Path("lab.toml").write_text(f"""
        state = "{state}"
        source = [{{ source = "vm.log", from_start = true }}]
        action = [{{ command = ["sh", "-c", "cat >/dev/null; sleep 60 & echo $$ $! >runs; wait"] }}]
    """)
    with running_daemon("--config", "lab.toml") as daemon:
        pids = wait_until(runs)
        daemon.stop(signal.SIGKILL)
    assert wait_until(lambda: not any(map(is_running, pids)))


async def test_a_storm_is_run_a_few_at_a_time_and_never_as_a_digest(state):
    async with alerting(state, action(WAITS, max_running=3)) as daemon:
        for number in range(24):
            await daemon.see(source=f"vm{number}")
        await eventually(lambda: len(runs()) == 3)
        waiting = [each.waiting for each in await daemon.deliveries()]
        Path("go").touch()
        await daemon.reach("delivered", 24)
    assert waiting == ["started, with no result yet"] * 3 + ["waiting its turn"] * 21
    assert len(runs()) == 24


async def test_the_cool_down_is_for_each_machine_and_outlasts_a_restart(state):
    settings = action(COUNTS_ITSELF, cooldown_s=600)
    async with alerting(state, settings) as daemon:
        await daemon.see(source="serial", machine="a")
        await daemon.reach("delivered")
    async with alerting(state, settings) as daemon:
        await daemon.see(source="netconsole", machine="a")
        await daemon.see(source="b")
        (skipped,) = await daemon.reach("skipped")
        await daemon.reach("delivered", 2)
        daemon.clock.skip(600)
        await daemon.see(source="serial", machine="a")
        delivered = await daemon.reach("delivered", 3)
        assert daemon.health.problems() == []
    assert skipped.outcome == "it ran for this machine less than 600 s before"
    assert ([each.console for each in delivered], len(runs())) == (["a", "b", "a"], 3)


async def test_an_action_expires_while_the_daemon_is_down_and_for_an_old_crash(state):
    settings, clock = action(COUNTS_ITSELF), FastForwardClock()
    async with open_store(state, Policy([settings], AlertSettings())) as store:
        await put(store, crash(), -1)
    clock.skip(301)
    async with alerting(state, settings, clock=clock) as daemon:
        await daemon.see(time=to_rfc3339(time.time() - 3_600))
        await daemon.reach("skipped", 2)
    assert runs() == []


@pytest.fixture(params=["WEST+8", "EAST-2"])
def _local_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("_local_zone")
@pytest.mark.parametrize("clock_face", [time.localtime, time.gmtime])
async def test_a_date_with_no_zone_may_be_local_time_or_utc(state, clock_face):
    async with alerting(state, action(COUNTS_ITSELF)) as daemon:
        for age_s, end in ((10, "delivered"), (600, "skipped")):
            date = time.strftime("%Y-%m-%dT%H:%M:%S-00:00", clock_face(time.time() - age_s))
            await daemon.see(time=date)
            await daemon.reach(end)
    assert len(runs()) == 1


@pytest.mark.parametrize(("retry", "end", "count"), [(False, "refused", 1), (True, "delivered", 2)])
async def test_a_restart_runs_an_action_again_only_if_it_says_so(state, retry, end, count):
    settings = action(WAITS, retry=retry, cooldown_s=600)
    async with alerting(state, settings) as daemon:
        await daemon.see()
        (pid,) = await eventually(runs)
    assert not is_running(pid)
    Path("go").touch()
    async with alerting(state, settings) as daemon:
        await daemon.reach(end)
    assert len(runs()) == count


async def test_a_reload_leaves_an_unchanged_action_running(state):
    async with alerting(state, action(WAITS)) as daemon:
        await daemon.see()
        await eventually(runs)
        daemon.dispatcher.apply(Policy([action(WAITS), action("", name="new")], AlertSettings()))
        await outbox.add(
            daemon.store, outbox.Alert("new", "crash", {"crash": None}), None, time.time()
        )
        daemon.store.outbox_event("new").set()
        await daemon.reach("delivered")
        Path("go").touch()
        await daemon.reach("delivered", 2)
    assert len(runs()) == 1


async def test_muting_a_bug_stops_no_action(state):
    async with alerting(state, action(COUNTS_ITSELF, events="machine.panicked")) as daemon:
        result = await daemon.see()
        await decide(daemon.store).mute([result.bug.id])
        await daemon.see(panicked=True)
        await daemon.reach("delivered")
    assert len(runs()) == 1


async def test_an_action_that_has_expired_is_not_queued_again_and_keeps_its_output(state):
    async with alerting(state, action("echo no such domain; exit 3")) as daemon:
        await daemon.see()
        (failed,) = await daemon.reach("refused")
        with pytest.raises(InvalidChange, match="the action expired at"):
            await outbox.resend(daemon.store, failed.id, time.time() + 301)
        assert await daemon.deliveries() == [failed]


async def test_a_machine_that_a_cool_down_leaves_dead_is_announced_once_even_if_muted(
    state, closed_url
):
    reset = action(COUNTS_ITSELF, events="machine.panicked", cooldown_s=600)
    chat = WebhookSettings(url=closed_url)
    async with alerting(state, reset, chat) as daemon:
        result = await daemon.see(panicked=True)
        await daemon.reach("delivered")
        await decide(daemon.store).mute([result.bug.id])
        for skipped in (1, 2):
            await daemon.see(panicked=True)
            await daemon.reach("skipped", skipped)
        told = [(each.event, each.console) for each in await daemon.deliveries(target="webhook")]
    assert told == [("bug.new", "vm1"), ("machine.dead", "vm1")]


async def test_an_action_waits_until_its_console_is_read_to_the_end(state):
    async with alerting(state, action(COUNTS_ITSELF)) as daemon:
        daemon.consoles = [ConsoleStatus(name="a", source="a", state="up", since=0, behind=True)]
        await daemon.see(source="a")
        await daemon.see(source="b")
        assert [each.console for each in await daemon.reach("delivered")] == ["b"]
        daemon.consoles = []
        await daemon.reach("delivered", 2)


async def test_deliveries_shows_an_actions_status_and_output(state):
    async with alerting(state, action("echo no such domain; echo giving up; exit 1")) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("refused")
    assert "exit status 1" in oopswatch("deliveries", "--state", state, "--target", "action").stdout
    shown = oopswatch("deliveries", delivery.id, "--state", state).stdout
    assert shown.endswith("output        no such domain\n              giving up\n")
    assert oopswatch("deliveries", "msg_0", "--state", state).exit_code == 2
