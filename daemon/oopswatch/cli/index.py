"""`oopswatch index`: build a map of kernel functions from source."""

from contextlib import closing
from pathlib import Path

import click

from oopswatch.cli.progress import ProgressBar
from oopswatch.cli.terminal import Refusal, echo
from oopswatch.text import counted, printable


@click.command()
@click.argument(
    "folders", metavar="TREE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="Where to write the map.",
)
def index(folders: tuple[Path, ...], output: Path) -> None:
    """Build a map of kernel functions from source, for --map.

    Each TREE is a kernel's source or an out-of-tree driver's. A whole kernel takes a few minutes.
    If two trees define one function, the later tree's path is kept.
    """
    from oopswatch.kernelmap import MapError
    from oopswatch.kernelmap.build import Tree, build

    # A running daemon has the old file mapped, so that is replaced and never written over.
    draft = output.with_name(f".{output.name}.new")
    try:
        trees = [Tree.find(folder) for folder in folders]
        if not output.parent.is_dir():
            raise MapError(f"Cannot write {output}: there is no folder {output.parent}.")
        with draft.open("wb") as file:
            with closing(ProgressBar(sum(sum(tree.sizes.values()) for tree in trees))) as bar:
                built = build(trees, bar.advance)
            file.write(built.content)
        draft.replace(output)
    except MapError as error:
        raise Refusal(str(error)) from error
    except OSError as error:
        raise Refusal(f"{error.filename or output}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)
    files = counted(sum(len(tree.sizes) for tree in trees), "file")
    functions, calls = counted(built.functions, "function"), counted(built.calls, "call")
    echo(printable(f"Wrote {output}: {functions} and {calls}, from {files}."))
