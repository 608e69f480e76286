"""What is known of each commit of a repository, in a cache that can always be built again."""

import fcntl
import hashlib
import json
import math
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from heapq import nlargest
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec

from oopswatch.fixes.git import Commit, Repository, TreeError
from oopswatch.fixes.quotes import Quote, quotes_in
from oopswatch.fixes.tags import first_tags, is_mainline, order, release_tags

Progress = Callable[[int, int], None]
"""Is told how many commits have been read, and of how many."""

_FORMAT = 2
"""Part of the file's name, so that a release that reads commits otherwise builds its own."""

_BATCH = 5000
_WORDS = """USING fts5(words, content='', detail=none, tokenize="ascii tokenchars '_'")"""
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS history (tips TEXT, shallow_ends TEXT);
    CREATE TABLE IF NOT EXISTS commits (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, id BLOB UNIQUE, origin BLOB, reverted BLOB,
        tag TEXT, is_fix INT, for_stable INT);
    CREATE INDEX IF NOT EXISTS reverts ON commits (reverted) WHERE reverted NOT NULL;
    CREATE INDEX IF NOT EXISTS backports ON commits (origin) WHERE origin NOT NULL;
    CREATE TABLE IF NOT EXISTS quotes (seq INTEGER PRIMARY KEY, subject TEXT, quotes BLOB);
    CREATE VIRTUAL TABLE IF NOT EXISTS mentions {_WORDS};
    CREATE VIRTUAL TABLE IF NOT EXISTS stacks {_WORDS};
