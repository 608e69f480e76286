"""The manual names every option, configuration key and route."""

import re

import click

from oopswatch import cli
from oopswatch.config import Config
from oopswatch.web import api
from tests.support.logs import ROOT

DOCS = ROOT / "docs"
MANUAL = "".join(page.read_text() for page in DOCS.glob("*.md"))


def missing(words, text):
    named = set(re.findall(r"[\w-]+", text))
    return sorted(set(words) - named)


def test_every_option_is_documented():
    commands = [cli.main.get_command(None, name) for name in cli.COMMANDS]
    options = [each for command in commands for each in command.params]
    names = [max(each.opts, key=len) for each in options if isinstance(each, click.Option)]
    assert "--fail-on" in names
    assert missing(names, MANUAL) == []


def test_every_configuration_key_is_documented():
    schema = Config.model_json_schema()
    tables = [schema, *schema["$defs"].values()]
    keys = [key for table in tables for key in table.get("properties", ())]
    assert "cooldown_s" in keys
    assert missing(keys, " ".join(re.findall(r"`([^`\n]+)`", MANUAL))) == []


def test_every_part_of_a_route_is_documented():
    paths = [re.sub(r"\{(id|name)\b[^/]*|\{\w+:", "", route.path) for route in api.routes]
    words = [word for path in paths for word in re.findall(r"\w+", path)]
    assert "namesakes" in words
    assert missing(words, (DOCS / "api.md").read_text()) == []
