"""`oopswatch test-alert`."""

import asyncio

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.cli import json_lines, oopswatch
from tests.support.inbox import webhook_inbox
from tests.support.smtp import smtp_server


def test_the_sample_passes_any_rules_and_leaves_no_state(tmp_path):
    config = tmp_path / "oopswatch.toml"
    with webhook_inbox() as inbox:
        config.write_text(f"""
            state = "{tmp_path}/state"
            webhook = [
                {{ name = "pager", url = "{inbox.url}", panicked = true, events = [] }},
                {{ name = "other", url = "{inbox.url}" }},
            ]
        """)
        result = oopswatch("test-alert", "pager", "--config", config)
    assert (result.exit_code, result.stdout) == (
        0,
        "pager (json): delivered, HTTP 204 No Content\n",
    )
    (alert,) = inbox.alerts
    assert (alert["event"], alert["crash"]["function"]) == ("test", "oopswatch_sample_read")
    assert list(tmp_path.iterdir()) == [config]


async def test_a_refusal_is_quoted_without_the_secrets_in_it(tmp_path, monkeypatch):
    async def repeat(request):
        text = f"no_team for {request.url} as {request.headers['Authorization']}\x1b[2J"
        return web.Response(status=403, text=text)

    config = tmp_path / "oopswatch.toml"
    config.write_text("""
        [[webhook]]
        url = { env = "HOOK" }
        headers.Authorization = { credential = "key" }
    """)
    (tmp_path / "key").write_text("Bearer hushword\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    async with RawTestServer(repeat) as server:
        monkeypatch.setenv("HOOK", str(server.make_url("/hush-path?key=hush%2Fmore")))
        result = await asyncio.to_thread(oopswatch, "test-alert", "--config", config)
    assert result.exit_code == 1
    assert "refused, HTTP 403 Forbidden: no_team for" in result.stdout
    assert not [word for word in ("hush", "more", "\x1b") if word in result.output]


def test_json_output():
    with webhook_inbox() as inbox:
        result = oopswatch("test-alert", "--webhook", inbox.url, "--format", "json")
    (record,) = json_lines(result.stdout)
    assert (record["webhook"], record["outcome"]) == ("cli", "delivered")


def test_it_needs_a_webhook_that_exists():
    assert "no webhook to try" in oopswatch("test-alert").stderr
    assert "one of cli" in oopswatch("test-alert", "x", "--webhook", "http://127.0.0.1/").stderr


def test_an_action_runs_only_when_it_is_named(tmp_path):
    config = tmp_path / "oopswatch.toml"
    with webhook_inbox() as inbox:
        config.write_text(f"""
            webhook = [{{ url = "{inbox.url}" }}]
            action = [{{ name = "reset", command = ["mkdir", "-v", "{tmp_path}/{{vm}}"] }}]
        """)
        unnamed = oopswatch("test-alert", "--config", config, "--label", "vm=vm1")
    assert (unnamed.exit_code, len(inbox.alerts), (tmp_path / "vm1").exists()) == (0, 1, False)
    assert "an action runs only if it is named: reset" in unnamed.stderr
    assert "--label NAME=VALUE" in oopswatch("test-alert", "reset", "--config", config).stderr
    named = oopswatch("test-alert", "reset", "--config", config, "--label", "vm=vm1")
    assert named.stdout.startswith("reset (action): delivered, exit status 0: mkdir: ")
    assert (tmp_path / "vm1").exists()


async def test_mail_is_tried_too(tmp_path):
    config = tmp_path / "oopswatch.toml"
    async with smtp_server() as mailbox:
        config.write_text(f'[[mail]]\nserver = "{mailbox.address}"\nfrom = "a@b"\nto = "c@d"')
        result = await asyncio.to_thread(oopswatch, "test-alert", "--config", config)
    assert result.stdout == "mail (mail): delivered, SMTP 250: queued\n"
    assert mailbox.mails[0]["Subject"].startswith("[oopswatch] Test alert: ")
