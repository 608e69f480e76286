"""A real SMTP server on loopback."""

import asyncio
import email
import email.policy
import ssl
from contextlib import asynccontextmanager

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

LOGIN = {"user": "oops", "password": "hushword"}


class Mailbox:
    """Takes all mail, except that `replies` has the next replies to each recipient or to DATA."""

    def __init__(self):
        self.replies, self.envelopes = {}, []

    @property
    def mails(self):
        contents = (each.content.replace(b"\r\n", b"\n") for each in self.envelopes)
        return [email.message_from_bytes(each, policy=email.policy.default) for each in contents]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.replies.get(address):
            return self.replies[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.replies.get("DATA"):
            return self.replies["DATA"].pop(0)
        self.envelopes.append(envelope)
        self.greeted_as = session.host_name
        return "250 queued"


def _check_login(server, session, envelope, mechanism, given):
    is_right = [given.login.decode(), given.password.decode()] == list(LOGIN.values())
    return AuthResult(success=is_right, handled=False)


@asynccontextmanager
async def smtp_server(tls=None, ca_file=None):
    """Its mailbox. With `tls` it needs LOGIN too, and its authority is written to `ca_file`."""
    mailbox, context, options = Mailbox(), None, {}
    if tls:
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(ca_file)
        options = {"authenticator": _check_login, "auth_required": True}
        if tls == "starttls":
            options |= {"tls_context": context, "require_starttls": True}
        else:
            options |= {"auth_require_tls": False}  # aiosmtpd knows only of its own STARTTLS.
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(mailbox, hostname="test", **options),
        "127.0.0.1",
        0,
        ssl=context if tls == "implicit" else None,
    )
    mailbox.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield mailbox
    finally:
        server.close()
