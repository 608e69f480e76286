"""The literals that make a line worth a closer look."""

from ahocorasick_rs import BytesAhoCorasick, MatchKind

# Every line that starts a crash, a boot or a shutdown holds one of these. None spans ": ", where
# dmesg puts its colour codes. The search is several times as fast if each starts with three bytes
# that are rare in ordinary text.
TRIGGERS = (
    *(b"BUG", b"WARNING", b"INFO", b"UBSAN", b"PANIC", b"Kernel panic", b"panicked at"),
    *(b"Unable to handle", b"NULL pointer", b"Unhandled ", b"Alignment trap", b"CFI failure"),
    *(b"general protection f", b"Insufficient stack", b"---[ end trace", b"suspicious RCU"),
    *(b"[#%d" % first_digit for first_digit in range(1, 10)),
    *(b"for more than", b"LOCKUP", b"unreferenced object", b"to become free", b"Busy inodes"),
    *(b"file count is", b"oom-killer", b"Kill", b"allocation failure", b"vmalloc error"),
    *(b"Division by", b"Kernel stack ov", b"pagealloc"),
    *(b"Xid", b"Hardware Error", b"EDAC MC", b"SError Interrupt"),
    *(b"Linux version", b"Restarting system", b"Power down", b"System halted"),
    *(b"Starting new kernel", b"systemd-shutdown", b"Part"),
    # The journal's JSON spells a message with odd bytes in numbers, which hide the others.
    *(b'MESSAGE":[', b'MESSAGE" : ['),
)

# Only a leftmost match kind enables the SIMD prefilter, which is ten times as fast.
_search = BytesAhoCorasick(TRIGGERS, matchkind=MatchKind.LeftmostFirst).find_matches_as_indexes


def find_triggers(data: bytes) -> list[int]:
    """Where each trigger starts."""
    return [start for _, start, _ in _search(data)]


def has_trigger(data: bytes) -> bool:
    """Whether there is any."""
    return bool(_search(data))
