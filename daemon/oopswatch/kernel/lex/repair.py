"""Mend the lines of a report in which a serial line dropped or changed a few characters.

Only lines that could not be read are looked at, and only next to a line of a dump.
"""

from collections import deque

from msgspec.structs import replace

from oopswatch.kernel import limits
from oopswatch.kernel.lex.classify import Classifier, unclassified
from oopswatch.kernel.lex.phrases import lacks_name, shared_phrases
from oopswatch.kernel.lex.spelling import are_alike, errors_in, is_damaged, is_same_place
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.common import ONE_LINE
from oopswatch.kernel.linux.regex import lazy_regex

_MAX_PREFIX_ERRORS = 2
_RECENT_HEADERS = 8

_ANY_DIGIT = str.maketrans("123456789 C", "0000000000T")
_NUMBER = lazy_regex(r"\d+")
_DAMAGED_STAMP = lazy_regex(r"\[ *(\d+)\.(\d*)")


class Repairer:
    """Mends the tokens of one stream, each by the evidence of the lines around it."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self.before: Token | None = None
        self._headers: deque[Token] = deque(maxlen=_RECENT_HEADERS)

    def mend(self, token: Token, after: Token) -> Token:
        """The token as the kernel printed it. To be called for each token in turn."""
        before, shape = self.before, token.shape
        if isinstance(shape, shapes.Unknown):
            if not (after.shape.is_commonplace and (before or after).shape.is_commonplace):
                token = self._mend_text(token)
        elif token.header or (
            isinstance(shape, shapes.Location) and lacks_name(token.text, token.function)
        ):
            token = self._mend_text(token)
        elif shape is shapes.FAULT_DETAIL and token.text.startswith("IP: 0010:"):
            # `RIP:` without its first letter passes for the `IP:` line of kernels before 4.10.
            token = self._mend_text(token)
        if token.header:
            token = _in_context(before, token, after)
        if token.details.symbol:
            token = self._reconcile(token)
        return self._mend_clock(token, after)

    def _mend_clock(self, token: Token, after: Token) -> Token:
        before, self.before = self.before, token
        own_s, after_s = token.uptime_s, after.uptime_s
        if not (own_s and after_s) or token.host != after.host:
            return token
        before_s = before.uptime_s if before else None
        if before_s and -limits.MAX_GAP_AROUND_DAMAGE_S <= own_s - before_s <= limits.MAX_PAUSE_S:
            return token
        stands_alone = abs(after_s - own_s) > limits.MAX_GAP_AROUND_DAMAGE_S
        # Two lines in a row can have the same damage, but a new dump may really start later.
        is_inside = before and _is_mid_dump(before) and _is_mid_dump(token)
        if (stands_alone or is_inside) and _is_misprint(own_s, before_s, after_s, token):
            self.before = token = _marked(replace(token, uptime_s=before_s))
            return token
        is_first = token.header and not after.header and abs(after_s - own_s) > limits.MAX_PAUSE_S
        if is_first and _is_misprint(after_s, own_s, None, after):
            # Of a report's first two lines, either may have the damaged timestamp.
            return _marked(replace(token, uptime_s=None))
        return token

    def mend_prefix(self, token: Token, held: Token) -> Token:
        """The token without its prefix, if that is a damaged copy of the prefix of `held`."""
        prefix, raw = held.raw.removesuffix(held.text), token.raw
        if token.uptime_s and len(raw) - len(token.text) == len(prefix) and not token.wrapper:
            return token
        layout, line = prefix.translate(_ANY_DIGIT), raw[: len(prefix)].translate(_ANY_DIGIT)
        if (
            line == layout
            or held.is_inferred
            or not prefix.endswith("] ")
            or not raw[len(prefix) :]
        ):
            return token
        limit = _MAX_PREFIX_ERRORS if token.uptime_s is None else 1
        errors = {
            n: errors_in(line[:n], layout) or 0 for n in range(len(layout), 0, -1)[: limit + 1]
        }
        lengths = sorted((n for n in errors if 0 < errors[n] <= limit), key=errors.__getitem__)
        contents = [self._classifier.classify(raw[length:]) for length in lengths]
        known = [content for content in contents if not isinstance(content[1], shapes.Unknown)]
        if not (known or (1 in errors.values() and token.uptime_s is None)):
            return token
        uptime_s, earlier_s = token.uptime_s or held.uptime_s, (self.before or held).uptime_s
        stamp = _DAMAGED_STAMP.match(raw)
        seconds = _NUMBER.findall(raw[: len(prefix)].partition(".")[0])
        if uptime_s and earlier_s and f"{int(earlier_s)}" in seconds:
            uptime_s = token.uptime_s or earlier_s
        elif stamp and uptime_s and not token.uptime_s and stamp.end(1) == prefix.find("."):
            # Its seconds are whole, and may show that the clock has moved on.
            has_moved = int(stamp[1]) != int(uptime_s)
            uptime_s = float(f"{stamp[1]}.{stamp[2]}") if has_moved else uptime_s
        return replace(
            _marked(token.with_content((known or contents)[0])),
            uptime_s=uptime_s,
            caller=held.caller,
            wrapper=held.wrapper,
            host=held.host,
            is_inferred=False,
        )

    def _reconcile(self, token: Token) -> Token:
        """Keep a `RIP:` line with the header that names the same place, however each spells it.

        Its symbol keeps its own spelling: which is right is found out once the report is whole.
        """
        if token.header:
            self._headers.append(token)
        if token.shape is not shapes.IP or not self._headers:
            return token
        if self._headers[-1].function == token.function:
            return token
        names = [
            each.function or ""
            for each in self._headers
            if token.number - each.number <= limits.REACH_PROGRAM_COUNTER
            and is_same_place(each.details.symbol, token.details.symbol)
        ]
        own = token.function or ""
        alike = [each for each in names if are_alike(each, own)]
        return _marked(replace(token, function=alike[-1])) if alike and own not in names else token

    def _mend_text(self, token: Token) -> Token:
        content = shared_phrases(self._classifier).mended(token.text)
        if content is None:
            return token
        mended = _marked(token.with_content(content))
        # A header that was only guessed needs a dump behind it to be a crash.
        return mended if token.header else replace(mended, is_inferred=True)


def _in_context(before: Token | None, header: Token, after: Token) -> Token:
    """The header's token, or the same line as what it really is."""
    if after.shape is shapes.REPLAY or header.text.endswith("printk message **"):
        return header.with_content(unclassified(header.text))
    if not (before and header.header):
        return header
    if (
        header.header.is_catch_all
        and isinstance(before.shape, shapes.Cut)
        and after.shape is shapes.WARN
    ):
        return header.with_content(unclassified(header.text, shapes.HINT))  # The WARN's message.
    is_remark = header.header.family is ONE_LINE and header.header.kind == "warning"
    if is_remark and isinstance(before.shape, shapes.TraceEntry) and not after.header:
        return header.with_content(unclassified(header.text))  # The unwinder's, on that trace.
    return header


