import pytest
from hypothesis import given
from hypothesis import strategies as st

from oopswatch.sources.stream.telnet import TelnetDecoder


@pytest.mark.parametrize(
    ("sent", "console"),
    [
        (b"\xff\xfb\x01a\xff\xfd\nb", b"ab"),
        (b"a\xff\xffb", b"a\xffb"),
        (b"a\xffb", b"a\xffb"),
        (b"a\xff\xfa\x2c\x65\xff\xff\x00\xff\xf0b", b"ab"),
        (b"\xff\xfa" + b"x" * 100, b"\xff\xfa" + b"x" * 100),
    ],
    ids=["offers", "escaped", "unescaped as by QEMU", "subnegotiation", "noise that never ends"],
)
def test_only_commands_are_removed(sent, console):
    assert TelnetDecoder().decode(sent) == console


@given(st.lists(st.sampled_from([b"\xff", b"\xfa", b"\xf0", b"\xfb", b"\n", b"x" * 30])))
def test_cutting_changes_nothing(pieces):
    data, decoder = b"".join(pieces), TelnetDecoder()
    bytewise = b"".join(decoder.decode(bytes([byte])) for byte in data)
    assert bytewise == TelnetDecoder().decode(data)
