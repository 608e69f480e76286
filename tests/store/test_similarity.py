"""A damaged report joins the known bug that it fits, and no other."""

from dataclasses import replace

import pytest

from oopswatch import Frame, parse
from tests.support.logs import DATA, GPF_LOG, GPF_TITLE
from tests.support.stores import counts, crash, open_store, put

LOG = GPF_LOG.read_text()
CALLERS = ("ring_pop", "ring_drain", "dev_flush", "dev_release")


def parsed(text, source="vm1"):
    (found,) = parse(text, source)
    return found


def before(marker, log=LOG):
    return log[: log.rindex("\n", 0, log.index(marker)) + 1]


def after(marker, log=LOG):
    return log.removeprefix(before(marker, log))


def stall(*functions, doubtful=(), **fields):
    """Blamed from its trace alone, as a hung task is."""
    frames = tuple(Frame(name, doubtful=name in doubtful) for name in functions)
    return crash(f"task hung in {functions[0]}", function=functions[0], frames=frames, **fields)


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path) as store:
        yield store


@pytest.mark.parametrize(
    "text",
    [after("RIP: 0010"), after("Call Trace")],
    ids=["head", "RIP"],
)
async def test_a_cut_off_report_joins_its_bug_and_teaches_it_nothing(store, text):
    known = (await put(store, parsed(LOG))).bug
    result = await put(store, parsed(text), 1)
    assert result.crash.title != GPF_TITLE
    assert (result.before, result.bug.keys) == (known, known.keys)


async def test_a_cut_off_report_that_names_another_function_is_new(store):
    other = LOG.replace("vport_get_caps", "vport_put_caps")
    await put(store, parsed(LOG))
    assert (await put(store, parsed(before("RAX: dffff", other)), 1)).before is None
    assert (
        await put(store, parsed(after("RIP: 0010", other.replace("put", "x"))), 2)
    ).before is None


async def test_a_report_that_fits_two_bugs_joins_neither(store):
    await put(store, parsed(LOG))
    await put(store, parsed(LOG.replace("vport_get_caps", "vport_put_caps")), 1)
    assert (await put(store, parsed(after("Call Trace")), 2)).before is None


async def test_a_report_with_no_stack_joins_no_bug_on_its_symptom_alone(store):
    await put(store, parsed(LOG))
    assert (await put(store, parsed(before("RIP: 0010")), 1)).before is None


async def test_a_header_that_names_a_line_of_source_joins_by_it(store):
    log = (DATA / "lab-chatter" / "smp-03-bug+chatter.log").read_text()
    await put(store, parsed(log))
    header = before("RIP: 0010", log)
    assert (await put(store, parsed(header, "vm2"))).before
    assert (await put(store, parsed(header.replace("lab.c:", "lab.c:9")), 1)).before is None


@pytest.mark.parametrize(
    ("incoming", "joins"),
    [
        (stall("foreign", *CALLERS, doubtful=["foreign"], ambiguous=True), True),
        (stall(*CALLERS[1:], ambiguous=True), True),
        (stall(*CALLERS[1:]), False),
        (stall(*CALLERS[1:], complete=False), False),
        (stall(*CALLERS[2:], ambiguous=True), False),
        (stall("other", *CALLERS[1:], ambiguous=True), False),
    ],
)
async def test_an_ambiguous_report_joins_if_its_certain_frames_agree(store, incoming, joins):
    await put(store, stall(*CALLERS))
    assert bool((await put(store, incoming, 1)).before) == joins


@pytest.mark.parametrize(
    ("damaged", "joins"),
    [
        (LOG.replace("RIP: 0010", "R1P; 0010"), True),
        (LOG.replace("RIP: 0010", "R1P; 0010").replace("+0x", "+0x1").replace("Code:", ""), False),
        (LOG.replace("vport_get_caps", "vport_set_caps"), False),
    ],
    ids=["program counter lost", "and with other call sites", "whole, with a similar name"],
)
async def test_a_garbled_repeat_joins_only_on_evidence(store, damaged, joins):
    known = (await put(store, parsed(LOG))).bug
    result = await put(store, parsed(damaged), 1)
    assert (result.bug.keys == known.keys) == joins