"""
_ENTRY = "lower(hex(id)), lower(hex(coalesce(origin, id))), is_fix, for_stable, tag NOT NULL"

_ORIGIN = re.compile(
    r"^(?:(?<!which is\n)commit (?=\w+ upstream)|\[ ?upstream commit |\(cherry.picked from commit )"
    r"([0-9a-f]{40}(?:[0-9a-f]{24})?)\b",
    re.MULTILINE | re.IGNORECASE,
)
_REVERTED = re.compile(r"\nThis reverts commit\s([0-9a-f]{40}(?:[0-9a-f]{24})?)\b")
_FOR_STABLE = re.compile(r"\n[Cc][Cc]:.*\bstable@")
_FUNCTION = re.compile(r"\b[A-Za-z0-9]*+(?:_\w*+|\b(?=\(\)))(?!\+0x)", re.ASCII)


class Entry(NamedTuple):
    """A commit of the index."""

    id: str
    origin: str
    """The commit that it is a backport of, else its own id."""
    is_fix: bool
    """Whether it has a `Fixes:` tag."""
    for_stable: bool
    is_released: bool


class Index:
    """One open index."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @property
    def tips(self) -> dict[str, str]:
        """The branches and tags as they were at the last update. Empty before the first."""
        row = self._db.execute("SELECT tips FROM history").fetchone()
        return dict(json.loads(row[0])) if row else {}

    def rarity(self, function: str) -> float:
        """How much it means that a function is in a stack: more if few commits quote it."""
        query = "SELECT count(*) FROM stacks(?)"
        (having,) = self._db.execute(query, (_phrase(function),)).fetchone()
        return math.log((self._quoting + 10) / (having + 1))  # A small history knows little.

    def quoting(
        self, weights: Mapping[str, float], most: int
    ) -> Iterator[tuple[Entry, str, list[Quote]]]:
        """The commits that quote the most weight of these functions, with subjects and quotes."""
        shared: dict[int, float] = defaultdict(float)
        for function, weight in weights.items():
            for (seq,) in self._db.execute("SELECT rowid FROM stacks(?)", (_phrase(function),)):
                shared[seq] += weight
        query = (
            f"SELECT {_ENTRY}, subject, quotes FROM quotes JOIN commits USING (seq) WHERE seq = ?"
        )
        for seq in nlargest(most, shared, key=shared.__getitem__):
            for *entry, subject, quotes in self._db.execute(query, (seq,)):
                yield Entry(*entry), subject, msgspec.json.decode(quotes, type=list[Quote])

    def naming(self, word: str, tags: Collection[str], most: int) -> list[Entry]:
        """Commits with a word, such as a function, of those released in `tags` or not yet."""
        query = f"""
            SELECT {_ENTRY} FROM commits WHERE seq IN (SELECT rowid FROM mentions(?))
                AND (tag IS NULL OR tag IN (SELECT value FROM json_each(?)))
            GROUP BY coalesce(origin, id) ORDER BY is_fix + for_stable DESC, seq DESC LIMIT ?
        """
        rows = self._db.execute(query, (_phrase(word), json.dumps(list(tags)), most))
        return [Entry(*row) for row in rows]

    def changing(self, file: str, tags: Collection[str], most: int) -> list[Entry]:
        """Commits that change the file, of those released in `tags` or not yet."""
        return self.naming(_file_word(file), tags, most)

    def copies(self, commit: str) -> dict[str, str | None]:
        """A commit's original, then its backports, each with the first tag that has it."""
        query = """
            WITH wanted AS (SELECT coalesce((SELECT origin FROM commits WHERE id = ?1), ?1) AS id)
            SELECT lower(hex(id)), tag FROM commits WHERE id IN wanted OR origin IN wanted
            ORDER BY origin NOT NULL
        """
        return dict(self._db.execute(query, (bytes.fromhex(commit),)))

    def reverts(self, commits: Iterable[str]) -> list[str]:
        """The first tag of each released commit that takes one of these back."""
        query = "SELECT tag FROM commits WHERE reverted = ? AND tag NOT NULL"
        rows = (self._db.execute(query, (bytes.fromhex(each),)) for each in commits)
        return [tag for found in rows for (tag,) in found]

    def update(self, repository: Repository, progress: Progress) -> None:
        """Follow the branches and tags. An interrupted update is resumed."""
        db, known, tips = self._db, self.tips, repository.tips()
        history = json.dumps(tips), repository.shallow_ends()
        before = db.execute("SELECT * FROM history").fetchone()
        if before == history:
            return
        with db:
            self._remove(commit for commit, *_ in repository.walk(known.values(), tips.values()))
        if before and before[1] != history[1]:
            known = {}  # A clone that was deepened has new commits below the known ones.
        walk = repository.walk(tips.values(), known.values())
        new = [commit for commit, *parents in walk if len(parents) < 2 and not self._has(commit)]
        for start in range(0, len(new), _BATCH):
            progress(start, len(new))
            with db:
                for commit in repository.commits(new[start : start + _BATCH]):
                    self._add(commit)
        with db:
            self._tag(repository, release_tags(tips), release_tags(known))
            db.execute("DELETE FROM history")
            db.execute("INSERT INTO history VALUES (?, ?)", history)

    @cached_property
    def _quoting(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM quotes").fetchone()[0])

    def _has(self, commit: str) -> bool:
        query = "SELECT 1 FROM commits WHERE id = ?"
        return self._db.execute(query, (bytes.fromhex(commit),)).fetchone() is not None

    def _remove(self, commits: Iterable[str]) -> None:
        """Their words stay, and lead nowhere, since no `seq` is used twice."""
        for commit in commits:
            query = "DELETE FROM commits WHERE id = ? RETURNING seq"
            rows = self._db.execute(query, (bytes.fromhex(commit),)).fetchall()
            self._db.executemany("DELETE FROM quotes WHERE seq = ?", rows)

    def _add(self, commit: Commit) -> None:
        db, message = self._db, commit.message
        origin, reverted = _ORIGIN.search(message), _REVERTED.search(message)
        seq = db.execute(
            "INSERT INTO commits (id, origin, reverted, is_fix, for_stable) VALUES (?,?,?,?,?)",
            (
                bytes.fromhex(commit.id),
                origin and bytes.fromhex(origin[1]),
                reverted and bytes.fromhex(reverted[1]),
                "\nFixes: " in message,
                bool(_FOR_STABLE.search(message)),
            ),
        ).lastrowid
        words = " ".join([*_FUNCTION.findall(message), *map(_file_word, commit.files)])
        db.execute("INSERT INTO mentions (rowid, words) VALUES (?, ?)", (seq, words))
        if quotes := quotes_in(message):
            words = " ".join(function for each in quotes for function in each.functions)
            db.execute("INSERT INTO stacks (rowid, words) VALUES (?, ?)", (seq, words))
            row = seq, commit.subject, msgspec.json.encode(quotes)
            db.execute("INSERT INTO quotes VALUES (?, ?, ?)", row)

    def _tag(self, repository: Repository, tags: Mapping[str, str], old: Mapping[str, str]) -> None:
        """Give the commits that new tags have released their first tag."""
        newest = max(map(order, filter(is_mainline, old)), default=None)
        new = tags.keys() - old.keys()
        if newest and any(is_mainline(each) and order(each) < newest for each in new):
            old = {}  # It was fetched late, and takes commits from the tags after it.
        elif not old.items() <= tags.items():  # One was deleted or moved.
            old = {}
            self._db.execute("UPDATE commits SET tag = NULL")
        walk = repository.walk(tags.values(), old.values())
        rows = ((tag, bytes.fromhex(commit)) for commit, tag in first_tags(walk, tags))
        self._db.executemany("UPDATE commits SET tag = ? WHERE id = ?", rows)


def cache_folder() -> Path:
    """The service's cache folder, else the user's."""
    if folders := os.environ.get("CACHE_DIRECTORY"):
        return Path(folders.partition(":")[0])
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "oopswatch")


@contextmanager
def open_index(repository: Repository, progress: Progress | None = None) -> Iterator[Index]:
    """The index as it is, or with `progress`, brought up to date first."""
    name = hashlib.blake2b(bytes(repository.folder), digest_size=8).hexdigest()
    path = cache_folder() / f"commits-{_FORMAT}-{name}.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db:
            db.executescript(f"{_SCHEMA} PRAGMA synchronous = NORMAL; PRAGMA cache_size = -131072")
            index = Index(db)
            if progress:
                with path.with_suffix(".lock").open("w") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    index.update(repository, progress)
            yield index
    except sqlite3.Error as error:
        raise TreeError(f"{path}: {error}. Delete it, and it is built again") from error
    except OSError as error:
        raise TreeError(f"cannot keep the index in {path.parent}: {error.strerror}") from error


def _file_word(file: str) -> str:
    """No function's name starts with a digit."""
    return f"0{crc32(file.encode(errors='replace')):x}"


def _phrase(word: str) -> str:
    return '"' + re.sub(r"\W", "_", word, flags=re.ASCII) + '"'
