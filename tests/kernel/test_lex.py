"""The lexer alone: each token has an offset of its own, and the values that its line holds."""

import random

import pytest

from oopswatch.kernel.lex.frames import parse_frame, usual_frame
from oopswatch.kernel.lex.lexer import Lexer
from oopswatch.kernel.lex.unwrap import unwrap
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.setup.tables import shared_tables
from tests.kernel.samples import OOPS, SAMPLES, stamped
from tests.kernel.wrappers import WRAPPERS
from tests.support.logs import lab_logs


def tokens_of(*lines):
    lexer, tokens, offset = Lexer(shared_tables().classifier), [], 0
    for number, line in enumerate(lines, 1):
        tokens += lexer.push((line, number, offset, offset + len(line) + 1))
        offset += len(line) + 1
    return [*tokens, *lexer.flush()]


def test_a_frame_is_parsed():
    [token] = tokens_of("[    5.000100][  T412]  gizmo_poll.isra.0+0x19/0x40 [gizmo]")
    assert (token.shape, token.uptime_s, token.caller) == (shapes.FRAME, 5.0001, "T412")
    assert (token.function, token.frame.offset, token.frame.module) == ("gizmo_poll", 0x19, "gizmo")


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("CPU: 3 PID: 412 Comm: gizmod Not tainted 6.1.0 #1", {"cpu": "3", "comm": "gizmod"}),
        ("Workqueue: events gizmo_work", {"work_function": "gizmo_work"}),
        ("CR2: 0000000000000018 CR3: 0000000001a2b000", {"fault_address": "18"}),
        (
            "BUG: kernel NULL pointer dereference, address: 0000000000000018",
            {"fault_address": "18"},
        ),
    ],
)
def test_values_are_parsed(line, values):
    [token] = tokens_of(line)
    assert token.details.values.items() >= values.items()


@pytest.mark.parametrize(
    "line", ["[    1.000000] one[    1.000001] two[    1.000002] two", r"6,1,5,-;one\x0a\x0atwo"]
)
def test_the_messages_of_one_line_have_offsets_of_their_own_inside_it(line):
    _, *tokens, after = tokens_of("before", line, "[    2.000000] after")
    offsets = [token.offset for token in tokens]
    assert offsets == sorted(set(offsets))
    assert (len(offsets), offsets[0], offsets[-1] < after.offset) == (3, 7, True)


def test_a_folded_line_is_one_token():
    first = "[    5.000100] WARNING: CPU: 1 PID: 412 at drivers/misc/gizmo/gizmo_core.c:310"
    [token] = tokens_of(first, "gizmo_poll+0x19/0x40")
    assert (token.function, [each.number for each in token.folded]) == ("gizmo_poll", [2])


def test_the_short_cut_agrees_with_the_full_unwrapping():
    wrapped = [wrap(OOPS.lines[:3]).decode(errors="replace") for wrap in WRAPPERS.values()]
    bare = [line for each in SAMPLES for line in each.lines]
    for line in (*"\n".join(wrapped).split("\n"), *bare, *stamped(bare, caller="T1")):
        tokens = Lexer(shared_tables().classifier).tokenize((line, 1, 0, len(line) + 1))
        if not any(each.is_inferred for each in tokens):
            found = [(each.uptime_s, each.caller, each.text, each.wrapper) for each in tokens]
            assert found == [(m.uptime_s, m.caller, m.text, m.wrapper) for m in unwrap(line)]


@pytest.mark.parametrize("seed", range(20))
def test_ordinary_lines_come_out_as_if_they_had_passed_every_filter(seed, monkeypatch):
    rng = random.Random(seed)
    lines = []
    chatter = ["usb 1-1: new device", "eth0: link is up", "job 7| Call Trace:", "EXT4-fs: ok now"]
    for line in stamped([line for each in SAMPLES for line in (*each.lines, *chatter)]):
        at = rng.randrange(len(line))
        damaged = ([line, line], [line[:at], line[at:]], [line[:at] + "7" + line[at + 1 :]])
        lines += rng.choice(damaged) if rng.random() < 0.1 else [line]
    quickly = tokens_of(*lines)
    monkeypatch.setattr(shared_tables().classifier, "ordinary_shapes", set())
    assert quickly == tokens_of(*lines)


def test_the_short_cut_for_usual_frames_reads_them_as_the_long_way_does():
    lines = {line for log in lab_logs("lab-tagged/*.log") for line in log.read_text().splitlines()}
    texts = {token.text for token in tokens_of(*sorted(lines))}
    texts |= {" [<ffffffff81001234>] ? f.isra.0+0x1/0x2 [ext4]", " f+0x1/0x2 [inline]"}
    frames = {text: frame for text in texts if (frame := usual_frame(text))}
    assert len(frames) > 100
    assert frames == {text: parse_frame(text) for text in frames}
