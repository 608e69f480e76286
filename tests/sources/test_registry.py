import pytest
from pydantic import ValidationError

from oopswatch.sources.registry import parse_source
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
        ('exec:ssh  "lab" dmesg', "exec:ssh lab dmesg"),
        ("exec:tr '|' ';'", "exec:tr '|' ';'"),
        ("journal:", "journal:"),
        ("journal:remote/", "journal:/remote"),
        ("kmsg:/dev/kmsg", "kmsg:"),
        ("pstore:", "pstore:"),
        ("pstore:~/saved", "pstore:/home/lab/saved"),
        ("netconsole:[::]:6666?max_senders=5", "netconsole:[::]:6666"),
        ("gce:lab/zone-a/vm?poll_s=9&port=2", "gce:lab/zone-a/vm?port=2"),
        ("gce:example.com:lab?labels=pool=a,owner", "gce:example.com:lab?labels=owner,pool=a"),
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
        ("exec: ", "expected a command"),
        ("exec:ssh 'lab", "quotes are closed"),
        ("exec:dmesg -w | grep -v usb", "use sh -c"),
        ("journal:/var/log/*", "without wildcards"),
        ("netconsole:6666", "expected ADDR:PORT"),
        ("netconsole:[::]:6666?allow=rack", "networks.* for the option allow"),
        ("netconsole:[::]:6666?deny=::1", "options allow, max_senders, per_port"),
        ("netconsole:[::]:6666?allow=::1&allow=::2", "only once"),
        ("netconsole:[::]:6666?per_port=yes", "true or false"),
        ("gce:", "expected PROJECT/ZONE/INSTANCE"),
        ("gce:lab/zone-a/vm?port=5", "from 1 to 4"),
        ("gce:lab/zone-a/vm?labels=a", "either an instance or labels"),
        ("gce:lab?labels=a=b) OR (c", "expected KEY=VALUE"),
        ("gce:lab?endpoint=http://proxy.invalid", "expected an https"),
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
