"""Mend the lines of a report in which a serial line dropped or changed a few characters.

Only lines that could not be read are looked at, and only next to a line of a dump.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate, chain, pairwise

from oopswatch.kernel.crash import Frame
from oopswatch.kernel.lex.classify import Classifier
from oopswatch.kernel.lex.token import Content, Details, Token
from oopswatch.kernel.limits import MAX_PAUSE_S
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.schema import Header, Tables
from oopswatch.kernel.regex import lazy_regex

_MAX_GAP_S = 2.0
"""Between the lines around a damaged timestamp, whose fractions of a second may be damaged too."""

_LINE_S = 0.05
"""How long a slow serial line takes to print a line."""

_CACHED_LINES = 2048
_MAX_LENGTH = 300
_OPENING_CHARS = 5
_MIN_PHRASE_CHARS = 4
_MIN_TELLING_CHARS = 20
"""Of a phrase that may overrule a header that was recognised."""
_MIN_REASON_CHARS = 10
"""The same for a panic whose reason is unknown, since the known reasons are short."""
_ANY_REASON = "(?P<what>.*)"
_CHARS_PER_ERROR = 8
"""A phrase may have one damaged character in so many, and always one."""

_CHARS_PER_NAME_ERROR = 6
_MAX_PREFIX_ERRORS = 2
_RECENT_HEADERS = 8
_LINES_TO_COUNTER = 40
"""From a header to its `RIP:` line, past a long list of modules."""

_PHRASES = ("Read of size ", "Write of size ", "Read at addr ", "Write at addr ", "RIP: 0010:")
"""Titles depend on these, and the patterns hold them only in pieces."""
_BUG_TYPES = {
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

_EITHER_CASE = lazy_regex(r"\[([A-Z])([a-z])\]")
_REGEX_SYNTAX = lazy_regex(
    r"\\(?P<escaped>\W)(?![?*{])|\\.|\[(?:\\.|[^\]])+\]|\(\?(?:P<\w+>|<?[=!]|:)|\{[\d,]+\}"
    r"|[.^$|()?*+]"
)
_ANY_DIGIT = str.maketrans("123456789 C", "0000000000T")
_NOT_A_LETTER = lazy_regex(r"[\W\d]")
_NUMBER = lazy_regex(r"\d+")
_HEX = "[0-9a-f]"
_DAMAGED_SYMBOL = lazy_regex(
    r"(?<![\w.])(?P<name>[A-Za-z_][\w.]{2,80}?)"
    rf"(?:(?:.?0x|\+.?x|\+0.?){_HEX}{{1,5}}/0x{_HEX}{{1,5}}|\+0x\S{{0,5}} ?\S{{1,9}})(?= |\)|$)"
)
_STRAY_IN_NAME = lazy_regex(r"(?<=[\w :])[^\w.?: ](?=[\w.]*\+0x)")
_CUT_NAME = lazy_regex(r"[ :][A-Za-z_]\w*[^\w.$:#=( ][\w.]+\+0x")
"""A name of which only the end is read, for a stray character in it."""
_CPU_AND_PID = lazy_regex(r"(?<=^WARNING: CPU:).{0,5}PID:.{0,9}at ")
_DAMAGED_STAMP = lazy_regex(r"\[ *(\d+)\.(\d*)")


class Repairer:
    """Mends the tokens of one stream, each by the evidence of the lines around it."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._before: Token | None = None
        self._headers: deque[Token] = deque(maxlen=_RECENT_HEADERS)

    def mend(self, token: Token, after: Token) -> Token:
        """The token as the kernel printed it. To be called for each token in turn."""
        before, shape = self._before, token.shape
        if shape.is_unknown:
            if not (after.shape.is_commonplace and (before or after).shape.is_commonplace):
                token = self._mend_text(token)
        elif token.header or (shape.names_function and _lacks_name(token.text, token.function)):
            token = self._mend_text(token)
        elif shape is shapes.FAULT_DETAIL and token.text.startswith("IP: 0010:"):
            # `RIP:` without its first letter passes for the `IP:` line of kernels before 4.10.
            token = self._mend_text(token)
        if token.details.symbol:
            token = self._reconcile(token)
        self._before = token
        own_s, after_s = token.uptime_s, after.uptime_s
        if not (own_s and after_s) or token.host != after.host:
            return token
        before_s = before.uptime_s if before else None
        if before_s and -_MAX_GAP_S <= own_s - before_s <= MAX_PAUSE_S:
            return token
        stands_alone = abs(after_s - own_s) > _MAX_GAP_S
        # Two lines in a row can have the same damage, but a new dump may really start later.
        is_inside = before and _is_mid_dump(before) and _is_mid_dump(token)
        if (stands_alone or is_inside) and _is_misprint(own_s, before_s, after_s, token):
            self._before = token = _marked(token._replace(uptime_s=before_s))
            return token
        is_first = token.header and not after.header and abs(after_s - own_s) > MAX_PAUSE_S
        if is_first and _is_misprint(after_s, own_s, None, after):
            # Of a report's first two lines, either may have the damaged timestamp.
            return _marked(token._replace(uptime_s=None))
        return token

    def mend_prefix(self, token: Token, held: Token) -> Token:
        """The token without its prefix, if that is a damaged copy of the prefix of `held`."""
        prefix, raw = held.raw.removesuffix(held.text), token.raw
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
        known = [content for content in contents if not content[1].is_unknown]
        if not (known or (1 in errors.values() and token.uptime_s is None)):
            return token
        uptime_s, earlier_s = token.uptime_s or held.uptime_s, (self._before or held).uptime_s
        stamp = _DAMAGED_STAMP.match(raw)
        seconds = _NUMBER.findall(raw[: len(prefix)].partition(".")[0])
        if uptime_s and earlier_s and f"{int(earlier_s)}" in seconds:
            uptime_s = token.uptime_s or earlier_s
        elif stamp and uptime_s and not token.uptime_s and stamp.end(1) == prefix.find("."):
            # Its seconds are whole, and may show that the clock has moved on.
            has_moved = int(stamp[1]) != int(uptime_s)
            uptime_s = float(f"{stamp[1]}.{stamp[2]}") if has_moved else uptime_s
        return _marked(token.with_content((known or contents)[0]))._replace(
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
            if token.number - each.number <= _LINES_TO_COUNTER
            and is_same_place(each.details.symbol, token.details.symbol)
        ]
        own = token.function or ""
        alike = [each for each in names if are_alike(each, own)]
        return _marked(token._replace(function=alike[-1])) if alike and own not in names else token

    def _mend_text(self, token: Token) -> Token:
        content = _speller(self._classifier).mended(token.text)
        if content is None:
            return token
        mended = _marked(token.with_content(content))
        # A header that was only guessed needs a dump behind it to be a crash.
        return mended if token.header else mended._replace(is_inferred=True)


