import asyncio
import threading
from dataclasses import replace

import pytest

from oopswatch.intake.committer import ENRICH_S
from oopswatch.sources.settings import SourceSettings
from oopswatch.symbols import Symbols
from oopswatch.symbols.background import MAX_WAIT_S, Annotator
from tests.support.stores import crash

WITH_SYMBOLS = SourceSettings(source="-", vmlinux="vmlinux")


def test_a_slow_look_up_is_given_up_in_time_to_say_so():
    assert MAX_WAIT_S < ENRICH_S < 5


async def test_a_console_without_symbols_is_left_alone():
    told = crash()
    assert await Annotator().annotate(told, SourceSettings(source="-")) is told


async def test_a_stuck_look_up_holds_no_crash_and_starts_no_other(monkeypatch):
    unstuck, started = threading.Event(), []

    def stuck(_, told):
        started.append(told.title)
        unstuck.wait()
        return replace(told, explanation="located")

    monkeypatch.setattr(Symbols, "annotate", stuck)
    annotator = Annotator(max_wait_s=0.05)
    late = await asyncio.gather(*(annotator.annotate(crash(name), WITH_SYMBOLS) for name in "abc"))
    assert {each.problems for each in late} == {
        ("Symbols were not used: looking them up took too long.",)
    }
    unstuck.set()
    annotator._max_wait_s = 60
    assert (await annotator.annotate(crash("d"), WITH_SYMBOLS)).explanation == "located"
    assert started == ["a", "d"]


async def test_a_fault_does_not_keep_the_turn(monkeypatch):
    monkeypatch.setattr(Symbols, "annotate", lambda *_: 1 / 0)
    annotator = Annotator(max_wait_s=60)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            await annotator.annotate(crash(), WITH_SYMBOLS)
