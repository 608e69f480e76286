import asyncio
import sys

import google.auth
import pytest

from oopswatch.sources.gce.rate_limit import FIRST_PAUSE_S
from tests.support.compute import PROJECT, WINDOW_BYTES, ZONE, compute_api
from tests.support.intake import BANNER, CHATTER, halves, warning
from tests.support.waiting import eventually

VM = f"{PROJECT}/{ZONE}/vm"
UNHURRIED = "requests_per_minute=60000"


@pytest.fixture
async def compute(rig, tmp_path, monkeypatch):
    monkeypatch.delattr(google.auth, "default")  # It would ask a metadata server.
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with compute_api(tmp_path / "key.json", rig.clock) as server:
        yield server


async def until(rig, condition):
    """Wait while a poll's interval passes at every look."""
    return await eventually(lambda: condition() or rig.clock.skip(2))


async def requests(rig, compute, count):
    target = len(compute.requests) + count
    await until(rig, lambda: len(compute.requests) >= target)


async def test_history_is_skipped_once_and_nothing_is_repeated_or_missed(compute, rig):
    vm = compute.add("vm", output=warning("old"))
    await rig.start(compute.source(VM, UNHURRIED))
    vm.output += b"\xff\xfe is not UTF-8, and \xc3\xa9 is two bytes\n" + warning("live")
    await rig.expect("live")
    await rig.stop()
    vm.output += warning("while_stopped")
    await rig.start(compute.source(VM, UNHURRIED))
    await rig.expect("live", "while_stopped")
    assert {crash.host for crash in rig.crashes} == {"vm"}


async def test_a_report_split_between_two_slow_polls_is_one_crash(compute, rig):
    first, second = halves("split")
    vm = compute.add("vm", output=first)
    await rig.start(compute.source(VM, f"poll_s=60&{UNHURRIED}"), from_start=True)
    vm.output += second
    await until(rig, lambda: rig.crashes)
    assert [(crash.complete, crash.revision) for crash in rig.crashes] == [(True, 0)]


async def test_what_left_the_window_is_counted(compute, rig):
    vm = compute.add("vm")
    await rig.start(compute.source(VM, UNHURRIED))
    vm.output += CHATTER * 30_000 + warning("after_flood")
    await rig.expect("after_flood")
    assert rig.metric("lost_bytes_total", reason="gce_gap") == len(vm.output) - WINDOW_BYTES


async def test_a_stopped_instance_is_down_and_then_read_from_its_start(compute, rig):
    vm = compute.add("vm", output=BANNER + warning("each_boot"))
    await rig.start(compute.source(VM, UNHURRIED), name="vm", from_start=True)
    vm.status = "TERMINATED"
    await until(rig, lambda: rig.health.problems() == ["vm: The instance is terminated"])
    vm.start(vm.output)
    await rig.expect("each_boot", "each_boot")


@pytest.mark.parametrize("lines_before", [0, 100])
async def test_a_stop_and_start_between_two_polls(compute, rig, lines_before):
    vm = compute.add("vm", output=CHATTER * lines_before + CHATTER * 5)
    await rig.start(compute.source(VM, f"poll_s=20&{UNHURRIED}"))
    vm.start(warning("early") + warning("later"))
    await until(rig, lambda: len(rig.crashes) >= 2)
    await requests(rig, compute, 3)
    await rig.expect("early", "later")


async def test_an_instance_that_is_made_later_is_read_from_its_start(compute, rig):
    await rig.start(compute.source(VM, UNHURRIED), name="vm")
    assert rig.health.problems() == ["vm: The resource was not found"]
    compute.add("vm", output=warning("at_boot"))
    await rig.expect("at_boot")


async def test_a_rate_limit_slows_every_instance_and_loses_nothing(compute, rig):
    vms = [compute.add(f"vm{number}") for number in range(5)]
    await rig.start(compute.source(PROJECT, UNHURRIED))
    await eventually(lambda: list(rig.states.values()) == ["up"] * 6)
    compute.failure = (403, "rateLimitExceeded", "Quota exceeded")
    await until(rig, lambda: any("rate limit" in problem for problem in rig.health.problems()))
    await requests(rig, compute, 8)
    assert compute.requests[-1] - compute.requests[-8] >= FIRST_PAUSE_S / 2
    compute.failure, vms[3].output = None, warning("meanwhile")
    await until(rig, lambda: rig.crashes and not rig.health.problems())
    await rig.expect("meanwhile")


async def test_an_outage_does_not_hold_back_a_crash(compute, rig):
    compute.add("vm", output=warning("final"))
    await rig.start(compute.source(VM, UNHURRIED), name="vm", from_start=True)
    compute.failure = (503, "backendError", "Try again")
    await until(rig, lambda: rig.crashes)
    assert rig.health.problems() == ["vm: The API answered 503: Try again"]


async def test_a_lack_of_permission_is_not_a_rate_limit(compute, rig):
    compute.failure = (403, "forbidden", "Required 'compute.instances.list' permission")
    await rig.start(compute.source(PROJECT))
    assert "403: Required 'compute.instances.list'" in rig.health.problems()[0]


