"""The writers. Each runs in a process of its own, and only on unix sockets that it makes."""

import itertools
import multiprocessing
import random
import socket
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.load import text

WRITES_PER_S = 10
WRITE_BYTES = 1152
"""115200 baud, at ten bits a byte."""

CONSOLES_PER_CRASH_A_SECOND = 50
LAST_CRASH_S = 1.5
"""No report starts this close to the end, so that each is sent whole."""

CONNECT_S = 120
MAX_CATCH_UP_S = 0.002


class Sent(NamedTuple):
    at: float
    """The monotonic time of its last byte."""
    has_end_marker: bool


@dataclass
class Written:
    bytes: int = 0
    crashes: dict[int, Sent] = field(default_factory=dict)
    repeats: int = 0
    """Crashes in a flood, all of one bug."""
    blocked: int = 0
    """Writes that a socket did not take whole and at once."""
    late_s: float = 0.0
    """How far the generator itself ever was behind its schedule."""


class Generator:
    def __init__(self, pipe):
        self._pipe = pipe

    def start(self):
        self._pipe.send("start")

    def is_done(self, wait_s):
        return self._pipe.poll(wait_s)

    def written(self):
        return self._pipe.recv()


@contextmanager
def generator(paths, write, *arguments):
    """Listen on `paths`. Once started, call `write` with the connections and `arguments`."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, paths, write, arguments))
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield Generator(ours)
    finally:
        process.kill()
        process.join()


def _serve(pipe, paths, write, arguments):
    listeners = [socket.create_server(str(path), family=socket.AF_UNIX) for path in paths]
    pipe.send("listening")
    connections = []
    for listener in listeners:
        with listener:
            listener.settimeout(CONNECT_S)
            connections.append(listener.accept()[0])
    pipe.recv()
    pipe.send(write(connections, *arguments))
    pipe.recv()  # Closing would end the reports that are still open.


class _Uart:
    """Sends a log over and over, a write at a time, wherever in a line that ends."""

    def __init__(self, connection, written, blocks, next_block):
        connection.setblocking(False)
        self._connection, self._written = connection, written
        self._blocks, self._next_block = blocks, next_block
        self._waiting = b""
        self._offset, self._uptime_s = 0, 0.0
        self._report_ends = deque()

    def add_report(self, number, report):
        self._waiting += text.stamped(report.numbered(number), self._uptime_s)
        self._report_ends.append((self._offset + len(self._waiting), number, report))

    def write(self):
        while len(self._waiting) < WRITE_BYTES:
            block, self._uptime_s = self._blocks[self._next_block % len(self._blocks)]
            self._waiting += block
            self._next_block += 1
        now, size = time.monotonic(), 0
        with suppress(BlockingIOError):
            size = self._connection.send(self._waiting[:WRITE_BYTES])
        self._waiting, self._offset = self._waiting[size:], self._offset + size
        self._written.bytes += size
        self._written.blocked += size < WRITE_BYTES
        while self._report_ends and self._report_ends[0][0] <= self._offset:
            _, number, report = self._report_ends.popleft()
            self._written.crashes[number] = Sent(now, report.has_end_marker)


def write_steadily(connections, seconds, boot_log):
    """Each console at 115200 baud. No two write at the same moment, as with real guests."""
    written, dice = Written(), random.Random(0)
    blocks, reports = text.boot_blocks(boot_log, 15), text.reports()
    uarts = [_Uart(each, written, blocks, dice.randrange(len(blocks))) for each in connections]
    victims = itertools.cycle(dice.sample(uarts, len(uarts)))
    writes_per_s = WRITES_PER_S * len(uarts)
    began = time.monotonic()
    for step in range(round(seconds * writes_per_s)):
        due_s = step / writes_per_s
        if (early_s := began + due_s - time.monotonic()) > 0:
            time.sleep(early_s)
        written.late_s = max(written.late_s, -early_s)
        number, rest = divmod(step, WRITES_PER_S * CONSOLES_PER_CRASH_A_SECOND)
        if not rest and due_s < seconds - LAST_CRASH_S:
            next(victims).add_report(number, reports[number % len(reports)])
        uarts[step % len(uarts)].write()
    return written


def write_bytewise(connections, seconds, boot_log, bytes_per_s=WRITES_PER_S * WRITE_BYTES):
    """As QEMU does: one byte to each write. A write that would block is a stalled guest."""
    written, log = Written(), boot_log.read_bytes()
    single_bytes = [bytes([byte]) for byte in range(256)]
    for each in connections:
        each.setblocking(False)
    sends, began = [each.send for each in connections], time.monotonic()
    for step in range(round(seconds * bytes_per_s)):
        if (early_s := began + step / bytes_per_s - time.monotonic()) > 0:
            time.sleep(early_s)
        elif early_s < -MAX_CATCH_UP_S:  # A UART that was held up does not make up for it.
            written.late_s, began = written.late_s - early_s, began - early_s
        byte = single_bytes[log[step % len(log)]]
        for send in sends:
            try:
                written.bytes += send(byte)
            except BlockingIOError:
                written.blocked += 1
    return written


def flood(connections, seconds, blocks, crashes_per_block):
    """Each console as fast as the daemon takes it."""
    until = time.monotonic() + seconds

    def send(connection):
        size, step = 0, 0
        while time.monotonic() < until:
            data = text.stamped(blocks[step % len(blocks)], 100 + step / 1000)
            connection.sendall(data)
            size, step = size + len(data), step + 1
        return size, step

    with ThreadPoolExecutor(len(connections)) as threads:
        sizes, steps = zip(*threads.map(send, connections), strict=True)
    return Written(bytes=sum(sizes), repeats=sum(steps) * crashes_per_block)
