"""The JSON API."""

import base64
import csv
import time

import pytest

from oopswatch.kernel import Excerpt, ExcerptLine, with_excerpt
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import Batch, KernelRun, kernel_runs
from oopswatch.web.inputs import MAX_PAGE_ROWS
from tests.support.site import status
from tests.support.stores import crash, execute, put

TANGLED = with_excerpt(
    crash('gpf in "f"', report="head\nrest\x1b[2J\n"),
    Excerpt(
        (ExcerptLine("head\r", 0), ExcerptLine("other", 1), ExcerptLine("noise", None)),
        ("gpf", "WARNING in g"),
    ),
)


def hours_ago(hours):
    return to_rfc3339(time.time() - 3600 * hours)


def titles(page):
    return [bug["title"] for bug in page["items"]]


@pytest.fixture
async def three_bugs(site):
    old = crash("KASAN: UAF in f", "bad-access in f", kind="kasan", time=hours_ago(50))
    await put(site.store, old)
    await put(site.store, old, 1)
    warning = {"kind": "warning", "severity": "warning", "kernel": "6.1", "time": hours_ago(5)}
    await put(site.store, crash("WARNING in g_100%", source="journal:", host="db1", **warning))
    return (await put(site.store, crash("panic in h", source="vm2", panicked=True))).bug


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({}, "PWK"),
        ({"q": "", "kind": ""}, "PWK"),
        ({"q": "uaf kasan"}, "K"),
        ({"q": "bad-access"}, "K"),
        ({"q": "%"}, "W"),
        ({"q": "' OR 1 \0"}, ""),
        ({"q": "in " * 100}, "PWK"),
        ({"severity": "warning"}, "W"),
        ({"kind": "kasan"}, "K"),
        ({"panicked": "true"}, "P"),
        ({"panicked": "false"}, "WK"),
        ({"within": "1d"}, "PW"),
        ({"console": "vm1"}, "K"),
        ({"console": "db1"}, "W"),
        ({"kernel": "6.1"}, "W"),
        ({"state": "muted"}, ""),
        ({"sort": "count"}, "KPW"),
    ],
)
async def test_bugs_are_searched_and_filtered(site, three_bugs, query, found):
    assert "".join(title[0].upper() for title in titles(await site.get("bugs", **query))) == found


async def test_an_edges_name_finds_the_bugs_of_its_consoles(site):
    for digit, edge, title in [("1", "lab-a", "WARNING in f"), ("2", "lab-ab", "WARNING in g")]:
        sent = crash(title, source=f"{edge}:vm1", id=digit * 24)
        await site.store.commit(Batch(f"edge:{digit}", [sent], edge=edge))
    await put(site.store, crash("WARNING in h", source="lab-a:bmc"))
    assert titles(await site.get("bugs", console="lab-a")) == ["WARNING in f"]


async def test_a_bug_is_found_by_the_start_of_its_id(site, three_bugs):
    assert (await site.get("bugs", q=three_bugs.id[:8]))["items"] == [three_bugs.to_dict()]


@pytest.mark.parametrize("sort", ["last_seen", "first_seen", "count", "consoles"])
async def test_pages_neither_repeat_nor_skip_when_bugs_tie_or_arrive(site, sort):
    for number in range(5):
        await put(site.store, crash(f"bug {number}", time="2026-01-01T00:00:00Z"), number)
    first = await site.get("bugs", limit=2, sort=sort)
    await put(site.store, crash("latecomer"), 9)
    rest = await site.pages("bugs", limit=2, sort=sort, cursor=first["next"])
    seen = [[bug["title"][-1] for bug in page] for page in (first["items"], *rest)]
    assert seen == [["4", "3"], ["2", "1"], ["0"]]


def cursor(text):
    return {"cursor": base64.urlsafe_b64encode(text.encode()).decode()}


