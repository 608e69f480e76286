"""Take a line out of whatever wrapped it."""

import re
from dataclasses import dataclass, replace

from oopswatch.kernel.lex.json_lines import USUAL_FIELDS, JsonEntry, JsonFields, json_entry
from oopswatch.kernel.linux.regex import lazy_regex, without_groups

_CALLER = r"\[ *(?P<caller>[TC]\d{1,9})\]"
_VENDOR_COLUMNS = (
    r" (?P<irq>[I ])\[(?P<cpu>\d+):[^\]]{15,20}: *(?P<pid>\d+)\] ?",  # Samsung
    r" c(?P<cpu>\d{1,2}) {1,6}(?P<pid>\d{1,7}) (?P<irq>)",  # Pixel
    r"(?: ?<\d>)?[ .-]\((?P<cpu>\d{1,2})\)\[(?P<pid>\d{1,7}):[^\]]{1,16}\](?P<irq>)",  # MediaTek
)
"""What Android's kernels print instead of a caller id."""

_VENDOR = "|".join(map(without_groups, _VENDOR_COLUMNS))
_STAMP = lazy_regex(
    rf"\[ *(?P<uptime>\d{{1,12}}\.\d{{3,9}})\](?!\[ *$)"
    rf"(?:{_CALLER} ?|(?P<vendor>{_VENDOR})| ?)"
)
_KMSG = lazy_regex(
    r"(?:\d+\.\d[^,]{0,60},)?(?P<priority>\d{1,4}),\d+,(?P<us>\d{1,18}),[-c+](?P<more>,[^;]{0,200})?;"
)
_KMSG_CALLER = lazy_regex(r"caller=([TC]\d+)")

