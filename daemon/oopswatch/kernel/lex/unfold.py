"""Tell whether a line is the rest of the one before, which a mail program or a terminal folded.

A serial console also has lines without a timestamp, written by user space. So a first fold must be
proved by what the two lines say. From then on the log is known to be folded, and less is needed.
"""

from msgspec.structs import replace

from oopswatch.kernel.lex.classify import Classifier
from oopswatch.kernel.lex.infer_prefix import PrefixLearner
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.lex.unwrap import ends_in_syslog_prefix, unquote
from oopswatch.kernel.limits import MAX_LINE_BYTES
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.linux.schema import Oops

_QUOTED_PRINTABLE_COLUMNS = 76
_MIN_COLUMN = 60
TERMINAL_COLUMNS = 80
_MAX_COLUMN = 120
"""Mail programs and editors fold between the two limits."""

_REST_OF_REPORT_LINE = lazy_regex(
    r".{0,80}\+0x[0-9a-f]+/0x|0x[0-9a-f]{8}|(?:\w{2,8}[:=] ?|x\d : )?[0-9a-f]{16}\b"
    r"|[0-9a-f]{8}\b(?!-)"
    r"|(?:<?[0-9a-f]{2}>? ){3}|\[[\w-]+(?: \w{40})?\]$|(?:\d+ )?seconds\.|\S+\.[chS]:\d"
    r"|(?:[A-Z] +)*\(?\d+\.\d+\.\d+\S*(?: #|\)$)|#\d|\[#\d|(?:Not )?[Tt]ainted"
    r"|.{0,70}(?:\d\d/\d\d/\d{4}|\(DT\)|\]---)$|\(unreliable\)"
)
_UNFINISHED = lazy_regex(
    r"(?:\b(?:at|in|on|to|of|for|from|address|than|BIOS):?|\w[,=]|at: \[<\w+>\]) ?$"
)
_REST_OF_TIMESTAMP = lazy_regex(r" *(?:\d+\.\d{3,9}|[TC]\d+)\]")
_RELEASE_OR_BUILD = lazy_regex(r" \d+\.\d+\.\d| #\d")
_MODULE_NAMES = lazy_regex(r"(?=.*[_(])(?: *[\w-]++(?:\([A-Z+-]+\))?)++(?: \[last\b.*)? *$")
_OPEN_WORD = lazy_regex(r"_$|[^ -]-$")
_LONG_MESSAGES = (shapes.HINT, shapes.PANIC_END, shapes.BOOT)
_MODULE_LISTS = (shapes.MODULES, shapes.MODULE_NAMES)


