"""Access tokens, from google-auth."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any

from oopswatch.sources.base import Refused
from oopswatch.sources.threads import in_thread

SCOPES = ["https://www.googleapis.com/auth/compute.readonly"]
REFRESH_TIMEOUT_S = 20


class Tokens:
    """One token for all of a source's requests, renewed before it expires."""

    def __init__(self, key_file: Path | None) -> None:
        """Without a key file, Application Default Credentials are looked up."""
        self._key_file = key_file
        self._credentials: Any = None
        self._rejected: str | None = None
        self._renewing = asyncio.Lock()

    async def get(self) -> str:
        """A token that has neither expired nor been rejected."""
        async with self._renewing:
            known = self._credentials
            if not (known and known.valid and known.token != self._rejected):
                self._credentials, self._rejected = await in_thread(self._renew), None
            return str(self._credentials.token)

    def reject(self, token: str) -> None:
        """Record that the API did not accept this token."""
        if self._credentials and token == self._credentials.token:
            self._rejected = token

    def _renew(self) -> Any:
        """Fetch a token. The key is read again each time, so that it can be rotated."""
        try:
            import google.auth
            from google.auth.exceptions import GoogleAuthError
            from google.auth.transport.requests import Request
            from google.oauth2.service_account import Credentials
        except ImportError as error:
            raise Refused("google-auth is missing: pip install '.[gce]' in a clone") from error
        from_file: Any = Credentials.from_service_account_file
        try:
            if self._key_file:
                credentials = from_file(self._key_file, scopes=SCOPES)
            else:
                credentials, _ = google.auth.default(scopes=SCOPES)
            credentials.refresh(partial(Request(), timeout=REFRESH_TIMEOUT_S))
        except OSError as error:
            raise Refused(f"Cannot read {self._key_file}: {error.strerror}") from error
        except ValueError as error:
            raise Refused(f"{self._key_file} is not a service account's key") from error
        except GoogleAuthError as error:
            raise Refused(f"No access token: {error.args[0] if error.args else error!r}") from error
        return credentials
