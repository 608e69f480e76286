"""Call trace entries, as each architecture and symboliser writes them."""

import re

from oopswatch.kernel.events.crash import Frame
from oopswatch.kernel.linux.regex import lazy_regex

_NAME = r"[A-Za-z_$][\w$.]*+"
_SYMBOL = rf"\.?(?P<function>{_NAME})\+0x(?P<offset>[0-9a-f]{{1,16}})/0x(?P<size>[0-9a-f]{{1,16}})"
_MODULE = r"(?: \[(?!inline\])(?P<module>[\w-]+)(?: \w+)?\])?"
# addr2line writes `?` for what it does not know.
_PATH = r"(?:(?P<file>[\w./+-]+\.(?:[chS]|rs))|\?\?):(?:(?P<line>\d{1,9})|\?)"
# x86 before 4.10 marks stack switches on the frame's line; powerpc prints two addresses.
# Xen puts a letter for how it found the frame, and the source file of a static function.
_LEAD = r"[ \t]*+(?:<<?[A-Z#]+>>? *+)?(?:\(?\[<?[0-9a-f]{8,16}>?\] *+){0,2}"
_LEAD += r"(?:(?P<guess>\? |(?<=\] )S )|(?<=\] )[RF] )?(?:[\w/-]+\.[cSo]#)?"

_PARTS = ("guess", "function", "offset", "size", "module", "file", "line", "rest")
_NO_GUESS = "(?P<guess>)"
_NO_OFFSET = "(?P<offset>)(?P<size>)(?P<module>_){0}"

_USUAL = lazy_regex(
    r" *+(?:\[<[0-9a-f]{8,16}>\] ++)?(\? )?([A-Za-z_][A-Za-z0-9_.]*+)"
    r"\+0x([0-9a-f]{1,16})/0x([0-9a-f]{1,16})(?: \[(?!inline)([a-z0-9_]+)\])?"
)
_RAW = lazy_regex(rf"{_LEAD}\(?{_SYMBOL}\)?{_MODULE}(?: \(?{_PATH})?(?P<rest>.*)")
# scripts/decode_stacktrace.sh drops the offset, and syzkaller's inlined frames never had one.
_DECODED = lazy_regex(
    rf"{_LEAD}(?:\(inlined by\) |{_NAME} from )?(?P<function>{_NAME}) "
    rf"(?P<open>\(|at )?{_PATH}(?P<rest>.*){_NO_OFFSET}"
)
# arm prints "callee from caller", with addresses and brackets before 5.18.
_ARM = lazy_regex(
    rf"[ \t]*+(?:\[<\w+>\] \()?(?P<callee>{_NAME})\S*(?: \[[\w-]+\])?\)? from (?:\[<\w+>\] \()?"
    rf"{_SYMBOL}{_MODULE}(?: {_PATH})?(?P<rest>.*){_NO_GUESS}"
)
_ADDRESS = lazy_regex(rf"{_LEAD}(?:(?P<address>0x[0-9a-f]+)\)?|\(null\))(?: \(unreliable\))? *$")
_ANYWHERE = lazy_regex(rf"(?<![\w$.]){_SYMBOL}{_MODULE}(?: \(?{_PATH})?(?P<rest>){_NO_GUESS}")
_DECODED_ANYWHERE = lazy_regex(
    rf"[: ](?!at |in )(?P<function>{_NAME}) \(?{_PATH}(?P<rest>.*){_NO_GUESS}{_NO_OFFSET}"
)
# crash(8) prints no offset in a frame, and a decimal one for the program counter.
_DEBUGGER = lazy_regex(rf" *#\d+ \[[0-9a-f]+\] ({_NAME}) at [0-9a-f]+(?: \[([\w-]+)\])? *$")
_EXCEPTION = lazy_regex(rf" *\[exception RIP: ({_NAME})\+(\d{{1,9}})\]")
_GOES_ON_AS_PROSE = lazy_regex(r":\D")
_TRAILING_MODULE = lazy_regex(r"(?:\)|^) ([a-z][\w-]+) *$")


def usual_frame(text: str) -> Frame | None:
    """A short cut for `parse_frame`: most frames are just as today's kernels print them."""
    if not (found := _USUAL.fullmatch(text)):
        return None
    guess, name, offset, size, module = found.groups()
    return Frame(name, int(offset, 16), int(size, 16), module, None, None, False, not guess)


def parse_frame(text: str) -> Frame | None:
    """The frame that a whole line stands for, if it is one."""
    if "+0x" in text:
        match = _ARM.match(text) if " from " in text else None
        if match := match or _RAW.match(text):
            return _frame(match)
    elif "] " in text and (found := _DEBUGGER.match(text)):
        return Frame(found[1], module=found[2])
    if (
        ":" in text
        and ("." in text or "??" in text)
        and (match := _DECODED.match(text))
        and not _GOES_ON_AS_PROSE.match(match["rest"])
        and (match["open"] == "(" or match["rest"].strip() == "[inline]" or text[0] in " \t")
    ):
        return _frame(match)
    return None


def bare_address(text: str) -> str | None:
    """The address in a call trace entry that the kernel had no symbol for."""
    found = _ADDRESS.match(text)
    return (found["address"] or "0x0") if found else None


def arm_callee(text: str) -> Frame | None:
    """The function that an arm frame line returns from."""
    match = _ARM.match(text)
    return Frame(match["callee"]) if match else None


def find_symbol(text: str) -> Frame | None:
    """The first code location named anywhere in a line, such as the one after `RIP:`."""
    if "[exception" in text and (found := _EXCEPTION.match(text)):
        return Frame(found[1], int(found[2]))
    match = ("+0x" in text and _ANYWHERE.search(text)) or _DECODED_ANYWHERE.search(text)
    return _frame(match) if match else None


def _frame(match: re.Match[str]) -> Frame:
    guess, function, offset, size, module, file, line, rest = match.group(*_PARTS)
    if rest and not module and rest[-1] != "]" and (trailing := _TRAILING_MODULE.search(rest)):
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
        not (guess or "(unreliable)" in rest or match.string.lstrip()[:3] == "([<"),
    )
