"""Finds the line of a report that a damaged text was, by the fixed phrases of the patterns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, chain, pairwise

from msgspec.structs import replace

from oopswatch.kernel.lex.classify import Classifier
from oopswatch.kernel.lex.spelling import errors_in, shortenings
from oopswatch.kernel.lex.token import Content, Details
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.families.sanitizers import BUG_TYPES
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.linux.schema import Formats, Header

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

_PHRASES = ("Read of size ", "Write of size ", "Read at addr ", "Write at addr ", "RIP: 0010:")
"""Titles depend on these, and the patterns hold them only in pieces."""

_EITHER_CASE = lazy_regex(r"\[([A-Z])([a-z])\]")
_REGEX_SYNTAX = lazy_regex(
    r"\\(?P<escaped>\W)(?![?*{])|\\.|\[(?:\\.|[^\]])+\]|\(\?(?:P<\w+>|<?[=!]|:)|\{[\d,]+\}"
    r"|[.^$|()?*+]"
)
_NOT_A_LETTER = lazy_regex(r"[\W\d]")
_HEX = "[0-9a-f]"
_DAMAGED_SYMBOL = lazy_regex(
    r"(?<![\w.])(?P<name>[A-Za-z_][\w.]{2,80}?)"
    rf"(?:(?:\W?0x|\+.?x|\+0.?){_HEX}{{1,5}}/0x{_HEX}{{1,5}}|\+0x\S{{0,5}} ?\S{{1,9}})(?= |\)|$)"
)
_STRAY_IN_NAME = lazy_regex(r"(?<=[\w :])[^\w.?: ](?=[\w.]*\+0x)")
_CUT_NAME = lazy_regex(r"[ :][A-Za-z_]\w*[^\w.$:#=( ][\w.]+\+0x")
"""A name of which only the end is read, for a stray character in it."""
_CPU_AND_PID = lazy_regex(r"(?<=^WARNING: CPU:).{0,5}PID:.{0,9}at ")


class Phrases:
    """Finds the line of a report that a text is a damaged copy of."""

    def __init__(self, classifier: Classifier) -> None:
        self._classify = classifier.classify
        self._formats = classifier.formats
        self._cached = lru_cache(_CACHED_LINES)(self._mend)
        self._phrases_for = lru_cache(_CACHED_LINES)(self._find_phrases)

    def mended(self, text: str) -> Content | None:
        """What the text holds once it is put right, or None if nothing is near enough."""
        return self._cached(text) if len(text) <= _MAX_LENGTH else None

    def _mend(self, text: str) -> Content | None:
        _, shape, header, _, function, _ = content = self._classify(text)
        is_unread = (
            header.floats
            if header
            else isinstance(shape, shapes.Unknown) or ("+0x" in text and not function)
        )
        mended = (self._recognise(text) if is_unread else None) or content
        text, _, header, _, _, details = mended
        if header and not header.floats:
            better = self._with_bug_type(text, header, details) or self._more_specific(text, header)
            mended = better or mended
        text, _, _, _, function, _ = mended
        if "0x" in text and lacks_name(text, function):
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
                is_vague = (
                    isinstance(shape, shapes.Unknown)
                    or shape.is_commonplace
                    or (header and header.floats)
                )
                if each != text and not is_vague:
                    details = details if each == candidate else replace(details, pid=None)
                    return candidate, shape, header, frame, function, details
        return None

    def _with_bug_type(self, text: str, header: Header, details: Details) -> Content | None:
        """A sanitizer's header with its word for the bug put right."""
        if is_known_bug_type(header, details):
            return None
        for word in sorted(BUG_TYPES[header.kind].split(), key=len, reverse=True):
            for candidate in _with_phrase(text, f": {word} "):
                return self._classify(candidate)
        return None

    def _more_specific(self, text: str, header: Header) -> Content | None:
        """Damage can leave a header that only a more general pattern matches."""
        min_chars = _MIN_REASON_CHARS if _is_general(header) else _MIN_TELLING_CHARS
        # Real headers can be two characters apart, as `Corrected` and `Correctable` are.
        for candidate in self._respellings(text, min_chars, _MAX_LENGTH):
            _, _, other, *_ = content = self._classify(candidate)
            is_respelt = _NOT_A_LETTER.sub("", candidate) != _NOT_A_LETTER.sub("", text)
            if is_respelt and other and other is not header and not _is_general(other):
                return content
        return None

    def _respellings(
        self, text: str, min_chars: int, per_error: int = _CHARS_PER_ERROR
    ) -> Iterator[str]:
        stripped = text.lstrip()
        indent = text[: len(text) - len(stripped)]
        for phrase in self._phrases_for(stripped[:_OPENING_CHARS]):
            if (
                len(phrase) >= min_chars
                and phrase not in stripped
                and any(map(stripped.__contains__, _pieces(phrase, per_error)))
            ):
                yield from (indent + each for each in _with_phrase(stripped, phrase, per_error))

    def _find_phrases(self, opening: str) -> list[str]:
        """The fixed phrases that a line may hold if it opens about so, the longest first."""
        found = {each for key in shortenings(opening) for each in self._phrases.get(key, ())}
        return sorted(found, key=lambda phrase: (-len(phrase), phrase))

    def _mend_symbol(self, text: str) -> Content | None:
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
        return text, shape, header, frame, function, replace(details, symbol=symbol)

    @cached_property
    def _phrases(self) -> dict[str, list[str]]:
        """By how a line opens, less one character, the fixed phrases that it may hold."""
        index: dict[str, list[str]] = defaultdict(list)
        for pattern, example in (*_patterns(self._formats), *zip(_PHRASES, _PHRASES, strict=True)):
            phrases = _fixed_phrases(pattern)
            for opening in {each.lstrip()[:_OPENING_CHARS] for each in (example, *phrases)}:
                for key in shortenings(opening):
                    index[key] += phrases
        return dict(index)


