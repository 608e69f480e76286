"""Mend the lines of a report in which a serial line dropped or changed one character.

Only lines that could not be read are looked at, and only next to a line of a dump.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from oopswatch.kernel.lex.classify import Classifier
from oopswatch.kernel.lex.token import Content, Token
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

_EITHER_CASE = lazy_regex(r"\[([A-Z])([a-z])\]")
_REGEX_SYNTAX = lazy_regex(
    r"\\(?P<escaped>\W)(?![?*{])|\\.|\[(?:\\.|[^\]])+\]|\(\?(?:P<\w+>|<?[=!]|:)|\{[\d,]+\}"
    r"|[.^$|()?*+]"
)
_ANY_DIGIT = str.maketrans("123456789 C", "0000000000T")
_NOT_A_LETTER = lazy_regex(r"[\W\d]")
_HEX = "[0-9a-f]"
_DAMAGED_SYMBOL = lazy_regex(
    r"(?<![\w.])(?P<name>[A-Za-z_][\w.]{2,80}?)"
    rf"(?:(?:.?0x|\+.?x|\+0.?){_HEX}{{1,5}}/0x{_HEX}{{1,5}}|\+0x\S{{0,5}} ?\S{{1,9}})(?= |\)|$)"
)
_STRAY_IN_NAME = lazy_regex(r"(?<=[\w ])[^\w.?: ](?=[\w.]*\+0x)")


class Repairer:
    """Mends the tokens of one stream, each by the evidence of the lines around it."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._before: Token | None = None

    def mend(self, token: Token, after: Token) -> Token:
        """The token as the kernel printed it. To be called for each token in turn."""
        before, shape = self._before, token.shape
        if shape.is_unknown:
            if not (after.shape.is_commonplace and (before or after).shape.is_commonplace):
                token = self._mend_text(token)
        elif token.header or (shape.names_function and not token.function):
            token = self._mend_text(token)
        self._before = token
        own_s, after_s = token.uptime_s, after.uptime_s
        if own_s and after_s and abs(after_s - own_s) > MAX_PAUSE_S and token.host == after.host:
            if before and before.uptime_s and abs(own_s - before.uptime_s) <= MAX_PAUSE_S:
                return token
            if before and _is_misprint(own_s, before.uptime_s, after_s, token):
                self._before = token = _marked(token._replace(uptime_s=before.uptime_s))
            elif token.header and not after.header and _is_misprint(after_s, own_s, None, after):
                # Of a report's first two lines, either may have the damaged timestamp.
                return _marked(token._replace(uptime_s=None))
        return token

    def mend_prefix(self, token: Token, held: Token) -> Token:
        """The token without its prefix, if that is one character off the prefix of `held`."""
        prefix, raw = held.raw.removesuffix(held.text), token.raw
        layout, line = prefix.translate(_ANY_DIGIT), raw[: len(prefix)].translate(_ANY_DIGIT)
        if (
            line == layout
            or held.is_inferred
            or not prefix.endswith("] ")
            or not raw[len(prefix) :]
        ):
            return token
        lengths = [n for n in (len(layout), len(layout) - 1) if is_damaged(line[:n], layout)]
        contents = [self._classifier.classify(raw[length:]) for length in lengths]
        known = [content for content in contents if not content[1].is_unknown]
        if not (known or (contents and token.uptime_s is None)):
            return token
        uptime_s, earlier_s = token.uptime_s or held.uptime_s, (self._before or held).uptime_s
        if uptime_s and earlier_s and f"{int(earlier_s)}" in raw[: len(prefix)].partition(".")[0]:
            uptime_s = token.uptime_s or earlier_s
        return _marked(token.with_content((known or contents)[0]))._replace(
            uptime_s=uptime_s, caller=held.caller, wrapper=held.wrapper, host=held.host
        )

    def _mend_text(self, token: Token) -> Token:
        content = _speller(self._classifier).mended(token.text)
        if content is None:
            return token
        mended = _marked(token.with_content(content))
        # A header that was only guessed needs a dump behind it to be a crash.
        return mended if token.header else mended._replace(is_inferred=True)


class _Speller:
    """Finds the line of a report that a text is one character off."""

    def __init__(self, classifier: Classifier) -> None:
        self._classify = classifier.classify
        self._tables = classifier.tables
        self._cached = lru_cache(_CACHED_LINES)(self._mend)
        self._phrases_for = lru_cache(_CACHED_LINES)(self._find_phrases)

    def mended(self, text: str) -> Content | None:
        """What the text holds once it is put right, or None if nothing is near enough."""
        return self._cached(text) if len(text) <= _MAX_LENGTH else None

    def _mend(self, text: str) -> Content | None:
        _, shape, header, _, function, _ = self._classify(text)
        if header and not header.floats:
            if better := self._more_specific(text, header):
                return better
        elif header or shape.is_unknown:
            for candidate in self._respellings(text, _MIN_PHRASE_CHARS):
                _, shape, header, *_ = content = self._classify(candidate)
                if not (shape.is_unknown or shape.is_commonplace or (header and header.floats)):
                    return content
        return self._mend_symbol(text) if "0x" in text and not function else None

    def _more_specific(self, text: str, header: Header) -> Content | None:
        """Damage can leave a header that only a more general pattern matches."""
        for candidate in self._respellings(text, _MIN_TELLING_CHARS):
            _, _, other, *_ = content = self._classify(candidate)
            is_respelt = _NOT_A_LETTER.sub("", candidate) != _NOT_A_LETTER.sub("", text)
            if is_respelt and other and other is not header and not other.floats:
                return content
        return None

    def _respellings(self, text: str, min_chars: int) -> Iterator[str]:
        stripped = text.lstrip()
        indent = text[: len(text) - len(stripped)]
        for phrase in self._phrases_for(stripped[:_OPENING_CHARS]):
            if len(phrase) >= min_chars and phrase not in stripped:
                yield from (indent + each for each in _with_phrase(stripped, phrase))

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
        for pattern, example in _patterns(self._tables):
            phrases = _fixed_phrases(pattern)
            for opening in {each.lstrip()[:_OPENING_CHARS] for each in (example, *phrases)}:
                for key in _shortenings(opening):
                    index[key] += phrases
        return dict(index)


_speller = lru_cache(maxsize=4)(_Speller)
"""All streams with one classifier share a speller, and with it its cache."""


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


def _marked(token: Token) -> Token:
    return token._replace(details=token.details._replace(is_repaired=True))


def _shortenings(text: str) -> list[str]:
    return [text[:at] + text[at + 1 :] for at in range(len(text))]


def _with_phrase(text: str, phrase: str) -> Iterator[str]:
    """The text with a damaged copy of the phrase put right. One half of such a copy is whole."""
    half = len(phrase) // 2
    start, end = text.find(phrase[:half]), text.find(phrase[half:]) + len(phrase) - half
    for length in (len(phrase), len(phrase) - 1):
        for at in (start, end - length):
            if at >= 0 and is_damaged(text[at : at + length], phrase):
                yield text[:at] + phrase + text[at + length :]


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
