"""KASAN, KMSAN, KCSAN, KFENCE, UBSAN and kmemleak."""

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.families import oops
from oopswatch.kernel.linux.functions import USB_TRANSFERS
from oopswatch.kernel.linux.grammar import either, many, odd, opt, rare, seq, usual
from oopswatch.kernel.linux.schema import (
    BAD_ACCESS,
    WORD,
    Blame,
    Family,
    Header,
    Patterns,
    StackStart,
)

PATTERNS: Patterns = {
    shapes.LABEL: {
        r"[Aa]llocated(?: by task .*)?:$": "allocated by task 412 on cpu 1 at 41.204418s:",
        r"[Ff]reed(?: by task .*)?:$": "Freed by task 401:",
        r"kfence-#.* task .*:$": "kfence-#12 allocated by task 412:",
        r"(?:Last|Second to last) (?:potentially related|call_rcu)": (
            "Last potentially related work creation:"
        ),
        r"page last (?:alloc|free)": "page last free stack trace:",
        r"Uninit was \w+ (?:to memory )?at:": "Uninit was created at:",
        r"Local variable .*created at:": "Local variable reply created at:",
        r"Variable was ": "Variable was created at:",
        r"(?:read|write|assert|race at unknown)[\w ,()-]* to \w+ of \d+ bytes": (
            "read to 0xffff888004a1c020 of 4 bytes by task 412 on cpu 1:"
        ),
        r"backtrace.*:$": "backtrace (crc 5e2d1c7a):",
        r"and is located at offset": "and is located at offset 32 in frame:",
        r"\[\w+, \w+\) created by:": "[ffffc90000a28000, ffffc90000a31000) created by:",
        r"(?:Allocated|Freed) in \S+ .{0,80}age=": "Allocated in gizmo_open+0x1c/0x90 age=1 cpu=1",
        r"(?:Use-after-free|Out-of-bounds|Invalid) (?:read|write|free) ": (
            "Out-of-bounds read at 0xffff88801f0a6000 (32B right of kfence-#82):"
        ),
        r"Corrupted memory at": "Corrupted memory at 0xffff88801a2b4100 (in kfence-#12):",
    },
    shapes.ACCESS: {
        r"(?:Read|Write) (?:of size \d+|at addr) ": "Read of size 8 at addr ffff888004a1c010 by",
        r"Free of addr ": "Free of addr ffff88801a2b4100 by task gizmod/412",
    },
    shapes.SHADOW: {
        r"Memory state around": "Memory state around the buggy address:",
        r">?[0-9a-f]{8,16}:(?: [0-9a-f]{2}){16}$": (
            ">ffff888004a1c000: fa fb fb fb fb fb fb fb fc fc fc fc fc fc fc fc"
        ),
        r"\^$": "^",
    },
    shapes.SANITIZER: {
        r"The buggy address ": "The buggy address is located 16 bytes inside of",
        r"which belongs to the cache": "which belongs to the cache kmalloc-64 of size 64",
        r"(?:\w+ )?\d+-byte region \[": "freed 64-byte region [ffff888004a1c000, ffff888004a1c040)",
        r"This frame has \d": "This frame has 1 object:",
        r"\[\d+, \d+\) '": "[32, 48) 'reply'",
        r"\(stack is not available\)": "(stack is not available)",
        r"Pointer tag: ": "Pointer tag: [f3], memory tag: [fe]",
        r"Object at \w+, in cache": "Object at ffff88801a2b4100, in cache kmalloc-64 size: 64",
        r"PID = \d+$": "PID = 412",
        r"Address belongs to ": "Address belongs to variable gizmo_table+0x40/0x60",
        r"kfence-#\d+": "kfence-#82: 0xffff88801f0a5fe0-0xffff88801f0a5fff, size=32,",
        r"Bytes? [\d-]+ of \d+ (?:is|are) uninit": "Bytes 4-7 of 16 are uninitialized",
        r"Memory access of size": "Memory access of size 16 starts at ffff88801a2b4100",
        r"Data copied to user": "Data copied to user address 0000000020000100",
        r"value changed: ": "value changed: 0x00000000 -> 0x00000001",
        r"Reported by Kernel Concurrency": "Reported by Kernel Concurrency Sanitizer on:",
        r"Local variable description": "Local variable description: ----reply@gizmo_ioctl",
        r'comm ".{0,16}", pid ': 'comm "gizmoctl", pid 412, jiffies 4294901234',
        r"hex dump \(first": "hex dump (first 16 bytes):",
        r"(?:[0-9a-f]{2} ){1,16} +\S.{0,15}$": (
            "01 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00  ................"
        ),
        r"INFO: (?:Slab|Object|0x)": "INFO: Slab 0xffffea000068ad00 objects=32 used=32",
        rf"(?:Slab|Object|Redzone|Padding|Bytes b4) +(?:0x)?{WORD}": (
            "Object 0xffff888004a1c000 @offset=0 fp=0x0000000000000000"
        ),
        r"FIX \S+: ": "FIX kmalloc-32: Restoring Right Redzone",
    },
    shapes.UBSAN: {
        r"shift exponent ": "shift exponent 40 is too large for 32-bit type 'int'",
        r"left shift of ": "left shift of 1 by 31 places cannot be represented in type 'int'",
        r"index -?\d+ is out of range": "index 8 is out of range for type 'int [8]'",
        r"load of ": "load of value 2 is not a valid value for type '_Bool'",
        r"(?:un)?signed integer overflow": "signed integer overflow:",
        r"\S+ [-+*] \S+ cannot be represented": "2147483647 + 1 cannot be represented in type",
        r"negation of ": "negation of -2147483648 cannot be represented in type 'int':",
        r"division (?:by zero|of )": "division by zero",
        r"(?:member (?:access|call)|store to|reference binding) ": (
            "member access within null pointer of type 'struct gizmo'"
        ),
        r"for an object of type": "for an object of type 'struct gizmo'",
        r"which requires \d+ byte": "which requires 8 byte alignment",
        r"variable length array bound": "variable length array bound value 0 <= 0",
    },
}

