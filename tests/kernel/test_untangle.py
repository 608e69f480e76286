"""Each kind of evidence, on two warnings that are printed line by line in turn."""

from collections import Counter
from itertools import chain, zip_longest

import pytest

from oopswatch import parse
from oopswatch.kernel.lex.lexer import Lexer
from oopswatch.kernel.setup.tables import shared_tables
from oopswatch.kernel.untangle.costs import CostModel
from oopswatch.kernel.untangle.episode import Episode
from oopswatch.kernelmap import KernelMap
from tests.kernel.samples import SAMPLES, log_of, stack_of, stamped
from tests.kernelmap.trees import function, write_map
from tests.support.logs import DATA

SYSCALL = ["do_syscall_64", "entry_SYSCALL_64_after_hwframe"]
WORKER = ["process_one_work", "worker_thread", "kthread", "ret_from_fork"]
WRITE = ["ext4_buffered_write_iter", "vfs_write", "ksys_write", *SYSCALL]
SEND = ["tcp_sendmsg", "__sys_sendto", "__x64_sys_sendto", *SYSCALL]


def x86_dump(cpu, top, stack, comm="app", above=(), below=()):
    """The lines of a WARNING with its registers, which tell one CPU's from another's."""
    return [
        f"WARNING: CPU: {cpu} PID: 10{cpu} at lib/demo.c:7 {top}+0x10/0x80",
        "Modules linked in:",
        f"CPU: {cpu} PID: 10{cpu} Comm: {comm} Not tainted 6.12.4 #1",
        "Hardware name: QEMU Standard PC",
        *above,
        f"RIP: 0010:{top}+0x10/0x80",
        "Code: " + "90 " * 42 + "<0f> 0b" + " c3" * 20,
        "RSP: 0018:ffffc90000013d48 EFLAGS: 00010246",
        *(f"{name}: {cpu:016x}" for name in ("RAX", "RDX", "RBP", "R10", "R13", "FS")),
        "CS:  0010 DS: 0000 ES: 0000 CR0: 0000000080050033",
        f"CR2: {cpu:016x} CR3: 0000000002094000 CR4: 00000000000006f0",
        "Call Trace:",
        *(f" {name}+0x20/0x90" for name in stack),
        *below,
        "---[ end trace 0000000000000000 ]---",
    ]


def woven(*reports):
    """Who goes first changes at each line, so that the order says nothing."""
    rows = (row[:: -1 if n % 2 else 1] for n, row in enumerate(zip_longest(*reports)))
    return [line for line in chain.from_iterable(rows) if line]


def crashes_of(lines, **options):
    return sorted(parse(log_of(stamped(lines)), **options), key=lambda crash: crash.cpu or 0)


def read(lines, **options):
    return [(stack_of(crash), crash.ambiguous) for crash in crashes_of(lines, **options)]


def test_the_kernel_map_tells_two_real_stacks_apart():
    write, send = ["generic_perform_write", *WRITE], ["tcp_sendmsg_locked", *SEND]
    lines = woven(x86_dump(0, "ext4_da_write_begin", write), x86_dump(1, "tcp_push", send))
    assert read(lines) == [(write, False), (send, False)]


def test_only_the_frames_that_could_be_of_either_are_doubtful():
    write, send = ["generic_perform_write", *WRITE], ["tcp_sendmsg_locked", *SEND]
    first = x86_dump(0, "ext4_da_write_begin", [*write[:2], "bravo", *write[2:]])
    second = x86_dump(1, "tcp_push", [*send[:2], "delta", *send[2:]])
    crashes = crashes_of(woven(first, second))
    doubtful = {frame.function for crash in crashes for frame in crash.frames if frame.doubtful}
    assert all(crash.ambiguous for crash in crashes)
    assert doubtful >= {"bravo", "delta"}
    assert not doubtful & {write[0], send[0], *SYSCALL}


FIRST, SECOND = ["bravo", "echo", *SYSCALL], ["delta", "foxtrot", *SYSCALL]
DRIVER_TANGLE = woven(x86_dump(0, "alpha", FIRST), x86_dump(1, "charlie", SECOND))


def test_a_users_map_settles_what_the_shipped_one_cannot(tmp_path):
    calls = {"bravo": "alpha", "echo": "bravo", "delta": "charlie", "foxtrot": "delta"}
    source = "".join(map(function, calls, calls.values())) + function("alpha") + function("charlie")
    own = KernelMap([write_map(tmp_path / "own.map", {"own.c": source})])
    assert all(ambiguous for _, ambiguous in read(DRIVER_TANGLE))
    assert read(DRIVER_TANGLE, kernel_map=own) == [(FIRST, False), (SECOND, False)]


def test_calls_are_learnt_from_the_clean_stacks_of_earlier_crashes():
    clean = stamped([*x86_dump(2, "alpha", FIRST), *x86_dump(3, "charlie", SECOND)], start_s=40)
    *_, one, other = parse(log_of(clean, stamped(DRIVER_TANGLE, start_s=400)))
    assert [stack for stack, _ in read(DRIVER_TANGLE)] != [FIRST, SECOND]
    assert [stack_of(one), stack_of(other)] == [FIRST, SECOND]