class _Speller:
    """Finds the line of a report that a text is a damaged copy of."""

    def __init__(self, classifier: Classifier) -> None:
        self._classify = classifier.classify
        self._tables = classifier.tables
        self._cached = lru_cache(_CACHED_LINES)(self._mend)
        self._phrases_for = lru_cache(_CACHED_LINES)(self._find_phrases)

    def mended(self, text: str) -> Content | None:
        """What the text holds once it is put right, or None if nothing is near enough."""
        return self._cached(text) if len(text) <= _MAX_LENGTH else None

    def _mend(self, text: str) -> Content | None:
        _, shape, header, _, function, _ = content = self._classify(text)
        is_unread = (
            header.floats if header else shape.is_unknown or ("+0x" in text and not function)
        )
        mended = (self._recognise(text) if is_unread else None) or content
        text, _, header, _, _, details = mended
        if header and not header.floats:
            better = self._with_bug_type(text, header, details) or self._more_specific(text, header)
            mended = better or mended
        text, _, _, _, function, _ = mended
        if "0x" in text and _lacks_name(text, function):
            mended = self._mend_symbol(text) or mended
        return None if mended is content else mended

    def _recognise(self, text: str) -> Content | None:
        """The line of a report that an unknown text is, once a phrase or two are put right."""
        once = list(self._respellings(text, _MIN_PHRASE_CHARS))
        is_long = len(text) >= _MIN_TELLING_CHARS
        twice = (
            more for each in once if is_long for more in self._respellings(each, _MIN_PHRASE_CHARS)
        )
        for candidate in chain([text], once, twice):
            # Lost digits are not made up: the line keeps its text, and names no task.
            readable = _CPU_AND_PID.sub(" 0 PID: 0 at ", candidate)
            for each in dict.fromkeys([candidate, readable]):
                _, shape, header, frame, function, details = self._classify(each)
                is_vague = shape.is_unknown or shape.is_commonplace or (header and header.floats)
                if each != text and not is_vague:
                    details = details if each == candidate else details._replace(pid=None)
                    return candidate, shape, header, frame, function, details
        return None

    def _with_bug_type(self, text: str, header: Header, details: Details) -> Content | None:
        """A sanitizer's header with its word for the bug put right."""
        if is_known_bug_type(header, details):
            return None
        for word in sorted(_BUG_TYPES[header.kind].split(), key=len, reverse=True):
            for candidate in _with_phrase(text, f": {word} "):
                return self._classify(candidate)
        return None

    def _more_specific(self, text: str, header: Header) -> Content | None:
        """Damage can leave a header that only a more general pattern matches."""
        is_any_panic = header.shape is shapes.PANIC and header.pattern.endswith(_ANY_REASON)
        min_chars = _MIN_REASON_CHARS if is_any_panic else _MIN_TELLING_CHARS
        # Real headers can be two characters apart, as `Corrected` and `Correctable` are.
        for candidate in self._respellings(text, min_chars, _MAX_LENGTH):
            _, _, other, *_ = content = self._classify(candidate)
            is_respelt = _NOT_A_LETTER.sub("", candidate) != _NOT_A_LETTER.sub("", text)
            if is_respelt and other and other is not header and not other.floats:
                return content
        return None

    def _respellings(
        self, text: str, min_chars: int, per_error: int = _CHARS_PER_ERROR
    ) -> Iterator[str]:
        stripped = text.lstrip()
        indent = text[: len(text) - len(stripped)]
        for phrase in self._phrases_for(stripped[:_OPENING_CHARS]):
            if len(phrase) >= min_chars and phrase not in stripped:
                yield from (indent + each for each in _with_phrase(stripped, phrase, per_error))

    def _find_phrases(self, opening: str) -> list[str]:
        """The fixed phrases that a line may hold if it opens about so, the longest first."""
        found = {each for key in _shortenings(opening) for each in self._phrases.get(key, ())}
        return sorted(found, key=lambda phrase: (-len(phrase), phrase))

    def _mend_symbol(self, text: str) -> Content | None:
        # Which character a name has lost is found out once the whole report is known.
        readable = _STRAY_IN_NAME.sub("_", text, count=1)
        *_, function, _ = content = self._classify(readable)
        return content if function else self._without_offset(text)

    def _without_offset(self, text: str) -> Content | None:
        """A frame whose `+0x1c/0x80` is damaged still has its function."""
        readable = _DAMAGED_SYMBOL.sub(r"\g<name>+0x1/0x1", text, count=1)
        _, shape, header, frame, function, details = self._classify(readable)
        if readable == text or not function:
            return None
        frame, symbol = (
            each and replace(each, offset=None, size=None) for each in (frame, details.symbol)
        )
        return text, shape, header, frame, function, details._replace(symbol=symbol)

    @cached_property
    def _phrases(self) -> dict[str, list[str]]:
        """By how a line opens, less one character, the fixed phrases that it may hold."""
        index: dict[str, list[str]] = defaultdict(list)
        for pattern, example in (*_patterns(self._tables), *zip(_PHRASES, _PHRASES, strict=True)):
            phrases = _fixed_phrases(pattern)
            for opening in {each.lstrip()[:_OPENING_CHARS] for each in (example, *phrases)}:
                for key in _shortenings(opening):
                    index[key] += phrases
        return dict(index)


