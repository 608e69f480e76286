"""One incident is one crash: which headers only follow from an earlier one."""

from oopswatch.kernel.dump import Dump, Origin
from oopswatch.kernel.evidence import is_unproven
from oopswatch.kernel.grammars import OOPSES, Grammar
from oopswatch.kernel.kinds import HEADLESS, KINDS
from oopswatch.kernel.record import Record

_VICTIMS = {"kill init": "1", "kill the idle task": "0"}
"""Words of a panic, and the PID whose death gives them."""

_CAUSES = {
    "Fatal exception": OOPSES | {Grammar.RUST},
    "panic_on_warn": {Grammar.WARN, Grammar.KASAN, Grammar.UBSAN, Grammar.SANITIZER},
    "hung_task": {Grammar.HUNG_TASK},
    "softlockup": {Grammar.LOCKUP},
    "LOCKUP": {Grammar.LOCKUP},
    "RCU Stall": {Grammar.RCU_STALL},
}
"""Words of a panic, and the dumps that lead to it."""


def panic_causality(crash: Origin, latest: Dump, panicked: bool, panic: Record) -> int:
    """How strongly a panic follows from a crash whose latest dump is given; 0 if it does not."""
    if is_unproven(latest) or panic.header is None:
        return 0
    kind = (crash.header or HEADLESS).kind
    same_caller = panic.caller is not None and panic.caller == latest.caller
    if kind in panic.header.follows:
        expected = any(
            words in panic.text and crash.grammar in causes for words, causes in _CAUSES.items()
        )
        return 1 + (not panicked) + 2 * same_caller + 4 * expected
    killed = any(words in panic.text and latest.pid == pid for words, pid in _VICTIMS.items())
    return int(KINDS[kind] == "error" and kind != "panic" and (killed or same_caller))


def is_sequel(crash: Origin, latest: Dump, record: Record) -> bool:
    """Whether a header other than a panic's carries on from the crash just before it."""
    if crash.header is None or record.header is None or record.caller != latest.caller:
        return False
    if not record.header.follows.isdisjoint((crash.header.kind, crash.function)):
        return True
    # Lockdep follows a corrupt lock's pointers while it prints, and oopses on them.
    was_printing = crash.grammar is Grammar.LOCKDEP and not latest.ended
    return was_printing and record.caller is not None and record.header.grammar in OOPSES