async def test_a_token_is_kept_until_it_is_revoked_or_about_to_expire(compute, rig):
    vm = compute.add("vm")
    await rig.start(compute.source(VM, UNHURRIED))
    await requests(rig, compute, 3)
    assert compute.tokens_issued == 1
    compute.tokens, compute.token_life_s, vm.output = set(), 1, warning("renewed")
    await until(rig, lambda: compute.tokens_issued >= 3)
    await rig.expect("renewed")
    assert not rig.health.problems()


async def test_separate_sources_share_the_rate_limit_of_their_project(compute, rig):
    names = [compute.add(f"vm{number}").name for number in range(3)]
    began = rig.clock.monotonic()
    sources = (
        compute.source(f"{PROJECT}/{ZONE}/{name}", "requests_per_minute=30") for name in names
    )
    starting = asyncio.create_task(rig.start(*sources))
    await rig.until(lambda: starting.done() and len(compute.requests) >= 8)
    assert compute.requests[7] - began >= 7 * 2


@pytest.mark.parametrize("place", [PROJECT, f"{PROJECT}/{ZONE}"])
async def test_instances_that_match_come_and_go(compute, rig, place):
    labels = {"pool": "fuzz", "owner": "lab"}
    for name in ("a", "b", "c"):
        compute.add(name, labels=labels, output=warning("old"))
    compute.add("other", labels={"pool": "web", "owner": "lab"})
    compute.add("unowned", labels={"pool": "fuzz"})
    compute.add("stopped", labels=labels, status="TERMINATED")
    await rig.start(compute.source(place, f"labels=pool=fuzz,owner&{UNHURRIED}"), name="gce")
    await until(rig, lambda: rig.states == dict.fromkeys(["gce", "gce/a", "gce/b", "gce/c"], "up"))
    del compute.vms["b"]
    compute.add("new", labels=labels, output=warning("at_boot"))
    await until(rig, lambda: set(rig.states) == {"gce", "gce/a", "gce/c", "gce/new"})
    await rig.expect("at_boot")
    assert not rig.health.problems()


@pytest.mark.parametrize("as_warning", [False, True])
async def test_instances_are_kept_while_their_zone_cannot_be_listed(compute, rig, as_warning):
    vm = compute.add("vm", zone="us-east1-b")
    await rig.start(compute.source(PROJECT, UNHURRIED))
    compute.warns_of_zones = as_warning
    await until(rig, lambda: rig.states.get("gce:lab/us-east1-b/vm") == "up")
    compute.unreachable.add(vm.zone)
    await requests(rig, compute, 20)
    vm.output = warning("still_read")
    await rig.expect("still_read")
    await until(rig, lambda: "cannot be listed in us-east1-b" in str(rig.health.problems()))


@pytest.mark.parametrize(
    ("key", "message"), [(None, "No such file"), ("{}", "not a service account's key")]
)
async def test_a_bad_key_is_named(compute, rig, tmp_path, key, message):
    key_file = tmp_path / "key.json"
    key_file.write_text(key) if key else key_file.unlink()
    await rig.start(compute.source(VM))
    assert message in rig.health.problems()[0]


async def test_the_missing_extra_is_named(compute, rig, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    await rig.start(compute.source(VM))
    assert "'.[gce]'" in rig.health.problems()[0]


@pytest.mark.parametrize("place", [PROJECT, f"{PROJECT}/{ZONE}"])
async def test_instances_with_large_metadata_are_listed(compute, rig, place):
    compute.page_size = 500
    for number in range(70):
        compute.add(f"off{number}", status="TERMINATED", startup_script="#" * 256 * 1024)
    compute.add("vm", output=warning("found"))
    await rig.start(compute.source(place, UNHURRIED), from_start=True)
    assert not rig.health.problems()
    await rig.expect("found")


async def test_a_backlog_is_read_without_a_pause_between_replies(compute, rig):
    vm = compute.add("vm", output=CHATTER * 10_000 + warning("behind"))
    await rig.start(compute.source(VM, f"poll_s=60&{UNHURRIED}"), from_start=True)
    await rig.has_read(len(vm.output))
    await until(rig, lambda: rig.functions == ["behind"])


async def test_an_instance_that_leaves_the_listing_is_read_to_its_end(compute, rig):
    compute.reply_bytes = 1000
    vm = compute.add("vm", labels={"pool": "fuzz"})
    await rig.start(compute.source(PROJECT, f"labels=pool&poll_s=60&{UNHURRIED}"), name="gce")
    await eventually(lambda: rig.states.get("gce/vm") == "up")
    vm.labels, vm.output = {}, CHATTER * 100 + warning("final")
    await until(rig, lambda: "gce/vm" not in rig.states)
    assert rig.functions == ["final"]


async def test_a_few_server_errors_do_not_make_a_console_down(compute, rig):
    vm = compute.add("vm")
    await rig.start(compute.source(VM, UNHURRIED))
    compute.failure, compute.failures_left = (503, "backendError", "Try again"), 3
    vm.output = warning("after")
    await until(rig, lambda: rig.crashes or rig.health.problems())
    assert (rig.functions, rig.health.problems()) == (["after"], [])


async def test_a_missing_access_scope_is_named(compute, rig):
    message = "Request had insufficient authentication scopes."
    compute.failure = (403, "insufficientPermissions", message)
    await rig.start(compute.source(VM))
    assert "compute-ro or cloud-platform" in rig.health.problems()[0]
