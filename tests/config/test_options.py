from pathlib import Path

import pytest

from oopswatch.config import ConfigError, WatchOptions, load_config
from tests.support.logs import ROOT


@pytest.fixture
def config():
    return load_config(ROOT / "config" / "oopswatch.toml")


def test_no_options_change_nothing(config):
    assert WatchOptions().apply(config).model_dump() == config.model_dump()


def test_sources_and_webhooks_are_added(config):
    urls = ["http://127.0.0.1:1/a", "http://127.0.0.1:1/b", "http://127.0.0.1:1/a"]
    changed = WatchOptions(sources=["vm.log"], webhook_urls=urls, from_start=True).apply(config)
    assert [source.source for source in changed.sources[3:]] == ["vm.log"]
    assert all(source.from_start for source in changed.sources)
    assert [webhook.name for webhook in changed.webhooks] == ["triage", "cli", "cli-2"]


def test_single_values_are_replaced_and_their_neighbours_kept(config):
    changed = WatchOptions(state=Path("here"), listen="[::1]:1", log_format="json").apply(config)
    assert (changed.state, changed.log.format) == (Path("here"), "json")
    assert (changed.web.listen, changed.web.metric_labels) == ("[::1]:1", ("pool",))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (WatchOptions(listen="9797"), "--listen: expected HOST:PORT"),
        (WatchOptions(webhook_urls=["secret"]), "--webhook: expected an http:// or https:// URL$"),
        (WatchOptions(sources=["seral:x"]), "'seral:x': expected .*did you mean serial:"),
    ],
)
def test_a_bad_option_is_named(config, overrides, message):
    with pytest.raises(ConfigError, match=message):
        overrides.apply(config)
