"""Delivering an alert as mail. The alerts about one bug form a thread."""

import asyncio
import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP

import aiosmtplib

from oopswatch.alerts.message import Message, compose
from oopswatch.alerts.outcome import AttemptResult, Outcome
from oopswatch.alerts.settings.mail import MailSettings, mail_address
from oopswatch.alerts.text import redacted
from oopswatch.kernel import Crash
from oopswatch.runtime.network import network_failure
from oopswatch.store import Pending
from oopswatch.text import printable
from oopswatch.upstream import Seen, upstream_report

MAX_LINE_CHARS = 998
"""SMTP's limit. Shorter lines are sent as they are, since a wrapped stack is hard to read."""

MAX_REPLY_CHARS = 500
QUIT_WAIT_S = 1.0

_FOOTER_FACTS = ("Console", "Cause", "Likely fix", "Labels", "Bug", "Note")
"""The report has the others."""


class Mail:
    """Sends each alert over an SMTP connection of its own."""

    def __init__(self, settings: MailSettings) -> None:
        self._settings = settings
        self._tls_context = None if settings.chosen_tls == "none" else ssl.create_default_context()

    async def aclose(self) -> None:
        """Nothing is held between alerts."""

    async def send(self, pending: Pending, now: float) -> Outcome:
        """Send the mail once."""
        settings = self._settings
        mail = mail_for(pending, settings, now).as_bytes()
        client = aiosmtplib.SMTP(
            hostname=settings.host,
            port=settings.port,
            use_tls=settings.chosen_tls == "implicit",
            start_tls=False,
            tls_context=self._tls_context,
            local_hostname=socket.gethostname(),  # The default is a DNS query, which can hang.
            timeout=None,
        )
        try:
            async with asyncio.timeout(settings.timeout_s):
                await self._connect(client)
                return await self._transact(client, mail)
        except aiosmtplib.SMTPResponseException as error:
            verdict = AttemptResult.REFUSED if error.code >= 500 else AttemptResult.RETRY
            return self._outcome(verdict, f"SMTP {error.code}", error.message)
        except TimeoutError:
            return Outcome(AttemptResult.RETRY, f"no answer within {settings.timeout_s:g} s")
        except (aiosmtplib.SMTPException, OSError, ValueError) as error:
            cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
            reason = network_failure(cause) or self._quoted(str(error))
            return Outcome(AttemptResult.RETRY, reason)
        finally:
            try:
                with suppress(aiosmtplib.SMTPException, OSError):
                    await client.quit(timeout=QUIT_WAIT_S)
            finally:
                client.close()

    async def _connect(self, client: aiosmtplib.SMTP) -> None:
        settings = self._settings
        await client.connect()
        if "." not in socket.gethostname():  # RFC 5321 wants a full domain name, or an address.
            address = client.get_transport_info("sockname")[0]
            client.local_hostname = f"[IPv6:{address}]" if ":" in address else f"[{address}]"
        if settings.chosen_tls == "starttls":
            await client.starttls()
        if settings.user and settings.password:
            await client.login(settings.user, settings.password.get_secret_value())

    async def _transact(self, client: aiosmtplib.SMTP, mail: bytes) -> Outcome:
        """A recipient who is deferred defers them all, or the retry would repeat the mail."""
        await client.mail(mail_address(self._settings.sender).addr_spec)
        recipients = [mail_address(each).addr_spec for each in self._settings.to]
        refused: list[aiosmtplib.SMTPRecipientRefused] = []
        for recipient in recipients:
            try:
                await client.rcpt(recipient)
            except aiosmtplib.SMTPRecipientRefused as error:
                if error.code < 500:
                    reason = f"SMTP {error.code} for {recipient}"
                    return self._outcome(AttemptResult.RETRY, reason, error.message)
                refused.append(error)
        if len(refused) == len(recipients):
            raise refused[0]
        reply = await client.data(mail)
        if refused:
            names = ", ".join(each.recipient for each in refused)
            reason = f"SMTP {refused[0].code} for {names}; the other recipients got it"
            return self._outcome(AttemptResult.REFUSED, reason, refused[0].message)
        return self._outcome(AttemptResult.DELIVERED, f"SMTP {reply.code}", reply.message)

    def _outcome(self, verdict: AttemptResult, reason: str, reply: str) -> Outcome:
        return Outcome(verdict, reason, output=self._quoted(reply))

    def _quoted(self, reply: str) -> str:
        text = " ".join(redacted(reply, [self._settings.password]).split())
        return printable(text)[:MAX_REPLY_CHARS]


def mail_for(pending: Pending, settings: MailSettings, now: float) -> EmailMessage:
    """An alert as mail. Its Message-ID stays the same, so a mailbox can drop a repeat."""
    message, sender = compose(pending.id, pending.alert), mail_address(settings.sender)
    is_about_a_bug = pending.alert.content["bug"] and pending.alert.event != "test"
    # A reply keeps the subject, by which some mail programs thread. With `=?` broken, console
    # text cannot pass for an encoded word, which could hold a line break.
    subject = (message.title if is_about_a_bug else message.heading).replace("=?", "= ?")
    mail = EmailMessage(SMTP)
    mail["From"] = sender
    mail["To"] = list(map(mail_address, settings.to))
    mail["Subject"] = f"{'Re: ' if pending.follows else ''}[oopswatch] {subject}"
    mail["Date"] = datetime.fromtimestamp(pending.raised_at or now, UTC)
    mail["Message-ID"] = f"<{pending.id}@oopswatch>"
    if pending.follows:
        mail["In-Reply-To"] = mail["References"] = f"<{pending.follows}@oopswatch>"
    mail["Auto-Submitted"] = "auto-generated"
    mail["X-Oopswatch-Event"] = pending.alert.event
    body = _body(pending, message)
    is_plain = body.isascii() and max(map(len, body.splitlines())) <= MAX_LINE_CHARS
    mail.set_content(body, cte="7bit" if is_plain else "quoted-printable")
    return mail


def _body(pending: Pending, message: Message) -> str:
    """The upstream report, and below it what is not for upstream. A reply starts with its news."""
    content = pending.alert.content
    links = "\n".join(f"{name}: {url}" for name, url in message.links.items())
    if not content["crash"]:
        return "\n\n".join(filter(None, [message.heading, message.details, links]))
    report = upstream_report(Crash.from_dict(content["crash"]), Seen.of_bug(content["bug"]))
    news = "" if message.event == "bug.new" else f"{message.heading}\n\n"
    facts = [f"{name}: {value}" for name, value in message.facts.items() if name in _FOOTER_FACTS]
    return "\n".join([news + report.body.rstrip(), "", "-- ", *facts, links])
