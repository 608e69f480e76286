"""Changing bugs through the API, and taking changes back."""

import time

import pytest

from oopswatch.kernel import Frame
from oopswatch.runtime.clock import to_unix_s
from tests.support.site import status
from tests.support.stores import counts, crash, put


@pytest.fixture
async def ids(site):
    """Two bugs with nearly the same stack. The first has two crashes, under two titles."""
    callers = tuple(map(Frame, ("rx", "poll", "napi", "softirq", "irq")))
    found = [("WARNING in f",), ("WARNING in g",), ("WARNING in f2", "WARNING in f")]
    results = [
        await put(
            site.store,
            crash(*keys, function=keys[0][11:], frames=(Frame(keys[0][11:]), *callers)),
            offset,
        )
        for offset, keys in enumerate(found)
    ]
    return [result.bug.id for result in results[:2]]


async def bug(site, bug_id):
    return (await site.get(f"bugs/{bug_id}"))["bug"]


async def test_a_bug_is_muted_resolved_and_brought_back(site, ids):
    path = f"bugs/{ids[0]}"
    partly = await site.post(f"{path}/mute", {"for": "2h", "labels": {"pool": "ci"}})
    (mute,) = partly["mutes"]
    assert (partly["state"], mute["labels"]) == ("open", {"pool": "ci"})
    assert to_unix_s(mute["until"], 0) == pytest.approx(time.time() + 7200, abs=60)
    for change, state in [("mute", "muted"), ("unmute", "open"), ("resolve", "resolved")]:
        assert (await site.post(f"{path}/{change}"))["state"] == state
    assert (await site.get("bugs"))["states"] == {"open": 1, "muted": 0, "resolved": 1}
    assert (await site.post(f"{path}/reopen"))["state"] == "open"


@pytest.mark.parametrize(
    ("decision", "body", "field"),
    [
        ("note", {"text": "Since the rebase"}, "note"),
        ("link", {"url": "https://bugs.example.org/7"}, "link"),
        ("retitle", {"title": "The queue drains twice"}, "title"),
        ("resolve", {"fixed_in": "6.12.4"}, "fixed_in"),
    ],
)
async def test_a_decision_is_stored_listed_and_undone(site, ids, decision, body, field):
    before = await bug(site, ids[0])
    change = (await site.post(f"bugs/{ids[0]}/{decision}", body))["change"]
    assert [(await bug(site, ids[0]))[field]] == list(body.values())
    (entry,) = (await site.get(f"bugs/{ids[0]}/history"))["items"]
    assert (entry["action"], entry["what"]) == (change["id"], decision)
    await site.post(f"changes/{change['id']}/undo")
    assert await bug(site, ids[0]) == before
    await site.post(f"changes/{change['id']}/undo", expect=400)


async def test_a_likely_duplicate_is_merged_and_its_id_still_leads_to_the_bug(site, ids):
    first, second = ids
    assert [each["id"] for each in (await site.get(f"bugs/{first}/duplicates"))["items"]] == [
        second
    ]
    assert (await site.post(f"bugs/{first}/merge", {"bugs": [second]}))["count"] == 3
    assert (await bug(site, second))["id"] == first
    assert (await site.client.get(f"/bugs/{second}?console=vm1")).url.path_qs == (
        f"/bugs/{first}?console=vm1"
    )


async def test_a_bug_is_split_and_deleted(site, ids):
    split = await site.post(f"bugs/{ids[0]}/split", {"titles": ["WARNING in f2"]})
    assert await counts(site.store) == {"WARNING in f": 1, "WARNING in f2": 1, "WARNING in g": 1}
    deleted = await site.post(f"bugs/{split['change']['bugs'][1]}/delete", {"bugs": ids[1:]})
    assert not deleted["change"]["undoable"]
    assert await counts(site.store) == {"WARNING in f": 1}


async def test_a_mute_for_labels_that_no_console_has_is_pointed_out(site, ids):
    site.consoles.append(status("vm", labels={"pool": "ci"}))
    answers = [
        await site.post(f"bugs/{ids[0]}/mute", {"labels": f"pool={x}"}) for x in ("ci", "cj")
    ]
    assert [bool(answer["change"]["warning"]) for answer in answers] == [False, True]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("mute?for=1h", "", 400),
        ("mute", "for=1h", 400),
        ("mute", "[]", 400),
        ("mute", '{"for": 60}', 400),
        ("mute", '{"for": ""}', 400),
        ("mute", '{"until": "1h"}', 400),
        ("mute", '{"labels": {"pool": 1}}', 400),
        ("mute", '{"bugs": ["z"]}', 404),
        ("resolve", '{"fixed_in": "soon"}', 400),
        ("note", "{}", 400),
        ("link", '{"url": "javascript:alert(1)"}', 400),
        ("retitle", '{"title": "x", "bugs": ["z"]}', 400),
        ("merge", "", 400),
        ("split", '{"titles": ["no such title"]}', 400),
        ("delete", '{"bugs": ["\\ud800"]}', 404),
    ],
)
async def test_a_wrong_id_or_value_changes_nothing(site, ids, path, body, status):
    before = await site.get("bugs")
    response = await site.client.post(f"/api/v1/bugs/{ids[0]}/{path}", data=body)
    assert (response.status, list(await response.json())) == (status, ["error"])
    assert await site.get("bugs") == before


@pytest.mark.parametrize("change", ["7", "x", "9" * 30, "²"])
async def test_an_unknown_change_cannot_be_undone(site, change):
    await site.post(f"changes/{change}/undo", expect=404)


async def test_only_post_changes_anything(site, ids):
    response = await site.client.get(f"/api/v1/bugs/{ids[0]}/resolve")
    assert (response.status, response.headers["Allow"]) == (405, "POST")
