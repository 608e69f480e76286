import io
import sys
from contextlib import closing

import pytest

from oopswatch.cli.progress import SHOW_AFTER_S, ProgressBar


@pytest.mark.parametrize(
    ("on_terminal", "elapsed_s", "drawn"),
    [(True, SHOW_AFTER_S, True), (True, SHOW_AFTER_S / 2, False), (False, SHOW_AFTER_S, False)],
)
def test_the_bar_is_for_long_input_on_a_terminal(monkeypatch, on_terminal, elapsed_s, drawn):
    screen = io.StringIO()
    screen.isatty = lambda: on_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    times = iter([0, elapsed_s])
    with closing(ProgressBar(4_000_000, clock=lambda: next(times))) as bar:
        bar.advance(1_000_000)
    assert ("1.0/4.0 MB" in screen.getvalue()) == drawn
