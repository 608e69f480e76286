"""Rust's v0 symbol mangling, as far as a title needs it: paths, without generic arguments."""

from oopswatch.kernel.linux.regex import lazy_regex

_MAX_STEPS = 2000
"""Back-references can make a short symbol expand without end."""

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_TYPE_NAMES = "i8 bool char f64 str f32 u8 isize usize i32 u32 i128 u128 i16 u16 () ... i64 u64 ! _"
_BASIC_TYPES = dict(zip("abcdefhijlmnostuvxyzp", _TYPE_NAMES.split(), strict=True))
_POINTERS = {"R": "&", "Q": "&mut ", "P": "*const ", "O": "*mut "}
_LENGTH = lazy_regex(r"u?(0|[1-9]\d{0,3})_?")


def demangle(symbol: str) -> str:
    """The path that a Rust symbol stands for; any other name as it is."""
    if not symbol.startswith("_R"):
        return symbol
    try:
        return _Reader(symbol[2:]).path()
    except (ValueError, IndexError, RecursionError):
        return symbol


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._steps = 0

    def path(self) -> str:
        tag = self._next()
        if tag == "C":
            return self._identifier()
        if tag == "N":
            namespace, parent, name = self._next(), self.path(), self._identifier()
            return (
                f"{parent}::{{closure}}"
                if namespace == "C"
                else f"{parent}::{name}"
                if name
                else parent
            )
        if tag in "MX":
            self._skip_tagged_number("s")
            self.path()
        if tag in "MXY":
            return f"<{self._type()}>" if tag == "M" else f"<{self._type()} as {self.path()}>"
        if tag == "I":
            path = self.path()
            self._list()
            return path
        if tag == "B":
            return self._back_reference()
        raise ValueError(tag)

    def _type(self) -> str:
        tag = self._next()
        if tag in _BASIC_TYPES:
            return _BASIC_TYPES[tag]
        if tag in _POINTERS:
            self._skip_tagged_number("L")
            return _POINTERS[tag] + self._type()
        if tag in "AS":
            element = self._type()
            return f"[{element}; {self._constant()}]" if tag == "A" else f"[{element}]"
        if tag == "T":
            return f"({', '.join(self._list())})"
        if tag == "K":
            return self._constant()
        if tag == "L":
            return f"'{self._number()}"
        self._at -= 1
        return self.path()

    def _constant(self) -> str:
        tag = self._next()
        if tag == "B":
            self._number()
        elif tag != "p":
            self._at = self._text.index("_", self._at) + 1
        return "_"

    def _list(self) -> list[str]:
        items = []
        while self._text[self._at] != "E":
            items.append(self._type())
        self._at += 1
        return items

    def _back_reference(self) -> str:
        target = self._number()
        resume, self._at = self._at, target
        found = self._type()
        self._at = resume
        return found

    def _identifier(self) -> str:
        self._skip_tagged_number("s")
        length = _LENGTH.match(self._text, self._at)
        if not length:
            raise ValueError(self._at)
        self._at = length.end() + int(length[1])
        return self._text[length.end() : self._at]

    def _skip_tagged_number(self, tag: str) -> None:
        if self._text[self._at] == tag:
            self._at += 1
            self._number()

    def _number(self) -> int:
        """Base 62, offset by one, and ended by `_`."""
        value = -1
        while (digit := self._next()) != "_":
            value = max(value, 0) * 62 + _DIGITS.index(digit)
        return value + 1

    def _next(self) -> str:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise ValueError(self._steps)
        self._at += 1
        return self._text[self._at - 1]
