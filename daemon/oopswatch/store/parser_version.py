"""Telling one release's parser from another's."""

import hashlib
from functools import cache
from importlib.resources import files

from oopswatch import kernel


@cache
def parser_id() -> str:
    """A digest of the parser's code: unlike a version, it also differs between two commits."""
    digest = hashlib.blake2b(digest_size=6)
    for module in sorted(files(kernel).iterdir(), key=lambda each: each.name):
        if module.is_file():
            digest.update(module.read_bytes())
    return digest.hexdigest()
