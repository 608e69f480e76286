"""Step 2: take a line out of whatever wrapped it."""

import re
from dataclasses import replace

from oopswatch.kernel.classify import classify, without_groups
from oopswatch.kernel.jsonlines import Entry, json_entry
from oopswatch.kernel.prefix import PrefixLearner
from oopswatch.kernel.record import Record
from oopswatch.kernel.scan import Line
from oopswatch.kernel.shapes import Shape

_CALLER = r"\[ *(?P<caller>[TC]\d{1,9})\]"
_VENDOR_COLUMNS = (
    r" (?P<irq>[I ])\[(?P<cpu>\d+):[^\]]{15,20}: *(?P<pid>\d+)\] ?",  # Samsung
    r" c(?P<cpu>\d{1,2}) {1,6}(?P<pid>\d{1,7}) (?P<irq>)",  # Pixel
    r"(?: ?<\d>)?[ .-]\((?P<cpu>\d{1,2})\)\[(?P<pid>\d{1,7}):[^\]]{1,16}\](?P<irq>)",  # MediaTek
)
"""What Android's kernels print instead of a caller id."""

_VENDOR = "|".join(map(without_groups, _VENDOR_COLUMNS))
_STAMP = re.compile(
    rf"\[ *(?P<uptime>\d{{1,10}}\.\d{{3,9}})\](?:{_CALLER} ?|(?P<vendor>{_VENDOR})| ?)"
)
_KMSG = re.compile(
    r"(?:\d+\.\d[^,]{0,60},)?(?P<priority>\d{1,4}),\d+,(?P<us>\d{1,18}),[-c+](?P<more>,[^;]{0,200})?;"
)
_KMSG_CALLER = re.compile(r"caller=([TC]\d+)")

