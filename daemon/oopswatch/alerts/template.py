"""A body from the user's own Jinja template."""

import json
from pathlib import Path
from typing import NamedTuple, Self

from jinja2 import ChainableUndefined, TemplateSyntaxError, Undefined, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from oopswatch.alerts.message import Request
from oopswatch.alerts.text import clip, defang, without_tags

MAX_REPORT_BYTES = 24_000
"""With the rest of a message, this fits the 32,767 characters of a Jira description."""

_RECORDS = (
    *("schema", "id", "event", "bug", "crash", "machine"),
    *("spread", "repeats", "action", "labels", "source", "digest"),
)
_WORDS = ("heading", "title", "text", "details", "report", "url")


class TemplateError(Exception):
    """A template cannot be used. The message is for people."""


class Template(NamedTuple):
    """The text of a template that is known to compile."""

    text: str

    @classmethod
    def read(cls, path: Path) -> Self:
        """The template in a file."""
        environment = ImmutableSandboxedEnvironment()
        try:
            text = path.read_text("utf-8-sig")
            environment.compile(text)
        except OSError as error:
            raise TemplateError(f"cannot read it: {error.strerror}") from None
        except UnicodeDecodeError:
            raise TemplateError("it is not UTF-8 text") from None
        except TemplateSyntaxError as error:
            raise TemplateError(f"line {error.lineno}: {error.message}") from None
        used = meta.find_undeclared_variables(environment.parse(text))
        if unknown := used.difference(_RECORDS, _WORDS):
            known = ", ".join(_RECORDS + _WORDS)
            raise TemplateError(f"`{min(unknown)}` is not one of {known}")
        return cls(text)

    def render(self, request: Request, *, is_json: bool) -> bytes:
        """The body. In a JSON one, no console text can break out of its string."""
        environment = ImmutableSandboxedEnvironment(
            undefined=ChainableUndefined, finalize=_for_json if is_json else _for_text
        )
        environment.policies["json.dumps_kwargs"] = {"default": lambda undefined: None}
        variables = request.record() | _words(request)
        try:
            body = environment.from_string(self.text).render(variables)
        except Exception as error:  # Only its type: its text may quote a secret.
            raise TemplateError(f"the template failed ({type(error).__name__})") from None
        if is_json:
            _check_json(body)
        return body.encode(errors="backslashreplace")


def _words(request: Request) -> dict[str, str | None]:
    message, crash = request.message(), request.alert.content["crash"] or {}
    lines = crash.get("report", "")[:MAX_REPORT_BYTES].expandtabs().splitlines()
    return {
        "heading": without_tags(message.heading),
        "title": without_tags(message.title),
        "text": without_tags(f"{message.heading}\n\n{message.details}"),
        "details": without_tags(message.details),
        "report": clip("\n".join(map(defang, lines)), MAX_REPORT_BYTES),
        "url": message.url,
    }


def _for_text(value: object) -> object:
    return "" if value is None else value


def _for_json(value: object) -> object:
    if value is None or isinstance(value, Undefined):
        return ""
    if hasattr(value, "__html__"):  # From `tojson` or `safe`.
        return value
    return json.dumps(value)[1:-1] if isinstance(value, str) else json.dumps(value)


def _check_json(body: str) -> None:
    try:
        json.loads(body)
    except ValueError as error:
        raise TemplateError(f"the template did not give JSON: {error}") from None