class Unfolder:
    """Joins folded lines, and remembers how this log is folded."""

    def __init__(self, classifier: Classifier, learner: PrefixLearner) -> None:
        self._classify = classifier.classify
        self._learner = learner
        self._longest = 0
        """The length of the longest line that was proved to be folded. 0 until one is."""
        self._cut_column = TERMINAL_COLUMNS
        """A line of exactly this length was cut by a terminal, perhaps inside a word."""
        self.has_wide_lines = False
        """Whether a kernel's line was wider than a terminal, and so shows that none cut this log.
        With its timestamp, each row of x86's registers is exactly as wide as a terminal."""

    def join(self, held: Token, token: Token, may_be_stump: bool) -> Token | None:
        """`held` with the line of `token` added to its text, or None if that is a line of its own.

        `may_be_stump` says that the prefix of `held` may only be the start of a line that was cut.
        """
        if len(held.text) > MAX_LINE_BYTES:
            return None
        if token.uptime_s is None and _has_soft_break(_last_line(held), token.raw):
            # Other escapes could bring back the control characters that were removed.
            text = (held.text[:-1] + unquote(token.raw)).replace("=3D", "=")
            return self._read(held, text)
        if _is_folded_in_prefix(held, token):
            return self._join_whole_line(held, token)
        if token.uptime_s is not None:
            return self._join_whole_line(held, token) if self._is_reflowed(held, token) else None
        if token.shape is shapes.BLANK or isinstance(token.shape, shapes.BareRegisters):
            return None
        if held.text.endswith("]---") or token.raw.startswith('{"'):
            return None  # An end marker is whole, and so is a record of JSON.
        if token.is_inferred and not held.is_inferred and (_has_prefix(held) or held.header):
            # What was taken for a prefix may be the words between a fold and a landmark.
            rest = self._alone(token, unquote(token.raw))
            joined = self._join_bare_line(held, rest, may_be_stump)
            if joined:
                self._learner.forget()
            return joined
        return None if _has_prefix(token) else self._join_bare_line(held, token, may_be_stump)

    def _join_bare_line(self, held: Token, token: Token, may_be_stump: bool) -> Token | None:
        # If `held` has a prefix, the lack of one marks this line as a possible continuation.
        is_marked = _has_prefix(held) and not (may_be_stump and held.uptime_s is None)
        if not (is_marked or _is_loose(token) or held.shape is shapes.TASK):
            return None
        last = _last_line(held)
        # The column by which the line would have had to end, had its next word been on it.
        needed = len(last) + 1 + len(token.text) - len(token.text.lstrip().partition(" ")[2])
        # A second fold leaves short lines, and a fold among taint flags drops their spaces.
        may_be_short = (is_marked and self._longest) or held.shape is shapes.TASK
        if needed < _MIN_COLUMN and not may_be_short:
            return None
        joined = self._joined(held, token, len(last))
        if not (_is_guess(token) or token.header is None or joined.header):
            return None  # It would hide a crash.
        is_cut = len(last) == TERMINAL_COLUMNS and not self.has_wide_lines
        if _completes(held, token, joined) or (
            len(last) < _MAX_COLUMN and _looks_folded(held, token, last, is_marked, is_cut)
        ):
            self._longest = max(self._longest, len(last))
            if _MIN_COLUMN <= len(last) < TERMINAL_COLUMNS:
                self._cut_column = 0
            return joined
        # Without proof, only what is likely is joined. Braces are those of indented JSON.
        if token.text[0] in " \t{}" or len(last) >= _MAX_COLUMN:
            return None
        if is_marked:
            is_message = held.header or held.shape in _LONG_MESSAGES
            is_narrow = len(last) <= TERMINAL_COLUMNS and not self.has_wide_lines
            is_likely = is_message and isinstance(token.shape, shapes.Unknown) and is_narrow
            return joined if self._longest or is_likely else None
        is_likely = isinstance(token.shape, shapes.Unknown) and not (
            isinstance(held.shape, shapes.Unknown) or held.frame
        )
        return joined if is_likely and 0 < self._longest < needed else None

    def _is_reflowed(self, held: Token, token: Token) -> bool:
        """Whether what stands before a line's timestamp is the end of `held`.

        Outlook runs messages together into paragraphs.
        """
        if token.host or not _has_prefix(held):
            return False
        if held.host:
            return not held.text or ends_in_syslog_prefix(held.text)
        if not (lead := unquote(token.wrapper).strip()) or unquote(held.wrapper).strip():
            return False
        if self._longest or _shows_mail(held) or _REST_OF_REPORT_LINE.match(lead):
            return len(_last_line(held)) < _MAX_COLUMN
        return _completes(held, self._alone(token, lead), self._read(held, f"{held.text} {lead}"))

    def _join_whole_line(self, held: Token, token: Token) -> Token:
        self._longest = max(self._longest, _MIN_COLUMN)
        return replace(held, text=f"{held.text} {unquote(token.raw)}")

    def _joined(self, held: Token, token: Token, length: int) -> Token:
        """The two pieces with a space between them, unless the fold took none away."""
        glued, spaced = held.text + token.text, f"{held.text} {token.text}"
        if not held.text:
            return self._read(held, spaced if _MODULE_NAMES.match(token.text) else glued)
        if held.text.endswith(" ") or (
            _OPEN_WORD.search(held.text[-2:]) and held.shape is not shapes.TASK
        ):
            return self._read(held, glued)
        if length >= TERMINAL_COLUMNS and held.shape not in _MODULE_LISTS:
            cut, folded = self._read(held, glued), self._read(held, spaced)
            gain = _information(cut) - _information(folded)
            if gain > 0:
                self._cut_column = length
            elif gain < 0 or folded.header not in (None, held.header, cut.header):
                self._cut_column = 0
        return self._read(held, glued if length == self._cut_column else spaced)

    def _alone(self, token: Token, text: str) -> Token:
        return replace(token.with_content(self._classify(text)), wrapper="")

    def _read(self, held: Token, text: str) -> Token:
        token = held.with_content(self._classify(text))
        has_unknown_prefix = isinstance(token.shape, shapes.Unknown) and not _has_prefix(token)
        return self._learner.apply(token) if has_unknown_prefix else token


