"""Certificates and NATS credentials, made for one test."""

import base64
import json
import os
import time

import nkeys

from tests.e2e.rig.cache import run


def certificates(folder):
    """Makes ca.pem, and server.pem and client.pem with their .key files."""
    folder.mkdir(exist_ok=True)
    signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    for name, options in {
        "ca": ("-addext", "keyUsage=keyCertSign"),
        "server": (*signed, "-addext", "subjectAltName=IP:127.0.0.1"),
        "client": signed,
    }.items():
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
        files = ("-keyout", f"{name}.key", "-out", f"{name}.pem")
        run("openssl", "req", "-x509", "-subj", f"/CN={name}", *key, *files, *options, cwd=folder)
    return folder


class Key:
    """An NKey."""

    def __init__(self, prefix=nkeys.PREFIX_BYTE_USER):
        self.seed = nkeys.encode_seed(os.urandom(32), prefix).decode()
        self._pair = nkeys.from_seed(self.seed.encode())
        self.public = self._pair.public_key.decode()

    def vouch_for(self, subject, kind, **claims):
        """A JWT."""
        header = {"typ": "JWT", "alg": "ed25519-nkey"}
        body = {"iat": int(time.time()), "iss": self.public, "sub": subject.public, "name": kind}
        body["nats"] = {"type": kind, "version": 2, **claims}
        signed = b".".join(_base64(json.dumps(part).encode()) for part in (header, body))
        return (signed + b"." + _base64(self._pair.sign(signed))).decode()


def operator_and_user():
    """A server's settings, and the text of a .creds file that it accepts."""
    operator, user = Key(nkeys.PREFIX_BYTE_OPERATOR), Key()
    system, account = Key(nkeys.PREFIX_BYTE_ACCOUNT), Key(nkeys.PREFIX_BYTE_ACCOUNT)
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = unlimited | dict.fromkeys(("conn", "disk_storage", "streams", "consumer"), -1)
    settings = f"""
        operator: "{operator.vouch_for(operator, "operator")}"
        system_account: {system.public}
        resolver: MEMORY
        resolver_preload {{
            {system.public}: "{operator.vouch_for(system, "account")}"
            {account.public}: "{operator.vouch_for(account, "account", limits=limits)}"
        }}
    """
    creds = (
        f"-----BEGIN NATS USER JWT-----\n{account.vouch_for(user, 'user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n"
    )
    return settings, creds


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")