_NOTE = either(
    seq(shapes.LABEL, many(shapes.SANITIZER), common.STORED_TRACE),
    shapes.SANITIZER,
    shapes.PAGE,
    shapes.SHADOW,
    shapes.AFTERMATH,
    odd(shapes.FRAME),
)

KASAN = Family(
    name="KASAN",
    grammar=seq(
        usual(shapes.ACCESS),
        many(shapes.SANITIZER, shapes.PAGE, shapes.AFTERMATH),
        common.DUMP_STACK,
        many(_NOTE),
        shapes.RULE,
        # Another report's opening rule looks like this one's closing rule, so notes may go on.
        rare(_NOTE, many(_NOTE), shapes.RULE),
        opt(shapes.AFTERMATH),
    ),
    preamble=frozenset({shapes.RULE}),
    reporters=r"print_report|print_address_desc|_*kasan_(?:report|check)|__asan_|check_memory_r",
    stack_start=StackStart.DUMP_STACK,
)
SANITIZER = Family(
    name="KMSAN, KCSAN or KFENCE",
    grammar=seq(
        common.STORED_TRACE,
        many(_NOTE),
        common.HELD_LOCKS,
        common.IRQ_STAMPS,
        many(shapes.SANITIZER),
        common.TASK,
        opt(common.REGISTERS, opt(common.CALL_TRACE)),
        shapes.RULE,
        opt(shapes.AFTERMATH),
    ),
    preamble=frozenset({shapes.RULE}),
    stack_start=StackStart.FIRST_LINE,
)
UBSAN = Family(
    name="UBSAN",
    grammar=seq(many(shapes.UBSAN), common.DUMP_STACK, either(shapes.RULE, shapes.END)),
    preamble=frozenset({shapes.RULE, shapes.CUT}),
    reporters=r"_*ubsan_",
    stack_start=StackStart.DUMP_STACK,
)
LEAKED_OBJECT = Family(
    name="leaked object",
    grammar=seq(many(shapes.SANITIZER), shapes.LABEL, shapes.FRAME, common.STORED_TRACE),
)
LEAK = Family(name="memory leak", grammar=seq(shapes.LEAKED_OBJECT, LEAKED_OBJECT.grammar))

BUG_TYPES = {
    "kasan": """
        slab-use-after-free use-after-free use-after-scope slab-out-of-bounds out-of-bounds
        stack-out-of-bounds global-out-of-bounds alloca-out-of-bounds vmalloc-out-of-bounds
        null-ptr-deref user-memory-access wild-memory-access invalid-access unknown-crash
        double-free invalid-free
    """,
    "kmsan": """
        uninit-value use-after-free kernel-infoleak kernel-infoleak-after-free kernel-usb-infoleak
        kernel-usb-infoleak-after-free kernel-network-infoleak
    """,
    "kfence": "use-after-free out-of-bounds invalid memory",
    "ubsan": """
        array-index-out-of-bounds shift-out-of-bounds signed-integer-overflow invalid-load
        unsigned-integer-overflow negation-overflow division-overflow null-ptr-deref
        misaligned-access object-size-mismatch alignment-assumption implicit-conversion
    """,
}
"""By kind, the words for a bug that the sanitizers print. Their headers' patterns take any word."""

_FREES = "slab_|kfree|vunmap|vfree"
_CIPHERS = r"^_*(?:crypto|aes\w*|xts|cbc|ecb|ctr|gcm|sha\d+|md5|chacha\w*|skcipher)_"
_LEAK_TRACKERS = "kmemleak|mmap|kmem|slab|alloc|create_object|idr_get|list_lru_init|pcpu_create"

