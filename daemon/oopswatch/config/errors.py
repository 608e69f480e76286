"""Mistakes in a configuration, worded for someone who edits a TOML file."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from oopswatch.kernel import RuleError

Location = tuple[int | str, ...]
"""The keys and list indexes that lead to a value."""

_EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dataclass_type": "a table",
    "dict_type": "a table",
    "float_parsing": "a number",
    "float_type": "a number",
    "greater_than": "a number above {gt:.15g}",
    "greater_than_equal": "at least {ge:.15g}",
    "int_from_float": "a whole number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "less_than_equal": "at most {le:.15g}",
    "list_type": "a list in [brackets]",
    "literal_error": "{expected}",
    "model_type": "a table",
    "string_too_short": "{min_length} or more characters",
    "string_type": "a string in quotes",
    "tuple_type": "a list in [brackets]",
}
"""By pydantic's error type. Any other keeps pydantic's own sentence."""

_LOOK_ALIKE = re.compile("[\xa0\u200b\u2018\u2019\u201c\u201d]")
"""The spaces and quotation marks of web pages and word processors."""


class ConfigError(Exception):
    """One line for each mistake. Values are left out, since they may be secret."""


def key_of(location: Location) -> str:
    """A location as text, such as `web.listen`, or `source[2].name` for the second [[source]]."""
    return "".join(map(_step, location)).removeprefix(".")


def location_of(error: ErrorDetails) -> Location:
    """Where a mistake is. One that the parser found in a table names its own key."""
    cause = error.get("ctx", {}).get("error")
    return (*error["loc"], cause.key) if isinstance(cause, RuleError) else error["loc"]


def explain(error: ErrorDetails, schema: object) -> str:
    """What was expected where validating `schema` failed."""
    keys = [step for step in error["loc"] if isinstance(step, str)]
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "missing":
            return "this key is required"
        case "extra_forbidden" | "unexpected_keyword_argument":
            return f"unknown key; {_suggest(keys, schema)}"
        case "tuple_type" if keys_at(keys, schema):
            return f"expected tables, each headed [[{'.'.join(keys)}]] in double brackets"
        case "model_type" if isinstance(error["loc"][-1], str):
            return f"expected one table, headed [{'.'.join(keys)}]"
        case kind if kind in _EXPECTED:
            return "expected " + _EXPECTED[kind].format_map(error.get("ctx", {}))
    return error["msg"].replace("Input should be", "expected")


def explain_syntax(error: ValueError, text: str) -> str:
    """The TOML parser's message, and any look-alike character that was pasted into that line."""
    at = re.search(r"at line (\d+)", str(error))
    pasted = at and _LOOK_ALIKE.search(text.split("\n")[int(at[1]) - 1])
    return (
        f"{error}; that line has a {unicodedata.name(pasted[0]).lower()}" if pasted else str(error)
    )


def keys_at(table: Sequence[str], schema: object) -> dict[str, object]:
    """Each key of a table, with its type."""
    keys: dict[str, object]
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        keys = {each.alias or name: each.annotation for name, each in schema.model_fields.items()}
    elif is_dataclass(schema):
        keys = {each.name: each.type for each in fields(schema)}
    else:  # Looks through tuple[...], `| None` and the like.
        return next(filter(None, (keys_at(table, inner) for inner in get_args(schema))), {})
    return keys_at(table[1:], keys.get(table[0])) if table else keys


def _all_keys(schema: object) -> Iterator[tuple[str, ...]]:
    """The path of every key, at any depth."""
    for key, inner in keys_at((), schema).items():
        yield (key,)
        yield from ((key, *path) for path in _all_keys(inner))


def _step(step: int | str) -> str:
    if isinstance(step, int):
        return f"[{step + 1}]"
    return "." + (step if re.fullmatch(r"[\w-]+", step) else json.dumps(step))


def _suggest(keys: Sequence[str], schema: object) -> str:
    *table, unknown = keys
    known = keys_at(table, schema)
    homes = [path[:-1] for path in _all_keys(schema) if path[-1] == unknown]
    if homes:
        places = (
            f"in the table `{'.'.join(home)}`" if home else "above every table" for home in homes
        )
        return f"it belongs {' or '.join(places)}"
    if similar := difflib.get_close_matches(unknown.lower(), known, n=1):
        return f"did you mean `{similar[0]}`?"
    return f"expected one of {', '.join(known)}"