@pytest.mark.parametrize(
    "query",
    [
        {"limit": "0"},
        {"limit": "501"},
        {"state": "closed"},
        {"sevrity": "error"},
        {"within": "5"},
        {"q": "x" * 301},
        {"cursor": "é"},
        *map(cursor, ("[1]", "[{}, 1]", f"[{1 << 70}, 1]", '["\\ud800", 1]', "[" * 3000)),
    ],
)
async def test_a_bad_parameter_is_named(site, query):
    assert (await site.get("bugs", 400, **query))["error"].startswith(f"{next(iter(query))}: ")


async def test_a_bug_is_broken_down_by_crash_console_kernel_and_time(site):
    places = [("vm1", "6.1", 48), ("vm2", "6.2", 0), ("vm1", None, 0)]
    for offset, (source, kernel, age) in enumerate(places):
        result = await put(
            site.store, crash(source=source, kernel=kernel, time=hours_ago(age)), offset
        )
    path = f"bugs/{result.bug.id}"

    async def column(name, field):
        return [item[field] for (item,) in await site.pages(f"{path}/{name}", limit=1)]

    assert await site.get(path) == {"bug": result.bug.to_dict(), "crash": result.crash.to_dict()}
    assert await column("crashes", "kernel") == [None, "6.2", "6.1"]
    assert await column("consoles", "crashes") == [2, 1]
    assert set(await column("kernels", "kernel")) == {None, "6.1", "6.2"}
    activity = await site.get(f"{path}/activity")
    totals = {
        span: (len(steps), sum(s["crashes"] for s in steps)) for span, steps in activity.items()
    }
    assert totals == {"hours": (24, 2), "days": (30, 3)}


async def test_a_crash_comes_as_record_excerpt_and_inert_text(site):
    result = await put(site.store, TANGLED)
    path = f"crashes/{result.crash.id}"
    assert (await site.get(path))["crash"] == result.crash.to_dict()
    excerpt = await site.get(f"{path}/excerpt")
    assert excerpt["dumps"][excerpt["lines"][1]["dump"]] == "WARNING in g"
    assert await site.text(f"/api/v1/{path}/raw") == "head\nother\nnoise\n"
    report = await site.client.get(f"/api/v1/{path}/report")
    assert await report.text() == "head\nrest\\x1b[2J\n"
    assert (report.content_type, report.content_disposition.filename) == (
        "text/plain",
        "gpf-in-f.txt",
    )


async def test_what_is_missing_or_pruned_is_said_so(site):
    result = await put(site.store, TANGLED)
    for path in ("bugs/z", f"crashes/{result.bug.id}", "bugs/z/crashes", "x"):
        assert (await site.get(path, 404))["error"]
    await site.post("bugs/z/resolve", expect=404)
    await execute(site.store, "DELETE FROM reports")
    assert result.bug.id in (await site.get(f"crashes/{result.crash.id}", 410))["error"]
    assert (await site.get(f"bugs/{result.bug.id}"))["crash"] is None


async def test_a_filter_adds_the_counts_within_it(site):
    for offset, (source, pool) in enumerate([("vm1", "ci"), ("vm2", "prod"), ("vm2", "prod")]):
        fields = {"labels": {"pool": pool}, "file": "fs/ext4/inode.c", "subsystem": "EXT4"}
        await put(site.store, crash(source=source, test=f"generic/00{offset}", **fields), offset)
    (bug,) = (await site.get("bugs", label="pool=prod", file="fs/ext4", subsystem="ext4"))["items"]
    assert (bug["count"], bug["matching_count"], bug["matching_consoles"]) == (3, 2, 1)
    assert (await site.get("bugs", file="fs/xfs"))["items"] == []
    assert len((await site.get("crashes", console="vm2"))["items"]) == 2
    assert len((await site.get(f"bugs/{bug['id']}/tests"))["items"]) == 3


async def test_csv_has_every_row_and_no_formula(site):
    crashes = [crash("=1+1", id=f"{number:024x}") for number in range(MAX_PAGE_ROWS + 1)]
    await site.store.commit(Batch("vm1", crashes))
    rows = list(csv.DictReader((await site.text("/api/v1/crashes.csv")).splitlines()))
    assert len({row["id"] for row in rows}) == len(rows) == len(crashes)
    (bug,) = csv.DictReader((await site.text("/api/v1/bugs.csv", console="vm1")).splitlines())
    assert (bug["title"], bug["matching_count"]) == ("'=1+1", str(len(crashes)))