DRIVER = """\
BUG: kernel NULL pointer dereference, address: 0000000000000000
Oops: 0000 [#1] SMP
CPU: 1 PID: 412 Comm: cat Not tainted 6.1.55 #1
RIP: 0010:acme_rx_done+0x1c/0x80 [acme]
Code: 48 89 e5 41 57 41 56 53 48 83 ec 10 <48> 8b 00 5b 5d c3
RSP: 0018:ffffc900004bfe70 EFLAGS: 00010246
Call Trace:
 acme_poll+0x2a/0x300 [acme]
 __napi_poll+0x2b/0x160
 ret_from_fork+0x22/0x30
---[ end trace 0000000000000000 ]---
"""
NOISE = ("Call Trace", "Call Trce")
SIBLING = ("rx_done", "tx_done")
LOST_HEADER = ("BUG: kernel NULL pointer dereference", "")


@pytest.mark.parametrize(
    ("edits", "joins"),
    [
        ([("rx_done", "rx_dne"), NOISE], True),
        ([("rx_done", "rx_d0ne"), ("acme_poll", "acme_pol"), NOISE], True),
        ([("acme_rx_done", "acme rx_done"), NOISE], True),
        ([("rx_done", "rx_dne"), ("41 57", "4157")], True),
        ([LOST_HEADER, NOISE], True),
        ([SIBLING], False),
        ([SIBLING, ("poll+0x2a", "poll+0x6e"), NOISE], False),
        ([SIBLING, ("48 89 e5 41 57 41 56 53", "90 90 0f 1f 44 00 00 55"), NOISE], False),
        ([SIBLING, (" acme_poll", " ? acme_tx_done+0x5/0x80\n acme_poll"), NOISE], False),
        ([("rx_done", "reset"), NOISE], False),
        ([("rx_done", "reset"), LOST_HEADER, NOISE], False),
    ],
)
async def test_a_known_bug_is_evidence_of_how_a_garbled_title_is_spelt(store, edits, joins):
    known = (await put(store, parsed(DRIVER))).bug
    text = DRIVER
    for old, new in edits:
        text = text.replace(old, new)
    result = await put(store, parsed(text), 1)
    assert result.crash.title != known.title
    assert (result.bug.keys == known.keys) == joins


async def test_a_tangled_report_of_a_sibling_is_another_bug(store):
    await put(store, parsed(DRIVER))
    tangled = replace(parsed(DRIVER.replace(*SIBLING)), ambiguous=True)
    assert (await put(store, tangled, 1)).before is None


async def test_a_tangled_report_with_another_symptom_may_be_another_bug(store):
    await put(store, stall(*CALLERS))
    warning = {"title": "WARNING in ring_pop", "symptom": "WARNING", "keys": ()}
    other = replace(stall(*CALLERS, ambiguous=True), **warning)
    assert (await put(store, other, 1)).before is None


async def test_a_report_whose_frames_are_all_in_doubt_is_not_judged_by_its_header(store):
    await put(store, stall(*CALLERS))
    frames = ("gpu_wait", "gpu_flush", "gpu_close")
    assert (await put(store, stall(*frames, doubtful=frames, ambiguous=True), 1)).before is None


async def test_a_guess_is_undone_when_the_rest_of_the_report_comes(store):
    await put(store, stall(*CALLERS))
    await put(store, stall(*CALLERS[1:], ambiguous=True), 1)
    assert (await put(store, replace(stall(*CALLERS[1:]), revision=1), 1)).before is None
    assert await counts(store) == {"task hung in ring_pop": 1, "task hung in ring_drain": 1}
