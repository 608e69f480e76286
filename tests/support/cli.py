"""Runs `oopswatch` inside the test's process."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from click.testing import CliRunner

from oopswatch.cli import main


def oopswatch(*arguments, **options):
    """The result of one command. An exception that would be a traceback fails the test."""
    words = list(map(str, arguments))
    invoke = partial(CliRunner().invoke, main, words, catch_exceptions=False, **options)
    if asyncio._get_running_loop() is None:
        return invoke()
    with ThreadPoolExecutor() as pool:  # A command may start an event loop of its own.
        return pool.submit(invoke).result()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
