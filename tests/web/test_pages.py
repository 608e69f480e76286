"""The pages as HTML. The tests in tests/e2e/browser use them in a browser."""

import re
from dataclasses import replace
from html import unescape
from urllib.parse import urljoin

import pytest

from oopswatch.kernel import Excerpt, ExcerptLine, Frame, Trace, excerpt_of, parse, with_excerpt
from oopswatch.store import Store
from oopswatch.store.alerting import targets
from tests.support.logs import lab_logs
from tests.support.site import open_site, status
from tests.support.stores import crash, execute, put

HOSTILE = "<script>'\"{{ 7*7 }}\u202e\x1b&#"


async def crawl(site):
    """Every page, asset and download that links lead to, by its address."""
    pages, waiting = {}, ["/"]
    while waiting:
        path = waiting.pop()
        pages[path] = await site.text(path)
        links = re.findall(r'(?:href|src)="(?!https:|#)([^"]*)"', pages[path])
        # Filters combine without end, so only one at a time is followed.
        found = {urljoin(path, unescape(link)) for link in links if "?" not in path}
        waiting += found - pages.keys() - set(waiting)
    return pages


async def test_an_empty_store_says_what_to_expect(site):
    pages = await crawl(site)
    assert "No crash has been seen so far, but no console is up" in pages["/"]
    assert "No alerts so far" in pages["/deliveries"]


async def test_every_link_works_and_console_text_stays_text(site, tmp_path):
    frames = (Frame(HOSTILE, 1, 2, HOSTILE, HOSTILE, 3, doubtful=True),)
    names = "source host function explanation comm kernel build arch tainted hardware code boot_id"
    names += " file subsystem test device compiler command_line"
    hostile = crash(
        HOSTILE,
        HOSTILE * 2,
        **dict.fromkeys(names.split(), HOSTILE),
        **{name: {HOSTILE: HOSTILE} for name in ("labels", "registers", "user_registers")},
        frames=frames,
        traces=(Trace(HOSTILE, frames),),
        modules=(HOSTILE,),
        problems=(HOSTILE,),
    )
    lines = (ExcerptLine(HOSTILE, 0), ExcerptLine(HOSTILE + "\udcff", 1))
    await put(site.store, with_excerpt(hostile, Excerpt(lines, (HOSTILE, HOSTILE))))
    (log := tmp_path / HOSTILE).write_text(HOSTILE)
    site.consoles.append(status(HOSTILE, source=str(log), state="down", reason=HOSTILE))
    pages = {path: text for path, text in (await crawl(site)).items() if "<!doctype" in text}
    assert {path.split("/")[1] for path in pages} >= {"bugs", "crashes", "consoles", "deliveries"}
    for path, text in pages.items():
        assert not re.search("<script>|\u202e|\x1b| style=", text), path
    assert "&lt;script&gt;&#39;&#34;{{ 7*7 }}\\u202e\\x1b&amp;#" in pages["/"]


async def test_real_tangles_are_shown_line_by_line(site):
    for log in lab_logs("lab-stacks/smp-3*.bare.log"):
        for found in parse(log.read_bytes()):
            excerpt = excerpt_of(found)
            stored = with_excerpt(replace(found, source=log.name), excerpt)
            result = await put(site.store, stored, found.offset)
            page = await site.text(f"/crashes/{result.crash.id}")
            shown = re.findall(r'<li class="(own|dump\d|chatter)"[^>]*>(.*)</li>', page)
            assert [(style == "own", unescape(text)) for style, text in shown] == [
                (line.dump == 0, line.text.rstrip("\r")) for line in excerpt.lines
            ]


async def test_the_title_is_searched_for_as_a_phrase(site):
    result = await put(site.store, crash("WARNING in a&b"))
    page = await site.text(f"/crashes/{result.crash.id}")
    for search in ("lore.kernel.org/all/", "groups.google.com/g/syzkaller-bugs/search"):
        assert f'"https://{search}?q=%22WARNING%20in%20a%26b%22"' in page


async def test_ticked_bugs_are_changed_together_and_leave_the_open_list(site):
    bugs = [(await put(site.store, crash(f"bug {n}"), n)).bug for n in range(3)]
    form = [("bug", bugs[0].id), ("bug", bugs[1].id), ("action", "mute"), ("for", ""), ("back", "")]
    page = await (await site.client.post("/bugs", data=form)).text()
    assert re.findall(r'class="title"[^>]*>(bug \d)<', page) == ["bug 2"]
    assert "for good" in await site.text(f"/bugs/{bugs[0].id}")


