from pathlib import Path

import pytest

from oopswatch.config import Config, ConfigError, load_config
from tests.support.logs import ROOT
from tests.support.manual import example

EXAMPLE = ROOT / "config" / "oopswatch.toml"
HOOK = '[[webhook]]\nurl = "http://127.0.0.1:1/"\n'


@pytest.fixture
def file(tmp_path):
    return tmp_path / "oopswatch.toml"


def mistakes(file, content):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ConfigError) as raised:
        load_config(file)
    lines = str(raised.value).split("\n")
    assert all(line.startswith(f"{file}: ") for line in lines)
    return [line.removeprefix(f"{file}: ") for line in lines]


def test_the_example_loads_and_shows_every_table():
    config = load_config(EXAMPLE)
    assert config.model_fields_set == set(Config.model_fields) - {"clusters"}  # Only in a pod.
    assert config.sources[1].name == "rock5b"


def test_no_file_and_an_empty_file_give_the_defaults(file, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/x")
    file.touch()
    assert load_config(file) == load_config(None)
    assert load_config(None).state == Path("/var/lib/x")


def test_a_file_saved_on_windows_reads_the_same(file):
    file.write_text(EXAMPLE.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_config(file) == load_config(EXAMPLE)


def test_a_tilde_in_the_state_folder_is_the_home_folder(file):
    file.write_text('state = "~/oops"')
    assert load_config(file).state == Path.home() / "oops"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('stat = "x"', "stat: unknown key; did you mean `state`?"),
        ("[[sources]]", "sources: unknown key; did you mean `source`?"),
        ("[log]\nLEVEL = 1", "log.LEVEL: unknown key; did you mean `level`?"),
        ("[log]\nzzz = 1", "log.zzz: unknown key; expected one of level, format"),
        ('listen = "x"', "listen: unknown key; it belongs in the table `web`"),
        ('[log]\nstate = "x"', "log.state: unknown key; it belongs above every table"),
        (HOOK + "secrt = 1", "webhook[1].secrt: unknown key; did you mean `secret`?"),
        ('[[source]]\nsource = "a"\n[[source]]', "source[2].source: this key is required"),
        ("[source]", "source: expected tables, each headed [[source]] in double brackets"),
        ('source = ["a"]', "source[1]: expected a table"),
        ("[[web]]", "web: expected one table, headed [web]"),
        ("state = 1", "state: expected the path of a folder"),
        ("[web]\nlisten = 80", "web.listen: expected a string in quotes"),
        ('[web]\nmetric_labels = "a"', "web.metric_labels: expected a list in [brackets]"),
        ('[log]\nformat = "xml"', "log.format: expected 'auto', 'text' or 'json'"),
        (HOOK + "timeout_s = 0", "webhook[1].timeout_s: expected a number above 0"),
        (HOOK + 'timeout_s = "5s"', "webhook[1].timeout_s: expected a number"),
        ('"a\\nb" = 1', '"a\\nb": unknown key; expected one of state, tree, source'),
        ("\nstate = /var", "not valid TOML: Invalid value (at line 2, column 9)"),
        (
            "state =\xa0'x'",
            "not valid TOML: Invalid value (at line 1, column 8); that line has a no-",
        ),
        ("state = 1".encode("utf-16"), "expected UTF-8 text"),
    ],
)
def test_a_mistake_names_its_key_and_what_was_expected(file, content, expected):
    [line] = mistakes(file, content)
    assert line.startswith(expected)


def test_every_mistake_is_reported_at_once_and_no_secret_is(file):
    lines = mistakes(file, '[[webhook]]\nurl = "hunter2"\nsecret = "hunter2!"\ntokn = "hunter2"')
    assert len(lines) == 3
    assert "hunter2" not in "".join(lines)


def test_no_two_targets_share_a_name(file):
    [line] = mistakes(file, HOOK + '[[action]]\nname = "webhook"\ncommand = ["true"]')
    assert line.startswith("expected a different `name` for each")


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        ("actions.md", "Actions"),
        ("actions.md", "Cycle a board's power"),
        ("actions.md", "Reset a Compute Engine instance"),
        ("alerts.md", "Mail"),
    ],
)
def test_the_manuals_targets_are_valid(file, page, heading):
    file.write_text(example(page, heading, "toml").replace('{ credential = "smtp" }', '"word"'))
    assert load_config(file).targets


def test_a_templates_own_fields_are_no_keys(tmp_path):
    (file := tmp_path / "c.toml").write_text('[[webhook]]\nurl = "http://a/b"\ntext = "x"')
    with pytest.raises(ConfigError, match="unknown key; expected one of"):
        load_config(file)
