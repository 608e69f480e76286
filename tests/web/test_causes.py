"""Bugs that share a title are told apart, and a crash says whose it is and what happened."""

import re

import pytest

from oopswatch.kernel import parse
from tests.support.cli import oopswatch
from tests.support.stores import put

LOG = """\
[   10.000001] ------------[ cut here ]------------
[   10.000002] remove_proc_entry: removing non-empty directory 'net/x', leaking at least 'stat'
[   10.000003] WARNING: CPU: 0 PID: 7 at fs/proc/generic.c:717 remove_proc_entry+0x2e7/0x5d0
[   10.000004] CPU: 0 PID: 7 Comm: kworker/u4:0 Not tainted 6.8.0 #1
[   10.000005] RIP: 0010:remove_proc_entry+0x2e7/0x5d0
[   10.000006] Call Trace:
[   10.000007]  <TASK>
[   10.000008]  {caller}+0x1b/0x70
[   10.000009]  ops_exit_list+0xb0/0x170
[   10.000010]  cleanup_net+0x5b7/0xbf0
[   10.000011]  process_one_work+0x9c5/0x1b40
[   10.000012]  </TASK>
[   10.000013] ---[ end trace 0000000000000000 ]---
"""
CALLERS = ("nfs_net_exit", "bcm_release")


@pytest.fixture
async def ids(site):
    found = [next(parse(LOG.format(caller=caller), source="vm1")) for caller in CALLERS]
    return [(await put(site.store, each, offset)).bug.id for offset, each in enumerate(found)]


async def test_namesakes_are_told_apart_in_every_list_and_lead_to_each_other(site, ids):
    folder = site.store.folder
    pages = [await site.text(path) for path in ("/", "/crashes", "/deliveries", f"/bugs/{ids[0]}")]
    commands = [["bugs"], ["crashes"], ["deliveries"], ["show", ids[0]]]
    for text in (*pages, *(oopswatch(*each, "--state", folder).stdout for each in commands)):
        assert set(re.findall(r"from (\w+_\w+)", text)) == set(CALLERS), text
    assert f'href="{ids[1]}"' in pages[-1]
    assert [bug["id"] for bug in (await site.get(f"bugs/{ids[1]}/namesakes"))["items"]] == ids[:1]


async def test_the_filters_match_the_first_suspect_too(site, ids):
    for query, expected in [
        ({"file": "fs/proc"}, ids),
        ({"file": "fs/nfs"}, ids[:1]),
        ({"subsystem": "can network"}, ids[1:]),
    ]:
        found = (await site.get("bugs", **query))["items"]
        assert {bug["id"] for bug in found} == set(expected), query


async def test_the_page_has_the_kernels_own_words_and_the_suspects(site, ids):
    page = await site.text(f"/bugs/{ids[0]}")
    assert re.search('id="message"[^<]*removing non-empty directory', page)
    assert re.search('id="suspects".*nfs_net_exit.*fs/nfs/', page, re.S)
