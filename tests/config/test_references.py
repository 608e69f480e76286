import pytest

from oopswatch.config import ConfigError, load_config, references
from tests.support.cli import oopswatch

URL = "http://127.0.0.1:1/hunter2"


@pytest.fixture
def with_url(tmp_path, monkeypatch):
    """Writes a configuration whose webhook has this `url`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(references, "CREDENTIAL_STORE", tmp_path / "credstore")

    def write(value, more=""):
        (tmp_path / "o.toml").write_text(f"[[webhook]]\nurl = {value}\n{more}")
        return tmp_path / "o.toml"

    return write


def url_in(file):
    return load_config(file).webhooks[0].url.get_secret_value()


def test_any_secret_can_come_from_the_environment(with_url, monkeypatch):
    monkeypatch.setenv("HOOK", URL)
    reference = '{ env = "HOOK" }'
    config = load_config(
        with_url(reference, f"headers.X-Key = {reference}\n[web]\ntoken = {reference}")
    )
    [webhook] = config.webhooks
    found = (webhook.url, webhook.headers["X-Key"], config.web.token)
    assert [secret.get_secret_value() for secret in found] == [URL] * 3
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize("content", [URL, f"{URL}\n", f"\ufeff{URL}\r\n"])
def test_a_file_is_read_without_its_line_end(with_url, tmp_path, content):
    (tmp_path / "url").write_bytes(content.encode())
    assert url_in(with_url('{ file = "url" }')) == URL


def test_a_credential_comes_from_systemd_or_else_from_its_store(with_url, tmp_path, monkeypatch):
    for folder in ("credstore", "run"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "hook").write_text(f"{URL}/{folder}")
    file = with_url('{ credential = "hook" }')
    assert url_in(file) == f"{URL}/credstore"
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "run"))
    assert url_in(file) == f"{URL}/run"


def test_labels_machine_and_the_edges_name_can_come_from_the_environment(with_url, monkeypatch):
    monkeypatch.setenv("X", "db1")
    source = 'source = "a"\nmachine = { env = "X" }\nlabels.rack = { env = "X" }'
    config = load_config(with_url(f'"{URL}"', f'[[source]]\n{source}\n[fleet]\nname.env = "X"'))
    [source] = config.sources
    assert (source.machine, source.labels, config.fleet.name) == ("db1", {"rack": "db1"}, "db1")


def test_an_unset_variable_is_a_mistake_also_where_a_table_would_do(with_url):
    file = with_url(f'"{URL}"', '[[source]]\nsource = "a"\nmachine = { env = "UNSET" }')
    with pytest.raises(ConfigError, match=r"source\[1\].machine: its environment variable"):
        load_config(file)


def test_a_table_that_is_no_reference_is_left_alone(with_url):
    file = with_url(f'"{URL}"', '[[source]]\nsource = "a"\nlabels = { env = "prod" }')
    assert load_config(file).sources[0].labels == {"env": "prod"}


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ('{ env = "hunter2" }', "its environment variable is empty or not set"),
        ('{ file = "hunter2" }', "cannot read its file: No such file or directory"),
        ('{ file = "." }', "cannot read its file: Is a directory"),
        ('{ file = "empty" }', "expected the value, and nothing else, in its file"),
        ('{ file = "huge" }', "expected the value, and nothing else, in its file"),
        ('{ file = "binary" }', "expected UTF-8 text in its file"),
        ('{ file = "o.toml" }', "expected an http:// or https:// URL"),
        ('{ credential = "hunter2" }', "cannot read its credential in "),
        ('{ credential = "../o.toml" }', "expected a string, { env"),
        ('{ env = "A", file = "hunter2" }', "expected a string, { env"),
        ("{ env = 1 }", "expected a string, { env"),
    ],
)
def test_a_failure_is_one_line_that_repeats_nothing(with_url, tmp_path, reference, expected):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "huge").write_text(URL * 1000)
    (tmp_path / "binary").write_bytes(b"\xff")
    with pytest.raises(ConfigError) as raised:
        load_config(with_url(reference))
    [line] = str(raised.value).split("\n")
    assert f"webhook[1].url: {expected}" in line
    assert "hunter2" not in line


def test_finding_the_state_folder_takes_no_secret(with_url, tmp_path):
    file = with_url('{ file = "absent" }')
    file.write_text(f'state = "elsewhere"\n{file.read_text()}')
    output = oopswatch("bugs", "--config", file).output
    assert "elsewhere" in output
    assert "absent" not in output
