"""Values kept out of the file: `{ env = ... }`, `{ file = ... }` and `{ credential = ... }`."""

import os
from pathlib import Path
from typing import get_args, get_origin

from pydantic import SecretStr

from oopswatch.config.errors import Location, keys_at

CREDENTIAL_STORE = Path("/etc/credstore")
"""Where systemd takes credentials from. A command that root runs by hand finds them there too."""

MAX_VALUE_BYTES = 16_384  # Far above any URL or key; a larger file is the wrong file.

_KINDS = {"env", "file", "credential"}


class _UnavailableError(Exception):
    """A reference leads nowhere. The message does not quote it: people paste secrets there."""


def resolve(
    value: object, schema: object, mistakes: dict[Location, str], at: Location = ()
) -> object:
    """`value` with each reference replaced by what it refers to. Failures go into `mistakes`."""
    if isinstance(value, list):
        return [resolve(item, schema, mistakes, (*at, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    choices = (schema,) if get_origin(schema) is dict else (schema, *get_args(schema))
    if SecretStr in choices or (str in choices and len(value) == 1 and value.keys() <= _KINDS):
        try:
            return _fetch(value)
        except _UnavailableError as error:
            mistakes[at] = str(error)
            return value
    table = next((each for each in choices if get_origin(each) is dict), None)
    types = dict.fromkeys(value, get_args(table)[1]) if table else keys_at((), schema)
    return {key: resolve(item, types.get(key), mistakes, (*at, key)) for key, item in value.items()}


def _fetch(reference: dict[str, object]) -> str:
    match list(reference.items()):
        case [("env", str(name))]:
            if text := os.environ.get(name, "").strip():
                return text
            raise _UnavailableError("its environment variable is empty or not set")
        case [("file", str(path))] if "\0" not in path:
            return _read(Path(os.path.expanduser(path)), "its file")  # noqa: PTH111
        case [("credential", str(name))] if name.isprintable() and "/" not in name:
            if folder := os.environ.get("CREDENTIALS_DIRECTORY"):
                return _read(Path(folder, name), "its credential among those of LoadCredential=")
            return _read(CREDENTIAL_STORE / name, f"its credential in {CREDENTIAL_STORE}")
    raise _UnavailableError(
        'expected a string, { env = "NAME" }, { file = "PATH" } or { credential = "NAME" }'
    )


def _read(path: Path, what: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_VALUE_BYTES + 1)
        text = data.decode("utf-8-sig").strip()
    except OSError as error:
        raise _UnavailableError(f"cannot read {what}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _UnavailableError(f"expected UTF-8 text in {what}") from None
    if not text or len(data) > MAX_VALUE_BYTES:
        raise _UnavailableError(f"expected the value, and nothing else, in {what}")
    return text