@pytest.mark.parametrize("works", [("bravo", "delta"), ("delta", "bravo")])
def test_the_workqueue_line_says_whose_the_work_function_is(works):
    reports = [
        x86_dump(cpu, top, [work, *WORKER], f"kworker/{cpu}:1", [f"Workqueue: events {work}"])
        for cpu, top, work in zip((0, 1), ("alpha", "charlie"), works, strict=True)
    ]
    lines = [*reports[0][:16], *reports[1][:16], *woven(reports[0][16:], reports[1][16:])]
    assert [stack for stack, _ in read(lines)] == [[work, *WORKER] for work in works]


def test_a_cpu_prints_no_frame_before_its_own_heading():
    first, second = x86_dump(0, "alpha", SEND), x86_dump(1, "tcp_sendmsg_locked", WRITE)
    lines = [*first[:16], *second[:15], *first[16:], *second[15:]]
    assert read(lines) == [(SEND, False), (WRITE, False)]


@pytest.mark.parametrize("cpus", [2, 3, 4])
def test_one_stack_printed_by_several_cpus_is_in_no_doubt(cpus):
    stack = ["bravo", "delta", *WRITE]
    lines = woven(*(x86_dump(cpu, "alpha", stack) for cpu in range(cpus)))
    assert read(lines) == [(stack, False)] * cpus


@pytest.mark.parametrize("numbers", [(1, 44), (44, 1)])
def test_the_system_call_number_says_whose_the_user_registers_are(numbers):
    def user(number):
        stack_pointer = f"RSP: 002b:00007ffd{number:08x} EFLAGS: 00000246"
        return ["RIP: 0033:0x401000", f"{stack_pointer} ORIG_RAX: {number:016x}"]

    first = x86_dump(
        0,
        "generic_perform_write",
        [*WRITE[1:3], "__x64_sys_write", *SYSCALL],
        below=user(numbers[0]),
    )
    second = x86_dump(1, "tcp_sendmsg_locked", SEND, below=user(numbers[1]))
    write, send = crashes_of(woven(first, second))
    assert "ORIG_RAX: 0000000000000001" in write.report
    assert "ORIG_RAX: 000000000000002c" in send.report


def test_the_cpu_tells_apart_the_reports_of_two_idle_tasks():
    headers = [f"BUG: scheduling while atomic: swapper/{cpu}/0/0x00000002" for cpu in (4, 0)]
    stacks = [
        ["dump_stack_lvl", "__schedule_bug", name, "ret_from_fork"] for name in ("alpha", "bravo")
    ]
    bodies = [
        [
            f"CPU: {cpu} PID: 0 Comm: swapper/{cpu} Not tainted 6.12.4 #1",
            "Hardware name: QEMU",
            *x86_dump(0, "", stack)[15:-1],
        ]
        for cpu, stack in zip((0, 4), stacks, strict=True)
    ]
    lines = [*headers, *bodies[0], *bodies[1]]
    assert read(lines) == [(stacks[0], False), (stacks[1], False)]
    assert "swapper/0/0" in crashes_of(lines)[0].report


def test_a_header_from_a_cpu_with_a_corrupt_clock_cuts_no_other_report():
    report = stamped(x86_dump(0, "alpha", WRITE))
    stray = stamped(["BUG: unable to handle page fault for address: 00000000deadbeef"], 9e9)
    found = parse(log_of(stray, report[2:7], stray, report[7:]))
    assert WRITE in map(stack_of, found)


def owners_by(lines, read_token):
    tables = shared_tables()
    lexer = Lexer(tables.classifier)
    tokens = [each for n, line in enumerate(lines) for each in lexer.push((line, n, n, n + 1))]
    episode = Episode(tables.formats, CostModel(tables.calls, ()), Counter())
    for token in [*tokens, *lexer.flush()]:
        read_token(episode, token)
    return [dump and (dump.origin.start, dump.stack) for dump in episode.reading().owners]


def add(episode, token):
    episode.add(token, 0)


def test_the_short_cut_for_a_lone_dump_changes_nothing():
    def extend(episode, token):
        return episode.extend(token, 0) or add(episode, token)

    for sample in SAMPLES:
        assert owners_by(sample.lines, extend) == owners_by(sample.lines, add), sample.name


def test_searching_ahead_changes_nothing():
    def search_ahead(episode, token):
        add(episode, token)
        episode.search_ahead()

    for path in sorted(DATA.glob("lab-paths/0*.log")):
        lines = path.read_text().splitlines()
        assert owners_by(lines, search_ahead) == owners_by(lines, add), path.name


def test_two_alike_crashes_that_overlap_say_that_their_tasks_may_be_swapped():
    crashes = list(parse((DATA / "lab-paths/10.log").read_bytes()))
    assert [any("the task and CPU" in each for each in crash.problems) for crash in crashes] == [
        True
    ] * 2
