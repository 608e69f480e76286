"""A report's text with the source lines that symbols have given its frames."""

from collections.abc import Iterator

from oopswatch.kernel.describe.fault_site import COUNTER_SHAPES
from oopswatch.kernel.events.crash import Crash, Frame
from oopswatch.kernel.lex.frames import find_symbol, parse_frame
from oopswatch.kernel.setup.tables import shared_tables


def frames_in(text: str) -> list[Frame]:
    """The frames of a trace that was quoted without the lines that would make it a report."""
    lines = (line.rpartition("]  ")[2] for line in text.split("\n") if len(line) < 500)
    return [frame for line in lines if (frame := parse_frame(line) or find_symbol(line))]


def decoded_report(crash: Crash) -> Iterator[str]:
    """The report's lines, with source lines and inlined functions added as syzbot writes them."""
    chains, classifier = _inline_chains(crash), shared_tables(None, None).classifier
    for line in crash.report.rstrip("\n").split("\n"):
        symbol = find_symbol(line)
        chain = symbol and not symbol.file and chains.get((symbol.function, symbol.offset))
        if not (symbol and chain):
            yield line
            continue
        *inlined, outermost = chain
        _, shape, _, frame, *_ = classifier.classify(line.encode(errors="replace").decode())
        if frame.reliable if frame else shape in COUNTER_SHAPES:
            prefix = line.partition(f"{symbol.function}+")[0]
            yield from (f"{prefix}{each}" for each in inlined)
        yield f"{line.rstrip()} {outermost.place}"


def _inline_chains(crash: Crash) -> dict[tuple[str, int | None], list[Frame]]:
    """Each frame that has a file, after the functions inlined into it, by function and offset."""
    chains: dict[tuple[str, int | None], list[Frame]] = {}
    chain = []
    for frame in (*(each for trace in crash.traces for each in trace.frames), *crash.frames):
        chain.append(frame)
        if not frame.inline:
            if frame.file and (frame.reliable or (frame.function, frame.offset) not in chains):
                chains[frame.function, frame.offset] = chain
            chain = []
    return chains