_speller = lru_cache(maxsize=4)(_Speller)
"""All streams with one classifier share a speller, and with it its cache."""


def _is_mid_dump(token: Token) -> bool:
    shape = token.shape
    is_body = shape.is_dump_only or shape is shapes.FAULT_DETAIL
    return is_body and not (shape.names_task or shape.starts_trace or shape is shapes.END)


def _is_misprint(own_s: float, before_s: float | None, after_s: float | None, token: Token) -> bool:
    """Whether a leap of the clock comes of one damaged digit in the seconds."""
    if before_s is None:
        return False
    if after_s is not None and abs(after_s - before_s) <= _MAX_GAP_S:
        return _are_one_digit_apart(own_s, before_s) or _are_one_digit_apart(own_s, after_s)
    goes_on = not (token.header or token.shape.is_unknown) and (own_s - before_s) % 1 < _LINE_S
    return goes_on and _are_one_digit_apart(own_s, before_s)


def _are_one_digit_apart(one_s: float, other_s: float) -> bool:
    short, long = (str(int(each)) for each in sorted((one_s, other_s)))
    return any(is_damaged(short.zfill(len(long) - dropped), long) for dropped in (0, 1))


def is_damaged(text: str, original: str) -> bool:
    """Whether `text` is `original` with exactly one character dropped or changed."""
    if len(text) == len(original):
        return sum(map(str.__ne__, text, original)) == 1
    return len(text) == len(original) - 1 and text in _shortenings(original)


