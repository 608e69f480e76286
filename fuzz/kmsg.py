"""Reads of /dev/kmsg: a record gives one line, once, and batching changes no text."""

from oopswatch.sources.kmsg import decode_batch, decode_record

NEXT = b"\0"

TOKENS = (NEXT, b"6,1,1,-;", b",caller=T1", b"\n SUBSYSTEM=", b"\\x0a", b"18446744073709551615")
SEEDS = (
    b"6,0,0,-;Linux version 6.1.0\n\x004,1,5000000000,c,caller=C1;a \\x5c\n DEVICE=+pci:0\n",
    b"6,5,1,-;a\n\0not a record\x006,9,2,-;after an overrun\n\x006,7,3,-;older\n",
)


def check(data):
    reads = data.split(NEXT)
    whole = decode_batch(reads, None)
    *lines, rest = whole.text.split(b"\n")
    sequences = [decode_record(line).sequence for line in lines]
    assert rest == b""
    assert sequences == sorted(set(sequences))
    assert len(lines) + whole.unreadable <= len(reads)
    if sequences:
        assert whole.next_sequence == sequences[-1] + 1
        skipped = whole.next_sequence - sequences[0] - len(sequences)
        assert skipped - whole.unreadable <= whole.overwritten <= skipped

    # After a restart the ring buffer is read again from its start.
    first = decode_batch(reads[: len(reads) // 2], None)
    assert first.text + decode_batch(reads, first.next_sequence).text == whole.text