async def test_kernels_are_compared_by_their_rates(site):
    now = time.time()
    runs = [KernelRun("vm1", "6.1", now - 360_000, now), KernelRun("vm2", "6.2", now - 3600, now)]
    await kernel_runs.record(site.store, runs)
    await put(site.store, crash(kernel="6.1", time=hours_ago(1)))
    for offset in range(5):
        await put(site.store, crash(source="vm2", kernel="6.2", time=hours_ago(0.5)), offset)
    rates = {each["name"]: each["rate"] for each in (await site.get("stats", by="kernel"))["items"]}
    assert rates == {"6.1": pytest.approx(10), "6.2": pytest.approx(5000)}
    comparison = await site.get("stats/compare", old="6.1", new="6.2")
    assert (comparison["verdict"], comparison["bugs"][0]["change"]) == ("worse", "worse")
    assert "crashes more often" in await site.text("/compare", old="6.1", new="6.2")
    assert sum(day["crashes"] for day in (await site.get("stats/activity"))["days"]) == 6
    await site.get("stats/compare", 404, old="6.1", new="7")


async def test_a_hardware_fault_points_out_its_machine(site):
    result = await put(site.store, crash(hardware_fault=True, per_machine=True, device="DIMM_A1"))
    assert [each["machine"] for each in (await site.get("stats/suspects"))["items"]] == ["vm1"]
    assert "The cause is hardware: check <b>DIMM_A1" in await site.text(f"/bugs/{result.bug.id}")


async def test_a_console_names_its_machine(site):
    site.consoles += [status("a", machine="rack1"), status("b")]
    assert [each["machine"] for each in (await site.get("consoles"))["items"]] == ["rack1", None]


async def test_consoles_that_are_down_come_first(site):
    site.consoles += [status("b"), status("c", state="down"), status("a", labels={"pool": "ci"})]
    pages = await site.pages("consoles", limit=2)
    assert [[console["name"] for console in page] for page in pages] == [["c", "a"], ["b"]]
    found = await site.get("consoles", q="POOL=ci", state="down")
    assert (found["items"], found["states"]["up"]) == ([], 1)


async def test_only_a_watched_console_has_a_tail(site, tmp_path):
    watched, private = tmp_path / "vm.log", tmp_path / "private"
    for path in (watched, private):
        path.write_text("one\ntwo\nthree")
    site.consoles.append(status("vm", source=str(watched)))
    assert (await site.get("consoles/tail", console="vm", lines=2))["lines"] == ["two", "three"]
    assert await site.text("/api/v1/consoles/output", console="vm") == "one\ntwo\nthree\n"
    for route in ("tail", "output"):
        await site.get(f"consoles/{route}", 404, console=str(private))


async def test_refused_alerts_are_sent_again(site, three_bugs):
    await execute(site.store, "UPDATE outbox SET state = 'refused', outcome = 'HTTP 400'")
    (latest, _), _ = await site.pages("deliveries", state="refused", limit=2)
    assert (latest["title"], latest["outcome"]) == ("panic in h", "HTTP 400")
    site.store.outbox_event("hook").clear()
    assert (await site.post(f"deliveries/{latest['id']}/resend"))["state"] == "pending"
    assert site.store.outbox_event("hook").is_set()
    await site.post(f"deliveries/{latest['id']}/resend", expect=409)
    await site.post("deliveries/msg_0/resend", expect=404)
    assert await site.post("deliveries/resend") == {"resent": 2}
    assert (await site.get("deliveries"))["states"]["pending"] == 3
    await site.post("targets/nobody/retry", expect=404)


async def test_a_failing_store_is_a_503(site):
    await site.store.close()
    assert "is closed" in (await site.get("bugs", 503))["error"]
