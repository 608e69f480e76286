"""Runs `oopswatch` inside the test's process."""

import json

from click.testing import CliRunner

from oopswatch.cli import main


def oopswatch(*arguments, **options):
    """The result of one command. An exception that would be a traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
