"""What every command shares: safe text, error lines and exit statuses."""

import os
from typing import IO, Any

import click

EXIT_FAIL_ON = 1
EXIT_BAD_INPUT = 2


class Refusal(click.ClickException):
    """Ends the command with status 2 and one line for each line of the message."""

    exit_code = EXIT_BAD_INPUT

    def show(self, file: IO[Any] | None = None) -> None:
        for line in self.message.split("\n"):
            complain(line)


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey rather than show, newlines included."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text
    )


def echo(text: str, *, err: bool = False) -> None:
    """Print styled text, in colour only on a terminal and only if $NO_COLOR allows."""
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def complain(message: str) -> None:
    """Print one error line."""
    echo(f"{click.style('oopswatch:', fg='red')} {printable(message)}", err=True)


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """`1 line`, `1,200 lines`."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
