import subprocess
import sys

import pytest

from oopswatch.config import Config, ConfigError, WatchOptions, load_config
from oopswatch.fleet.address import ClusterAddress
from tests.support.manual import example

URL = "nats://lab:hunter2@127.0.0.1:1"
HUB = f'[[source]]\nsource = "{URL}"\n'
EDGE = f'[fleet]\nforward = "{URL}"\n'


def load(folder, text):
    (folder / "o.toml").write_text(text)
    return load_config(folder / "o.toml")


@pytest.mark.parametrize(
    ("text", "shown", "login"),
    [
        ("nats://a", "nats://a:4222", {}),
        ("tls://[::1]:5/", "tls://[::1]:5", {}),
        ("nats://t0k@a:1", "nats://a:1", {"token": "t0k"}),
        ("nats://a:1, nats://u:p%2C@b:2", "nats://a:1,nats://b:2", {"user": "u", "password": "p,"}),
    ],
)
def test_a_url_is_parted_from_its_credentials(text, shown, login):
    address = ClusterAddress.parse(text)
    assert (str(address), address.login) == (shown, login)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HUB.replace(":1", ":x"), "source[1].source: expected nats://HOST:PORT"),
        (HUB.replace("hunter2", "hunter2/"), "source[1].source: expected nats://HOST:PORT"),
        (HUB.replace("nats:", "nat:"), "(did you mean nats:?)"),
        (HUB.replace("nats:", "wss:"), "source[1].source: expected a path"),
        (HUB + "from_start = true", "source[1]: expected only `name`, `labels`, "),
        (HUB + HUB, "expected one NATS source"),
        (HUB + EDGE, "a hub cannot also forward"),
        (EDGE.replace(":1", ":1,nats://other@b"), "the same credentials for every server"),
        (EDGE + '[[webhook]]\nname = "nats"\nurl = "http://127.0.0.1:1"', "no target named nats"),
        (EDGE + 'name = "a b"', "fleet.name: expected up to 255 letters"),
        (EDGE + 'stream = "a.b"', "fleet.stream: expected up to 32 letters"),
        (EDGE + 'password = "hunter2"', "expected `user` and `password` together"),
        (EDGE + 'credentials = "/hunter2.creds"', 'a .creds file given as { file = "PATH" }'),
        (EDGE + 'ca_file = "/nowhere"', "cannot read `ca_file`: No such file"),
        (EDGE + f'cert_file = "{__file__}"', "expected PEM with no passphrase in `cert_file`"),
    ],
)
def test_a_mistake_is_explained_without_the_password(tmp_path, text, expected):
    with pytest.raises(ConfigError) as raised:
        load(tmp_path, text)
    assert expected in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "options",
    [
        {"sources": [URL + "x"]},
        {"sources": [URL.replace("nats", "nat")]},
        {"forward": URL + "x"},
        {"sources": [URL], "forward": URL},
    ],
)
def test_nor_does_the_command_line_echo_it(options):
    with pytest.raises(ConfigError) as raised:
        WatchOptions(**options).apply(Config())
    assert "hunter2" not in str(raised.value)


def test_a_nats_source_is_a_secret_and_no_console(tmp_path):
    config = WatchOptions(sources=["vm.log"], from_start=True).apply(load(tmp_path, HUB))
    assert [each.source for each in config.sources] == ["vm.log"]
    assert config.hub.source.get_secret_value() == URL
    assert "hunter2" not in repr(config)


def test_the_manuals_hub_is_valid(tmp_path):
    assert load(tmp_path, example("fleet.md", "Settings", "toml")).hub


def test_without_the_extra_one_daemon_works_and_a_fleet_says_what_to_install(tmp_path):
    def watch(*arguments):
        hide = "import sys; sys.modules.update(nats=None, nkeys=None)"
        program = f"{hide}; from oopswatch.cli import main; main()"
        command = [sys.executable, "-c", program, "watch", "-", "--listen", "127.0.0.1:0"]
        return subprocess.run([*command, *arguments], input="", capture_output=True, text=True)

    assert watch().returncode == 0
    refused = watch("--forward", URL)
    assert refused.returncode == 2
    assert "pip install '.[nats]'" in refused.stderr
