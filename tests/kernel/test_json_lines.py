"""Files in which a log shipper has put several hosts."""

import json

import pytest

from oopswatch.kernel import LiveParser, Rules, parse

FAULT = "EXT4-fs (sda1): Remounting filesystem read-only"
TIME = "2026-03-01T10:00:00.250000+00:00"
SHIPPERS = {
    "Vector": lambda host: {"host": host, "timestamp": "2026-03-01T10:00:00.25Z", "message": FAULT},
    "Vector's syslog": lambda host: {
        "host": "relay",
        "hostname": host,
        "facility": "kern",
        "timestamp": TIME,
        "message": FAULT,
    },
    "Fluent Bit": lambda host: {"date": 1772359200.25, "hostname": host, "log": FAULT},
    "Loki": lambda host: {"labels": {"host": host}, "line": FAULT, "timestamp": TIME},
    "ECS": lambda host: {"@timestamp": TIME, "host": {"name": host}, "message": FAULT},
    "ECS with dots": lambda host: {
        "@timestamp": 1772359200250,
        "host.name": host,
        "message": FAULT,
    },
}


def crashes_in(entries, **options):
    return list(parse("".join(json.dumps(each) + "\n" for each in entries).encode(), **options))


@pytest.mark.parametrize("shipper", SHIPPERS)
def test_each_crash_keeps_its_host_and_time(shipper):
    crashes = crashes_in(map(SHIPPERS[shipper], ("a", "b", "c")))
    assert [(each.host, each.time) for each in crashes] == [("a", TIME), ("b", TIME), ("c", TIME)]


def test_fields_can_be_named():
    rules = Rules(json_message="body", json_host="k8s.node", json_time="at")
    entry = {"body": FAULT, "k8s": {"node": "a"}, "host": "collector", "at": TIME}
    assert [(each.host, each.time) for each in crashes_in([entry], rules=rules)] == [("a", TIME)]


def test_a_program_s_message_is_no_crash():
    assert crashes_in([{"hostname": "a", "facility": "user", "message": FAULT}]) == []


def test_a_record_that_is_not_understood_is_no_part_of_the_one_before():
    said = {"host": "app", "facility": "auth", "message": "EXT4-fs (sda1): disk is"}
    unknown = {"values": ["EXT4-fs (sda1): Remounting filesystem read-only"]}
    assert not list(parse(f"{json.dumps(said)}\n{json.dumps(unknown)}\n"))


def test_a_host_that_only_chatters_is_known_too():
    def line(host, **more):
        return json.dumps({"host": host, "message": "eth0: link up", **more}).encode() + b"\n"

    parser = LiveParser()
    for chunk in (line("a"), line("b") + line("c", facility="auth") + line("d")[:9], b"x\n"):
        parser.feed(chunk)
    assert parser.hosts == {"a": None, "b": None}