HEADERS = (
    Header(
        pattern=r"BUG: KASAN: (?:double-free|invalid-free)",
        trigger="BUG:",
        example="BUG: KASAN: double-free in gizmo_release+0x19/0x40",
        kind="kasan",
        title="KASAN: invalid-free in {function}",
        skip=_FREES,
        alias="invalid-free",
        family=KASAN,
    ),
    Header(
        pattern=r"BUG: KAS[Aa][Nn]: (?P<what>[\w-]+(?: after free| of bounds access)?)",
        trigger="BUG:",
        example="BUG: KASAN: slab-use-after-free in gizmo_lookup+0x8e/0xb0",
        kind="kasan",
        title="KASAN: {what} {access} in {function}",
        alias=BAD_ACCESS,
        family=KASAN,
    ),
    Header(
        pattern=r"BUG: KMSAN: kernel-usb-infoleak",
        trigger="BUG:",
        example="BUG: KMSAN: kernel-usb-infoleak in usb_submit_urb+0x19/0x40",
        kind="kmsan",
        title="KMSAN: kernel-usb-infoleak in {function}",
        skip=USB_TRANSFERS,
        family=SANITIZER,
    ),
    Header(
        pattern=r"BUG: KMSAN: (?P<what>[\w-]+)",
        trigger="BUG:",
        example="BUG: KMSAN: uninit-value in gizmo_parse_header+0x1a4/0x2c0",
        kind="kmsan",
        title="KMSAN: {what} in {function}",
        skip=_CIPHERS,
        alias=BAD_ACCESS,
        family=SANITIZER,
    ),
    Header(
        pattern=r"BUG: KCSAN: (?P<what>data-race|assert: race) in (?P<function>[\w.]+)"
        r"(?:\+\S+)?(?: \[\w+\])?(?P<other> / \w+)?",
        trigger="BUG:",
        example="BUG: KCSAN: data-race in gizmo_get_state / gizmo_set_state",
        kind="kcsan",
        title="KCSAN: {what} in {function}{other}",
        blame=Blame.NAMED,
        family=SANITIZER,
    ),
    Header(
        pattern=r"BUG: KFENCE: (?P<what>invalid free|memory corruption)",
        trigger="BUG:",
        example="BUG: KFENCE: invalid free in gizmo_release+0x19/0x40",
        kind="kfence",
        title="KFENCE: {what} in {function}",
        skip=_FREES,
        family=SANITIZER,
    ),
    Header(
        pattern=r"BUG: KFENCE: (?P<what>[\w-]+ (?:read|write)|[\w-]+)",
        trigger="BUG:",
        example="BUG: KFENCE: out-of-bounds read in gizmo_checksum+0x2b/0x50",
        kind="kfence",
        title="KFENCE: {what} in {function}",
        alias=BAD_ACCESS,
        family=SANITIZER,
    ),
    Header(
        pattern=r"UBSAN: Undefined behaviour in",
        trigger="UBSAN",
        example="UBSAN: Undefined behaviour in drivers/misc/gizmo.c:41:9",
        kind="ubsan",
        title="UBSAN: undefined-behaviour in {function}",
        family=UBSAN,
    ),
    Header(
        pattern=r"UBSAN: array-index-out-of-bounds in",
        trigger="UBSAN",
        example="UBSAN: array-index-out-of-bounds in drivers/misc/gizmo.c:41:9",
        kind="ubsan",
        title="UBSAN: array-index-out-of-bounds in {function}",
        alias=BAD_ACCESS,
        family=UBSAN,
    ),
    Header(
        pattern=r"UBSAN: (?P<what>[\w-]+) in ",
        trigger="UBSAN",
        example="UBSAN: shift-out-of-bounds in drivers/misc/gizmo.c:40:11",
        kind="ubsan",
        title="UBSAN: {what} in {function}",
        family=UBSAN,
    ),
    # With CONFIG_UBSAN_TRAP, x86 spells the kind with spaces, and then oopses.
    Header(
        pattern=r"UBSAN: array index out of bounds at ",
        trigger="UBSAN",
        example="UBSAN: array index out of bounds at gizmo_lookup+0x19/0x40",
        kind="ubsan",
        title="UBSAN: array-index-out-of-bounds in {function}",
        alias=BAD_ACCESS,
        family=oops.BUG,
    ),
    Header(
        pattern=r"UBSAN: (?P<spaced>[a-z/ ]{1,40}?) at \S+\+0x",
        trigger="UBSAN",
        example="UBSAN: shift out of bounds at gizmo_mask+0x19/0x40",
        kind="ubsan",
        title="UBSAN: {spaced} in {function}",
        family=oops.BUG,
    ),
    Header(
        pattern=r"BUG: memory leak$",
        trigger="BUG:",
        example="BUG: memory leak",
        kind="memory-leak",
        severity="warning",
        title="memory leak in {function}",
        skip=_LEAK_TRACKERS,
        family=LEAK,
    ),
    Header(
        pattern=r"unreferenced object ",
        trigger="unreferenced object",
        example="unreferenced object 0xffff88801a2b4100 (size 64):",
        kind="memory-leak",
        severity="warning",
        title="memory leak in {function}",
        skip=_LEAK_TRACKERS,
        family=LEAKED_OBJECT,
        shape=shapes.LEAKED_OBJECT,
    ),
)
