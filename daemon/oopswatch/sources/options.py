"""The `?name=value&...` at the end of a SOURCE string."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote


def split_options(
    text: str, converters: Mapping[str, Callable[[str], object]]
) -> tuple[str, dict[str, Any]]:
    """The text before the `?`, and each option's value as its converter returns it."""
    rest, _, query = text.partition("?")
    options: dict[str, Any] = {}
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        if name not in converters:
            raise ValueError(f"expected one of the options {', '.join(converters)}, not {name!r}")
        if name in options:
            raise ValueError(f"expected the option {name} only once")
        try:
            options[name] = converters[name](unquote(value))
        except ValueError as error:
            raise ValueError(f"{error} for the option {name}") from None
    return rest, options


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    """A converter for numbers in a range, both ends included."""

    def convert(text: str) -> int:
        if not (text.isascii() and text.isdigit() and lowest <= int(text) <= highest):
            raise ValueError(f"expected a number from {lowest} to {highest}")
        return int(text)

    return convert


def boolean(text: str) -> bool:
    """A converter for `true` or `false`, as in TOML."""
    if text not in ("true", "false"):
        raise ValueError("expected true or false")
    return text == "true"
