"""TLS and each kind of NATS credentials, against the real server."""

import asyncio

import pytest
from structlog.testing import capture_logs

from oopswatch.config import load_config
from oopswatch.service.app import open_app
from tests.e2e.rig.fleet import Fleet, title_of
from tests.e2e.rig.nats import nats_server
from tests.e2e.rig.nats_keys import Key, certificates, operator_and_user
from tests.support.manual import example
from tests.support.waiting import eventually, wait_until

PASSWORD = "hunter2"
BY_PASSWORD = f'authorization {{ user: lab, password: "{PASSWORD}@/" }}'
BY_TOKEN = f'authorization {{ token: "{PASSWORD}" }}'
KEY = Key()
BY_KEY = f"authorization {{ users: [{{ nkey: {KEY.public} }}] }}"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return certificates(tmp_path_factory.mktemp("pem"))


def by_certificate(pem):
    files = f'cert_file: "{pem}/server.pem", key_file: "{pem}/server.key", ca_file: "{pem}/ca.pem"'
    return f"tls {{ {files}, verify: true, timeout: 30 }}"


def client_files(pem):
    files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    return "\n".join(f'{key} = "{pem / name}"' for key, name in files.items())


def has_an_answer(app):
    # A server that refuses a login closes at once. If the client's PING arrives after that, a reset
    # takes the reason with it, and only a later attempt gets it.
    reasons = [each for each in app.health.problems() if "connection reset" not in each]
    return reasons or app.registry.get_sample_value("oopswatch_fleet_connected")


async def outcome(folder, url, settings=""):
    """An edge's problems, once it has either connected or failed."""
    (folder / "o.toml").write_text(
        f'state = "{folder}/state"\nweb.listen = "127.0.0.1:0"\n'
        f'[fleet]\nforward = "{url}"\n{settings}'
    )
    config = load_config(folder / "o.toml")
    with capture_logs() as log:
        async with open_app(config) as app:
            working = asyncio.create_task(app.fleet.run(config.fleet, None))
            await eventually(lambda: has_an_answer(app))
            problems = app.health.problems()
            working.cancel()
            await asyncio.wait([working])
    assert PASSWORD not in f"{log} {problems} {config!r}"
    return [problem.partition(": ")[2] for problem in problems]


@pytest.mark.parametrize(
    ("server_settings", "login", "settings", "expected"),
    [
        (BY_PASSWORD, f"lab:{PASSWORD}%40%2F@", "", []),
        (BY_PASSWORD, "", f'user = "lab"\npassword = "{PASSWORD}@/"', []),
        (BY_PASSWORD, f"lab:{PASSWORD}@", "", ["Authorization Violation"]),
        (BY_TOKEN, f"{PASSWORD}@", "", []),
        (BY_TOKEN, "", f'token = "{PASSWORD}"', []),
        (BY_TOKEN, "", "", ["Authorization Violation"]),
        (BY_KEY, "", f'credentials = "{KEY.seed}"', []),
    ],
    ids=["url", "password", "wrong", "url-token", "token", "none", "nkey"],
)
async def test_logging_in(tmp_path, server_settings, login, settings, expected):
    with nats_server(tmp_path, server_settings) as server:
        assert await outcome(tmp_path, f"nats://{login}{server.address}", settings) == expected


async def test_a_server_must_prove_who_it_is(tmp_path, pem):
    with nats_server(tmp_path, by_certificate(pem)) as server:
        problems = await outcome(tmp_path, f"tls://{server.address}")
    assert problems == ["its TLS certificate could not be verified"]


async def test_tls_is_never_given_up_for_a_server_without_it(tmp_path, pem):
    with nats_server(tmp_path) as server:
        for url, settings in [(f"tls://{server.address}", ""), (server.url, client_files(pem))]:
            (problem,) = await outcome(tmp_path, url, settings)
            assert "secure connection" in problem


def test_a_fleet_runs_on_mutual_tls_and_a_creds_file(tmp_path, pem):
    operator, creds = operator_and_user()
    (tmp_path / "user.creds").write_text(creds, newline="\r\n")
    settings = f'{client_files(pem)}\ncredentials = {{ file = "{tmp_path}/user.creds" }}'
    with nats_server(tmp_path, operator + by_certificate(pem)) as server, Fleet(tmp_path) as fleet:
        url = f"tls://{server.address}"
        edge, hub = fleet.edge("lab-a", url, settings), fleet.hub(url, settings)
        edge.crash("f")
        wait_until(lambda: hub.counts() == {title_of("f"): 1})


def test_the_manuals_permissions_suffice_and_passwords_are_shown_nowhere(tmp_path):
    users = example("fleet.md", "TLS and credentials", "text").replace('"..."', f'"{PASSWORD}"')
    with nats_server(tmp_path, users) as server, Fleet(tmp_path) as fleet:
        edge = fleet.edge("lab-a", f"nats://edge:{PASSWORD}@{server.address}")
        wait_until(lambda: "permissions violation" in str(edge.problems()))  # To make the stream.
        hub = fleet.hub(f"nats://hub:{PASSWORD}@{server.address}")
        edge.crash("f")
        wait_until(lambda: hub.counts() == {title_of("f"): 1})
        wait_until(lambda: hub.daemon.metric("oopswatch_fleet_edges") == 1)
        for node in (edge, hub):
            pages = [node.daemon.get(path) for path in ("/consoles", "/deliveries", "/metrics")]
            node.daemon.stop()
            files = [path.read_bytes() for path in node.state.rglob("*") if path.is_file()]
            assert PASSWORD not in f"{pages} {files} {node.daemon.log()}"
