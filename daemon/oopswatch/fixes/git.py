"""A kernel's git repository, which is only ever read, and only by git."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

_SETTINGS = (
    *("core.packedGitLimit=256m", "core.packedGitWindowSize=32m"),  # Bounds git's memory.
    *("log.showSignature=false", "log.showRoot=false", "core.quotePath=false"),
)
_ENVIRONMENT = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
"""A partial clone would otherwise fetch what it lacks."""

_LOG = ("log", "--no-walk=unsorted", "--ignore-missing", "--stdin", "--no-color", "--no-notes")
_HUNK_FUNCTION = re.compile(r"^@@ .* @@ .*?(\w+)\(", re.MULTILINE)


def is_commit(name: str) -> bool:
    """Whether a name is a commit's id or the start of one, rather than a release."""
    return bool(re.fullmatch(r"[0-9a-fA-F]{7,64}", name))


class TreeError(Exception):
    """The repository, or its index, cannot be used. The message is for people."""


class Commit(NamedTuple):
    """What a commit says, and where it changes something."""

    id: str
    message: str
    files: list[str]

    @property
    def subject(self) -> str:
        """The message's first line."""
        return self.message.partition("\n")[0]


class Repository:
    """A clone that may be bare, shallow or another user's."""

    def __init__(self, path: Path) -> None:
        """`path` is the clone or its git folder. Naming that keeps git from looking above it."""
        self.path = path
        self._git_dir = path / ".git" if os.path.lexists(path / ".git") else path
        try:
            self.folder = Path(self._text("rev-parse", "--git-common-dir").strip()).resolve()
        except TreeError as error:
            if not isinstance(error.__cause__, subprocess.CalledProcessError):
                raise
            raise TreeError(
                f"{path} is not a git repository: expected a clone of a kernel"
            ) from None

    def tips(self) -> dict[str, str]:
        """The commit of each branch and tag, by its full name."""
        peeled = "%(if)%(*objectname)%(then)%(*objecttype) %(*objectname)"
        listing = f"--format=%(refname) {peeled}%(else)%(objecttype) %(objectname)%(end)"
        refs = self._text("for-each-ref", listing, "refs/heads", "refs/remotes", "refs/tags")
        rows = map(str.split, refs.splitlines())
        tips = {name: commit for name, kind, commit in rows if kind == "commit"}
        with suppress(TreeError):  # A clone of one tag has no branch, and a new one no commit.
            tips["HEAD"] = self._text("rev-parse", "--verify", "HEAD^{commit}").strip()
        return tips

    def shallow_ends(self) -> str:
        """The commits at which a shallow clone's history is cut off."""
        file = self.folder / "shallow"
        return file.read_text() if file.exists() else ""

    def walk(self, tips: Iterable[str], known: Iterable[str]) -> Iterator[list[str]]:
        """Each commit that only `tips` reach, followed by its parents. Children come first."""
        revisions = [*tips, *(f"^{each}" for each in known)]
        options = ("--parents", "--topo-order", "--ignore-missing", "--stdin")
        with TemporaryFile("w+") as output:
            self._run(("rev-list", *options), revisions, output.fileno())
            output.seek(0)
            yield from map(str.split, output)

    def commits(self, ids: Sequence[str], *, with_files: bool = True) -> Iterator[Commit]:
        """Those of the commits that still exist."""
        files = ("--name-only", "--no-renames") if with_files else ()
        text = self._text(*_LOG, *files, "--format=%x00%H%x00%B%x00", revisions=ids) if ids else ""
        fields = iter(text.split("\0")[1:])
        for commit, message, names in zip(fields, fields, fields, strict=True):
            yield Commit(commit, message, names.split())

    def changed_functions(self, ids: Sequence[str], files: Sequence[str]) -> dict[str, set[str]]:
        """The functions of these files that each commit changes, as its hunks name them."""
        diff = ("--unified=0", "--no-ext-diff", "--no-textconv", "--format=%x00%H")
        paths = (f":(literal){each}" for each in files)
        text = self._text(*_LOG, *diff, "--", *paths, revisions=ids) if ids else ""
        patches = (each.partition("\n") for each in text.split("\0")[1:])
        return {commit: set(_HUNK_FUNCTION.findall(patch)) for commit, _, patch in patches}

    def commit_id(self, name: str) -> str | None:
        """The whole id of a commit, given enough of its start."""
        with suppress(TreeError):
            return self._text("rev-parse", "--verify", "--end-of-options", name + "^{commit}")[:-1]
        return None

    def file_at(self, revision: str, file: str) -> str | None:
        """A file's text at a tag or commit; None if the repository lacks either."""
        name = revision if is_commit(revision) else f"refs/tags/{revision}"
        with suppress(TreeError):
            return self._text("cat-file", "blob", f"{name}:{file}")
        return None

    def _text(self, *arguments: str, revisions: Sequence[str] = ()) -> str:
        return self._run(arguments, revisions, subprocess.PIPE).decode(errors="replace")

    def _run(self, arguments: Sequence[str], revisions: Sequence[str], output: int) -> bytes:
        settings = (part for each in _SETTINGS for part in ("-c", each))
        try:
            return subprocess.run(
                ["git", "--git-dir", self._git_dir, *settings, *arguments],
                input="".join(f"{each}\n" for each in revisions).encode(),
                stdout=output,
                stderr=subprocess.PIPE,
                env={"PATH": os.environ.get("PATH", os.defpath), **_ENVIRONMENT},
                check=True,
            ).stdout
        except subprocess.CalledProcessError as error:
            reason = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise TreeError(f"git cannot read {self.path}: {reason}") from error
        except (OSError, ValueError) as error:
            raise TreeError(f"cannot run git, which reads {self.path}: {error}") from error
