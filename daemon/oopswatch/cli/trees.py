"""A kernel's git history, for the commands that search it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from oopswatch.cli.progress import ProgressBar
from oopswatch.cli.terminal import refusing
from oopswatch.fixes import Search, TreeError, searching


@contextmanager
def up_to_date(tree: Path) -> Iterator[Search]:
    """A search that knows every commit of the tree. One that cannot be read ends the command."""
    with (
        refusing(TreeError),
        closing(ProgressBar(None, "commits")) as bar,
        searching(tree, bar.reach) as search,
    ):
        bar.close()
        yield search
