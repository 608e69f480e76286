"""The command, the API and the page give the same answers, and make the same decisions."""

import re
from html import unescape

import pytest

from oopswatch.runtime.clock import to_rfc3339
from tests.support.cli import json_lines, oopswatch
from tests.support.site import open_site
from tests.support.stores import crash, put

CRASHES = [
    ("gpf in f\x1b", {"kernel": "6.1", "panicked": True, "age_h": 30}),
    ("gpf in f\x1b", {"kernel": "6.1", "build": "#2", "age_h": 29}),
    ("gpf in f\x1b", {"kernel": "6.2", "host": "db1", "labels": {"pool": "ci"}}),
    ("WARNING in g", {"severity": "warning", "source": "vm2", "file": "fs/ext4/inode.c"}),
    ("WARNING in g", {"severity": "warning", "source": "vm2:bmc", "test": "generic/001"}),
]


@pytest.fixture
async def site(tmp_path):
    async with open_site(tmp_path) as site:
        for offset, (title, given) in enumerate(CRASHES):
            fields = dict(given)
            time = to_rfc3339(site.store.clock.now() - 3600 * fields.pop("age_h", 0))
            await put(site.store, crash(title, time=time, **fields), offset)
        yield site


@pytest.fixture
async def ids(site):
    return [bug["id"] for bug in (await site.get("bugs", sort="count"))["items"]]


def command(site, text):
    result = oopswatch(*text.split(), "--state", site.store.folder, "--format", "json")
    assert result.exit_code == 0, result.output
    return json_lines(result.stdout)


@pytest.mark.parametrize(
    ("words", "address"),
    [
        ("bugs", "bugs?state=all"),
        ("bugs warning", "bugs?q=warning"),
        ("bugs --status open --severity error", "bugs?state=open&severity=error"),
        ("bugs --survived --console vm2", "bugs?panicked=false&console=vm2"),
        ("bugs --kernel 6.1", "bugs?kernel=6.1"),
        ("bugs --machine db1", "bugs?machine=db1"),
        ("bugs --file fs/ext4", "bugs?file=fs/ext4"),
        ("bugs --within 1h --sort count", "bugs?within=1h&sort=count"),
        ("bugs --sort count --limit 1", "bugs?sort=count&limit=1"),
        ("crashes", "crashes"),
        ("crashes --label pool=ci", "crashes?label=pool=ci"),
        ("crashes --test generic/001", "crashes?test=generic/001"),
        ("crashes {id} --within 1d", "bugs/{id}/crashes?within=1d"),
        ("deliveries --status pending", "deliveries?state=pending"),
    ],
)
async def test_a_list_is_the_same_everywhere(site, ids, words, address):
    words, address = words.format(id=ids[0][:7]), address.format(id=ids[0][:7])
    records = (await site.get(address))["items"]
    rows = re.findall(r'<tr id="(?:bug-|row-)?([^"]+)"', await site.text(f"/{address}"))
    await site.store.close()
    assert command(site, words) == records
    assert rows == [record["id"] for record in records] != []
    text = oopswatch(*words.split(), "--state", site.store.folder).stdout
    assert len(text.splitlines()) == 1 + len(records)
    assert "\x1b" not in text


@pytest.mark.parametrize("by", ["console", "machine", "kernel", "title"])
async def test_each_count_is_the_same_everywhere_and_leads_to_that_many_crashes(site, ids, by):
    for bug in ids:
        records = (await site.get(f"bugs/{bug}/{by}s"))["items"]
        assert command(site, f"crashes {bug} --by {by}") == records
        page = await site.text(f"/bugs/{bug}/{by}s")
        rows = re.findall(r"<li id=.*?</li>", page, re.S)
        for row, record in zip(rows, records, strict=True):
            assert f"<b>{record['crashes']}</b>" in row
            for link in re.findall(r'href="\.\./\.\.(/[^"]+)"', row):
                assert (await site.text(unescape(link))).count('<tr id="row-') == record["crashes"]


@pytest.mark.parametrize(
    ("name", "words", "fields"),
    [
        ("mute", "--label pool=ci", {"labels": "pool=ci"}),
        ("resolve", "--fixed-in 6.9", {"fixed_in": "6.9"}),
        ("note", "Since the rebase", {"text": "Since the rebase"}),
        ("link", "https://example.org/7", {"url": "https://example.org/7"}),
        ("retitle", "Drained twice", {"title": "Drained twice"}),
        ("merge", "{other}", {"bugs": ["{other}"]}),
    ],
)
async def test_a_decision_does_the_same_everywhere(site, ids, name, words, fields):
    bug, other = ids[0], ids[1][:7]
    fields = {"bugs": [other]} if "bugs" in fields else fields

    async def outcome():
        bugs = (await site.get("bugs"))["items"]
        change = (await site.get(f"bugs/{bug}/history"))["items"][0]
        await site.post(f"changes/{change['action']}/undo")
        return bugs, change["what"], change["summary"]

    command(site, f"{name} {bug} {words.format(other=other)}")
    expected = await outcome()
    await site.post(f"bugs/{bug}/{name}", fields)
    assert await outcome() == expected
    await site.client.post("/bugs", data={"action": name, "bug": bug, **fields})
    assert await outcome() == expected


@pytest.mark.parametrize("name", ["machine", "kernel", "within"])
async def test_a_filter_that_a_comparison_cannot_apply_is_refused_everywhere(site, name):
    words = f"stats --compare 6.1 6.2 --{name} 1h --state {site.store.folder}"
    result = oopswatch(*words.split())
    assert (result.exit_code, f"--{name}" in result.stderr) == (2, True)
    response = await site.client.get(f"/api/v1/stats/compare?old=6.1&new=6.2&{name}=1h")
    assert response.status == 400