def _is_mid_dump(token: Token) -> bool:
    shape = token.shape
    is_body = shape.is_dump_only or shape is shapes.FAULT_DETAIL
    return is_body and not (
        isinstance(shape, shapes.TaskLine | shapes.TraceHeading) or shape is shapes.END
    )


def _is_misprint(own_s: float, before_s: float | None, after_s: float | None, token: Token) -> bool:
    """Whether a leap of the clock comes of one damaged digit in the seconds."""
    if before_s is None:
        return False
    if after_s is not None and abs(after_s - before_s) <= limits.MAX_GAP_AROUND_DAMAGE_S:
        return _are_one_digit_apart(own_s, before_s) or _are_one_digit_apart(own_s, after_s)
    goes_on = (
        not (token.header or isinstance(token.shape, shapes.Unknown))
        and (own_s - before_s) % 1 < limits.SERIAL_LINE_S
    )
    return goes_on and _are_one_digit_apart(own_s, before_s)


def _are_one_digit_apart(one_s: float, other_s: float) -> bool:
    short, long = (str(int(each)) for each in sorted((one_s, other_s)))
    return any(is_damaged(short.zfill(len(long) - dropped), long) for dropped in (0, 1))


def _marked(token: Token) -> Token:
    return replace(token, details=replace(token.details, is_repaired=True))