def errors_in(text: str, original: str) -> int | None:
    """How many characters `original` has lost or had changed to become `text`, if it can have."""
    lost = len(original) - len(text)
    if lost < 0:
        return None
    # For each number of characters lost so far, the fewest changes.
    changes = [0] * (lost + 1)
    for at, character in enumerate(text):
        costs = (each + (character != original[at + gone]) for gone, each in enumerate(changes))
        changes = list(accumulate(costs, min))
    return lost + changes[-1]


def is_misspelt(name: str, original: str) -> bool:
    """Whether damage can have made `name` of `original`, if only by cutting it in two."""
    if name != original and (original.endswith(name) or original.startswith(name)):
        return True
    limit = max(len(original) // _CHARS_PER_NAME_ERROR, 1)
    return len(original) - len(name) <= limit and 0 < (errors_in(name, original) or 0) <= limit


def are_alike(one: str, other: str) -> bool:
    """Whether either name can be a damaged copy of the other."""
    return is_misspelt(one, other) or is_misspelt(other, one)


def is_same_place(one: Frame | None, other: Frame | None) -> bool:
    """Whether two symbols are at one offset, in functions of one size."""
    if not (one and other and one.size):
        return False
    return (one.offset, one.size) == (other.offset, other.size)


def is_known_bug_type(header: Header, details: Details) -> bool:
    """False for a sanitizer's header whose word for the bug is none that the kernel prints."""
    word, known = details.values.get("what"), _BUG_TYPES.get(header.kind)
    # Before 4.0, KASAN's words had spaces between them.
    return not (word and known) or word.split()[0] in (*known.split(), "use", "out")


def _lacks_name(text: str, function: str | None) -> bool:
    if not function:
        return True
    return text[text.rfind(function) - 1] not in " :(" and _CUT_NAME.search(text) is not None


def _marked(token: Token) -> Token:
    return token._replace(details=token.details._replace(is_repaired=True))


def _shortenings(text: str) -> list[str]:
    return [text[:at] + text[at + 1 :] for at in range(len(text))]


def _with_phrase(text: str, phrase: str, per_error: int = _CHARS_PER_ERROR) -> Iterator[str]:
    """The text with a damaged copy of the phrase put right, the least damaged first."""
    limit = max(len(phrase) // per_error, 1)
    # Cut into more pieces than it has errors, such a copy has one that is whole.
    cuts = [len(phrase) * each // (limit + 1) for each in range(limit + 2)]
    found = ((text.find(phrase[start:end]), start) for start, end in pairwise(cuts))
    starts = {at - start + lost for at, start in found if at >= 0 for lost in range(limit + 1)}
    copies = [
        (errors, lost, at)
        for at in starts
        for lost in range(limit + 1)
        if 0 <= at <= len(text) - len(phrase) + lost
        if (errors := errors_in(text[at : at + len(phrase) - lost], phrase)) is not None
    ]
    for errors, lost, at in sorted(copies):
        if 0 < errors == min(copies)[0] <= limit:
            yield text[:at] + phrase + text[at + len(phrase) - lost :]


def _patterns(tables: Tables) -> Iterator[tuple[str, str]]:
    """The patterns, with their examples, of the lines that a title or a report's extent needs."""
    yield from ((each.pattern, each.example) for each in tables.headers if not each.is_custom)
    for patterns in tables.patterns:
        for shape, spellings in patterns.items():
            is_structure = shape.starts_trace or shape.names_task or shape.names_function
            if is_structure or shape in (shapes.END, shapes.USER_IP, shapes.TASK_OPEN):
                yield from spellings.items()


def _fixed_phrases(pattern: str) -> Sequence[str]:
    """The runs of literal text in a regular expression."""
    spellings = (_EITHER_CASE.sub(case, pattern) for case in (r"\1", r"\2"))
    texts = (_REGEX_SYNTAX.sub(lambda found: found["escaped"] or "\n", each) for each in spellings)
    runs = dict.fromkeys(run for text in texts for run in text.split("\n"))
    return [run for run in runs if len(run) >= _MIN_PHRASE_CHARS]
