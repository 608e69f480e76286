"""Crashes with one title are one bug or several by their cause, in memory as in the store."""

import pytest

from oopswatch import parse
from oopswatch.grouping import Grouping, Signature
from oopswatch.store import related
from tests.support.reports import symbol, warning_text
from tests.support.stores import all_bugs, decide, open_store, put

END = "---[ end trace 0000000000000000 ]---\n"
ACME = "clk_disable", "acme_remove [acme]"
ZETA = "clk_disable", "zeta_suspend [zeta]"


def body(function, callers):
    frames = "".join(f" {symbol(each)}\n" for each in (*callers, "do_syscall_64"))
    task = "CPU: 1 PID: 77 Comm: sh Not tainted 6.1.0 #1\n"
    return f"{task}RIP: 0010:{symbol(function)}\nCall Trace:\n <TASK>\n{frames} </TASK>\n{END}"


def ring(*callers, function="ring_push", line=10, says="", kernel="6.1.0"):
    file = "drivers/clk/clk.c" if function.startswith("clk") else "drivers/misc/ring/ring.c"
    stack = (*callers, "do_syscall_64")
    return warning_text(function, stack, at=f"{file}:{line}", message=says, kernel=kernel)


def clk(*callers):
    return ring(*callers, function="clk_core_disable")


def fault(function, *callers, header="general protection fault: 0000 [#1] SMP"):
    return f"{header}\n{body(function, callers)}"


def unsymbolised(address, code):
    return (
        "Unable to handle kernel NULL pointer dereference at virtual address 00000008\n"
        "Internal error: Oops: 17 [#1] SMP ARM\nCPU: 0 PID: 7 Comm: sh Not tainted 6.1.0 #1\n"
        f"PC is at 0x{address}\nLR is at 0xc0400000\nCode: {code}\n{END}"
    )


def lockup(task):
    return f"watchdog: BUG: soft lockup - CPU#3 stuck for 26s! [{task}:311]\n"


NULL = "BUG: kernel NULL pointer dereference, address: 0000000000000008\nOops: 0000 [#1] SMP"
APART = {
    "two drivers": (clk(*ACME), clk(*ZETA), ["from acme_remove", "from zeta_suspend"]),
    "callers of one name": (
        *(clk("clk_disable", f"cleanup [{name}]") for name in ("acme", "zeta")),
        ["in module acme", "in module zeta"],
    ),
    "two file systems": (
        *(ring(f"{name}_evict_inode", function="clear_inode") for name in ("ext4", "btrfs")),
        ["from ext4_evict_inode", "from btrfs_evict_inode"],
    ),
    "namesakes": (
        *(fault(f"hw_init [{name}]", f"{name}_probe [{name}]") for name in ("acme", "zeta")),
        ["in module acme", "in module zeta"],
    ),
    "two messages": (
        ring(says="ring is full", kernel="6.1.0"),
        ring(says="bad descriptor type", kernel="6.2.0", line=20),
        ['"ring is full"', '"bad descriptor type"'],
    ),
    "two lines of one build": (
        ring(line=10),
        ring(line=20),
        [f"at ring.c:{line}" for line in (10, 20)],
    ),
    "other code": (
        unsymbolised("c0412344", "e1a04000 e5903000 e3530000 0a000002 (e5932008)"),
        unsymbolised("c07aa120", "e92d4010 e24dd008 e59f1010 eb000123 (e5840040)"),
        ["at code 0a000002 (e5932008)", "at code eb000123 (e5840040)"],
    ),
    "no stack, other task": (lockup("jbd2"), lockup("acmed"), ["in task jbd", "in task acmed"]),
}
TOGETHER = {
    "a line that moved": (ring(line=10), ring(line=12, kernel="6.2.0")),
    "numbers": tuple(ring(says=f"eth{n}: {n} of 0x{n}f0 slots in '{'ab'[n]}'") for n in (0, 1)),
    "a lost message": (ring(says="ring is full"), ring()),
    "another system call": (
        clk(*ACME, "vfs_write", "ksys_write"),
        clk(*ACME, "__x64_sys_delete_module"),
    ),
    "another path in the driver": (clk(*ACME), clk("clk_disable", "acme_suspend [acme]")),
    "another symptom": (fault("ring_pop", "vfs_read"), fault("ring_pop", "vfs_write", header=NULL)),
    "a stack that is cut off": (clk(*ACME), clk(*ACME).partition(" acme_remove")[0]),
    "no stack, same task": (lockup("kworker/1"), lockup("kworker/2")),
}


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path) as store:
        yield store


@pytest.fixture
def group(store):
    """For each report, the place of its bug's first report. Both indexes must agree."""

    async def group(*reports):
        crashes = [next(parse(report, "vm1")) for report in reports]
        memory = Grouping()
        numbers = [memory.add(Signature.of(crash)) for crash in crashes]
        ids = [(await put(store, crash, at)).bug.id for at, crash in enumerate(crashes)]
        assert list(map(ids.index, ids)) == list(map(numbers.index, numbers))
        stored = {bug.id: bug.distinction for bug in await store.read(all_bugs)}
        assert [stored[each] for each in ids] == list(map(memory.distinction, numbers))
        return list(map(ids.index, ids)), [stored[each] for each in dict.fromkeys(ids)]

    return group


@pytest.mark.parametrize(("one", "other", "told"), APART.values(), ids=APART)
async def test_these_are_two_bugs_that_are_told_apart(group, one, other, told):
    assert await group(one, other, other, one) == ([0, 1, 1, 0], told)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("pair", TOGETHER.values(), ids=TOGETHER)
async def test_these_are_one_bug(group, pair, order):
    assert await group(*pair[::order]) == ([0, 0], [None])


async def test_a_bug_that_began_cut_off_takes_only_the_first_cause(group):
    cut = clk(*ACME).partition(" acme_remove")[0]
    assert (await group(cut, clk(*ACME), clk(*ZETA), cut))[0] == [0, 0, 2, 0]


async def test_a_second_line_is_new_on_a_later_build_too(group):
    later = (ring(line=line, kernel="6.2.0") for line in (10, 20))
    assert (await group(ring(line=10), *later))[0] == [0, 0, 2]


async def test_namesakes_lead_to_each_other_until_they_are_merged(store, group):
    await group(clk(*ACME), clk(*ZETA))
    one, other = await store.read(all_bugs)
    assert await related.namesakes(store, one.id) == [other]
    [merged] = (await decide(store).merge([one.id, other.id])).bugs
    assert (merged.distinction, await related.namesakes(store, one.id)) == (None, [])
    assert (await decide(store).split([one.id])).bugs == [one, other]


async def test_the_path_of_a_system_call_makes_no_likely_duplicate(store, group):
    write = "full_proxy_write", "vfs_write", "ksys_write", "__x64_sys_write"
    await group(
        fault("acme_store", *write),
        fault("zeta_store", *write),
        ring("acme_store", *write, function="acme_check"),
    )
    bugs = {bug.title.split()[-1]: bug for bug in await store.read(all_bugs)}
    found = await related.likely_duplicates(store, bugs["acme_store"].id)
    assert [each.bug for each in found] == [bugs["acme_check"]]
