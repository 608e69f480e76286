"""Call trace entries, as each architecture and symboliser writes them."""

import re
from functools import lru_cache

from oopswatch.kernel.crash import Frame

_CACHED = 4096
"""The same few hundred frames come again and again on one console."""

_NAME = r"[A-Za-z_$][\w$.]*+"
_SYMBOL = rf"\.?(?P<function>{_NAME})\+0x(?P<offset>[0-9a-f]{{1,16}})/0x(?P<size>[0-9a-f]{{1,16}})"
_MODULE = r"(?: \[(?!inline\])(?P<module>[\w-]+)(?: \w+)?\])?"
# addr2line writes `?` for what it does not know.
_PATH = r"(?:(?P<file>[\w./+-]+\.(?:[chS]|rs))|\?\?):(?:(?P<line>\d{1,9})|\?)"
# x86 before 4.10 marks stack switches on the frame's line; powerpc prints two addresses.
_LEAD = r"[ \t]*+(?:<<?[A-Z#]+>>? *+)?(?:\(?\[<?[0-9a-f]{8,16}>?\] *+){0,2}(?P<guess>\? )?"

_PARTS = ("guess", "function", "offset", "size", "module", "file", "line", "rest")
_NO_GUESS = "(?P<guess>)"
_NO_OFFSET = "(?P<offset>)(?P<size>)(?P<module>_){0}"

_RAW = re.compile(rf"{_LEAD}\(?{_SYMBOL}\)?{_MODULE}(?: \(?{_PATH})?(?P<rest>.*)")
# scripts/decode_stacktrace.sh drops the offset, and syzkaller's inlined frames never had one.
_DECODED = re.compile(
    rf"{_LEAD}(?:\(inlined by\) |{_NAME} from )?(?P<function>{_NAME}) "
    rf"(?P<open>\(|at )?{_PATH}(?P<rest>.*){_NO_OFFSET}"
)
# arm prints "callee from caller", with addresses and brackets before 5.18.
_ARM = re.compile(
    rf"[ \t]*+(?:\[<\w+>\] \()?(?P<callee>{_NAME})\S*(?: \[[\w-]+\])?\)? from (?:\[<\w+>\] \()?"
    rf"{_SYMBOL}{_MODULE}(?: {_PATH})?(?P<rest>.*){_NO_GUESS}"
)
_ADDRESS = re.compile(rf"{_LEAD}(?:0x[0-9a-f]+\)?|\(null\))(?: \(unreliable\))? *$")
_ANYWHERE = re.compile(rf"(?<![\w$.]){_SYMBOL}{_MODULE}(?: \(?{_PATH})?(?P<rest>){_NO_GUESS}")
_DECODED_ANYWHERE = re.compile(
    rf"[: ](?!at |in )(?P<function>{_NAME}) \(?{_PATH}(?P<rest>.*){_NO_GUESS}{_NO_OFFSET}"
)
_GOES_ON_AS_PROSE = re.compile(r":\D")
_TRAILING_MODULE = re.compile(r"\) ([\w-]+) *$")

_COMPILER_SUFFIX = re.compile(r"[.$].*|_noprof$")

_BOTTOM = re.compile(
    r"entry_(?:SYSCALL|SYSENTER|INT80)|asm_int80_emulation|system_call(?!_exception)|tracesys"
    r"|ret_from_(?:fork|kernel_\w*thread|syscall|exception)$|ret_from_fork_asm|return_from_SYSCALL"
    r"|sysenter_(?:do_call|past_esp|flags_fixed)|syscall_call|ia32_sysret|kernel_thread_helper"
    r"|secondary_startup|common_startup_64|startup_32_smp|rewind_stack|retint_user|stub_\w+$"
    r"|el0t?_(?:\d+_)?(?:sync|irq)$|el0_svc_naked|__sys_trace_return|ret_fast_syscall|work_pending"
    r"|__(?:primary|secondary)_switched|start_kernel_thread|start_secondary_prolog|syscall_exit$"
    r"|syscall_common|handle_sys(?:call)?$|kernel_thread_starter|sysc_\w+$"
)


def parse_frame(text: str) -> Frame | None:
    """The frame that a whole line stands for, if it is one."""
    if "+0x" in text:
        match = _ARM.match(text) if " from " in text else None
        if match := match or _RAW.match(text):
            return _frame(match)
    if (
        ":" in text
        and (match := _DECODED.match(text))
        and not _GOES_ON_AS_PROSE.match(match["rest"])
        and (match["open"] == "(" or match["rest"].strip() == "[inline]" or text[0] in " \t")
    ):
        return _frame(match)
    return None


def is_bare_address(text: str) -> bool:
    """Whether the line is a call trace entry that the kernel had no symbol for."""
    return _ADDRESS.match(text) is not None


def arm_callee(text: str) -> Frame | None:
    """The function that an arm frame line returns from."""
    match = _ARM.match(text) if " from " in text else None
    return Frame(match["callee"]) if match else None


def find_symbol(text: str) -> Frame | None:
    """The first code location named anywhere in a line, such as the one after `RIP:`."""
    match = ("+0x" in text and _ANYWHERE.search(text)) or _DECODED_ANYWHERE.search(text)
    return _frame(match) if match else None


@lru_cache(maxsize=_CACHED)
def plain_name(function: str) -> str:
    """Without what compilers append, such as `.isra.0` or `.cold`."""
    return _COMPILER_SUFFIX.sub("", function)


@lru_cache(maxsize=_CACHED)
def is_bottom(function: str) -> bool:
    """Whether a stack ends here: at the entry from user mode, or at the start of a thread."""
    return _BOTTOM.match(function) is not None


def _frame(match: re.Match[str]) -> Frame:
    guess, function, offset, size, module, file, line, rest = match.group(*_PARTS)
    if file and not module and (trailing := _TRAILING_MODULE.search(rest)):
        module = trailing[1]
    return Frame(
        function,
        int(offset, 16) if offset else None,
        int(size, 16) if size else None,
        module,
        file,
        int(line) if line else None,
        "[inline]" in rest,
        # s390 puts a doubtful entry in parentheses.
        not (guess or "(unreliable)" in rest or match.string.lstrip().startswith("([<")),
    )
