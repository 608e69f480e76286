"""What every command shares: output, error lines and exit statuses."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from oopswatch.text import printable

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
KILLED_BY = 128
"""Plus a signal's number, this is the exit status that shells give a killed command."""


class Refusal(click.ClickException):
    """Ends the command with status 2 and one line for each line of the message."""

    exit_code = EXIT_BAD_INPUT

    def show(self, file: IO[Any] | None = None) -> None:
        for line in self.message.split("\n"):
            complain(line)


@contextmanager
def refusing(*errors: type[Exception]) -> Iterator[None]:
    """Turn these errors, whose messages are for people, into a Refusal."""
    try:
        yield
    except errors as error:
        raise Refusal(str(error)) from error


def echo(text: str, *, err: bool = False) -> None:
    """Print styled text, in colour only on a terminal and only if $NO_COLOR allows."""
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def complain(message: str) -> None:
    """Print one error line."""
    echo(f"{click.style('oopswatch:', fg='red')} {printable(message)}", err=True)


def write_output(path: Path, text: str) -> None:
    """Write a file that an option names, making its folder. A failure ends the command."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from error
