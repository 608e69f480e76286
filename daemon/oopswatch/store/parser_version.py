"""The parser's identity. A bug is keyed again when the parser that titled it has changed."""

import hashlib
import re
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_PARSER_FOLDERS = (_PACKAGE / "kernel", _PACKAGE / "kernelmap")

# Strings are matched so that a `#` inside one is kept. `ast.parse` would delay the start by 0.2 s.
_STRING_OR_PROSE = re.compile(
    r'''
    \n[ ]*+"""(?:[^"]++|"(?!""))*+"""(?=\n(?!\s*\)))    # a docstring
    | \#[^\n]*+
    | (?P<string>"""(?:[^"]++|"(?!""))*+""" | "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+')
    ''',
    re.VERBOSE,
)


def parser_id(*inputs: str) -> str:
    """A digest of the parser's code and data, and of the identities of the user's rules and maps.

    Unlike a version number, it also differs between two commits. Empty identities are ignored.
    """
    parts = [*map(_cached_digest, _PARSER_FOLDERS), *filter(None, inputs)]
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=6).hexdigest()


def folder_digest(folder: Path) -> str:
    """A digest of every file under a folder, leaving out comments and docstrings."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.suffix == ".py":
            digest.update(_without_prose(path.read_text(encoding="utf-8")).encode())
        elif path.is_file() and path.parent.name != "__pycache__":
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


_cached_digest = cache(folder_digest)


def _without_prose(source: str) -> str:
    code = _STRING_OR_PROSE.sub(r"\g<string>", f"\n{source}")
    return "\n".join(filter(None, map(str.rstrip, code.splitlines())))
