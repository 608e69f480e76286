"""Which keys a settings model has."""

from collections.abc import Iterator, Sequence
from typing import get_args

from pydantic import BaseModel


def keys_at(table: Sequence[str], schema: object) -> dict[str, object]:
    """Each key of a table, with its type."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        keys: dict[str, object] = {
            field.alias or name: field.annotation for name, field in schema.model_fields.items()
        }
        return keys_at(table[1:], keys.get(table[0])) if table else keys
    # Looks through tuple[...], `| None` and the like.
    return next(filter(None, (keys_at(table, inner) for inner in get_args(schema))), {})


def all_keys(schema: object) -> Iterator[tuple[str, ...]]:
    """The path of every key, at any depth."""
    for key, inner in keys_at((), schema).items():
        yield (key,)
        yield from ((key, *path) for path in all_keys(inner))