_DATE = (
    r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|(?:\w{2,4}\.? +)?[^\W\d]{3,5}\.? +\d\d? |\w{3} \d{4}-\d\d-\d\d )"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d| [A-Z]{3,4}(?= \S+ \S+: ))?(?: \d{4})?"
)
_WHEN = rf"(?:{_DATE}|\d{{9,10}}\.\d{{6}}|\[ *\d+\.\d+\](?: <[ \d.]+>)?)"
_LEVELS = "emerg|alert|crit|err|warn|warning|notice|info|debug"
_FACILITY = rf"(?:[a-z0-9]+\.[a-z]+|(?i:{_LEVELS}))"
_SYSLOG = re.compile(
    rf"(?:<\d+>(?:1 )?)?{_WHEN} (?:(?!{_FACILITY} kernel:|kernel:)(?P<host>[\w.:-]+) )?"
    rf"(?:{_FACILITY} )?(?:kernel(?:\[\d*\])?:|kernel - - -|(?=[\w./@-]+\[\d+\]: )) ?"
)
_LOGCAT = re.compile(
    r"\d\d-\d\d \d\d:\d\d:\d\d\.\d+ +(?P<pid>\d+) +\d+ [VDIWEF] (?P<tag>[^:]{0,40}?) {0,8}: ?"
)
_KNOWN_PREFIX = re.compile(
    "|".join(
        (
            r"\s*(?:> ?)+(?![0-9a-f]{8,16}:)",  # quoted mail, but not KASAN's marked row
            r"<(?P<priority>\d{1,3})>",  # dmesg -r, pstore
            rf"(?:(?P<node>\S+): )?(?P<facility>[a-z0-9]+) *: *(?:{_LEVELS}) *: ",  # dmesg -x
            r"\[[^\[\]]{0,24}\d:\d\d[^\[\]]{0,24}\]:? ?",  # dmesg -T and -H, in any locale
            r"\[ *(?:\d+\.\d+ *)?(?:\+\d+\.\d+|< *\d+\.\d+>)\] ?",  # dmesg -H and -d
            rf"{_DATE} ?",
            r"(?:[\w.-]* )?kernel: ?",
            rf"{_CALLER} ?",
            r"std(?:out|err) [FP] ",  # CRI
            r" *MESSAGE=",  # journalctl -o export and -o verbose
        )
    )
)
_MAX_PREFIXES = 6
_CONTROL = re.compile(r"\x1b\[[0-9;?]*+[@-~]|\x1b[()][A-Z0-9]|\x1b.|[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_LINE_ENDS = ("^M", "#015", "<br>", "<br/>")
_SPELT_CONTROL = re.compile(
    rf"\^\[\[[0-9;]{{0,20}}[mK]|(?:{'|'.join(map(re.escape, _LINE_ENDS))})$"
)
"""As `cat -v`, syslog and web pages write them."""
_NEWLINE = re.compile(r"\\x0a|#012")
_ESCAPE = re.compile(r"\\x([0-9a-f]{2})|#0(11)")
_KERNEL_FACILITY_ENDS = 8
_CHATTER = Shape.CHATTER


class Unwrapper:
    """Turns lines into classified records. It learns the one prefix it does not know."""

    def __init__(self) -> None:
        self._learner = PrefixLearner()

    def unwrap(self, line: Line) -> list[Record]:
        """One record, or several if the line holds several messages."""
        data, number, position, end = line
        text = raw = data.decode(errors="replace")
        if not text.isprintable():
            text = _CONTROL.sub("", text).replace("\xa0", " ")
        if text.endswith(_LINE_ENDS) or "^[[" in text:
            text = _SPELT_CONTROL.sub("", text)
        stamp = _STAMP.match(text)
        if stamp and not stamp["vendor"] and not _holds_more(rest := text[stamp.end() :]):
            record = Record(raw, number, position, end, rest, "", float(stamp[1]), stamp[2])
            classify(record)
            if self._learner.knows_one or record.header or record.shape is _CHATTER:
                self._learner.apply(record)
            return [record]
        record = Record(raw, number, position, end, text)
        entry = json_entry(text)
        from_kernel = _peel(record) if entry is None else _take_entry(record, entry)
        records = _split(record)
        if from_kernel:
            for each in records:
                classify(each)
                self._learner.apply(each)
        return records


def _holds_more(text: str) -> bool:
    """Whether more than the kernel's words may follow a timestamp."""
    return (
        "\\x" in text
        or "#01" in text
        or "kernel:" in text
        or ("]" in text and _STAMP.search(text) is not None)
    )


def _peel(record: Record) -> bool:
    """Strip the prefixes, outermost first. False if they show that user space wrote the line."""
    line = text = record.text
    from_kernel = True
    for _ in range(_MAX_PREFIXES):
        if found := _KMSG.match(text):
            record.uptime_s = int(found["us"]) / 1e6
            caller = _KMSG_CALLER.search(found["more"] or "")
            record.caller = caller[1] if caller else None
            record.wrapper, record.text = (
                line[: len(line) - len(text) + found.end()],
                text[found.end() :],
            )
            return int(found["priority"]) < _KERNEL_FACILITY_ENDS
        if found := _SYSLOG.match(text):
            record.host = record.host or found["host"]
            if stamp := _STAMP.match(text):
                record.uptime_s = float(stamp["uptime"])
        elif found := _LOGCAT.match(text):
            from_kernel &= found["pid"] == "0" or found["tag"].lower() == "kernel"
            if found["tag"].lower() not in ("", "kernel"):
                # logd makes a tag of a kernel message's first word.
                record.wrapper = line[: found.start("tag")]
                record.text = f"{found['tag']}: {text[found.end() :]}"
                return from_kernel
        elif found := _KNOWN_PREFIX.match(text):
            record.host = record.host or found["node"]
            record.caller = found["caller"] or record.caller
            from_kernel &= int(found["priority"] or 0) < _KERNEL_FACILITY_ENDS
            from_kernel &= found["facility"] in (None, "kern")
        else:
            break
        text = text[found.end() :]
    # The kernel's timestamp ends any prefix, known or not, and a login prompt too.
    stamp = _STAMP.search(text)
    cut = len(line) - len(text)
    if stamp and not (stamp.start() and record.caller):
        record.wrapper = line[: cut + stamp.start()]
        _take_stamp(record, stamp)
        text = text[stamp.end() :]
    else:
        record.wrapper = line[:cut]
    is_quoted = record.wrapper.endswith('"') and text.endswith('"')
    record.text = text[:-1] if is_quoted else text
    return from_kernel


def _take_stamp(record: Record, stamp: re.Match[str]) -> None:
    record.uptime_s = float(stamp["uptime"])
    record.caller = stamp["caller"]
    for pattern in _VENDOR_COLUMNS if stamp["vendor"] else ():
        if found := re.match(pattern, stamp["vendor"]):
            in_task = found["irq"] != "I" and found["pid"] != "0"
            record.caller = f"T{found['pid']}" if in_task else f"C{found['cpu']}"


def _take_entry(record: Record, entry: Entry) -> bool:
    record.text = _CONTROL.sub("", entry.message.rstrip("\r\n").replace("\n", "#012"))
    from_kernel = _peel(record)
    record.host, record.boot_id, record.wrapper = entry.host, entry.boot_id, entry.time or "{}"
    if entry.uptime_s is not None:
        record.uptime_s = entry.uptime_s
    return from_kernel and entry.from_kernel


def _split(record: Record) -> list[Record]:
    """Part the lines of one escaped record, and messages that began before the last one ended."""
    if not _holds_more(record.text):
        return [record]
    records = []
    for text in _NEWLINE.split(record.text):
        current = replace(record, text=text)
        start = 0
        for stamp in _STAMP.finditer(text):
            if piece := text[start : stamp.start()].rstrip():
                records.append(replace(current, text=piece))
            _take_stamp(current, stamp)
            start = stamp.end()
        current.text = _ESCAPE.sub(_unescape, text[start:])
        records.append(current)
    return records


def _unescape(escape: re.Match[str]) -> str:
    character = "\t" if escape[2] else chr(int(escape[1], 16))
    return character if character in "\t\\" else escape[0]
