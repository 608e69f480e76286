"""From a commit to a real SMTP server."""

import asyncio
import socket

import pytest

from oopswatch import parse
from oopswatch.alerts.settings import MailSettings
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.upstream import Seen, upstream_report
from tests.support.alerts import alerting
from tests.support.logs import GPF_LOG, GPF_TITLE
from tests.support.smtp import LOGIN, smtp_server
from tests.support.stores import put

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")

KIM, LIST = "kim@example.org", "list@example.org"


@pytest.fixture
async def mailbox():
    async with smtp_server() as mailbox:
        yield mailbox


def mail_to(server, **keys):
    addresses = {"from": "Lab <oops@example.org>", "to": [f'"Kim, É." <{KIM}>', LIST]}
    return MailSettings(server=server, **addresses | keys)


async def test_the_body_is_the_upstream_report(tmp_path, mailbox):
    (crash,) = parse(GPF_LOG.read_bytes(), "vm1")
    async with alerting(tmp_path, mail_to(mailbox.address)) as daemon:
        result = await put(daemon.store, crash)
        (delivery,) = await daemon.reach("delivered")
    (mail,), (envelope,) = mailbox.mails, mailbox.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == ("oops@example.org", [KIM, LIST])
    assert (mail["Subject"], mail.get_content_type()) == (f"[oopswatch] {GPF_TITLE}", "text/plain")
    report = upstream_report(result.crash, Seen.of_bug(result.bug.to_dict()))
    assert mail.get_content().startswith(report.body.rstrip())
    assert result.bug.url in mail.get_content()
    assert (delivery.kind, delivery.outcome, delivery.output) == ("mail", "SMTP 250", "queued")


async def test_later_alerts_of_a_bug_are_replies_even_after_a_restart(tmp_path, mailbox):
    async with alerting(tmp_path, mail_to(mailbox.address)) as daemon:
        await daemon.see("a")
        await daemon.see("b")
        await daemon.reach("delivered", 2)
    async with alerting(tmp_path, mail_to(mailbox.address)) as daemon:
        await daemon.see("a", panicked=True)
        await daemon.reach("delivered", 3)
    first, other, reply = mailbox.mails
    assert reply["In-Reply-To"] == reply["References"] == first["Message-ID"]
    assert reply["Subject"] == f"Re: {first['Subject']}"
    assert reply.get_content().startswith("Known bug took a machine down")
    assert first["In-Reply-To"] is other["In-Reply-To"] is None


@pytest.mark.parametrize(
    "text",
    ["x\r\nBcc: eve@example.org\r\n.\r\nQUIT", "=?utf-8?q?=0D=0ABcc:_eve?=", "é\udcff\0" * 900],
)
async def test_console_text_adds_no_header_and_breaks_no_mail(tmp_path, mailbox, text):
    async with alerting(tmp_path, mail_to(mailbox.address)) as daemon:
        await daemon.see("plain")
        await daemon.see(text, source=text[:60], report=f"{text}\nthe end\n")
        await daemon.reach("delivered", 2)
    plain, mail = mailbox.mails
    assert (mail.keys(), mail.defects) == (plain.keys(), [])
    assert "the end" in mail.get_content()


async def test_a_storm_and_an_outage_are_mail_too(tmp_path, mailbox):
    settings = mail_to(mailbox.address, storm_alerts=1)
    async with alerting(tmp_path, settings, source_down_after_s=0) as daemon:
        daemon.consoles.append(ConsoleStatus(name="board", source="b", state="down", since=0))
        await daemon.reach("delivered", skipping_s=0.1)
        await daemon.see("WARNING in a")
        await daemon.see("WARNING in b")
        await daemon.reach("delivered", 2, skipping_s=10)
    outage, digest = mailbox.mails
    assert outage["Subject"] == "[oopswatch] Source down: board"
    assert "WARNING in b" in digest.get_content()


@pytest.mark.parametrize("step", [LIST, "DATA"])
async def test_a_temporary_failure_is_retried_and_nobody_gets_two(tmp_path, mailbox, step):
    mailbox.replies[step] = ["451 greylisted"]
    async with alerting(tmp_path, mail_to(mailbox.address)) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("delivered", skipping_s=1)
    assert (delivery.attempts, [each.rcpt_tos for each in mailbox.envelopes]) == (2, [[KIM, LIST]])


@pytest.mark.parametrize(
    ("steps", "outcome", "reached"),
    [
        (["DATA"], "SMTP 550", []),
        ([KIM, LIST], "SMTP 550", []),
        ([KIM], f"SMTP 550 for {KIM}; the other recipients got it", [[LIST]]),
    ],
)
async def test_a_permanent_failure_is_kept_as_refused(tmp_path, mailbox, steps, outcome, reached):
    mailbox.replies = {step: ["550 not here"] for step in steps}
    async with alerting(tmp_path, mail_to(mailbox.address)) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("refused")
    assert (delivery.outcome, delivery.output) == (outcome, "not here")
    assert [each.rcpt_tos for each in mailbox.envelopes] == reached


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
@pytest.mark.parametrize(
    ("fault", "state", "outcome"),
    [
        (None, "delivered", "SMTP 250"),
        ("password", "refused", "SMTP 535"),
        ("authority", "pending", "its TLS certificate could not be verified"),
    ],
)
async def test_tls_and_a_login(tmp_path, monkeypatch, tls, fault, state, outcome):
    if fault != "authority":
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    login = LOGIN | ({"password": "wrong"} if fault == "password" else {})
    async with (
        smtp_server(tls, tmp_path / "ca.pem") as mailbox,
        alerting(tmp_path, mail_to(mailbox.address, tls=tls, **login)) as daemon,
    ):
        await daemon.see()
        (delivery,) = await daemon.reach(state, attempts=1)
    assert (delivery.outcome, len(mailbox.mails)) == (outcome, not fault)


async def test_a_password_is_not_sent_to_a_server_without_starttls(tmp_path, mailbox):
    async with alerting(tmp_path, mail_to(mailbox.address, **LOGIN)) as daemon:
        await daemon.see()
        (delivery,) = await daemon.reach("pending", attempts=1)
    assert ("STARTTLS" in delivery.outcome, mailbox.mails) == (True, [])


async def test_a_server_that_is_silent_or_gone_is_retried(tmp_path):
    connections = []
    server = await asyncio.start_server(lambda *ends: connections.append(ends), "127.0.0.1", 0)
    address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    async with alerting(tmp_path, mail_to(address, timeout_s=0.3)) as daemon:
        await daemon.see()
        (silent,) = await daemon.reach("pending", attempts=1)
        server.close()
        (gone,) = await daemon.reach("pending", attempts=silent.attempts + 2, skipping_s=0.5)
    assert (silent.outcome, gone.outcome) == ("no answer within 0.3 s", "connection refused")


@pytest.mark.parametrize(("name", "greeting"), [("box", "[127.0.0.1]"), ("box.lab", "box.lab")])
async def test_the_greeting_is_a_full_name_or_an_address(
    tmp_path, mailbox, monkeypatch, name, greeting
):
    monkeypatch.setattr(socket, "gethostname", lambda: name)
    async with alerting(tmp_path, mail_to(mailbox.address)) as daemon:
        await daemon.see()
        await daemon.reach("delivered")
    assert mailbox.greeted_as == greeting
