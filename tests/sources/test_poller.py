import os
import socket
from contextlib import ExitStack
from functools import partial

import pytest

from oopswatch.sources import poller
from tests.support.waiting import eventually


@pytest.mark.parametrize("rest_s", [0, 0.002], ids=["at once", "in rounds"])
async def test_every_reader_gets_all_its_input_in_order(monkeypatch, rest_s):
    monkeypatch.setattr(poller, "MAX_REST_S", rest_s)
    monkeypatch.setattr(poller, "READS_PER_ROUND", 3)
    with ExitStack() as stack:
        received = {}
        for _ in range(8):
            ours, theirs = map(stack.enter_context, socket.socketpair())
            received[theirs] = bytearray()
            read = partial(lambda into, end: into.extend(end.recv(1)) or 1, received[theirs], ours)
            stack.enter_context(poller.when_readable(ours.fileno(), read))
        for expected in (b"ab", b"abab"):
            for theirs in received:
                theirs.send(b"ab")
            await eventually(lambda whole=expected: all(x == whole for x in received.values()))
    assert not poller._pollers


async def test_a_descriptor_that_cannot_be_polled_leaves_nothing_behind():
    with (
        open(os.devnull) as file,  # noqa: PTH123
        pytest.raises(PermissionError),
        poller.when_readable(file.fileno(), pytest.fail),
    ):
        pass
    assert not poller._pollers
