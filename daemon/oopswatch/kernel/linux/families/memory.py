"""Corrupt pages and slabs, and running out of memory."""

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.common import ONE_LINE, STACK
from oopswatch.kernel.linux.families.oops import WARN
from oopswatch.kernel.linux.functions import ALLOCATORS
from oopswatch.kernel.linux.grammar import either, many, opt, seq
from oopswatch.kernel.linux.schema import (
    WORD,
    Blame,
    Family,
    Header,
    Patterns,
    SideDump,
    StackStart,
    Variant,
)

PATTERNS: Patterns = {
    shapes.MEM_INFO: {
        r"Mem-Info:": "Mem-Info:",
    },
    shapes.PAGE: {
        rf"page: ?(?:{WORD}|\(_+ptrval|refcount)": "page: refcount:-1 mapcount:0",
        r"page dumped because": "page dumped because: nonzero _refcount",
        r"page_owner ": "page_owner tracks the page as allocated",
        r"(?:anon |ksm )?flags: 0x": "flags: 0x100000000000000(node=0|zone=1)",
        rf"raw: {WORD}": "raw: 0100000000000000 dead000000000100 dead000000000122 0000000000000000",
        r"head: ?(?:\w{8}|order)": "head: order:1 mapcount:0 entire_mapcount:0",
        r"page_type: ": "page_type: f5(slab)",
        r"(?:pages's )?memcg:\w+$": "memcg:ffff88801a2b4100",
        r"aops:": "aops:ext4_da_aops ino:c",
        r"bad because of flags": "bad because of flags: 0x1(locked)",
        r"addr:\w+ vm_flags": "addr:00007f12a2b41000 vm_flags:00000075 anon_vma:0000000000000000",
        r"file:.* fault:": "file:libc.so.6 fault:filemap_fault mmap:ext4_file_mmap",
    },
    shapes.MEMORY_STATE: {
        r"(?:active|slab|sec|kernel_misc)_\w+:\d": "active_anon:102 inactive_anon:118204",
        r"(?:unevictable|mapped|free):\d": "free:91241 free_pcp:744 free_cma:0",
        r"Node \d+\b": "Node 0 DMA32 free:2712kB boost:0kB min:2724kB low:3404kB high:4084kB",
        r"(?:DMA|DMA32|Normal|HighMem|Movable)(?: free:|:)": "DMA32:",
        r"lowmem_reserve": "lowmem_reserve[]: 0 0 0",
        r"\d+\*\d+kB": "8*256kB (UME)",
        r"\([UMEHCI]+\)": "(UME) 7*64kB (ME)",
        r"= \d+kB": "= 367000kB",
        r"\d+ (?:total pagecache )?pages\b": "130938 pages RAM",
        r"Swap cache stats": "Swap cache stats: add 0, delete 0, find 0/0",
        r"(?:Free|Total) swap": "Free swap  = 0kB",
        r"Tasks state": "Tasks state (memory values in pages):",
        r"\[ *(?:pid|\d+) *\] +(?:uid|\d+) ": "[    398]     0   398   120441   117902   991232",
        r"oom-kill:": (
            "oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),task=gizmod,pid=398,uid=0"
        ),
        r"(?:memory(?:\+swap)?|swap|kmem): usage": "memory: usage 262144kB, limit 262144kB,",
        r"Memory cgroup stats": "Memory cgroup stats for /jobs:",
        r"\S+ cpuset=": "gizmod cpuset=/ mems_allowed=0",
        r"oom_reaper: ": "oom_reaper: reaped process 412 (gizmod)",
    },
}

_MEMORY_STATE = many(shapes.MEMORY_STATE, shapes.NUMBERS, shapes.BYTES)

SLAB = Family(
    name="bad page or slab",
    grammar=seq(
        many(
            shapes.LOCKDEP,
            shapes.SANITIZER,
            shapes.PAGE,
            shapes.AFTERMATH,
            seq(either(shapes.SLAB_TRACK, shapes.LABEL), common.STORED_TRACE),
        ),
        either(
            seq(opt(common.MODULES), common.DUMP_STACK),
            seq(opt(shapes.CUT), shapes.WARN, WARN.grammar),
        ),
        many(shapes.SANITIZER, shapes.AFTERMATH),
    ),
    preamble=frozenset({shapes.RULE}),
    stack_start=StackStart.DUMP_STACK,
)
OUT_OF_MEMORY = Family(
    name="out of memory",
    grammar=seq(
        many(shapes.MEMORY_STATE),
        common.DUMP_STACK,
        opt(shapes.MEM_INFO),
        _MEMORY_STATE,
        many(shapes.OOM_KILL, shapes.MEMORY_STATE, shapes.INDENTED),
    ),
    reporters=r"warn_alloc|dump_header|oom_kill_process|out_of_memory",
    stack_start=StackStart.DUMP_STACK,
    prints_numbers=True,
)