_DATE = (
    r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|(?:\w{2,4}\.? +)?[^\W\d]{3,5}\.? +\d\d? |\w{3} \d{4}-\d\d-\d\d )"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d| [A-Z]{3,4}(?= \S+ \S+: ))?(?: \d{4})?"
)
_WHEN = rf"(?:{_DATE}|\d{{9,10}}\.\d{{6}}|\[ *\d+\.\d+\](?: <[ \d.]+>)?)"
_LEVELS = "emerg|alert|crit|err|warn|warning|notice|info|debug"
_FACILITY = rf"(?:[a-z0-9]+\.[a-z]+|(?i:{_LEVELS}))"
_SYSLOG = lazy_regex(
    rf"(?:<\d+>(?:1 )?)?{_WHEN} (?:(?!{_FACILITY} kernel:|kernel:)(?P<host>[\w.:-]+) )?"
    rf"(?:{_FACILITY} )?(?:kernel(?:\[\d*\])?:|kernel - - -|unknown:|(?=[\w./@-]+\[\d+\]: )) ?"
)
_LOGCAT = lazy_regex(
    r"\d\d-\d\d \d\d:\d\d:\d\d\.\d+ +(?P<pid>\d+) +\d+ [VDIWEF] (?P<tag>[^:]{0,40}?) {0,8}: ?"
)
_SYSLOG_AT_END = lazy_regex(rf"{without_groups(_SYSLOG.pattern)}$")
_QUOTE = r"\s*(?:> ?)+(?![0-9a-f]{8,16}:)"
"""Of quoted mail, but not the mark on a row of KASAN's shadow memory."""
_LEADING_QUOTE = lazy_regex(f"^{_QUOTE}")
_KNOWN_PREFIX = lazy_regex(
    "|".join(
        (
            _QUOTE,
            r"<(?P<priority>\d{1,3})>",  # dmesg -r, pstore
            r"(?P<xen>\(XEN\)) ?",
            r"<[cd]>",  # the levels "continued" and "default", before 3.5
            rf"(?P<sender>[\w.:-]+) (?={without_groups(_KMSG.pattern)})",  # netconsole in syslog
            # dmesg -x, and Talos
            rf" {{0,8}}(?:(?P<node>\S+): )?(?P<facility>[a-z0-9]+) *: *(?:{_LEVELS}) *: ",
            r"\[[^\[\]]{0,24}\d:\d\d[^\[\]]{0,24}\]:? ?",  # dmesg -T and -H, in any locale
            r"\[ *(?:\d+\.\d+ *)?(?:\+\d+\.\d+|< *\d+\.\d+>)\] ?",  # dmesg -H and -d
            rf"{_DATE} ?",
            r"(?:[\w.-]* )?kernel: ?",
            rf"{_CALLER} ?",
            r"\d{1,10}\.\d{6}: +<\d>",  # Qualcomm's dump parser
            r"std(?:out|err) [FP] ",  # CRI
            r" *MESSAGE=",  # journalctl -o export and -o verbose
        )
    )
)
_XEN = "XEN"
"""Stands for a caller id on the lines of the hypervisor."""
_MAX_PREFIXES = 6
_OPENING_CHARS = 16
_CONTROL = lazy_regex(r"\x1b\[[0-9;?]*+[@-~]|\x1b[()][A-Z0-9]|\x1b.|[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_LINE_ENDS = ("^M", "#015", "<br>", "<br/>")
_SPELT_CONTROL = lazy_regex(
    rf"\^\[\[[0-9;]{{0,20}}[mK]|(?:{'|'.join(map(re.escape, _LINE_ENDS))})$"
)
"""As `cat -v`, syslog and web pages write them."""
_NEWLINE = lazy_regex(r"\\x0a|#012")
_ESCAPE = lazy_regex(r"\\x([0-9a-f]{2})|#0(11)")
_KERNEL_FACILITY_ENDS = 8
PLAIN_STAMP = lazy_regex(
    rf"\[ *(\d{{1,12}}\.\d{{3,9}})\](?:\[ *([TC]\d{{1,9}})\]|(?!{_VENDOR})) ?((?s:.*))"
)
"""The uptime, caller id and text of a line as the console prints it."""
ANY_WRAPPER = lazy_regex(
    "|".join(without_groups(each.pattern) for each in (_KMSG, _SYSLOG, _LOGCAT, _KNOWN_PREFIX))
    + r'|(?:- |data: )?\{|\s*"'
)


@dataclass(slots=True)
class ConsoleMessage:
    """One message of a line, filled in as the line's wrappers are removed."""

    text: str
    wrapper: str = ""
    uptime_s: float | None = None
    caller: str | None = None
    host: str | None = None
    boot_id: str | None = None
    from_kernel: bool = True
    """False if the wrappers show that user space wrote it."""
    column: int = 0
    """Where it starts in the line. No two messages of a line have the same."""


def is_plain(text: str) -> bool:
    """Whether what follows a `PLAIN_STAMP` is the kernel's own words, with nothing to unwrap."""
    return text.isprintable() and not (
        text.endswith(_LINE_ENDS) or "^[" in text or _holds_more(text)
    )


def unwrap(line: str, json_fields: JsonFields = USUAL_FIELDS) -> list[ConsoleMessage]:
    """The messages in a line: one, unless it holds escaped newlines or a newline was lost."""
    text = _printable(line)
    stamp = PLAIN_STAMP.match(text)
    if stamp and not _holds_more(stamp[3]):
        return [ConsoleMessage(stamp[3], "", float(stamp[1]), stamp[2])]
    message = ConsoleMessage(text)
    entry = json_entry(text, json_fields)
    message.from_kernel = _peel(message) if entry is None else _take_entry(message, entry)
    return split_messages(message, line)


def unquote(line: str) -> str:
    """The printable text of a line, without the marks of quoted mail."""
    return _LEADING_QUOTE.sub("", _printable(line))


def ends_in_syslog_prefix(text: str) -> bool:
    """Whether the text ends as a line of a syslog file starts."""
    return _SYSLOG_AT_END.search(text.rstrip()) is not None


def _printable(text: str) -> str:
    if not text.isprintable():
        text = _CONTROL.sub("", text).replace("\xa0", " ")
    if text.endswith(_LINE_ENDS) or "^[[" in text:
        text = _SPELT_CONTROL.sub("", text)
    return text


def _holds_more(text: str) -> bool:
    """Whether more than the kernel's words may follow a timestamp."""
    return (
        "\\x" in text
        or "#01" in text
        or "kernel:" in text
        or ("]" in text and _STAMP.search(text) is not None)
    )


def _peel(message: ConsoleMessage) -> bool:
    """Strip the prefixes, outermost first. False if they show that user space wrote the line."""
    line = text = message.text
    from_kernel = True
    for _ in range(_MAX_PREFIXES):
        if found := _KMSG.match(text):
            message.uptime_s = int(found["us"]) / 1e6
            caller = _KMSG_CALLER.search(found["more"] or "")
            message.caller = caller[1] if caller else None
            message.wrapper, message.text = (
                line[: len(line) - len(text) + found.end()],
                text[found.end() :],
            )
            return int(found["priority"]) < _KERNEL_FACILITY_ENDS
        if found := _SYSLOG.match(text):
            message.host = message.host or found["host"]
            if stamp := _STAMP.match(text):
                message.uptime_s = float(stamp["uptime"])
        elif found := _LOGCAT.match(text):
            from_kernel &= found["pid"] == "0" or found["tag"].lower() == "kernel"
            if found["tag"].lower() not in ("", "kernel"):
                # logd makes a tag of a kernel message's first word.
                message.wrapper = line[: found.start("tag")]
                message.text = f"{found['tag']}: {text[found.end() :]}"
                return from_kernel
        elif found := _KNOWN_PREFIX.match(text):
            message.host = message.host or found["node"] or found["sender"]
            message.caller = found["caller"] or (found["xen"] and _XEN) or message.caller
            from_kernel &= int(found["priority"] or 0) < _KERNEL_FACILITY_ENDS
            from_kernel &= found["facility"] in (None, "kern")
        else:
            break
        text = text[found.end() :]
    # The kernel's timestamp ends any prefix, known or not, and a login prompt too.
    stamp = _STAMP.search(text)
    cut = len(line) - len(text)
    if stamp and not (stamp.start() and message.caller):
        message.wrapper = line[: cut + stamp.start()]
        _take_stamp(message, stamp)
        text = text[stamp.end() :]
    else:
        message.wrapper = line[:cut]
    is_quoted = message.wrapper.endswith('"') and text.endswith('"')
    message.text = text[:-1] if is_quoted else text
    return from_kernel


def _take_stamp(message: ConsoleMessage, stamp: re.Match[str]) -> None:
    message.uptime_s = float(stamp["uptime"])
    message.caller = stamp["caller"] or (_XEN if message.caller == _XEN else None)
    for pattern in _VENDOR_COLUMNS if stamp["vendor"] else ():
        if found := re.match(pattern, stamp["vendor"]):
            in_task = found["irq"] != "I" and found["pid"] != "0"
            message.caller = f"T{found['pid']}" if in_task else f"C{found['cpu']}"


def _take_entry(message: ConsoleMessage, entry: JsonEntry) -> bool:
    message.text = _CONTROL.sub("", entry.message.rstrip("\r\n").replace("\n", "#012"))
    from_kernel = _peel(message)
    message.host, message.boot_id, message.wrapper = entry.host, entry.boot_id, entry.time or "{}"
    if entry.uptime_s is not None:
        message.uptime_s = entry.uptime_s
    return from_kernel and entry.from_kernel


def split_messages(message: ConsoleMessage, line: str) -> list[ConsoleMessage]:
    """Part the lines of one escaped message, and messages that began before the last one ended."""
    if not _holds_more(message.text):
        return [message]
    pieces: list[tuple[str, ConsoleMessage]] = []
    for text in _NEWLINE.split(message.text):
        current, start, opening = replace(message), 0, text[:_OPENING_CHARS]
        for stamp in _STAMP.finditer(text):
            piece = text[start : stamp.start()].rstrip()
            if piece := _SYSLOG_AT_END.sub("", piece).rstrip() if message.host else piece:
                pieces.append((opening, replace(current, text=piece)))
            _take_stamp(current, stamp)
            start, opening = stamp.end(), stamp[0]
        current.text = _ESCAPE.sub(_unescape, text[start:])
        pieces.append((opening, current))
    column = 0
    for done, (opening, each) in enumerate(pieces[1:], 1):
        # The bound leaves a column for each later piece, whatever escapes did to the text.
        found = line.find(opening, column + 1, len(line) - (len(pieces) - done - 1))
        each.column = column = max(found, column + 1)
    return [each for _, each in pieces]


def _unescape(escape: re.Match[str]) -> str:
    character = "\t" if escape[2] else chr(int(escape[1], 16))
    return character if character in "\t\\" else escape[0]