shared_phrases = lru_cache(maxsize=4)(Phrases)
"""All streams with one classifier share these, and their cache."""


def _is_general(header: Header) -> bool:
    return header.floats or (header.shape is shapes.PANIC and header.pattern.endswith(_ANY_REASON))


def is_known_bug_type(header: Header, details: Details) -> bool:
    """False for a sanitizer's header whose word for the bug is none that the kernel prints."""
    word, known = details.values.get("what"), BUG_TYPES.get(header.kind)
    # Before 4.0, KASAN's words had spaces between them.
    return not (word and known) or word.split()[0] in (*known.split(), "use", "out")


def lacks_name(text: str, function: str | None) -> bool:
    """Whether a line's function is unread, or is only the end of a name that damage cut in two."""
    if not function:
        return True
    return text[text.rfind(function) - 1] not in " :(" and _CUT_NAME.search(text) is not None


def _with_phrase(text: str, phrase: str, per_error: int = _CHARS_PER_ERROR) -> Iterator[str]:
    """The text with a damaged copy of the phrase put right, the least damaged first."""
    pieces = _pieces(phrase, per_error)
    limit = len(pieces) - 1
    if len(set(phrase).difference(text)) > limit:
        return
    found = zip(map(text.find, pieces), accumulate(map(len, pieces), initial=0), strict=False)
    starts = {at - start + lost for at, start in found if at >= 0 for lost in range(limit + 1)}
    copies = [
        (errors, lost, at)
        for at in starts
        for lost in range(limit + 1)
        if 0 <= at <= len(text) - len(phrase) + lost
        if len(set(phrase).difference(copy := text[at : at + len(phrase) - lost])) <= limit
        if (errors := errors_in(copy, phrase)) is not None
    ]
    # A phrase that has lost its last character must not take the first of the name after it.
    for errors, lost, at in sorted(
        copies, key=lambda each: (each[0], -each[1] * (phrase[-1] == ":"))
    ):
        if 0 < errors == min(copies)[0] <= limit:
            yield text[:at] + phrase + text[at + len(phrase) - lost :]


@cache
def _pieces(phrase: str, per_error: int) -> list[str]:
    """The phrase in one more piece than it may have errors, so that a damaged copy holds one."""
    count = max(len(phrase) // per_error, 1) + 1
    cuts = [len(phrase) * each // count for each in range(count + 1)]
    return [phrase[start:end] for start, end in pairwise(cuts)]


def _patterns(formats: Formats) -> Iterator[tuple[str, str]]:
    """The patterns, with their examples, of the lines that a title or a report's extent needs."""
    yield from ((each.pattern, each.example) for each in formats.headers if not each.is_custom)
    for patterns in formats.patterns:
        for shape, spellings in patterns.items():
            is_structure = isinstance(
                shape, shapes.TraceHeading | shapes.TaskLine | shapes.Location
            )
            if is_structure or shape in (shapes.END, shapes.USER_IP, shapes.TASK_OPEN):
                yield from spellings.items()


def _fixed_phrases(pattern: str) -> Sequence[str]:
    """The runs of literal text in a regular expression."""
    spellings = (_EITHER_CASE.sub(case, pattern) for case in (r"\1", r"\2"))
    texts = (_REGEX_SYNTAX.sub(lambda found: found["escaped"] or "\n", each) for each in spellings)
    runs = dict.fromkeys(run for text in texts for run in text.split("\n"))
    return [run for run in runs if len(run) >= _MIN_PHRASE_CHARS]
