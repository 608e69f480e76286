"""A connection's bytes: any decode, and how they are cut changes nothing."""

from contextlib import suppress

from oopswatch.sources.syslog.messages import MAX_MESSAGE_BYTES, decode_message, split_frames

TOKENS = (b"<4>", b"1 ", b" - ", b" kernel: ", b'[a b="\\]"]', b"2026-03-01T10:00:00Z", b"\n")
SEEDS = (
    b"<4>Mar  1 10:00:00 db1 kernel: [    1.000000] a\n<12>b\0",
    b'51 <3>1 2026-03-01T10:00:00Z db1 kernel - - [a b="c"] d4 <4>e',
)


def check(data):
    data = data[:MAX_MESSAGE_BYTES]
    try:
        whole, _ = split_frames(data)
        first, rest = split_frames(data[: len(data) // 2])
        assert first + split_frames(rest + data[len(data) // 2 :])[0] == whole
    except ValueError:  # An octet count past the limit.
        return
    for each in whole:
        with suppress(ValueError):
            if message := decode_message(each):
                assert all(b"kernel: " in line for line in message.lines.split(b"\n")[:-1])