HEADERS = (
    Header(
        pattern=r"BUG: Bad page state",
        trigger="BUG:",
        example="BUG: Bad page state in process gizmoctl  pfn:04a1c",
        kind="bad-page",
        title="BUG: Bad page state in {function}",
        blame=Blame.ALLOCATOR,
        skip="bad_page|free_|_free|check_new_page|post_alloc_hook|prep_new_page|page_(?:owner|pool)",
        family=SLAB,
    ),
    Header(
        pattern=r"BUG: Bad page (?P<what>map|cache)",
        trigger="BUG:",
        example="BUG: Bad page map in process gizmod  pte:1a2b4025 pmd:1a2b5067",
        kind="bad-page",
        title="BUG: Bad page {what}",
        skip="bad_pte|bad_page|vm_normal_",
        family=SLAB,
    ),
    Header(
        pattern=r"pagealloc: (?P<what>memory corruption|single bit error)",
        trigger="pagealloc",
        example="pagealloc: memory corruption",
        kind="bad-page",
        title="pagealloc: {what}",
        blame=Blame.NOBODY,
        family=STACK,
    ),
    Header(
        pattern=r"BUG: Bad rss-counter state",
        trigger="BUG:",
        example="BUG: Bad rss-counter state mm:ffff88801a2b4100 type:MM_ANONPAGES val:1",
        kind="bad-page",
        title="BUG: Bad rss-counter state",
        blame=Blame.NOBODY,
        family=ONE_LINE,
    ),
    Header(
        pattern=r"BUG: non-zero (?P<what>\w+) on freeing mm",
        trigger="BUG:",
        example="BUG: non-zero pgtables_bytes on freeing mm: 4096",
        kind="bad-page",
        title="BUG: non-zero {what} on freeing mm",
        blame=Blame.NOBODY,
        family=ONE_LINE,
    ),
    # KASAN before 4.7 printed such a line inside its own report.
    Header(
        pattern=r"BUG \S+ \((?:Not tainted|Tainted: [\w ]{1,30})\): (?!kasan)(?P<what>[^:]+)",
        trigger=("(Not tainted)", "(Tainted:"),
        example="BUG kmalloc-64 (Not tainted): Object corrupt",
        kind="slab-corruption",
        title="BUG: {what} in {function}",
        skip="check_bytes|check_valid|(?:object|slab)_err|debug_processing|free_to_partial",
        family=SLAB,
    ),
    Header(
        pattern=r"INFO: (?P<what>Allocated|Freed) in \S+ age=",
        trigger=("INFO: Alloc", "INFO: Freed"),
        example="INFO: Allocated in gizmo_open+0x19/0x40 age=12 cpu=1 pid=412",
        kind="slab-corruption",
        title="INFO: {what} in {function}",
        family=SLAB,
        shape=shapes.SLAB_TRACK,
    ),
    Header(
        pattern=r".{1,16} invoked oom-killer:",
        trigger="oom-killer",
        example="gizmoctl invoked oom-killer: gfp_mask=0x140cca(GFP_HIGHUSER_MOVABLE|__GFP_COMP),",
        kind="oom",
        severity="notice",
        title="OOM kill",
        blame=Blame.NOBODY,
        family=OUT_OF_MEMORY,
        floats=True,
    ),
    Header(
        pattern=r"(?:(?:Memory cgroup o|O)ut of memory[^:]{0,30}: Kill(?:ed)?|Killed)"
        r" process \d+ \(",
        trigger=("Kill process", "Killed process"),
        example="Out of memory: Killed process 398 (gizmod) total-vm:481764kB, anon-rss:471608kB,",
        kind="oom",
        severity="notice",
        title="OOM kill",
        blame=Blame.NOBODY,
        family=ONE_LINE,
        shape=shapes.OOM_KILL,
    ),
    Header(
        pattern=r".{1,16}: (?P<what>(?:page|vmalloc:) allocation failure|vmalloc error)",
        trigger=("allocation failure", "vmalloc error"),
        example="gizmoctl: page allocation failure: order:9, mode:0x40cc0(GFP_KERNEL|__GFP_COMP),",
        kind="allocation-failure",
        severity="notice",
        title="{what} in {function}",
        skip=ALLOCATORS,
        family=OUT_OF_MEMORY,
        floats=True,
    ),
)

VARIANTS = (
    Variant(
        of="oom",
        when=r"Kill(?:ed)? process \d+ \((?P<what>[^)]{1,16})\)",
        kind="oom",
        severity="notice",
        title="OOM kill of {what}",
        blame=Blame.NOBODY,
    ),
)

_MEM_INFO = Family(name="Mem-Info", grammar=_MEMORY_STATE, prints_numbers=True)

SIDE_DUMPS = {shapes.MEM_INFO: SideDump(_MEM_INFO, "Mem-Info")}
