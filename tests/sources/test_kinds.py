import pytest
from pydantic import ValidationError

from oopswatch.sources.kinds import parse_source
from oopswatch.sources.settings import SourceSettings


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("-", "-"),
        ("./vm.log", "/vm.log"),
        ("./odd:name", "/odd:name"),
        ("~/vm.log", "/home/lab/vm.log"),
        ("logs/*/vm.log", "glob:/logs/*/vm.log"),
        ("unix:run/*.sock", "glob:unix:/run/*.sock"),
        ("serial:/dev/ttyUSB?", "glob:serial:/dev/ttyUSB?"),
        ("serial:/dev/ttyUSB0?baud=9600", "serial:/dev/ttyUSB0"),
        ("serial:rfc2217://rack:7000?baud=9600", "telnet:rack:7000"),
        ("rfc2217://rack:7000", "telnet:rack:7000"),
        ("tcp:[::1]:4444", "tcp:[::1]:4444"),
        ("tcp://Host:4444", "tcp:host:4444"),
    ],
)
def test_addresses_are_stable(text, address, monkeypatch):
    """Cursors are stored under them."""
    monkeypatch.chdir("/")
    monkeypatch.setenv("HOME", "/home/lab")
    assert parse_source(text).address == address


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a path"),
        ("unix:", "expected a path"),
        ("tcp:host", "expected HOST:PORT"),
        ("tcp:host:99999", "expected HOST:PORT"),
        ("telnet::23", "expected HOST:PORT"),
        ("serial:/dev/ttyS0?baud=fast", "baud=NUMBER"),
        ("serial:/dev/ttyS0?speed=9600", "baud=NUMBER"),
        ("serail:/dev/ttyS0", "did you mean serial:"),
        ("build:7.log", "write ./build:7.log"),
    ],
)
def test_a_bad_source_says_what_was_expected(text, message):
    with pytest.raises(ValidationError, match=message):
        SourceSettings(source=text)


def test_label_names_must_suit_prometheus():
    with pytest.raises(ValidationError, match="label names"):
        SourceSettings(source="-", labels={"my-rack": "a"})
