"""The ways in which architectures write their registers."""

from oopswatch.kernel.linux.regex import lazy_regex

NAMELESS = "Krnl GPRS:"
"""After this, s390 prints its sixteen registers in rows of four, with no names."""
_NAMELESS_COUNT = 16

_NUMBERED_ROW = lazy_regex(
    r"\s*(GPR|\$|s?r(?=\d\d-)|a(?=0[08]:)) ?(\d\d?)(?: *:|-\d\d)((?: +[0-9a-f]{8,16})+)"
)
_WITH_COLON = lazy_regex(r"(?<![\w$])([A-Za-z]\w{0,7}) *: *(?:[0-9a-f]{4}:)?([0-9a-f]{4,16})\b")
_WITH_SPACE = lazy_regex(r"\b([a-z]\w) ([0-9a-f]{16})\b")
_WITH_EQUALS = lazy_regex(r"\b([a-z]\w\w?) ?= (?:\[<)?([0-9a-f]{4,16})\b")


def registers_in(row: str) -> list[tuple[str, str]]:
    """The name and the hex digits of each register in a row."""
    if found := _NUMBERED_ROW.match(row):
        values = enumerate(found[3].split(), int(found[2]))
        return [(f"{found[1]}{number}", value) for number, value in values]
    return _WITH_COLON.findall(row) or _WITH_SPACE.findall(row) or _WITH_EQUALS.findall(row)


def nameless_registers(row: str, earlier: dict[str, str]) -> list[tuple[str, str]]:
    """The same for a row under `NAMELESS`, which goes on from those read earlier."""
    numbers = range(sum(name.startswith("GPR") for name in earlier), _NAMELESS_COUNT)
    values = row.removeprefix(NAMELESS).split()
    return [(f"GPR{number}", value) for number, value in zip(numbers, values, strict=False)]
