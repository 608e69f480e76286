"""The bugs that `--known` and `--only` name."""

import os
from collections.abc import Sequence

import click

from oopswatch.cli.logs.reading import tally_of
from oopswatch.cli.logs.saved import JSON_SUFFIXES, Saved, SavedError, titled
from oopswatch.cli.logs.tally import Tally
from oopswatch.cli.options import ParserArguments
from oopswatch.cli.terminal import Refusal
from oopswatch.kernel import keys_of_title

_TITLES_NAMED = 5

known_option = click.option(
    "--known",
    "known_paths",
    metavar="PATH",
    multiple=True,
    type=click.Path(readable=False),
    help="Bugs that fail nothing: a file of titles or JSON records, or a folder or archive of "
    "logs. Can be repeated.",
)


def known_bugs(paths: Sequence[str], settings: ParserArguments) -> Tally | None:
    """The bugs that `--known` names. One that was resolved is left out: it should not return."""
    saved = Saved(with_titles=True, with_resolved=False)
    return tally_of(paths, settings, saved) if paths else None


def wanted_bug(title_or_path: str, settings: ParserArguments) -> Tally:
    """The one bug that `--only` names."""
    saved = Saved(with_titles=True)
    if not title_or_path.strip():
        raise Refusal("--only: expected a bug's title, or a file with its crash record")
    if title_or_path.lstrip().startswith("{"):
        try:
            bugs = Tally(saved.read(os.fsencode(title_or_path)))
        except SavedError as error:
            raise Refusal(f"--only: {error}") from error
    elif os.path.exists(title_or_path) or _looks_like_path(title_or_path):  # noqa: PTH110 - Path's raises on a long title
        bugs = tally_of([title_or_path], settings, saved)
    else:
        title = titled(title_or_path).crash.title
        bugs = Tally([titled(title_or_path, keys_of_title(title))])
    if not bugs.bugs:
        raise Refusal(f"{title_or_path}: expected one bug, but it has none")
    if len(bugs.bugs) > 1:
        heading = f"{title_or_path}: expected one bug, but it has several. Give one of the titles:"
        titles = list(dict.fromkeys(bug.title for bug in bugs))
        raise Refusal("\n  ".join([heading, *titles[:_TITLES_NAMED]]))
    return bugs


def _looks_like_path(text: str) -> bool:
    """A mistyped path must not pass for a title that never shows, and so for a good commit."""
    return text.endswith((*JSON_SUFFIXES, ".log", ".txt")) or ("/" in text and " " not in text)
