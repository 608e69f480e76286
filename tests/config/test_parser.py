"""[parser], [[pattern]] and [[override]]."""

import pytest

from oopswatch import parse
from oopswatch.config import ConfigError, load_config, load_parser_config
from tests.support.logs import WARNING_LOG
from tests.support.manual import example

RULES = example("configuration.md", "Rules of your own", "toml")
PATTERN = "[[pattern]]\nmatch = 'acme: (?P<what>.+)'\ntitle = 'acme: {what}'\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "oopswatch.toml"


def test_the_manuals_rules_find_their_crash_with_no_source_or_secret(file):
    file.write_text(RULES + '[[webhook]]\nurl = { env = "UNSET" }\n[[source]]\nsource = "seral:"')
    log = "[ 1.0] acme-test: start boot\n[ 2.0] acme 0000:01:00.0: FATAL: link lost, code 2\n"
    (crash,) = parse(log, rules=load_parser_config(file).rules)
    assert (crash.title, crash.per_machine, crash.test) == ("acme: link lost", True, "boot")


def test_an_override_can_drop_a_kind(file):
    file.write_text('[[override]]\nkind = "warning"\nseverity = "ignore"')
    rules = load_config(file).parser_config().rules
    assert list(parse(WARNING_LOG.read_bytes(), rules=rules)) == []


def test_no_rules_leave_the_parser_as_it_is(file):
    file.touch()
    rules, maps = load_parser_config(file)
    assert (rules.identity, maps) == ("", ())


@pytest.mark.parametrize(
    ("content", "start"),
    [
        (PATTERN + PATTERN + "example = 'other'", "pattern[2].example: expected"),
        (PATTERN.replace(".+)", ".+"), "pattern[1].match: expected"),
        (PATTERN.replace("{what}", "{waht}"), "pattern[1].title: expected"),
        (PATTERN + "severity = 'fatal'", "pattern[1].severity: expected 'notice'"),
        ("[[pattern]]\nmatch = 'acme: x'", "pattern[1].title: this key is required"),
        ("[[patterns]]", "patterns: unknown key; did you mean `pattern`?"),
        ("[[override]]\nseverity = 'notice'", "override[1]"),
        ("[[override]]\nkind = 'OOM'\nseverity = 'error'", "override[1].kind: expected"),
        ("[parser]\ntest_start = 'starting'", "parser.test_start: expected"),
        ("[parser]\nmaps = 'absent.map'", "parser.maps[1]: "),
    ],
)
@pytest.mark.parametrize("load", [load_config, load_parser_config])
def test_a_mistake_names_the_file_and_the_key(file, load, content, start):
    file.write_text(content)
    with pytest.raises(ConfigError) as raised:
        load(file)
    assert str(raised.value).startswith(f"{file}: {start}")
