import math

from hypothesis import given
from hypothesis import strategies as st

from oopswatch.sources.netconsole import datagrams
from oopswatch.sources.netconsole.datagrams import DatagramDecoder
from tests.support.printk import fragments

RECORD = b"4,7,1000,-,caller=T9;" + b"0123456789\\x5c" * 3 + b"\n"


def decode(decoder, sent, now=0.0):
    return b"".join(decoder.decode(datagram, now) for datagram in sent)


@given(st.integers(1, 20), st.data())
def test_fragments_in_any_order_and_repeated_rebuild_exactly(size, data):
    pieces = fragments(RECORD, size)
    decoder = DatagramDecoder()
    assert decode(decoder, data.draw(st.permutations(pieces * 2))) == RECORD
    assert (decoder.deadline, decoder.losses) == (None, {})


def test_basic_datagrams_pass_as_they_are():
    sent = [b"[    1.000000] a line that was cu", b"t at 1000 bytes\n", b"1,2;not extended\n"]
    assert decode(DatagramDecoder(), sent) == b"".join(sent)


def test_the_release_may_be_on_the_first_fragment_only():
    sent = [b"6.4.0,6,4,5,-,ncfrag=0/17;one ", b"6,4,5,-,ncfrag=4/17;two\n rack=42\n"]
    assert decode(DatagramDecoder(), sent) == b"6,4,5,-;one two\n"


def test_later_records_wait_for_a_missing_piece_but_not_for_ever():
    first, lost, last = fragments(b"6,1,1,-;aaabbbcc\n", 3)
    decoder = DatagramDecoder()
    assert decode(decoder, [first, last, b"6,2,2,-;next\n", b"basic\n"]) == b""
    assert decoder.release(decoder.deadline) == b"6,1,1,-;aaa[...]cc\n6,2,2,-;next\nbasic\n"
    assert decode(decoder, [lost], now=9) + decoder.release(math.inf) == b""
    assert decoder.losses == {"netconsole_fragment": 1}


def test_only_message_ids_show_a_gap():
    def losses(*sent):
        decode(decoder := DatagramDecoder(), sent)
        return decoder.losses.total()

    assert losses(b"6,1,1,-;a\n", b"6,9,2,-;the log level filtered some\n") == 0
    assert losses(b"6,1,1,-;a\n msgid=5\n", b"6,9,2,-;b\n cpu=1\n msgid=8\n") == 2
    assert (
        losses(b"6,9,9,-;a\n msgid=5\n", b"6,0,0,-;boot\n msgid=1\n", b"6,1,1,-;\n msgid=2\n") == 0
    )


def test_a_fragment_outside_its_record_is_counted():
    decoder = DatagramDecoder()
    assert decode(decoder, [b"6,1,1,-,ncfrag=9/4;a", b"6,1,1,-,ncfrag=0/999999999;a"]) == b""
    assert (decoder.deadline, decoder.losses) == (None, {"unreadable_record": 2})


def test_records_that_never_end_are_not_held_without_bound():
    decoder = DatagramDecoder()
    text = decode(decoder, (b"6,%d,1,-,ncfrag=0/2;a" % number for number in range(1000)))
    assert text.count(b"\n") == 1000 - datagrams.MAX_HELD
    decode(decoder, (b"6,%d,2,-,ncfrag=0/8000;%b" % (each, b"a" * 7000) for each in range(100)))
    assert decoder.release(math.inf).count(b"a") <= datagrams.MAX_HELD_BYTES


numbers = st.integers(0, 12)
pieces = st.tuples(numbers, numbers, numbers, st.binary(max_size=8))


@given(st.lists(st.binary() | pieces.map(b"6,%d,1,-,ncfrag=%d/%d;%b".__mod__)))
def test_any_datagrams_are_taken_and_let_go(sent):
    decoder = DatagramDecoder()
    text = decode(decoder, sent) + decoder.release(math.inf)
    assert decoder.deadline is None
    assert len(text) <= sum(map(len, sent))