def may_be_folded(token: Token) -> bool:
    """Whether the line is short enough to be a piece of a folded one."""
    return len(_last_line(token)) < _MAX_COLUMN


def _has_soft_break(line: str, after: str) -> bool:
    """Whether quoted-printable mail broke the line. It breaks early rather than in an escape."""
    if not line.endswith("=") or line.endswith("=="):
        return False
    return 0 <= _QUOTED_PRINTABLE_COLUMNS - len(line) <= 2 * after.startswith("=")


def _is_folded_in_prefix(held: Token, token: Token) -> bool:
    """Whether the fold is inside a timestamp, or inside the syslog prefix of a reflowed line."""
    if held.text.rstrip().endswith("[") and _REST_OF_TIMESTAMP.match(unquote(token.raw)):
        return True
    if held.host and not token.host and "kernel:" in token.raw:
        before, tag, _ = unquote(token.raw).partition("kernel:")
        return ends_in_syslog_prefix(f"{held.text} {before}{tag}")
    return False


def _completes(held: Token, token: Token, joined: Token) -> bool:
    """Whether the joined line says something that neither piece does."""
    if held.shape in _MODULE_LISTS:
        return (
            isinstance(token.shape, shapes.Unknown) and _MODULE_NAMES.match(token.text) is not None
        )
    if token.shape is shapes.DIE and held.shape is shapes.HEAD and held.header:
        # The oops counter at the end of a long first line looks like a first line itself.
        return isinstance(held.header.family, Oops) and "[#" not in held.text and _is_guess(token)
    if held.shape is shapes.TASK:
        before, after = (len(_RELEASE_OR_BUILD.findall(each.text)) for each in (held, joined))
        return before < min(after, 2) and not token.shape.is_dump_only
    return _is_loose(token) and _information(joined) > _information(held)


def _looks_folded(held: Token, token: Token, last: str, is_marked: bool, is_cut: bool) -> bool:
    """Whether the pieces, or what wraps them, show a fold."""
    if not is_marked:
        if (
            isinstance(held.shape, shapes.Unknown | shapes.TraceHeading)
            or held.shape is token.shape
        ):
            return False
        if not _is_loose(token):
            return False
        if _UNFINISHED.search(held.text):
            return True
        return not token.frame and _REST_OF_REPORT_LINE.match(token.text) is not None
    if "kernel:" in held.wrapper or _shows_mail(held):
        return token.text[0] not in " \t" or isinstance(token.shape, shapes.Unknown)
    if token.text[0] in " \t":
        return (
            not token.frame
            and isinstance(held.shape, shapes.Registers)
            and isinstance(token.shape, shapes.Unknown)
        )
    # Flowed text marks a fold with a space, and a terminal cuts at its width.
    is_open = last.endswith(" ") or is_cut or _UNFINISHED.search(last)
    if is_open and not isinstance(held.shape, shapes.Unknown) and _is_loose(token):
        return True
    return _REST_OF_REPORT_LINE.match(token.text) is not None


def _shows_mail(token: Token) -> bool:
    """Whether the line is quoted, or is one of several that were run together with spaces."""
    column = token.offset - token.line_offset
    return token.wrapper.startswith(">") or (column > 0 and token.raw[column - 1 : column] == " ")


def _is_guess(token: Token) -> bool:
    return isinstance(token.shape, shapes.Unknown) or (
        token.header is not None and token.header.is_catch_all
    )


def _information(token: Token) -> int:
    """How much of a line was understood."""
    if _is_guess(token):
        return 0
    details = token.details
    # Any header can be followed by a line that names a function, but a WARN's always names one.
    frame = token.frame or (details.symbol if token.shape is not shapes.HEAD else None)
    return 1 + len(details.values) + bool(frame) + bool(frame and frame.module)


def _is_loose(token: Token) -> bool:
    """Whether the text could be any line's end, as opposed to the start of one of a report's."""
    if token.frame:
        return token.text[0] not in " \t["
    return isinstance(token.shape, shapes.Unknown) or token.shape.ends_lines


def _last_line(token: Token) -> str:
    return (token.folded[-1] if token.folded else token).raw


def _has_prefix(token: Token) -> bool:
    return token.uptime_s is not None or bool(token.caller or token.wrapper.strip("> "))