async def test_a_tick_on_a_bug_that_was_merged_meanwhile_changes_no_other(site):
    first, second = [(await put(site.store, crash(f"bug {n}"), n)).bug.id for n in range(2)]
    await site.post(f"bugs/{first}/merge", {"bugs": [second]})
    response = await site.client.post("/bugs", data={"bug": second, "action": "delete"})
    assert "has been merged" in await response.text()
    assert (await site.get(f"bugs/{first}"))["bug"]["count"] == 2


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"action": "drop"}, "no such action"),
        ({"action": "mute", "labels": "ci"}, "NAME=VALUE"),
        ({"action": "resolve"}, "Select a bug"),
        ({"action": "split", "bug": "0"}, "Select the crashes"),
    ],
)
async def test_a_bad_form_is_explained(site, form, message):
    response = await site.client.post("/bugs", data=form)
    assert response.status == 400
    assert message in await response.text()


async def test_trouble_shows_on_every_page_until_it_is_dealt_with(site):
    await put(site.store, crash())
    await targets.configure(site.store, {"hook": "webhook"})
    await execute(site.store, "UPDATE outbox SET state = 'refused'")
    site.consoles += [status("a", state="down"), status("b", losses={"spool_write": 1200})]
    page = await site.text("/consoles")
    for part in ('title="1 down"', 'title="1 refused"', "spool_write 1,200"):
        assert part in page
    after = await site.client.post("/deliveries", data={"delivery": "all", "back": "deliveries"})
    assert after.url.path == "/deliveries"
    assert 'title="1 refused"' not in await after.text()


async def test_an_unknown_alert_can_be_resent_and_an_expired_action_keeps_its_output(site):
    await targets.configure(site.store, {"hook": "action"})
    await put(site.store, crash())
    await execute(site.store, "UPDATE outbox SET state = 'refused', output = 'no', expires_at = 1")
    (before,) = (await site.get("deliveries"))["items"]
    assert "Run again" not in await site.text("/deliveries")
    refusal = await site.client.post("/deliveries", data={"delivery": before["id"]})
    assert "expired" in await refusal.text()
    assert (await site.get("deliveries"))["items"] == [before]
    await execute(site.store, "UPDATE outbox SET state = 'unknown', expires_at = NULL")
    assert "It may have arrived" in await site.text("/deliveries")
    await site.client.post("/deliveries", data={"delivery": before["id"]})
    assert (await site.get("deliveries"))["states"]["pending"] == 1


async def test_an_alert_for_a_target_that_was_renamed_says_why_it_waits(site):
    await targets.configure(site.store, {"hook": "webhook"})
    await put(site.store, crash())
    await targets.configure(site.store, {"chat": "webhook"})
    page = await site.text("/deliveries")
    for part in ('title="1 stuck"', "not configured", "no target has this name any more"):
        assert part in page


async def test_only_a_frame_that_is_in_doubt_is_marked(site):
    result = await put(site.store, crash(frames=(Frame("f"), Frame("g", doubtful=True))))
    frames = re.findall(r"<li class=.*?</li>", await site.text(f"/crashes/{result.crash.id}"), re.S)
    assert ["another CPU" in frame for frame in frames] == [False, True]


async def test_the_start_of_an_id_leads_to_its_bug_whose_console_is_linked_while_it_is_kept(site):
    bug = (await put(site.store, crash())).bug
    response = await site.client.get(f"/bugs/{bug.id[:6]}")
    assert response.url.path == f"/bugs/{bug.id}"
    assert "Console output" not in await response.text()
    site.consoles.append(status("vm1"))
    assert "Console output" in await site.text(f"/bugs/{bug.id}")


async def test_each_tab_of_the_overview_is_there_once_and_works_with_a_time_chosen(site):
    await put(site.store, crash(labels={"machine": "db1", "pool": "ci"}))
    tabs = re.findall(r'href="([^"]*)" *[^>]*>By (\w+)<', await site.text("/overview?within=1d"))
    assert [name for _, name in tabs] == ["kernel", "machine", "subsystem", "pool"]
    for link, _ in tabs:
        await site.text(f"/overview{unescape(link)}")


async def test_a_bug_outlives_its_reports(site):
    result = await put(site.store, crash())
    await execute(site.store, "DELETE FROM reports")
    assert "No report of this bug is kept" in (await crawl(site))[f"/bugs/{result.bug.id}"]
    assert "was pruned" in await site.text(f"/crashes/{result.crash.id}", 410)


async def test_a_notice_of_the_store_is_on_the_page_and_fails_no_health_check(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(Store, "notices", lambda store: ["A damaged database was set aside."])
    async with open_site(tmp_path) as site:
        assert "was set aside" in await site.text("/")
        assert "was set aside" in await site.text("/healthz")


async def test_the_tail_of_an_edges_console_says_where_its_output_is(site):
    site.consoles.append(status("vm1", source="edge:rack1/vm1"))
    assert "kept on its edge" in await site.text("/consoles/tail", console="vm1")


async def test_an_edge_and_its_consoles_lead_to_each_other(site):
    site.consoles += [status("rack1", source="edge:7"), status("rack1:vm", source="edge:7:tcp:a:1")]
    pages = await crawl(site)
    assert ">Its edge<" in pages["/consoles?q=edge%3A7%3A"]
    assert ">Its consoles<" in pages["/consoles/tail?console=edge%3A7"]
